"""Runs handlers natively, as the host would."""

import copy
import fnmatch
import json
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Self

from .. import _codec, _registry
from .._dispatch import Failure, Plugin
from .._host import Exited, Fetched
from ..cause import ABSENT, UNKNOWN
from ..errors import CallError, PermanentError, Stopping, TemporaryError
from ..next import Next
from ..objects import Kind, Object, as_kind, kind_json
from ..values import Duration, Json, milliseconds
from . import rights
from .documents import field, merged, patched, selects
from .fake import FakeHost
from .sandbox import find_source, sandbox
from .world import Command, Connection, HttpRequest, World, Write, key_of

_CLUSTER_SCOPED = {
    "ClusterRole",
    "ClusterRoleBinding",
    "CustomResourceDefinition",
    "Namespace",
    "Node",
    "PersistentVolume",
    "StorageClass",
}
_REASONS = {"create": "new", "update": "changed", "delete": "deleted", "event": "changed"}
_MAX_OUTPUT = 1 << 20


@dataclass
class Run:
    """What one run of a handler did."""

    next: Next | None
    error: Exception | Stopping | None
    """A `TemporaryError`, `PermanentError`, `CallError` or `Stopping`. Any other exception fails the test."""
    status: Json
    writes: list[Write]
    """As on the host, nothing is sent for an unchanged child or status."""
    events: list[Json]
    http_requests: list[HttpRequest]
    commands: list[Command]
    connections: list[Connection]

    def condition(self, type: str) -> Json:
        """Empty if the status has none of this type."""
        return next((entry for entry in self.status.get("conditions", []) if entry["type"] == type), {})


@dataclass
class Admitted:
    """The verdict of all webhooks on one request."""

    object: Object
    """As the mutators left it."""
    rejections: list[str]
    warnings: list[str]


