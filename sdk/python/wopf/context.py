"""All that a handler can reach."""

import inspect
import json as json_module
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any, TypedDict, TypeVar, Unpack, overload

from . import _codec
from ._host import MAX_BATCH, Host
from ._sandbox import active
from .api import Api
from .cause import Change, read_change
from .errors import CallError, PermanentError
from .memory import Index, Memo, Store
from .objects import Kind, Object, Reference, Resource, as_kind, kind_json
from .outside import Pod, Response, Stream, Tls
from .values import Duration, Json, milliseconds

_R = TypeVar("_R", bound=Resource)
_T = TypeVar("_T")


class ChildOptions(TypedDict, total=False):
    adopt: bool
    """Take an existing object that nothing controls."""
    retain: bool
    """The child stays when its owner is deleted. It can still be pruned."""
    undo_kubectl: bool
    """Also remove the fields that kubectl has added."""
    anywhere: bool
    """The child may be cluster-scoped or in another namespace. Its kind must be in `owns_anywhere`."""


class ApiOptions(TypedDict, total=False):
    subresource: str
    field_manager: str
    dry_run: bool
    metadata_only: bool
    managed_fields: bool


def _camel_keys(options: Mapping[str, object]) -> Json:
    return {_codec.camel_case(name): value for name, value in options.items() if value}


def _checked(reply: _T | CallError) -> _T:
    if isinstance(reply, CallError):
        raise reply
    return reply


