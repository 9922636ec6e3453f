"""Which arguments a handler's function takes. They are chosen by the names of its parameters."""

import inspect
import logging
import typing
from collections.abc import Callable
from typing import Any

from . import _codec
from .admission import Admission
from .context import Context
from .objects import Object, Resource
from .values import Json

_OF_OBJECT = {"name", "namespace", "uid", "labels", "annotations", "meta", "spec", "status"}
_OF_CALL = {"cx", "config", "reason", "diff", "logger", "admission"}
_BY_TYPE = {Context: "cx", Admission: "admission"}
_OF_KOPF = {
    "patch": "call cx.set_status, or cx.api(kind).patch",
    "stopped": "call cx.sleep, which raises when the daemon is to stop",
    "memo": "use cx.memo or cx.plugin_memo, with get and set",
    "retry": "use cx.attempt, which starts at 1",
    "started": "use cx.change.started_at",
    "runtime": "use cx.now() - cx.change.started_at",
    "settings": "give options to the decorators, and flags to the host",
    "old": "take diff, whose items have a path, an old and a new value; a webhook has admission.old",
    "new": "take diff, whose items have a path, an old and a new value",
    "event": "take the object as body, and what happened as reason",
    "warnings": "call admission.warn",
    "userinfo": "use admission.user",
    "dryrun": "use admission.is_dry_run",
    "param": "declare one handler for each value",
    "resource": "use cx.identity",
}
_OBJECT = "the object"


def place_of(function: Callable[..., Any]) -> str:
    code = inspect.unwrap(function).__code__
    return f"{function.__name__} ({code.co_filename.rpartition('/')[2]}:{code.co_firstlineno})"


class Signature:
    """The first parameter with a name of its own is the object. It is an `Object`, unless its type is a `Resource`."""

    def __init__(self, function: Callable[..., Any]):
        self.function = function
        self.is_async = inspect.iscoroutinefunction(inspect.unwrap(function))
        self.object_type: type = Object
        self._hints = typing.get_type_hints(function)
        self.returns = self._hints.get("return")
        self._roles: dict[str, str] = {}
        for name, parameter in inspect.signature(function).parameters.items():
            if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
                self._add(name, has_default=parameter.default is not parameter.empty)
        self.takes_object = any(role == _OBJECT or role in _OF_OBJECT for role in self._roles.values())

    def _add(self, name: str, has_default: bool) -> None:
        hint = self._hints.get(name)
        is_object = isinstance(hint, type) and issubclass(hint, Resource | Object)
        if isinstance(hint, type) and hint in _BY_TYPE:
            self._roles[name] = _BY_TYPE[hint]
        elif name in _OF_OBJECT | _OF_CALL and not is_object:
            self._roles[name] = name
        elif has_default:
            return
        elif name in _OF_KOPF and not is_object:
            raise TypeError(f"{place_of(self.function)} takes {name}, which wopf does not give; {_OF_KOPF[name]}")
        elif _OBJECT in self._roles.values():
            known = ", ".join(sorted(_OF_OBJECT | _OF_CALL))
            raise TypeError(f"{place_of(self.function)} takes {name}; a handler takes its object, and any of {known}")
        else:
            self._roles[name] = _OBJECT
            self.object_type = typing.cast(type, hint) if is_object else Object

    def arguments(self, cx: Context, whole: Any, admission: Admission | None = None) -> Json:
        """`whole` is the object, of `object_type`. Its parts are not copies, so a mutator can edit those too."""
        return {name: self._argument(name, role, cx, whole, admission) for name, role in self._roles.items()}

    def _argument(self, name: str, role: str, cx: Context, whole: Any, admission: Admission | None) -> Any:
        match role:
            case "cx":
                return cx
            case "config" | "reason":
                return getattr(cx, role)
            case "diff":
                return cx.change.fields if cx.change else []
            case "logger":
                return logging.getLogger(self.function.__module__)
            case "admission":
                return admission
            case "meta":
                return whole.metadata
            case "spec" | "status" if isinstance(whole, Object) and admission is None:
                return _codec.Decoder().decode(self._hints.get(name, Any), getattr(whole, role), role)
            case _:
                return whole if role == _OBJECT else getattr(whole, role)
