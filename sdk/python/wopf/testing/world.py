"""What a unit test has given, scripted and recorded."""

import copy
import json
from collections import deque
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

from .. import _codec
from .._host import Exited, Fetched
from ..errors import CallError
from ..objects import Object
from ..values import Json
from .documents import merged

Key = tuple[str, str | None, str]
"""A kind, a namespace and a name."""


class Write(NamedTuple):
    verb: str
    kind: str
    name: str
    body: Any


class HttpRequest(NamedTuple):
    method: str
    url: str
    headers: dict[str, str]
    body: bytes
    tls: Json | None

    def json(self) -> Any:
        return json.loads(self.body)


class Command(NamedTuple):
    pod: str
    container: str | None
    command: list[str]
    stdin: bytes | None


@dataclass
class Connection:
    """A TCP connection whose peer sends one scripted reply for each read, and then closes it."""

    host: str
    port: int
    number: int
    replies: deque[bytes]
    sent: bytes = b""
    tls: Json | None = None

    def sendall(self, data: bytes, /) -> None:
        self.sent += data

    def recv(self, size: int, /) -> bytes:
        reply = self.replies.popleft() if self.replies else b""
        if len(reply) > size:
            self.replies.appendleft(reply[size:])
        return reply[:size]

    def getsockname(self) -> tuple[str, int]:
        return "0.0.0.0", self.number

    def settimeout(self, seconds: float | None, /) -> None:
        pass

    def close(self) -> None:
        pass


def key_of(body: Object) -> Key:
    return body["kind"], body.namespace, body.name


@dataclass
class World:
    config: Json
    cluster_scoped: set[str]
    now: datetime = datetime(2030, 1, 1, tzinfo=UTC)
    objects: dict[Key, Object] = field(default_factory=dict)
    revision: int = 0
    waits_left: int = 0
    """A daemon that has waited so often is asked to stop."""
    memory: dict[tuple[str, str, str], tuple[str, datetime | None]] = field(default_factory=dict)
    """The memos, stores and steps, by place, owner and key. Each value has its end."""
    applied: dict[tuple[str, str], Json] = field(default_factory=dict)
    """What each handler has applied last, by its id and the object's UID. A status counts as that of the UID `UID/status`."""
    owners: dict[str, str] = field(default_factory=dict)
    """The UID of each child's owner."""
    indexes: dict[str, list[Json]] = field(default_factory=dict)
    metrics: dict[tuple[str, str], float] = field(default_factory=dict)

    write_failures: deque[str] = field(default_factory=deque)
    http_replies: deque[Fetched] = field(default_factory=deque)
    peers: deque[deque[bytes]] = field(default_factory=deque)
    outputs: deque[Exited] = field(default_factory=deque)
    changes: deque[Json] = field(default_factory=deque)
    logs: dict[str, str] = field(default_factory=dict)
    tokens: dict[str, str] = field(default_factory=dict)

    writes: list[Write] = field(default_factory=list)
    events: list[Json] = field(default_factory=list)
    http_requests: list[HttpRequest] = field(default_factory=list)
    commands: list[Command] = field(default_factory=list)
    connections: list[Connection] = field(default_factory=list)

    def placed(self, body: Json, namespace: str | None) -> Object:
        """A copy that is in this namespace, unless it names another or its kind has none."""
        whole = Object(copy.deepcopy(body))
        if "kind" not in whole or "apiVersion" not in whole:
            raise CallError(CallError.BAD_CALL, "an object needs an apiVersion and a kind")
        wanted = None if whole["kind"] in self.cluster_scoped else whole.metadata.get("namespace", namespace)
        return Object(merged(whole, {"metadata": {"namespace": wanted or None}}))

    def find(self, kind: str, namespace: str | None, name: str) -> Object | None:
        return self.objects.get((kind, namespace, name)) or self.objects.get((kind, None, name))

    def store(self, body: Json) -> Object:
        """With the metadata that a server would add."""
        whole = Object(body)
        self.revision += 1
        if not whole.name:
            whole.metadata["name"] = f"{whole.metadata.get('generateName', '')}{self.revision:05}"
        before = self.objects.get(key_of(whole))
        earlier: Json = before.metadata if before else {"uid": whole.uid or f"uid-{self.revision}", "generation": 0}
        whole.metadata.update(
            uid=earlier["uid"],
            resourceVersion=str(self.revision),
            generation=earlier["generation"] + (before is None or before.get("spec") != whole.get("spec")),
            creationTimestamp=earlier.get("creationTimestamp")
            or whole.metadata.get("creationTimestamp")
            or _codec.encode(self.now),
        )
        self.objects[key_of(whole)] = whole
        return whole

    def send(self, verb: str, target: Object, body: Any) -> None:
        """Records a write, which fails if the test has scripted that."""
        self.writes.append(Write(verb, target["kind"], target.name, body))
        if self.write_failures:
            reason = self.write_failures.popleft()
            raise CallError(reason, f"the test scripted {reason}")
