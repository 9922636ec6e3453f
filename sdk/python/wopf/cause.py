"""What a create, update or delete handler is told of its change."""

import enum
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

from .values import Json


class _Missing(enum.Enum):
    ABSENT = "absent"
    UNKNOWN = "unknown"

    def __repr__(self) -> str:
        return self.name

    def __bool__(self) -> bool:
        return False


ABSENT = _Missing.ABSENT
"""Nothing stood at the path."""
UNKNOWN = _Missing.UNKNOWN
"""The value was too large to keep, was not asked for, or is a Secret's data."""


class FieldChange(NamedTuple):
    """One place that has changed, such as `spec.size`. Each value may be `ABSENT` or `UNKNOWN`."""

    path: str
    old: Any
    new: Any


@dataclass(frozen=True)
class Change:
    """One creation, edit or deletion, which stays the same across retries."""

    id: str
    """It is unique to the object and the change, and so good as an idempotency key."""
    started_at: datetime
    fields: list[FieldChange]


def read_change(change: Json) -> Change:
    def value(given: str | Json) -> Any:
        return _Missing(given) if isinstance(given, str) else given["known"]

    fields = [FieldChange(field["path"], value(field["old"]), value(field["new"])) for field in change["fields"]]
    return Change(change["id"], datetime.fromtimestamp(change["startedAt"] / 1000, UTC), fields)
