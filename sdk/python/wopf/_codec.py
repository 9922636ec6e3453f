"""Between JSON and dataclasses. A field `ready_replicas` is the key `readyReplicas`, and `None` is an absent key."""

import dataclasses
import enum
import functools
import json
import types
import typing
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, ClassVar, NamedTuple

from .errors import PermanentError


class Field(NamedTuple):
    name: str
    key: str
    type: Any
    declared: "dataclasses.Field[Any]"

    @property
    def has_default(self) -> bool:
        declared = self.declared
        return declared.default is not dataclasses.MISSING or declared.default_factory is not dataclasses.MISSING


class Origin(NamedTuple):
    """What a dataclass was decoded from, and its fields as JSON at that time."""

    instance: object
    sent: dict[str, Any]
    before: dict[str, Any]


Origins = dict[int, Origin]
"""By the `id` of each dataclass. With them, `encode` keeps the keys that a class does not know."""


class Kinded:
    """A dataclass whose JSON also has `apiVersion` and `kind`."""

    API_VERSION: ClassVar[str]
    KIND: ClassVar[str]


def camel_case(name: str) -> str:
    first, *others = name.strip("_").split("_")
    return first + "".join(word[:1].upper() + word[1:] for word in others)


def fields_of(cls: type) -> tuple[Field, ...]:
    return _fields_of(cls)


@functools.cache
def _fields_of(cls: Any) -> tuple[Field, ...]:
    hints = typing.get_type_hints(cls, include_extras=True)
    declared = [field for field in dataclasses.fields(cls) if field.init]
    return tuple(Field(f.name, f.metadata.get("name") or camel_case(f.name), hints[f.name], f) for f in declared)


def unwrap(hint: Any) -> tuple[Any, tuple[Any, ...]]:
    """A type's generic class, or the type itself, and its arguments. Every union has the class `UnionType`."""
    while True:
        origin = typing.get_origin(hint)
        if origin is typing.Annotated:
            hint = typing.get_args(hint)[0]
        elif hasattr(hint, "__supertype__"):
            hint = hint.__supertype__
        elif type(hint).__name__ == "TypeAliasType":
            hint = hint.__value__
        else:
            return (types.UnionType if origin is typing.Union else origin or hint), typing.get_args(hint)


def is_optional(hint: Any) -> bool:
    origin, arguments = unwrap(hint)
    return origin is types.UnionType and type(None) in arguments


def dumps(value: object, *, sort: bool = False) -> str:
    return json.dumps(value, default=encode, separators=(",", ":"), ensure_ascii=False, allow_nan=False, sort_keys=sort)


def encode(value: Any, origins: Origins | None = None) -> Any:
    """Plain JSON values from dataclasses, enums, times and containers."""
    if isinstance(value, enum.Enum):
        return value.value
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {encode(key): encode(item, origins) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [encode(item, origins) for item in value]
    if isinstance(value, datetime):
        if value.tzinfo is None:
            raise TypeError("a datetime needs a time zone; use cx.now(), or datetime.now(UTC)")
        return value.astimezone(UTC).isoformat().replace("+00:00", "Z")
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return _encode_fields(value, origins)
    advice = "; decode bytes, or encode them with base64" if isinstance(value, bytes) else ""
    raise TypeError(f"a value of the type {type(value).__name__} cannot be written as JSON{advice}")


def _encode_fields(value: object, origins: Origins | None) -> dict[str, Any]:
    origin = origins.get(id(value)) if origins else None
    encoded = dict(origin.sent) if origin else {}
    if isinstance(value, Kinded):
        encoded |= {"apiVersion": value.API_VERSION, "kind": value.KIND}
    for field in fields_of(type(value)):
        item = getattr(value, field.name)
        if origin and encode(item) == origin.before.get(field.key):
            continue
        if item is None:
            encoded.pop(field.key, None)
        else:
            encoded[field.key] = encode(item, origins)
    return encoded


@dataclasses.dataclass
class Decoder:
    origins: Origins | None = None
    fills_in: bool = False
    """A required field that is absent gets an empty value."""

    def decode(self, hint: Any, value: Any, path: str = "") -> Any:
        origin, arguments = unwrap(hint)
        if origin is Any or origin is object:
            return value
        if origin is types.UnionType:
            return self._one_of(arguments, value, path)
        if origin is typing.Literal:
            return _expect(value in arguments, value, path, f"one of {list(arguments)}")
        if dataclasses.is_dataclass(origin):
            return self._dataclass(
                typing.cast(type, origin), _expect(isinstance(value, dict), value, path, "an object"), path
            )
        if issubclass(origin, enum.Enum):
            known = [member.value for member in origin]
            return origin(_expect(value in known, value, path, f"one of {known}"))
        if issubclass(origin, Mapping):
            items = _expect(isinstance(value, dict), value, path, "an object")
            if arguments:
                items = {key: self.decode(arguments[1], item, f"{path}.{key}") for key, item in items.items()}
            return origin(items) if issubclass(origin, dict) and origin is not dict else items
        if origin is list:
            items = enumerate(_expect(isinstance(value, list), value, path, "a list"))
            return [self.decode(arguments[0] if arguments else Any, item, f"{path}[{n}]") for n, item in items]
        if origin is datetime:
            return _time(value, path)
        fits = type(value) is origin or (origin is float and type(value) is int)
        return _expect(fits, value, path, f"of the type {origin.__name__}")

    def _one_of(self, options: tuple[Any, ...], value: Any, path: str) -> Any:
        if value is None and type(None) in options:
            return None
        *others, last = [option for option in options if option is not type(None)]
        for option in others:
            try:
                return self.decode(option, value, path)
            except PermanentError:
                continue
        return self.decode(last, value, path)

    def _dataclass(self, cls: type, sent: dict[str, Any], path: str) -> Any:
        values = {}
        for field in fields_of(cls):
            item, place = sent.get(field.key), f"{path}.{field.key}"
            if item is not None:
                values[field.name] = self.decode(field.type, item, place)
            elif not field.has_default:
                _expect(self.fills_in or is_optional(field.type), None, place, "present")
                values[field.name] = self._empty(field.type)
        instance = cls(**values)
        if self.origins is not None:
            self.origins[id(instance)] = Origin(instance, sent, encode(instance))
        return instance

    def _empty(self, hint: Any) -> Any:
        origin, arguments = unwrap(hint)
        if is_optional(hint) or origin is Any:
            return None
        if origin is types.UnionType:
            return self._empty(arguments[0])
        if origin is typing.Literal:
            return arguments[0]
        if dataclasses.is_dataclass(origin) or issubclass(origin, Mapping):
            return self.decode(hint, {})
        if issubclass(origin, enum.Enum):
            return next(iter(origin))
        return datetime.fromtimestamp(0, UTC) if origin is datetime else origin()


def decode(hint: Any, value: Any) -> Any:
    return Decoder().decode(hint, value)


def _expect(holds: bool, value: Any, path: str, what: str) -> Any:
    """The error does not quote the value, which may be a secret."""
    if not holds:
        raise PermanentError(f"cannot decode: {path.lstrip('.') or 'the value'} must be {what}")
    return value


def _time(value: Any, path: str) -> datetime:
    try:
        time = datetime.fromisoformat(value.upper())
    except (AttributeError, ValueError):
        time = None
    return typing.cast(
        datetime, _expect(time is not None and time.tzinfo is not None, time, path, "a time of RFC 3339")
    )
