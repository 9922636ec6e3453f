"""A Kopf operator that a test kills in mid-flight. Its handlers have the ids of the probe's.

A handler never finishes on a Thing whose label `stuck` names it.
"""

import os
from typing import Any

import kopf

THINGS = ("probe.wopf.dev", "v1", "things")


@kopf.on.login()
def login(**kwargs: Any) -> kopf.ConnectionInfo | None:
    return kopf.login_with_kubeconfig(**kwargs)


@kopf.on.startup()
def configure(settings: kopf.OperatorSettings, **_: Any) -> None:
    settings.posting.enabled = False
    if prefix := os.environ.get("KOPF_PREFIX"):
        settings.persistence.finalizer = "earlier.example.com/finalizer"
        settings.persistence.progress_storage = kopf.AnnotationsProgressStorage(prefix=prefix)
        settings.persistence.diffbase_storage = kopf.AnnotationsDiffBaseStorage(prefix=prefix)


def work(*, name: str, labels: kopf.Labels, param: Any = None, **_: Any) -> None:
    if labels.get("stuck") == param:
        raise kopf.TemporaryError("stuck", delay=3600)
    print(f"kopf ran {param} on {name}", flush=True)


for decorator, ids in [
    (kopf.on.create, ["create", "second_create"]),
    (kopf.on.update, ["update", "second_update"]),
    (kopf.on.delete, ["delete", "unmatch"]),
]:
    for own in ids:
        decorator(*THINGS, id=own, param=own)(work)
