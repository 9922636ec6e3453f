"""All that a plugin's modules have declared while they were imported."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .objects import Resource
from .values import Json


class Declared(NamedTuple):
    cls: type[Resource]
    crd: Callable[[], Json] | None


class Handler(NamedTuple):
    id: str
    type: str
    function: Callable[..., Any]
    options: dict[str, Any]


@dataclass
class Registry:
    name: str = "test"
    version: str = "0.0.0"
    handlers: list[Handler] = field(default_factory=list)
    resources: list[Declared] = field(default_factory=list)
    config: type | None = None
    takes_over: list[str] = field(default_factory=list)
    adjust: Callable[[Any, Json], None] | None = None


_current = Registry()


def current() -> Registry:
    return _current


def reset() -> None:
    """For tests that declare several plugins in one process."""
    global _current
    _current = Registry()
