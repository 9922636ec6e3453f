"""The host's stand-in for one call."""

import json
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from .. import _codec
from .._host import Exited, Fetched
from ..errors import CallError
from ..objects import Object
from ..values import Json
from . import rights, server
from .documents import merged, removal
from .world import Command, Connection, HttpRequest, World, key_of

_READ_ONLY = {"index", "validate", "mutate", "convert"}


@dataclass
class FakeHost:
    world: World
    manifest: Json
    handler: Json
    """Its entry in the manifest."""
    given: object
    """What `take_object` returns."""
    facts: Json
    """Its cause."""
    report: Json = field(default_factory=dict)
    undeclared: list[str] = field(default_factory=list)
    kept: set[str] = field(default_factory=set)
    will_prune: bool = False

    def config(self) -> str:
        return json.dumps(self.world.config)

    def take_object(self) -> str | None:
        return json.dumps(self.given)

    def cause(self) -> str:
        return json.dumps(self.facts)

    def now(self) -> datetime:
        return self.world.now

    def measure(self, sample: str) -> None:
        given = json.loads(sample)
        series = given["name"], _codec.dumps(given["labels"], sort=True)
        self.world.metrics[series] = given["value"] + (
            self.world.metrics.get(series, 0) if given["type"] == "counter" else 0
        )

    def _refuse(self, message: str) -> CallError:
        self.undeclared.append(message)
        return CallError(CallError.UNDECLARED, message)

    def _check_right(self, verb: str, kind: Json, subresource: str | None) -> None:
        if not rights.allows(self.manifest, verb, kind, subresource):
            name = f"{kind['apiVersion']}/{kind['kind']}" + (f".{subresource}" if subresource else "")
            raise self._refuse(f'the plugin may not {verb} {name}; add uses={{"{name}": ["{verb}"]}}')

    def _check_lists(self, kind: Json, *options: str) -> None:
        if not any(rights.covers(self.handler.get(_codec.camel_case(option), []), kind) for option in options):
            raise self._refuse(f"the handler {self.handler['id']} does not have {kind['kind']} in {options[0]}")

    def _check_may_write(self) -> None:
        if self.handler["type"] in _READ_ONLY:
            raise CallError(CallError.BAD_CALL, f"a {self.handler['type']} handler can only read")

    def request(self, request: str, body: str | None) -> str:
        asked = json.loads(request)
        self._check_right(asked["verb"], asked["kind"], asked.get("subresource"))
        if asked.get("patchType") == "apply" and not asked.get("subresource"):
            self._check_right("create", asked["kind"], None)
        if asked["verb"] not in ("get", "list"):
            self._check_may_write()
        return json.dumps(server.answer(self.world, asked, json.loads(body or "null"), self.handler["id"]))

    def emit_event(self, event: str) -> None:
        self.world.events.append(json.loads(event))

    def read_cached(self, reads: list[str]) -> list[str | CallError | None]:
        replies: list[str | CallError | None] = []
        for read in map(json.loads, reads):
            self._check_lists(read["kind"], "reads")
            found = self.world.find(read["kind"]["kind"], read["namespace"], read["name"])
            replies.append(None if found is None else json.dumps(found))
        return replies

    # The handler's object.

    def own(self) -> Object:
        identity = self.facts.get("object")
        if identity is None:
            raise CallError(CallError.BAD_CALL, "a handler of the plugin as a whole has no object")
        found = self.world.find(identity["kind"], identity.get("namespace"), identity["name"])
        if found is None or found.uid != identity["uid"]:
            raise CallError(CallError.OBJECT_GONE, f"{identity['name']} is gone")
        return found

    def latest(self) -> str:
        return json.dumps(self.own())

    def update_status(self, update: str) -> None:
        asked = json.loads(update)
        self._write_status(asked.get("patch", {}), asked.get("conditions", []), asked.get("removeConditions", []))

    def report_status(self, report: str) -> None:
        self.own()
        self.report |= json.loads(report)

    def write_report(self, condition: Json | None) -> None:
        fields = self.report.pop("fields", None)
        patch = {}
        if fields is not None:
            fields = merged({}, fields | {"conditions": None})
            place = self.handler["id"], f"{self.own().uid}/status"
            patch = removal(self.world.applied.get(place, {}), fields) | fields
            self.world.applied[place] = fields
        if patch or condition:
            self._write_status(patch, [condition] if condition else [], [])

    def _write_status(self, patch: Json, conditions: list[Json], removed: list[str]) -> None:
        own = self.own()
        self._check_may_write()
        self._check_right("patch", own, "status")
        status = merged(own.status, {key: value for key, value in patch.items() if key != "conditions" or value})
        by_type = {entry["type"]: entry for entry in status.get("conditions", []) if entry["type"] not in removed}
        for condition in conditions:
            word = "Unknown" if condition["status"] is None else str(condition["status"])
            before = by_type.get(condition["type"], {})
            since = before["lastTransitionTime"] if before.get("status") == word else _codec.encode(self.world.now)
            stamps = {"status": word, "lastTransitionTime": since, "observedGeneration": own.metadata["generation"]}
            by_type[condition["type"]] = condition | stamps
        if conditions or removed:
            status["conditions"] = list(by_type.values())
        if status != own.status:
            self.world.send("patch", own, {"status": status})
            self.world.store(own | {"status": status})

    # Its children.

    def _as_child(self, child: str, options: Json) -> Object:
        self._check_may_write()
        owner, body = self.own(), json.loads(child)
        whole = self.world.placed(body, owner.namespace)
        self._check_lists(whole, *(["owns_anywhere"] if options.get("anywhere") else ["owns", "owns_anywhere"]))
        is_near = owner.namespace in (None, whole.namespace)
        if not is_near and not options.get("anywhere"):
            raise CallError(CallError.NOT_OWNED, "a child outside its owner's namespace needs anywhere=True")
        if is_near and not options.get("retain"):
            reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"name": owner.name, "uid": owner.uid}
            whole.metadata["ownerReferences"] = [reference | {"controller": True, "blockOwnerDeletion": True}]
        return whole

    def _owner_of(self, child: Object) -> str | None:
        controllers = (entry["uid"] for entry in child.metadata.get("ownerReferences", []) if entry.get("controller"))
        return self.world.owners.get(child.uid) or next(controllers, None)

    def _ensure(self, child: str, options: Json) -> Object:
        wanted, uid = self._as_child(child, options), self.own().uid
        present = self.world.objects.get(key_of(wanted))
        if options.get("keep"):
            self.kept |= {present.uid} if present else set()
            return wanted
        if present and (self._owner_of(present) or (uid if options.get("adopt") else None)) != uid:
            raise CallError(
                CallError.NOT_OWNED, f"{wanted['kind']} {wanted.name} exists, and is not this object's child"
            )
        is_unchanged = present and merged(present, wanted) == present
        if present is None or not is_unchanged or self.world.applied.get((self.handler["id"], present.uid)) != wanted:
            self.world.send("patch", wanted, wanted)
            present = server.apply(self.world, self.handler["id"], present or wanted, wanted)
        self.world.owners[present.uid] = uid
        self.kept.add(present.uid)
        return present

    def apply_owned(self, child: str, options: str) -> None:
        self._ensure(child, json.loads(options))

    def ensure_owned(self, children: list[str], options: str) -> list[str | CallError]:
        replies: list[str | CallError] = []
        for child in children:
            try:
                replies.append(json.dumps(self._ensure(child, json.loads(options))))
            except CallError as error:
                replies.append(error)
        return replies

    def create_owned(self, child: str) -> str:
        wanted = self._as_child(child, {})
        request = {"verb": "create", "kind": {key: wanted[key] for key in ("apiVersion", "kind")}}
        return json.dumps(server.answer(self.world, request, wanted, self.handler["id"]))

    def _children(self) -> list[Object]:
        uid = self.own().uid
        return sorted(
            (child for child in self.world.objects.values() if self._owner_of(child) == uid),
            key=lambda child: child.name,
        )

    def list_owned(self, kind: str) -> list[str]:
        self._check_lists(json.loads(kind), "owns", "owns_anywhere")
        return [json.dumps(child) for child in self._children() if child["kind"] == json.loads(kind)["kind"]]

    def _leftovers(self) -> list[Object]:
        applied = (child for child in self._children() if (self.handler["id"], child.uid) in self.world.applied)
        return [child for child in applied if child.uid not in self.kept]

    def leftovers(self) -> str:
        facts = [
            {
                "object": child.reference,
                "protected": _is_protected(child),
                "retained": not child.metadata.get("ownerReferences"),
            }
            for child in self._leftovers()
        ]
        return _codec.dumps(facts)

    def prune_owned(self) -> None:
        if self.handler.get("noDelete"):
            raise self._refuse(f"the handler {self.handler['id']} has no_delete, and so cannot prune")
        self.will_prune = True

    def prune_now(self) -> None:
        self.prune_owned()
        self.will_prune = False
        for child in self._leftovers():
            if not _is_protected(child):
                self.world.send("delete", child, None)
                del self.world.objects[key_of(child)]

    def detach_owned(self, child: str, heir: str | None) -> None:
        found = next(
            own
            for own in self._children()
            if own.name == json.loads(child)["name"] and own["kind"] == json.loads(child)["kind"]
        )
        self.world.send("patch", found, None)
        self.world.store(merged(found, {"metadata": {"ownerReferences": None}}))
        self.world.owners[found.uid] = json.loads(heir)["uid"] if heir else self.own().uid

    # Waits and memory.

    def sleep(self, milliseconds: int) -> None:
        if self.handler["type"] != "daemon":
            raise CallError(CallError.BAD_CALL, "only a daemon can wait; other handlers return, and ask to run again")
        self.write_report(None)
        self.world.now += timedelta(milliseconds=milliseconds)
        if self.world.waits_left == 0:
            raise CallError(CallError.STOPPING, "the daemon has waited as often as the test allows")
        self.world.waits_left -= 1

    def wait_for_change(self, milliseconds: int | None) -> bool:
        self.sleep(0 if self.world.changes else milliseconds or 0)
        if self.world.changes:
            self.world.store(self.world.changes.popleft())
            return True
        if milliseconds is None:
            raise CallError(CallError.STOPPING, "the test scripted no more changes")
        return False

    def _address(self, place: str, key: str) -> tuple[str, str, str]:
        owner = "" if place == "plugin" else self.own().uid
        return (f"steps of {self.handler['id']}" if place == "steps" else place), owner, key

    def memo_get(self, scope: str, key: str) -> str | None:
        value, end = self.world.memory.get(self._address(scope, key), (None, None))
        return value if end is None or self.world.now < end else None

    def memo_set(self, scope: str, key: str, value: str | None, expiry: int | None) -> None:
        self.world.memory.pop(self._address(scope, key), None)
        if value is not None:
            end = None if expiry is None else self.world.now + timedelta(milliseconds=expiry)
            self.world.memory[self._address(scope, key)] = value, end

    def memo_swap(self, scope: str, key: str, expected: str | None, value: str | None, expiry: int | None) -> bool:
        holds = self.memo_get(scope, key) == expected
        if holds:
            self.memo_set(scope, key, value, expiry)
        return holds

    def store_get(self, key: str) -> str | None:
        return self.memo_get("store", key)

    def store_set(self, key: str, value: str | None) -> None:
        self.memo_set("store", key, value, None)

    def step_get(self, name: str) -> str | None:
        if self.handler["type"] not in ("create", "update", "delete"):
            raise CallError(CallError.BAD_CALL, "steps are for create, update and delete handlers")
        return self.memo_get("steps", name)

    def step_set(self, name: str, value: str) -> None:
        self.memo_set("steps", name, value, None)

    def index_get(self, index: str, key: str | None) -> str:
        if index not in self.world.indexes:
            raise CallError(CallError.BAD_CALL, f"the plugin has no index {index}")
        return _codec.dumps([entry for entry in self.world.indexes[index] if key in (None, entry["key"])])

    def index_page(self, index: str, next: int | None) -> str:
        return f'{{"entries": {self.index_get(index, None)}}}'

    # The world outside.

    def fetch(self, request: str, body: bytes) -> Fetched:
        asked = json.loads(request)
        self.world.http_requests.append(
            HttpRequest(asked["method"], asked["url"], dict(asked["headers"]), body, asked["tls"])
        )
        if not self.world.http_replies:
            raise _unscripted(f"reply to {asked['method']} {asked['url']}")
        return self.world.http_replies.popleft()

    def connect(self, host: str, port: int) -> Connection:
        self._check_may_write()
        if not self.world.peers:
            raise _unscripted(f"peer for {host}:{port}")
        self.world.connections.append(Connection(host, port, len(self.world.connections), self.world.peers.popleft()))
        return self.world.connections[-1]

    def start_tls(self, local_port: int, options: str) -> None:
        self.world.connections[local_port].tls = json.loads(options)

    def exec(self, command: str, stdin: bytes | None) -> Exited:
        asked = json.loads(command)
        self._check_may_write()
        self._check_right("create", {"apiVersion": "v1", "kind": "Pod"}, "exec")
        self.world.commands.append(
            Command(asked["container"]["pod"], asked["container"]["name"], asked["command"], stdin)
        )
        if not self.world.outputs:
            raise _unscripted(f"reply to the command {asked['command']}")
        return self.world.outputs.popleft()

    def logs(self, query: str) -> bytes:
        asked = json.loads(query)
        self._check_may_write()
        self._check_right("get", {"apiVersion": "v1", "kind": "Pod"}, "log")
        if asked["container"]["pod"] not in self.world.logs:
            raise CallError(CallError.NOT_FOUND, f"the test gave no log of the Pod {asked['container']['pod']}")
        lines = self.world.logs[asked["container"]["pod"]].encode().splitlines(keepends=True)
        tail = 1000 if asked["tailLines"] is None else asked["tailLines"]
        return b"".join(lines[max(len(lines) - tail, 0) :])[: asked["limitBytes"] or 1 << 20]

    def token(self, audience: str) -> str:
        self._check_may_write()
        if audience not in self.world.tokens:
            raise CallError(CallError.NOT_ALLOWED, f"the test gave no token for {audience}")
        return self.world.tokens[audience]


def _is_protected(child: Object) -> bool:
    return any(marks.get("wopf.dev/prune", "enabled") != "enabled" for marks in (child.labels, child.annotations))


def _unscripted(what: str) -> CallError:
    return CallError(CallError.UNREACHABLE, f"the test scripted no {what}")
