"""The JSON Schema of a dataclass, for a CRD or for a config."""

import dataclasses
import enum
import inspect
import types
import typing
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from . import _codec
from .values import Json

_SCALARS: dict[Any, Json] = {
    str: {"type": "string"},
    bool: {"type": "boolean"},
    int: {"type": "integer"},
    float: {"type": "number"},
    datetime: {"type": "string", "format": "date-time"},
}
ANY_OBJECT: Json = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


@dataclasses.dataclass
class Schemas:
    is_for_crd: bool
    """A CRD's schema must be structural. A config's refuses unknown keys instead."""
    writes_defaults: bool = True
    _open: list[type] = dataclasses.field(default_factory=list)

    def of(self, hint: Any, place: str) -> Json:
        """`Annotated` adds to it: a string is the description, and a dict has more keywords."""
        if typing.get_origin(hint) is typing.Annotated:
            inner, *notes = typing.get_args(hint)
            schema = self.of(inner, place)
            for note in notes:
                schema |= {"description": note} if isinstance(note, str) else note if isinstance(note, dict) else {}
            return schema
        origin, arguments = _codec.unwrap(hint)
        if origin in _SCALARS:
            return dict(_SCALARS[origin])
        if origin is Any:
            return {"x-kubernetes-preserve-unknown-fields": True} if self.is_for_crd else {}
        if origin is types.UnionType:
            return self._union(arguments, place)
        if origin is typing.Literal:
            return self.of(type(arguments[0]), place) | {"enum": list(arguments)}
        if origin is list:
            return {"type": "array", "items": self.of(arguments[0] if arguments else Any, place)}
        if isinstance(origin, type) and issubclass(origin, enum.Enum):
            values = [member.value for member in origin]
            return self.of(type(values[0]), place) | {"enum": values}
        if isinstance(origin, type) and issubclass(origin, Mapping):
            if not arguments or arguments[1] is Any:
                return dict(ANY_OBJECT) if self.is_for_crd else {"type": "object"}
            return {"type": "object", "additionalProperties": self.of(arguments[1], place)}
        if isinstance(origin, type) and dataclasses.is_dataclass(origin):
            return self._dataclass(origin)
        raise TypeError(
            f"{place} has the type {hint}, which has no schema; use str, int, float, bool, datetime, Any, an Enum, "
            "a Literal, a list, a dict or a dataclass"
        )

    def _union(self, options: tuple[Any, ...], place: str) -> Json:
        given = [option for option in options if option is not type(None)]
        if not self.is_for_crd:
            return {"anyOf": [self.of(option, place) if option in given else {"type": "null"} for option in options]}
        if len(given) == 1:
            return self.of(given[0], place)
        if given in ([int, str], [str, int]):
            return {"x-kubernetes-int-or-string": True}
        raise TypeError(f"{place} is a union, and a CRD has only `int | str` and `X | None`; use Any, or two fields")

    def _dataclass(self, cls: type) -> Json:
        if cls in self._open:
            raise TypeError(f"{cls.__name__} contains itself, which a schema cannot; use dict[str, Any] inside it")
        self._open.append(cls)
        fields = _codec.fields_of(cls)
        schema: Json = {"type": "object", "properties": {field.key: self.of_field(cls, field) for field in fields}}
        self._open.pop()
        if required := [field.key for field in fields if is_required(field)]:
            schema["required"] = required
        if description := description_of(cls):
            schema["description"] = description
        return schema if self.is_for_crd else schema | {"additionalProperties": False}

    def of_field(self, cls: type, field: _codec.Field) -> Json:
        schema = self.of(field.type, f"{cls.__name__}.{field.name}")
        factory = field.declared.default_factory
        default = field.declared.default if factory is dataclasses.MISSING else factory()
        if self.writes_defaults and default is not dataclasses.MISSING and default is not None:
            schema["default"] = _codec.encode(default)
        return schema


def is_required(field: _codec.Field) -> bool:
    return not field.has_default and not _codec.is_optional(field.type)


def description_of(cls: type) -> str:
    """A dataclass without a docstring is given its signature as one."""
    text = cls.__dict__.get("__doc__") or ""
    return "" if text.startswith(f"{cls.__name__}(") else inspect.cleandoc(text)
