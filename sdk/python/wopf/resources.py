"""Declaring a custom resource."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, TypeAlias, TypeVar, dataclass_transform

from . import _codec, _registry, _schema
from .objects import Resource
from .values import Json

_R = TypeVar("_R", bound=Resource)

_CONDITION = {
    "type": "object",
    "required": ["lastTransitionTime", "message", "reason", "status", "type"],
    "properties": {
        "lastTransitionTime": {"type": "string", "format": "date-time"},
        "message": {"type": "string"},
        "observedGeneration": {"type": "integer"},
        "reason": {"type": "string"},
        "status": {"type": "string", "enum": ["True", "False", "Unknown"]},
        "type": {"type": "string"},
    },
}
_CONDITIONS = {"items": _CONDITION, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}

Conditions: TypeAlias = Annotated[list[Json], _CONDITIONS]
"""The type of `conditions` in a status, for a handler that reads them. The CRD has that field in any case."""


@dataclass_transform(kw_only_default=True, field_specifiers=(dataclasses.field,))
def resource(
    api_version: str,
    *,
    kind: str | None = None,
    plural: str | None = None,
    namespaced: bool = True,
    short_names: Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
    storage: bool = True,
    crd: bool = True,
) -> Callable[[type[_R]], type[_R]]:
    """Makes a subclass of `Resource` a dataclass, and a kind of the plugin.

    `columns` are for `kubectl get`, each with its JSONPath. Of several versions of a kind, all but one have
    `storage=False`. With `crd=False` the class only describes a kind that someone else defines.
    """

    def declare(cls: type[_R]) -> type[_R]:
        if not issubclass(cls, Resource):
            raise TypeError(f"{cls.__name__} must be a subclass of wopf.Resource")
        if crd and "." not in api_version.rpartition("/")[0]:
            raise TypeError(f'{cls.__name__} needs an API version with a group, such as "example.com/v1"')
        if "__dataclass_fields__" not in cls.__dict__:
            dataclasses.dataclass(kw_only=True)(cls)
        cls.API_VERSION = api_version
        cls.KIND = kind or cls.__name__
        cls.PLURAL = plural or _plural(cls.KIND.lower())
        cls.NAMESPACED = namespaced
        # Its fields may name classes that are declared further down.
        definition = (lambda: _crd(cls, short_names, columns or {}, storage)) if crd else None
        _registry.current().resources.append(_registry.Declared(cls, definition))
        return cls

    return declare


def _plural(name: str) -> str:
    if name.endswith("y") and name[-2:-1] not in "aeiou":
        return name[:-1] + "ies"
    return name if name == "endpoints" else name + ("es" if name.endswith(("s", "x", "z", "ch", "sh")) else "s")


def _crd(cls: type[Resource], short_names: Sequence[str], columns: Mapping[str, str], storage: bool) -> Json:
    group, _, version = cls.API_VERSION.partition("/")
    schema = _root_schema(cls)
    entry = {
        "name": version,
        "served": True,
        "storage": storage,
        "schema": {"openAPIV3Schema": schema},
        "subresources": {"status": {}},
        "additionalPrinterColumns": [
            {"name": name, "jsonPath": path, "type": _column_type(schema, path)} for name, path in columns.items()
        ],
    }
    names = {"kind": cls.KIND, "plural": cls.PLURAL, "singular": cls.KIND.lower(), "shortNames": list(short_names)}
    scope = "Namespaced" if cls.NAMESPACED else "Cluster"
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{cls.PLURAL}.{group}"},
        "spec": {"group": group, "names": names, "scope": scope, "versions": [entry]},
    }


def _root_schema(cls: type[Resource]) -> Json:
    fields = [field for field in _codec.fields_of(cls) if field.key != "metadata"]
    properties = {"status": dict(_schema.ANY_OBJECT)}
    for field in fields:
        # A default in the status would be shown before any handler has said so.
        properties[field.key] = _schema.Schemas(True, writes_defaults=field.key != "status").of_field(cls, field)
    status = properties["status"]
    # The server drops the status of a new object, and the host may write the conditions before anything else.
    status.pop("required", None)
    if "additionalProperties" not in status:
        status.setdefault("properties", {}).setdefault("conditions", {"type": "array", **_CONDITIONS})
    schema: dict[str, Any] = {"type": "object", "properties": properties}
    if required := [field.key for field in fields if _schema.is_required(field) and field.key != "status"]:
        schema["required"] = required
    if description := _schema.description_of(cls):
        schema["description"] = description
    return schema


def _column_type(schema: Json, path: str) -> str:
    if path == ".metadata.creationTimestamp":
        return "date"
    for key in path.lstrip(".").split("."):
        schema = schema.get("properties", {}).get(key, {})
    return str(schema["type"]) if schema.get("type") in ("integer", "number", "boolean") else "string"
