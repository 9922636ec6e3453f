"""A Kopf operator with default settings, which handles the same ConfigMaps as the audit plugin."""

from typing import Any

import kopf

LABELS = {"examples.wopf.dev/audit": "true"}


@kopf.on.login()
def login(**kwargs: Any) -> kopf.ConnectionInfo | None:
    return kopf.login_with_kubeconfig(**kwargs)


@kopf.on.create("configmaps", labels=LABELS)
def created(**_: Any) -> None:
    print("kopf saw a creation", flush=True)


@kopf.on.update("configmaps", labels=LABELS)
def updated(**_: Any) -> None:
    print("kopf saw an update", flush=True)