class Context:
    """A handler gets it as its parameter `cx`. Its calls block, also in `async def`, while the host runs other handlers.

    A call that the host refuses raises `CallError`.
    """

    def __init__(self, host: Host, config_type: type | None):
        self._host = host
        self._config_type = config_type
        self._steps: set[str] = set()
        self._has_sent_status = False

    # The call itself.

    @cached_property
    def _cause(self) -> Json:
        cause: Json = json_module.loads(self._host.cause())
        return cause

    @cached_property
    def config(self) -> Any:
        """The plugin's config, as the dataclass that `wopf.plugin` names."""
        return _codec.decode(self._config_type or Any, json_module.loads(self._host.config()))

    @property
    def plugin_name(self) -> str:
        """The name that the plugin is deployed under."""
        return str(self._cause["plugin"])

    @cached_property
    def identity(self) -> Reference | None:
        """The handler's object; `None` for a handler of the plugin as a whole."""
        identity: Reference | None = _codec.decode(Reference | None, self._cause.get("object"))
        return identity

    @property
    def reason(self) -> str | None:
        """What happened: new, existing, stateCopied, stateUnreadable, changed, deleted or unmatched."""
        return self._cause.get("reason")

    @property
    def change(self) -> Change | None:
        """The change that a create, update or delete handler works on."""
        change = self._cause.get("change")
        return read_change(change) if change else None

    @property
    def attempt(self) -> int:
        """1 on the first try, and one more after each error in a row."""
        return int(self._cause["attempt"])

    @property
    def is_identity_only(self) -> bool:
        """The object is gone, and an event handler or an optional delete handler was given only its identity."""
        return bool(self._cause.get("identityOnly"))

    def now(self) -> datetime:
        """The time in UTC. Unlike `datetime.now`, it follows the clock of a unit test."""
        return self._host.now()

    # The handler's own object.

    @overload
    def latest(self) -> Object: ...
    @overload
    def latest(self, kind: type[_R]) -> _R: ...
    def latest(self, kind: Kind = "*") -> Any:
        """The object as it is now."""
        return as_kind(kind, json_module.loads(self._host.latest()))

    def set_status(self, status: object) -> None:
        """Makes these the handler's fields of the status. The host writes them when the call ends, also after an error."""
        self._has_sent_status = True
        self._host.report_status(_codec.dumps({"fields": status}))

    def not_ready(self, reason: str, message: str) -> None:
        """Makes the handler's `condition` false although the run succeeds. The reason is one word in CamelCase."""
        self._host.report_status(_codec.dumps({"notReady": {"reason": reason, "message": message}}))

    def patch_status(self, patch: object) -> None:
        """Merges these fields into the status at once. In a dict, `None` removes a field."""
        self._has_sent_status = True
        self._host.update_status(_codec.dumps({"patch": patch}))

    def set_condition(self, type: str, status: bool | None, reason: str, message: str = "") -> None:
        """Sets one condition at once. `None` stands for `Unknown`."""
        condition = {"type": type, "status": status, "reason": reason, "message": message}
        self._host.update_status(_codec.dumps({"conditions": [condition]}))

    def remove_condition(self, type: str) -> None:
        self._host.update_status(_codec.dumps({"removeConditions": [type]}))

    # Its children.

    def ensure(self, child: object, **options: Unpack[ChildOptions]) -> Object:
        """Creates or updates a child of a kind in `owns`, and returns it as it is on the server.

        Nothing is sent if it is unchanged. An object of that name that is not this one's child is left alone.
        """
        return self.ensure_all([child], **options)[0]

    def ensure_all(self, children: Iterable[object], **options: Unpack[ChildOptions]) -> list[Object]:
        """Like `ensure` for several children, which the host sends concurrently. It tries all, and raises the first error."""
        texts, settings = [_codec.dumps(child) for child in children], _codec.dumps(_camel_keys(options))
        batches = (texts[start : start + MAX_BATCH] for start in range(0, len(texts), MAX_BATCH))
        replies = [reply for batch in batches for reply in self._host.ensure_owned(batch, settings)]
        return [Object(json_module.loads(_checked(reply))) for reply in replies]

    def create_owned(self, child: object) -> Object:
        """Creates a child, which has a `name` or a `generateName`. Such a child is never pruned."""
        return Object(json_module.loads(self._host.create_owned(_codec.dumps(child))))

    @overload
    def owned(self, kind: str) -> list[Object]: ...
    @overload
    def owned(self, kind: type[_R]) -> list[_R]: ...
    def owned(self, kind: Kind) -> list[Any]:
        """All of the object's children of one kind, sorted by name."""
        return [
            as_kind(kind, json_module.loads(child)) for child in self._host.list_owned(_codec.dumps(kind_json(kind)))
        ]

    def keep_owned(self, child: object) -> None:
        """Spares a child from this run's pruning, and leaves it as it is."""
        self._host.apply_owned(_codec.dumps(child), '{"keep":true}')

    def prune_owned(self) -> None:
        """If this run succeeds, deletes the children that this handler applied earlier and not in this run."""
        self._host.prune_owned()

    def prune_now(self) -> None:
        """Deletes those children at once. Apply or keep all others first."""
        self._host.prune_now()

    def leftovers(self) -> list[Json]:
        """Those children, each with its `object`, and whether it is `protected` or `retained`."""
        found = json_module.loads(self._host.leftovers())
        return [leftover | {"object": _codec.decode(Reference, leftover["object"])} for leftover in found]

    def hand_over(self, child: Reference, heir: Reference) -> None:
        """Gives up a child without deleting it. The heir adopts it when it next applies that name."""
        self._host.detach_owned(_codec.dumps(child), _codec.dumps(heir))

    def retain_owned(self, child: Reference) -> None:
        """Makes a leftover stay when its owner is deleted."""
        self._host.detach_owned(_codec.dumps(child), None)

    # Cached reads, of the kinds in `reads`. The handler runs again when an object that it has read changes.

    @overload
    def get(self, kind: str, name: str, *, namespace: str | None = None) -> Object | None: ...
    @overload
    def get(self, kind: type[_R], name: str, *, namespace: str | None = None) -> _R | None: ...
    def get(self, kind: Kind, name: str, *, namespace: str | None = None) -> Any:
        """The object of this name, by default in the namespace of the handler's object, or `None`."""
        return self._read(kind, [name], namespace, required=False)[0]

    @overload
    def require(self, kind: str, name: str, *, namespace: str | None = None) -> Object: ...
    @overload
    def require(self, kind: type[_R], name: str, *, namespace: str | None = None) -> _R: ...
    def require(self, kind: Kind, name: str, *, namespace: str | None = None) -> Any:
        """Like `get`, and an absent object raises `CallError` with the reason `NotFound`."""
        [found] = self._read(kind, [name], namespace, required=True)
        if found is None:
            raise CallError(CallError.NOT_FOUND, f"{kind_json(kind)['kind']} {_codec.dumps(name)} not found")
        return found

    @overload
    def get_all(self, kind: str, names: Sequence[str], *, namespace: str | None = None) -> list[Object | None]: ...
    @overload
    def get_all(self, kind: type[_R], names: Sequence[str], *, namespace: str | None = None) -> list[_R | None]: ...
    def get_all(self, kind: Kind, names: Sequence[str], *, namespace: str | None = None) -> list[Any]:
        """Like `get` for several objects at once."""
        return self._read(kind, names, namespace, required=False)

    def _read(self, kind: Kind, names: Sequence[str], namespace: str | None, required: bool) -> list[Any]:
        place = {"kind": kind_json(kind), "namespace": namespace or self._namespace, "required": required}
        reads = [_codec.dumps(place | {"name": name}) for name in names]
        batches = (reads[start : start + MAX_BATCH] for start in range(0, len(reads), MAX_BATCH))
        replies = [_checked(reply) for batch in batches for reply in self._host.read_cached(batch)]
        return [None if reply is None else as_kind(kind, json_module.loads(reply)) for reply in replies]

    @property
    def _namespace(self) -> str | None:
        return self.identity.namespace if self.identity else None

    # For daemons. Both raise `Stopping` once the daemon is asked to stop.

    def sleep(self, duration: Duration) -> None:
        """Sleeps, and keeps the instance. For a long wait, return `Next.at` instead."""
        with active.waiting():
            self._host.sleep(milliseconds(duration))

    def wait_for_change(self, timeout: Duration | None = None) -> bool:
        """Waits until the object, or an owned or mapped one, has changed. False if the time ran out first."""
        with active.waiting():
            return self._host.wait_for_change(None if timeout is None else milliseconds(timeout))

    # The world outside.

    @overload
    def api(self, kind: str, *, namespace: str | None = None, **options: Unpack[ApiOptions]) -> Api[Object]: ...
    @overload
    def api(self, kind: type[_R], *, namespace: str | None = None, **options: Unpack[ApiOptions]) -> Api[_R]: ...
    def api(self, kind: Kind, *, namespace: str | None = None, **options: Unpack[ApiOptions]) -> Api[Any]:
        """Live requests, by default in the namespace of the handler's object. With "*", lists cover all namespaces."""
        return Api(self._host, kind, None if namespace == "*" else namespace or self._namespace, _camel_keys(options))

    def emit(
        self,
        reason: str,
        message: str,
        *,
        warning: bool = False,
        regarding: Reference | None = None,
        once: str | None = None,
    ) -> None:
        """Queues an Event, by default about the handler's object. With the same `once` key it is not repeated."""
        event = {"reason": reason, "message": message, "warning": warning, "regarding": regarding, "once": once}
        self._host.emit_event(_codec.dumps(event))

    def http(
        self,
        method: str,
        url: str,
        *,
        headers: Mapping[str, str] | None = None,
        body: str | bytes = b"",
        json: object = None,
        timeout: Duration | None = None,
        tls: Tls | None = None,
    ) -> Response:
        """One HTTP request, to a host that the deployer allows. Redirects are not followed."""
        pairs = list((headers or {}).items())
        if json is not None:
            body = _codec.dumps(json)
            if all(name.lower() != "content-type" for name, _ in pairs):
                pairs.append(("content-type", "application/json"))
        request = {
            "method": method,
            "url": url,
            "headers": pairs,
            "timeout": None if timeout is None else milliseconds(timeout),
            "tls": tls and tls.to_json(),
        }
        reply = self._host.fetch(_codec.dumps(request), body.encode() if isinstance(body, str) else body)
        return Response(reply.status, dict(reversed(reply.headers)), reply.body)

    def connect(self, host: str, port: int) -> Stream:
        """Opens a TCP connection, to a host and port that the deployer allows."""
        return Stream(self._host, self._host.connect(host, port))

    def pod(self, name: str, *, container: str | None = None, namespace: str | None = None) -> Pod:
        """A Pod in which to run a command or read a log. A Pod with several containers needs `container`."""
        namespace = namespace or self._namespace
        if not namespace:
            raise PermanentError("the handler's object has no namespace, so give the Pod's with namespace=")
        return Pod(self._host, {"namespace": namespace, "pod": name, "name": container})

    def token(self, audience: str) -> str:
        """A token of the plugin's ServiceAccount, for an audience that the deployer lists."""
        return self._host.token(audience)

    def count(self, name: str, by: float = 1, labels: Mapping[str, str] | None = None) -> None:
        """Adds to the counter `wopf_plugin_<name>_total`."""
        self._host.measure(_codec.dumps({"type": "counter", "name": name, "labels": labels or {}, "value": by}))

    def gauge(self, name: str, value: float, labels: Mapping[str, str] | None = None) -> None:
        """Sets the gauge `wopf_plugin_<name>`."""
        self._host.measure(_codec.dumps({"type": "gauge", "name": name, "labels": labels or {}, "value": value}))

    # What outlives the instance.

    @property
    def memo(self) -> Memo:
        """Memory for this object, which goes with it and with the host's process."""
        return Memo(self._host, "object")

    @property
    def plugin_memo(self) -> Memo:
        """Memory for the whole plugin, which goes with the host's process."""
        return Memo(self._host, "plugin")

    @property
    def store(self) -> Store:
        """A little state on the object itself, which survives restarts."""
        return Store(self._host)

    def index(self, handler: str | Callable[..., Any]) -> Index:
        """The entries of an index handler, which is given as its function or its id."""
        if not isinstance(handler, str):
            handler = getattr(handler, "wopf_id", handler.__name__)
        return Index(self._host, str(handler))

    def step(self, name: str, work: Callable[[], Any]) -> Any:
        """Runs `work` unless it has already succeeded for this change, and returns its result as JSON either way.

        The result is stored on the object, so keep it small and not secret. In `async def`, use `async_step`.
        """
        result = self._earlier_result(name)
        if result is None:
            value = work()
            if inspect.iscoroutine(value):
                value.close()
                raise TypeError(f"the step {name} is async; use await cx.async_step(..)")
            result = self._finish_step(name, value)
        return json_module.loads(result)

    async def async_step(self, name: str, work: Callable[[], Awaitable[Any]]) -> Any:
        """Like `step`, for work that is awaited."""
        result = self._earlier_result(name)
        return json_module.loads(self._finish_step(name, await work()) if result is None else result)

    def _earlier_result(self, name: str) -> str | None:
        if name in self._steps:
            raise PermanentError(f"two steps have the name {name}, so the second would be skipped; give each its own")
        result = self._host.step_get(name)
        if result is not None:
            self._steps.add(name)
        return result

    def _finish_step(self, name: str, value: object) -> str:
        result = _codec.dumps(value)
        self._host.step_set(name, result)
        self._steps.add(name)
        return result