class TestHost:
    """For the plugin whose modules have been imported. Nothing runs by itself: the test says which handler runs when.

    Objects are named `Kind/name` in the namespace `default` or in none, and otherwise `Kind/namespace/name`. A request
    that the plugin did not declare fails the test, and so does whatever cannot work in a sandbox.
    """

    __test__ = False

    def __init__(self, config: Mapping[str, Any] | None = None):
        registry = _registry.current()
        self._plugin = Plugin(registry)
        self._manifest = self._plugin.manifest(dict(config or {}))
        own_scoped = {declared.cls.KIND for declared in registry.resources if not declared.cls.NAMESPACED}
        self._world = World(dict(config or {}), _CLUSTER_SCOPED | own_scoped)
        find_source(registry.handlers[0].function)

    # Setting the scene.

    def given(self, *objects: object) -> Self:
        """Creates or replaces objects, given as dicts or as `Resource`s."""
        for body in objects:
            self._world.store(self._world.placed(_codec.encode(body), "default"))
        return self

    def patch(self, name: str, patch: Json) -> Self:
        """Edits an object with a JSON merge patch."""
        self._world.store(merged(self._require(name), patch))
        return self

    def delete(self, name: str) -> Self:
        """If a delete handler is for the object, it stays until that has been run and has succeeded."""
        found = self._require(name)
        handlers = (entry for entry in self._manifest["handlers"] if entry["type"] == "delete")
        if any(self._passes_filter(entry, found) for entry in handlers):
            return self.patch(name, {"metadata": {"deletionTimestamp": _codec.encode(self.now)}})
        del self._world.objects[key_of(found)]
        return self

    def advance(self, duration: Duration) -> Self:
        """Moves the clock on, as a sleep does too."""
        self._world.now += timedelta(milliseconds=milliseconds(duration))
        return self

    def fail_write(self, reason: str) -> Self:
        """The next write fails for this reason, such as `CallError.CONFLICT`. Like the other scripts, calls add up."""
        self._world.write_failures.append(reason)
        return self

    def http_reply(
        self, status: int, body: str | bytes = b"", *, json: object = None, headers: Mapping[str, str] | None = None
    ) -> Self:
        """The answer to the next request of `cx.http`, requests, httpx or urllib."""
        body = body if json is None else _codec.dumps(json)
        pairs = [(name.lower(), value) for name, value in (headers or {}).items()]
        self._world.http_replies.append(Fetched(status, pairs, body.encode() if isinstance(body, str) else body))
        return self

    def tcp_replies(self, *replies: bytes) -> Self:
        """The peer of the next `cx.connect`. It sends one reply for each read, and then closes the connection."""
        self._world.peers.append(deque(replies))
        return self

    def exec_reply(self, exit_code: int, stdout: str = "", stderr: str = "") -> Self:
        """How the next command in a Pod ends."""
        out, err = stdout.encode(), stderr.encode()
        is_cut = max(len(out), len(err)) > _MAX_OUTPUT
        self._world.outputs.append(Exited(exit_code, out[:_MAX_OUTPUT], err[:_MAX_OUTPUT], is_cut))
        return self

    def pod_log(self, pod: str, log: str) -> Self:
        self._world.logs[pod] = log
        return self

    def token(self, audience: str, token: str) -> Self:
        self._world.tokens[audience] = token
        return self

    def on_wait(self, body: object) -> Self:
        """A daemon's next wait for a change ends with this object given."""
        self._world.changes.append(self._world.placed(_codec.encode(body), "default"))
        return self

    # Running handlers.

    def run(
        self,
        handler: Callable[..., Any] | str,
        name: str | None = None,
        *,
        reason: str | None = None,
        attempt: int = 1,
        diff: Sequence[tuple[str, Any, Any]] = (),
        waits: int = 1000,
    ) -> Run:
        """Runs a handler, given as its function or its id, for the object of this name.

        `diff` has the path, the old value and the new value of each change. A daemon is asked to stop after `waits` waits.
        """
        entry, world = self._entry_of(handler), self._world
        own = None if name is None else self._require(name)
        assert (own is None) == (not entry["kinds"]), f"{entry['id']} takes {'no' if own else 'an'} object"
        assert own is None or self._matches(entry, own), f"the filter of {entry['id']} leaves {name} out"
        self._update_indexes()
        world.waits_left = waits
        host = self._host_for(entry, own, own)
        host.facts |= {"attempt": attempt, "reason": reason or _REASONS.get(entry["type"])}
        if entry["type"] in ("create", "update", "delete"):
            fields = [{"path": path, "old": _field_value(old), "new": _field_value(new)} for path, old, new in diff]
            host.facts["change"] = {
                "id": "test-change",
                "startedAt": int(self.now.timestamp() * 1000),
                "fields": fields,
            }
        return self._run(host, own, lambda: self._plugin.handle(entry["id"], host))

    def _run(self, host: FakeHost, own: Object | None, call: Callable[[], Next | Failure | None]) -> Run:
        world = self._world
        world.writes, world.events, world.http_requests, world.commands, world.connections = [], [], [], [], []
        with sandbox(world, host.handler["id"]):
            result = call()
        error = self._end(host, result)
        assert not host.undeclared, host.undeclared[0]
        status = copy.deepcopy(world.objects.get(key_of(own), own).status) if own else {}
        recorded = world.writes, world.events, world.http_requests, world.commands, world.connections
        return Run(result if isinstance(result, Next) else None, error, dict(status), *recorded)

    def admit(
        self, body: object, *, old: object = None, operation: str | None = None, user: Json | None = None
    ) -> Admitted:
        """Has the mutators and then the validators judge a request. With `old`, it is an update."""
        admitted = Admitted(self._world.placed(_codec.encode(body), "default"), [], [])
        request = {
            "operation": operation or ("create" if old is None else "update"),
            "user": user or {},
            "dryRun": False,
        }
        request["oldObject"] = None if old is None else self._world.placed(_codec.encode(old), "default")
        webhooks = [
            entry for type in ("mutate", "validate") for entry in self._manifest["handlers"] if entry["type"] == type
        ]
        for entry in webhooks:
            if request["operation"] in entry.get("operations", ["create", "update"]) and self._matches(
                entry, admitted.object
            ):
                answer = self._query(entry, entry["id"], admitted.object, request | {"object": admitted.object})
                admitted.object = Object(patched(admitted.object, answer["patch"]))
                admitted.rejections += [": ".join(filter(None, item.values())) for item in answer["rejections"]]
                admitted.warnings += answer["warnings"]
        return admitted

    def convert(self, handler: Callable[..., Any] | str, body: object) -> Object:
        """Runs a convert handler as the API server would have it run."""
        entry = self._entry_of(handler)
        return Object(self._query(entry, entry["id"], None, [self._world.placed(_codec.encode(body), "default")])[0])

    # Seeing what they did.

    @property
    def now(self) -> datetime:
        """It starts at 2030-01-01T00:00:00Z."""
        return self._world.now

    def get(self, name: str) -> Object:
        """Empty if there is no such object."""
        kind, *namespace, own_name = name.split("/")
        return Object(copy.deepcopy(self._world.find(kind, namespace[0] if namespace else "default", own_name) or {}))

    def list(self, kind: Kind) -> list[Any]:
        """All objects of a kind such as `ConfigMap`, by name."""
        name = kind.rpartition("/")[2] if isinstance(kind, str) else kind_json(kind)["kind"]
        found = sorted(
            (body for body in self._world.objects.values() if body["kind"] == name), key=lambda body: body.name
        )
        return [as_kind(kind, copy.deepcopy(body)) for body in found]

    def metric(self, name: str, labels: Mapping[str, str] | None = None) -> float | None:
        return self._world.metrics.get((name, _codec.dumps(labels or {}, sort=True)))

    def _require(self, name: str) -> Object:
        found = self.get(name)
        assert found, f"the test gave no {name}"
        return found

    def _entry_of(self, handler: Callable[..., Any] | str) -> Json:
        ids = [own.id for own in self._plugin.registry.handlers if handler in (own.id, own.function)]
        entries: Sequence[Json] = [entry for entry in self._manifest["handlers"] if entry["id"] in ids]
        assert len(entries) == 1, f"{handler} is {len(entries)} handlers; name one by its id"
        return entries[0]

    def _host_for(self, entry: Json, own: Object | None, given: object) -> FakeHost:
        if own is not None and given is own and entry.get("metadataOnly"):
            given = {key: own[key] for key in ("apiVersion", "kind", "metadata")}
        facts = {"plugin": "test", "attempt": 1, "object": None if own is None else _codec.encode(own.reference)}
        return FakeHost(self._world, self._manifest, entry, given, facts)

    def _query(self, entry: Json, function: str, own: Object | None, given: object) -> Any:
        host = self._host_for(entry, own, given)
        with sandbox(self._world, entry["id"]):
            answer = self._plugin.query(function, host)
        assert not host.undeclared, host.undeclared[0]
        return json.loads(answer)

    def _passes_filter(self, entry: Json, own: Object) -> bool:
        filters = entry.get("filter", {})

        def is_in(option: str) -> bool:
            return any(fnmatch.fnmatchcase(own.namespace or "", glob) for glob in filters.get(option, []))

        return (
            rights.covers(entry["kinds"], own)
            and selects(filters.get("labels"), own.labels.get)
            and selects(filters.get("annotations"), own.annotations.get)
            and selects(filters.get("fields"), lambda path: field(own, path))
            and not (filters.get("unless") and selects(filters["unless"], lambda path: field(own, path)))
            and (not filters.get("namespaces") or is_in("namespaces"))
            and not is_in("excludeNamespaces")
        )

    def _matches(self, entry: Json, own: Object) -> bool:
        when = entry.get("filter", {}).get("when")
        return self._passes_filter(entry, own) and (when is None or self._query(entry, when, own, own))

    def _update_indexes(self) -> None:
        for entry in (entry for entry in self._manifest["handlers"] if entry["type"] == "index"):
            entries = []
            for own in [own for own in self._world.objects.values() if self._matches(entry, own)]:
                pairs = self._query(entry, entry["id"], own, own)
                entries += [{"key": key, "object": own.reference, "value": value} for key, value in pairs]
            self._world.indexes[entry["id"]] = sorted(entries, key=lambda entry: entry["key"])

    def _end(self, host: FakeHost, result: Next | Failure | None) -> Exception | Stopping | None:
        """Does what the host does after a run, and returns the error of the run or of that."""
        error = None
        if isinstance(result, Failure):
            if not isinstance(result.error, CallError | PermanentError | Stopping | TemporaryError):
                raise result.error
            error = result.error
        try:
            if error is None and host.will_prune:
                host.prune_now()
            host.write_report(_condition(host, error))
        except CallError as failure:
            return failure
        if result is None and host.facts.get("change"):
            place = f"steps of {host.handler['id']}", host.facts["object"]["uid"]
            self._world.memory = {
                address: value for address, value in self._world.memory.items() if address[:2] != place
            }
            if host.handler["type"] == "delete":
                self._finish_deletion(host)
        return error

    def _finish_deletion(self, host: FakeHost) -> None:
        own = host.own()
        handlers = [
            entry
            for entry in self._manifest["handlers"]
            if entry["type"] == "delete" and self._passes_filter(entry, own)
        ]
        if "deletionTimestamp" in own.metadata and handlers[-1:] == [host.handler]:
            del self._world.objects[key_of(own)]


def _field_value(value: Any) -> Any:
    return value.value if value is ABSENT or value is UNKNOWN else {"known": value}


def _condition(host: FakeHost, error: Exception | Stopping | None) -> Json | None:
    if not host.handler.get("condition"):
        return None
    verdict = host.report.get("notReady", {"status": True, "reason": "Succeeded", "message": ""})
    if error:
        verdict = {"reason": host.report.get("failureReason", "Failed"), "message": str(error)}
    return {"type": host.handler["condition"], "status": False, **verdict}
