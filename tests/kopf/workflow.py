"""The benchmark's Kopf peer: finishes Workflows that have no steps, in a daemon as plugins/workflow does."""

from datetime import UTC, datetime
from typing import Any

import kopf


@kopf.on.login()
def login(**kwargs: Any) -> kopf.ConnectionInfo | None:
    return kopf.login_with_kubeconfig(**kwargs)


@kopf.on.startup()
def configure(settings: kopf.OperatorSettings, **_: Any) -> None:
    settings.posting.enabled = False


def is_unfinished(status: kopf.Status, **_: Any) -> bool:
    return "phase" not in status


@kopf.daemon("examples.wopf.dev", "v1", "workflows", when=is_unfinished)
async def run(patch: kopf.Patch, **_: Any) -> None:
    now, message = datetime.now(UTC).isoformat(), "all steps are complete"
    patch.status.update(phase="Succeeded", completedSteps=0, message=message, startedAt=now, finishedAt=now)
