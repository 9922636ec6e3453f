"""What a handler that has succeeded returns, to run again. `None` means that it is done."""

import math
from dataclasses import dataclass
from datetime import datetime

from .values import Duration, milliseconds


@dataclass(frozen=True)
class Next:
    """An object and a handler have one timer, so asking again replaces it.

    A daemon that returns this is parked: it has no instance until then, and runs from the top.
    """

    after_milliseconds: int | None = None
    at_unix_milliseconds: int | None = None
    wakes_on_change: bool = False

    @classmethod
    def after(cls, delay: Duration) -> "Next":
        """Run again after this long."""
        return cls(after_milliseconds=milliseconds(delay))

    @classmethod
    def at(cls, time: datetime) -> "Next":
        """Run again at this time, and not before."""
        return cls(at_unix_milliseconds=_unix_milliseconds(time))

    @classmethod
    def on_change(cls, or_at: datetime | None = None) -> "Next":
        """Run again when the object, or an owned or mapped one, changes, and at the latest at `or_at`."""
        return cls(at_unix_milliseconds=None if or_at is None else _unix_milliseconds(or_at), wakes_on_change=True)


def _unix_milliseconds(time: datetime) -> int:
    return math.ceil(round(time.timestamp() * 1000, 3))
