"""From what a plugin has declared to its manifest, and to the functions that the host calls by name."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from . import _codec
from ._registry import Handler, Registry
from ._signature import Signature, place_of
from .errors import PermanentError
from .objects import Resource, kind_json
from .options import RefersTo, Related
from .values import Json, milliseconds

_FILTERS = {"labels", "annotations", "fields", "unless", "namespaces", "exclude_namespaces", "when"}
_RETRY = {"attempts", "backoff", "max_backoff", "deadline"}
_KINDS = {"kinds", "owns", "owns_anywhere", "reads", "watches"}
_LISTS = _KINDS | {"namespaces", "exclude_namespaces", "include", "include_annotations", "operations", "related"}
_DURATIONS = {"backoff", "max_backoff", "deadline", "timeout", "debounce", "interval", "initial_delay", "idle"}
_WITHOUT_OBJECT = {"reconcile", "timer", "startup", "cleanup"}


class Function(NamedTuple):
    role: str
    """A handler's type, or when, map, names or referrers."""
    signature: Signature | None = None
    names: str = ""
    """For referrers, the index of names that it looks its object up in."""


class Description:
    """It is made once, when all modules have been imported. A handler's other functions are named `<id>--<number>`."""

    def __init__(self, registry: Registry):
        self.functions: dict[str, Function] = {}
        self._handlers: list[Json] = []
        self._permissions: list[Json] = []
        if not registry.handlers:
            raise TypeError("the plugin has no handler; mark a function with @wopf.reconcile or the like")
        for handler in registry.handlers:
            try:
                self._add(handler)
            except (TypeError, PermanentError) as error:
                place = place_of(handler.function)
                raise TypeError(str(error) if place in str(error) else f"{place}: {error}") from None
        self.manifest: Json = {
            "format": 1,
            "name": registry.name,
            "version": registry.version,
            "handlers": self._handlers,
            "permissions": self._permissions,
            "crds": [declared.crd() for declared in registry.resources if declared.crd],
            "takesOver": registry.takes_over,
            "resourceNames": [_resource_name(declared.cls) for declared in registry.resources if not declared.crd],
        }

    def _add(self, handler: Handler) -> None:
        if handler.id in self.functions:
            raise TypeError(f"two handlers have the id {handler.id}; give one another with id=")
        signature = Signature(handler.function)
        self.functions[handler.id] = Function(handler.type, signature)
        options = {name: value for name, value in handler.options.items() if name not in ("uses", "related")}
        entry = {"id": handler.id, "type": handler.type, **self._fields(handler.id, options, signature)}
        if not entry["kinds"] and (signature.takes_object or handler.type not in _WITHOUT_OBJECT):
            raise TypeError('it names no kind; give the decorator one such as "v1/Pod", or its object a type')
        if handler.type == "convert":
            if not (isinstance(signature.returns, type) and issubclass(signature.returns, Resource)):
                raise TypeError("it needs the version that it makes as its return type")
            entry["to"] = kind_json(signature.returns)
        for related in _as_list(handler.options.get("related", [])):
            entry.setdefault("related", []).append(self._related(entry, related))
        self._permissions += [_permission(kind, verbs) for kind, verbs in handler.options.get("uses", {}).items()]
        self._handlers.append(entry)

    def _fields(self, owner: str, options: Mapping[str, Any], signature: Signature) -> Json:
        fields: Json = {}
        for name, value in options.items():
            parent = fields.setdefault("filter", {}) if name in _FILTERS else fields
            parent = fields.setdefault("retry", {}) if name in _RETRY else parent
            is_function = name == "when"
            parent[_codec.camel_case(name)] = (
                self._name(owner, Function(name, Signature(value))) if is_function else _value(name, value)
            )
        if not fields["kinds"] and issubclass(signature.object_type, Resource):
            fields["kinds"] = [kind_json(signature.object_type)]
        return fields

    def _related(self, entry: Json, related: Related | RefersTo) -> Json:
        owner = entry["id"]
        if isinstance(related, Related):
            signature = Signature(related.function)
            name = self._name(owner, Function("map", signature))
            return {"map": name, **self._fields(owner, related.options, signature)}
        # It is an index of the names that each object refers to, and a mapping that looks a name up in it.
        index = self._name(owner, Function("names", Signature(related.names)))
        filters = {name: value for name, value in entry.get("filter", {}).items() if name != "when"}
        shape = {"kinds": entry["kinds"], "filter": filters, "metadataOnly": entry.get("metadataOnly", False)}
        self._handlers.append({"id": index, "type": "index", **shape})
        name = self._name(owner, Function("referrers", names=index))
        return {"map": name, "kinds": [kind_json(related.kind)], "metadataOnly": True}

    def _name(self, owner: str, function: Function) -> str:
        name = f"{owner}--{sum(name.startswith(f'{owner}--') for name in self.functions)}"
        self.functions[name] = function
        return name


def _as_list(value: Any) -> list[Any]:
    """One item stands for a list of it, so that a string is not taken for a list of its letters."""
    return list(value) if isinstance(value, list | tuple) else [value]


def _value(name: str, value: Any) -> Any:
    if name in _KINDS:
        return [kind_json(kind) for kind in _as_list(value)]
    if name in _LISTS:
        return _as_list(value)
    if name in _DURATIONS:
        return milliseconds(value)
    if name in _FILTERS and isinstance(value, Mapping):
        return ",".join(_term(name, key, wanted) for key, wanted in value.items())
    return value


def _term(option: str, key: str, value: object) -> str:
    if value is None:
        return key
    if not isinstance(value, str) or re.search(r"[\s,()=!]", value):
        raise TypeError(f"the value of {key} in {option} must be one word, or None for any; use when= for other tests")
    return f"{key}={value}"


def _permission(kind: Any, verbs: Any) -> Json:
    subresource = None
    if isinstance(kind, str) and "." in kind.rpartition("/")[2]:
        kind, _, subresource = kind.rpartition(".")
    return {"kind": kind_json(kind), "subresource": subresource, "verbs": _as_list(verbs)}


def _resource_name(cls: type[Resource]) -> Json:
    return {"kind": kind_json(cls), "plural": cls.PLURAL, "clusterScoped": not cls.NAMESPACED}
