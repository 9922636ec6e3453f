"""The decorators. Each registers a function and returns it unchanged. Handlers run in the order of their declaration.

A decorator takes the kinds that the handler is for. Without any, the type of the object's parameter gives the kind.
"""

import difflib
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeVar, Unpack, overload

from . import _registry, options
from .objects import Kind
from .values import Json

_F = TypeVar("_F", bound=Callable[..., Any])


class _Decorator(Protocol):
    def __call__(self, function: _F, /) -> _F: ...


_KOPF_OPTIONS = {"field": "path", "retries": "attempts", "sharp": "fixed_rate", "operation": "operations"}


def _declare(type_: str, known: type, kinds: tuple[Any, ...], given: Mapping[str, Any]) -> Any:
    def register(function: _F) -> _F:
        handler = _registry.Handler(given.get("id", function.__name__), type_, function, {"kinds": kinds, **given})
        _registry.current().handlers.append(handler)
        if type_ == "index":
            vars(function)["wopf_id"] = handler.id
        return function

    if len(kinds) == 1 and inspect.isfunction(kinds[0]):
        return _declare(type_, known, (), given)(kinds[0])
    names = sorted(getattr(known, "__optional_keys__"))  # noqa: B009 - the type of a TypedDict's class has no name.
    for name in given.keys() - names:
        similar = difflib.get_close_matches(_KOPF_OPTIONS.get(name, name), names, 1)
        advice = f"did you mean {similar[0]}?" if similar else f"it takes {', '.join(names)}"
        raise TypeError(f"wopf.{type_} has no option {name}; {advice}")
    return register


def plugin(
    *,
    config: type | None = None,
    takes_over: Sequence[str] = (),
    manifest: Callable[[Any, Json], None] | None = None,
) -> None:
    """Declares what concerns the plugin as a whole.

    `config` is a dataclass. `takes_over` are an earlier operator's finalizers. `manifest` is given the config and the
    manifest's JSON, and may change that.
    """
    registry = _registry.current()
    registry.config = config or registry.config
    registry.takes_over += [takes_over] if isinstance(takes_over, str) else takes_over
    registry.adjust = manifest or registry.adjust


@overload
def reconcile(*kinds: Kind, **given: Unpack[options.Reconcile]) -> _Decorator: ...
@overload
def reconcile(function: _F, /) -> _F: ...
def reconcile(*kinds: Any, **given: Any) -> Any:
    """Runs at start, on any change to the object, its children or what it read, and when it asked to."""
    return _declare("reconcile", options.Reconcile, kinds, given)


@overload
def daemon(*kinds: Kind, **given: Unpack[options.Daemon]) -> _Decorator: ...
@overload
def daemon(function: _F, /) -> _F: ...
def daemon(*kinds: Any, **given: Any) -> Any:
    """Runs once for each matching object, for as long as it likes."""
    return _declare("daemon", options.Daemon, kinds, given)


@overload
def timer(*kinds: Kind, **given: Unpack[options.Timer]) -> _Decorator: ...
@overload
def timer(function: _F, /) -> _F: ...
def timer(*kinds: Any, **given: Any) -> Any:
    """Runs by an `interval` or a `cron` schedule."""
    return _declare("timer", options.Timer, kinds, given)


@overload
def create(*kinds: Kind, **given: Unpack[options.Create]) -> _Decorator: ...
@overload
def create(function: _F, /) -> _F: ...
def create(*kinds: Any, **given: Any) -> Any:
    """Runs once for each new object, also across restarts."""
    return _declare("create", options.Create, kinds, given)


@overload
def update(*kinds: Kind, **given: Unpack[options.Update]) -> _Decorator: ...
@overload
def update(function: _F, /) -> _F: ...
def update(*kinds: Any, **given: Any) -> Any:
    """Runs once for each edit, and is told what has changed."""
    return _declare("update", options.Update, kinds, given)


@overload
def delete(*kinds: Kind, **given: Unpack[options.Delete]) -> _Decorator: ...
@overload
def delete(function: _F, /) -> _F: ...
def delete(*kinds: Any, **given: Any) -> Any:
    """Runs before the object is deleted. A finalizer holds the object until it has succeeded."""
    return _declare("delete", options.Delete, kinds, given)


@overload
def resume(*kinds: Kind, **given: Unpack[options.Create]) -> _Decorator: ...
@overload
def resume(function: _F, /) -> _F: ...
def resume(*kinds: Any, **given: Any) -> Any:
    """Runs once for each object that exists when the plugin starts."""
    return _declare("resume", options.Create, kinds, given)


@overload
def event(*kinds: Kind, **given: Unpack[options.Event]) -> _Decorator: ...
@overload
def event(function: _F, /) -> _F: ...
def event(*kinds: Any, **given: Any) -> Any:
    """Runs on watch events, and is not retried."""
    return _declare("event", options.Event, kinds, given)


@overload
def index(*kinds: Kind, **given: Unpack[options.Index]) -> _Decorator: ...
@overload
def index(function: _F, /) -> _F: ...
def index(*kinds: Any, **given: Any) -> Any:
    """Returns a dict, or pairs of key and value, which other handlers look up with `cx.index`."""
    return _declare("index", options.Index, kinds, given)


@overload
def startup(*kinds: Kind, **given: Unpack[options.Retried]) -> _Decorator: ...
@overload
def startup(function: _F, /) -> _F: ...
def startup(*kinds: Any, **given: Any) -> Any:
    """Runs when the plugin starts, before any other handler."""
    return _declare("startup", options.Retried, kinds, given)


@overload
def cleanup(*kinds: Kind, **given: Unpack[options.Common]) -> _Decorator: ...
@overload
def cleanup(function: _F, /) -> _F: ...
def cleanup(*kinds: Any, **given: Any) -> Any:
    """Runs when the plugin stops."""
    return _declare("cleanup", options.Common, kinds, given)


@overload
def validate(*kinds: Kind, **given: Unpack[options.Webhook]) -> _Decorator: ...
@overload
def validate(function: _F, /) -> _F: ...
def validate(*kinds: Any, **given: Any) -> Any:
    """Admits or refuses a request to the API server. An exception refuses it."""
    return _declare("validate", options.Webhook, kinds, given)


@overload
def mutate(*kinds: Kind, **given: Unpack[options.Webhook]) -> _Decorator: ...
@overload
def mutate(function: _F, /) -> _F: ...
def mutate(*kinds: Any, **given: Any) -> Any:
    """Edits the object of a request in place, before it is stored."""
    return _declare("mutate", options.Webhook, kinds, given)


@overload
def convert(*kinds: Kind, **given: Unpack[options.Convert]) -> _Decorator: ...
@overload
def convert(function: _F, /) -> _F: ...
def convert(*kinds: Any, **given: Any) -> Any:
    """Converts an object from the version of its parameter to that of its return type."""
    return _declare("convert", options.Convert, kinds, given)
