"""Runs batch Workflows. All progress is in the status, so the daemon can start from the top at any time."""

import logging
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Annotated, Literal

import wopf

# A longer sleep parks the daemon, which frees its instance.
LONGEST_LIVE_SLEEP = timedelta(seconds=30)

log = logging.getLogger(__name__)


@dataclass
class Step:
    name: str
    sleep: Annotated[str | None, "A duration such as 250ms or 1h30m."] = None


@dataclass
class Spec:
    input: str = ""
    steps: list[Step] = field(default_factory=list)


@dataclass
class Status:
    phase: Literal["Running", "Succeeded", "Failed"] | None = None
    completed_steps: int = 0
    message: str = ""
    started_at: datetime | None = None
    finished_at: datetime | None = None
    sleep_until: Annotated[datetime | None, "When the current sleep ends."] = None


@wopf.resource(
    "examples.wopf.dev/v1",
    columns={
        "Phase": ".status.phase",
        "Completed": ".status.completedSteps",
        "Message": ".status.message",
        "Age": ".metadata.creationTimestamp",
    },
)
class Workflow(wopf.Resource):
    """A batch of sleeps that run one after another."""

    spec: Spec
    status: Status = field(default_factory=Status)


@wopf.daemon(unless="status.phase in (Succeeded, Failed)")
def run(workflow: Workflow, cx: wopf.Context) -> wopf.Next | None:
    status = workflow.status
    status.started_at = status.started_at or cx.now()
    try:
        if parked := run_steps(workflow.spec.steps, status, cx):
            return parked
        status.phase, status.message = "Succeeded", "all steps are complete"
    except wopf.PermanentError as error:
        status.phase, status.message = "Failed", str(error)
    status.finished_at = cx.now()
    cx.set_status(status)
    log.info("finished: %s", status.message)
    return None


def run_steps(steps: list[Step], status: Status, cx: wopf.Context) -> wopf.Next | None:
    # A mistake in a late step shows before the first one has done anything.
    durations = [duration_of(step) for step in steps]
    for step, duration in list(zip(steps, durations))[status.completed_steps :]:
        status.phase, status.message = "Running", f"running step {step.name}"
        status.sleep_until = status.sleep_until or cx.now() + duration
        cx.set_status(status)
        if status.sleep_until - cx.now() > LONGEST_LIVE_SLEEP:
            return wopf.Next.at(status.sleep_until)
        cx.sleep(status.sleep_until - cx.now())
        status.completed_steps += 1
        status.sleep_until = None
    return None


def duration_of(step: Step) -> timedelta:
    try:
        return wopf.parse_duration(step.sleep or "")
    except wopf.PermanentError as error:
        raise wopf.PermanentError(f"step {step.name}: {error}") from None
