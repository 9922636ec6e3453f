"""Notices that a handler has changed a module-level variable. Under `wopf dev` and in tests, the author is told."""

import dataclasses
import itertools
import sys
from collections import deque
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

from . import places

_MAX_DEPTH = 6


@dataclasses.dataclass
class Variables:
    """The author's module-level variables and class attributes, as they were when this was made."""

    before: dict[tuple[str, str], object] = dataclasses.field(default_factory=lambda: dict(_variables()))

    def complaint(self, handler: str) -> str | None:
        known_files = {file for file, _ in self.before}
        after = {place: shape for place, shape in _variables() if place[0] in known_files}
        changed = [
            f"{name} in {file}"
            for file, name in self.before | after
            if self.before.get((file, name)) != after.get((file, name))
        ]
        if not changed:
            return None
        return (
            f"{handler} changed the module-level variable {', '.join(changed)}. That will not last, since each call "
            "starts afresh; keep it in cx.memo, cx.plugin_memo or cx.store"
        )


def _file_of(module: ModuleType | None) -> str:
    return getattr(module, "__dict__", {}).get("__file__") or ""


def _variables() -> Iterator[tuple[tuple[str, str], object]]:
    for module in list(sys.modules.values()):
        if places.is_authors(_file_of(module)):
            for name, value in _public(vars(module)):
                yield (places.shorten(_file_of(module)), name), _shape(value, 0)


def _public(attributes: Any) -> list[tuple[str, Any]]:
    """Without what Python itself adds to a module or a class on first use."""
    is_own = (item for item in attributes.items() if not item[0].startswith("__"))
    return [(name, value) for name, value in is_own if not isinstance(value, ModuleType)]


def _shape(value: Any, depth: int) -> object:
    """It changes when the value does. What a library keeps inside its own objects, such as a cache, does not count."""
    if isinstance(value, str | bytes | int | float | None):
        return value if value == value else "nan"  # noqa: PLR0124
    if depth == _MAX_DEPTH or isinstance(value, FunctionType):
        return id(value)
    if isinstance(value, dict):
        return [(_shape(key, depth + 1), _shape(item, depth + 1)) for key, item in value.items()]
    if isinstance(value, list | tuple | set | deque | bytearray):
        return [_shape(item, depth + 1) for item in value]
    if isinstance(value, itertools.count):
        return repr(value)
    owner = value if isinstance(value, type) else type(value)
    if places.is_authors(_file_of(sys.modules.get(owner.__module__))) or owner.__name__ == "SimpleNamespace":
        return id(value), [(name, _shape(item, depth + 1)) for name, item in _public(getattr(value, "__dict__", {}))]
    return id(value)
