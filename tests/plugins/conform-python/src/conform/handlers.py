import asyncio
from dataclasses import dataclass
from datetime import timedelta

import wopf

from .script import actions, ending, perform, say


@dataclass
class Spec:
    size: int = 0
    script: str | None = None
    source: str | None = None


@dataclass
class Status:
    note: str | None = None
    other: str | None = None


@wopf.resource("python.conform.dev/v1")
class Case(wopf.Resource):
    spec: Spec
    status: Status | None = None


@dataclass
class SpecV2:
    amount: int


@wopf.resource("python.conform.dev/v2", kind="Case", storage=False)
class CaseV2(wopf.Resource):
    spec: SpecV2


@dataclass
class Config:
    greeting: str


wopf.plugin(config=Config, takes_over=["kopf.zalando.org/KopfFinalizerMarker"])


@wopf.reconcile(
    labels={"play": None},
    owns=["v1/ConfigMap"],
    owns_anywhere=["v1/Secret"],
    reads=["v1/ConfigMap"],
    uses={
        "v1/ConfigMap": ["get", "list", "create", "update", "patch", "delete"],
        "v1/Pod.exec": ["create"],
        "v1/Pod.log": ["get"],
    },
    condition="Ready",
    backoff="1h",
    max_backoff=timedelta(hours=2),
    timeout=60,
    concurrency=4,
)
def play(case: Case, cx: wopf.Context):
    if cx.memo.compare_and_swap(wopf.digest(case.spec.script), None, True):
        for action in actions(case):
            try:
                say(case.name, action[0], perform(cx, *action))
            except (wopf.CallError, wopf.TemporaryError, wopf.PermanentError, wopf.Stopping) as error:
                say(case.name, action[0], {"failed": error.reason})
    return ending(case, cx)


@wopf.create(Case, labels="life", backoff="10ms", attempts=3)
def made(spec, reason, cx, **_):
    say("made", spec["size"], reason, cx.attempt, cx.step("first", lambda: cx.attempt))
    if cx.attempt == 1:
        raise wopf.TemporaryError("once more")


@wopf.update(Case, labels="life", include_annotations=["note"])
def edited(reason, diff):
    def shown(value):
        return "absent" if value is wopf.ABSENT else {"known": value}

    say("edited", reason, [{"path": path, "old": shown(old), "new": shown(new)} for path, old, new in diff])


@wopf.delete(Case, labels="life")
def removed(spec: Spec, reason):
    say("removed", spec.size, reason)


@wopf.resume("v1/ConfigMap", labels="old", metadata_only=True)
def resumed(body):
    say("resumed", body.name, body.get("data"))


@wopf.event(labels="watched")
def seen(case: Case, reason):
    say("seen", reason)


@wopf.daemon(Case, labels="daemon", once=True)
async def followed(cx):
    await asyncio.sleep(0.01)
    say("followed", cx.wait_for_change("10ms"))
    while cx.latest(Case).spec.size != 2:
        cx.wait_for_change()
    say("followed", "to the end")


@wopf.timer(Case, labels="timed", when=lambda spec: spec["size"] > 5, interval="1h", initial_delay=0.01)
def ticked(name, cx):
    count = cx.memo.get("count", 0) + 1
    cx.memo.set("count", count)
    say("ticked", name, count)
    return {1: wopf.Next.after("60ms"), 2: wopf.Next.at(cx.now() + timedelta(milliseconds=60))}.get(count)


@wopf.index("v1/ConfigMap", labels="indexed")
def by_key(body):
    return body.get("data")


def source_of(case: Case):
    return [case.spec.source] if case.spec.source else []


@wopf.reconcile(
    Case,
    labels="woken",
    related=[
        wopf.Related(lambda labels: [labels["case"]], "v1/ConfigMap", labels="case"),
        wopf.RefersTo("v1/Secret", source_of),
    ],
)
def woken(name):
    say("woken", name)


@wopf.startup
def started(config: Config, cx):
    say("started", config.greeting, cx.identity)


@wopf.cleanup()
def stopped():
    say("stopped")


@wopf.mutate(labels="checked", operations=["create"])
def defaulted(case: Case):
    case.spec.size *= 2
    case.spec.source = None
    case.annotations["a/b"] = "set"


@wopf.validate(labels="checked", failure_policy="Fail")
def checked(case: Case, admission):
    if admission.old and admission.old.spec.size > case.spec.size:
        admission.reject("spec.size", f"{admission.user.username} cannot shrink it in an {admission.operation}")
    if case.spec.size > 100:
        raise wopf.PermanentError("too large")


@wopf.convert
def to_v2(old: Case) -> CaseV2:
    return CaseV2(metadata=old.metadata, spec=SpecV2(amount=old.spec.size))


@wopf.convert
def to_v1(new: CaseV2) -> Case:
    return Case(metadata=new.metadata, spec=Spec(size=new.spec.amount))
