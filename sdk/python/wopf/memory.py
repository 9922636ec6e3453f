"""What outlives an instance: memos, the store and indexes. Values are JSON, and a dataclass comes back as a dict."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from . import _codec
from ._host import Host
from .objects import Reference
from .values import Duration, Json, milliseconds


def _text(value: object) -> str | None:
    """With sorted keys, so that equal values compare equal."""
    return None if value is None else _codec.dumps(value, sort=True)


def _expiry(expires: Duration | None) -> int | None:
    return None if expires is None else milliseconds(expires)


class Memo:
    """Values that the host keeps in memory. What `get` returns is a copy, so `set` it again after a change."""

    __slots__ = ("_host", "_scope")

    def __init__(self, host: Host, scope: str):
        self._host = host
        self._scope = scope

    def get(self, key: str, default: Any = None) -> Any:
        found = self._host.memo_get(self._scope, key)
        return default if found is None else json.loads(found)

    def set(self, key: str, value: object, *, expires: Duration | None = None) -> None:
        """`None` removes the value."""
        self._host.memo_set(self._scope, key, _text(value), _expiry(expires))

    def remove(self, key: str) -> None:
        self.set(key, None)

    def compare_and_swap(self, key: str, expected: object, value: object, *, expires: Duration | None = None) -> bool:
        """Sets the value if the present one is `expected`, and says whether it was. `None` stands for no value."""
        return self._host.memo_swap(self._scope, key, _text(expected), _text(value), _expiry(expires))


class Store:
    """A few small values on the object itself. Whoever can edit the object can read and change them."""

    __slots__ = ("_host",)

    def __init__(self, host: Host):
        self._host = host

    def get(self, key: str, default: Any = None) -> Any:
        found = self._host.store_get(key)
        return default if found is None else json.loads(found)

    def set(self, key: str, value: object) -> None:
        """It is on the object when this returns. `None` removes the value."""
        self._host.store_set(key, _text(value))

    def remove(self, key: str) -> None:
        self.set(key, None)


class IndexEntry(NamedTuple):
    key: str
    object: Reference
    value: Any


class Index:
    """What an index handler has returned for each object."""

    def __init__(self, host: Host, id: str):
        self._host = host
        self._id = id

    def get(self, key: str) -> list[IndexEntry]:
        """The entries under one key."""
        return [_entry(entry) for entry in json.loads(self._host.index_get(self._id, key))]

    def __iter__(self) -> Iterator[IndexEntry]:
        """All entries by key, read a page at a time."""
        position = None
        while True:
            page = json.loads(self._host.index_page(self._id, position))
            yield from map(_entry, page["entries"])
            position = page.get("next")
            if position is None:
                return


def _entry(entry: Json) -> IndexEntry:
    return IndexEntry(entry["key"], _codec.decode(Reference, entry["object"]), entry["value"])
