"""The call in progress, for library code that is given no `Context`."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from .._host import Host


class Call(NamedTuple):
    host: Host
    is_daemon: bool


current: Call | None = None
"""`None` while the plugin's modules are imported."""


@contextlib.contextmanager
def call(host: Host, is_daemon: bool) -> Iterator[None]:
    global current
    current = Call(host, is_daemon)
    try:
        yield
    finally:
        current = None
