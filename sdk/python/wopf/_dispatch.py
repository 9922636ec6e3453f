"""The plugin's side of each export of the WIT, for any host."""

import contextlib
import json
import logging
from collections.abc import Mapping
from typing import Any, NamedTuple

from . import _codec, _failures, _schema, _webhooks
from ._host import Host
from ._manifest import Description, Function
from ._registry import Registry
from ._sandbox import active, loop
from ._signature import Signature, place_of
from .context import Context
from .errors import CallError, PermanentError, Stopping, TemporaryError
from .next import Next
from .objects import Reference
from .values import Json, milliseconds


class Failure(NamedTuple):
    error: BaseException
    message: str
    is_permanent: bool
    delay: int | None


class Plugin:
    def __init__(self, registry: Registry):
        self.registry = registry
        self.description = Description(registry)
        config = registry.config
        nothing = {"type": "object", "additionalProperties": False}
        self.config_schema = _schema.Schemas(False).of(config, "the config") if config else nothing

    def manifest(self, config: Json) -> Json:
        manifest: Json = _codec.encode(self.description.manifest)
        typed = _codec.decode(self.registry.config or Any, config)
        if self.registry.adjust:
            self.registry.adjust(typed, manifest)
        return manifest

    def handle(self, id: str, host: Host) -> Next | Failure | None:
        cx = Context(host, self.registry.config)
        try:
            function = self._function(id)
            with active.call(host, is_daemon=function.role == "daemon"):
                result = _run(function, cx, host)
            if not (result is None or isinstance(result, Next)):
                raise TypeError(
                    f"{id} returned a {type(result).__name__}; return None or a Next, and call cx.set_status"
                )
        except BaseException as error:  # noqa: BLE001 - sys.exit and a cancelled task are failures of the handler too.
            return _failure(_failures.deciding(error), host)
        return result

    def query(self, name: str, host: Host) -> str:
        """Runs a function that answers, and returns its JSON."""
        function, cx = self._function(name), Context(host, self.registry.config)
        with active.call(host, is_daemon=False):
            return _codec.dumps(_answer(function, cx, host))

    def _function(self, name: str) -> Function:
        if name not in self.description.functions:
            raise PermanentError(f"the plugin has no handler {name}")
        return self.description.functions[name]


def _failure(error: BaseException, host: Host) -> Failure:
    if isinstance(error, CallError | PermanentError | Stopping | TemporaryError) and error.reason:
        # The host refuses this for a handler without an object. The handler's own error is the one that matters.
        with contextlib.suppress(CallError):
            host.report_status(json.dumps({"failureReason": error.reason}))
    delay = None
    if isinstance(error, TemporaryError) and error.delay is not None:
        try:
            delay = milliseconds(error.delay)
        except (PermanentError, TypeError) as mistake:
            return Failure(mistake, f"{error}; and its delay: {mistake}", False, None)
    return Failure(error, _failures.report(error), isinstance(error, PermanentError), delay)


def _input(host: Host) -> Any:
    return json.loads(host.take_object() or "{}")


def _call(signature: Signature, arguments: Json) -> Any:
    return loop.finish(signature.function(**arguments))


def _run(function: Function, cx: Context, host: Host) -> Any:
    signature = function.signature
    assert signature is not None
    whole = None
    if signature.takes_object:
        # Of an object that is gone, the host may know only the identity.
        decoder = _codec.Decoder(fills_in=function.role in ("event", "delete") and cx.is_identity_only)
        whole = decoder.decode(signature.object_type, _input(host))
    arguments = signature.arguments(cx, whole)
    if "status" not in arguments:
        return _call(signature, arguments)
    given = _codec.dumps(arguments["status"])
    result = _call(signature, arguments)
    if not cx._has_sent_status and _codec.dumps(arguments["status"]) != given:
        advice = "changed its parameter status, which writes nothing; pass it to cx.set_status"
        logging.getLogger("wopf").warning("%s %s", place_of(signature.function), advice)
    return result


def _answer(function: Function, cx: Context, host: Host) -> Any:
    match function:
        case Function("validate" | "mutate", Signature() as signature):
            return _webhooks.admit(signature, _input(host), function.role == "mutate", cx, _call)
        case Function("convert", Signature() as signature):
            return [_webhooks.convert(signature, sent, cx, _call) for sent in _input(host)]
        case Function("referrers"):
            return _referrers(function.names, cx)
    result = _run(function, cx, host)
    if function.role == "when":
        return bool(result)
    if isinstance(result, str):
        raise TypeError("this function returns a list, and not one string")
    if function.role == "map":
        return [_target(target, cx) for target in result or ()]
    if function.role == "names":
        return [[name, None] for name in result or ()]
    return list(result.items() if isinstance(result, Mapping) else result or ())


def _target(target: Any, cx: Context) -> Json:
    if isinstance(target, str):
        return {"namespace": cx.identity and cx.identity.namespace, "name": target}
    namespace, name = (target.namespace, target.name) if hasattr(target, "name") else target
    return {"namespace": namespace, "name": name}


def _referrers(index: str, cx: Context) -> list[Json]:
    named = cx.identity or Reference()
    referrers = [entry.object for entry in cx.index(index).get(named.name)]
    near = [own for own in referrers if not named.namespace or own.namespace in (None, named.namespace)]
    return [_target(own, cx) for own in near]
