"""The call in progress, for library code that is given no `Context`."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from .._host import Host
from ..errors import CallError, Stopping


@dataclass
class Call:
    host: Host
    can_be_stopped: bool
    """It is a daemon that has not yet been told to stop. Its sleeps are then waits of the host."""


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


@contextlib.contextmanager
def waiting() -> Iterator[None]:
    """Surrounds a wait of the host."""
    try:
        yield
    except CallError as error:
        if error.reason != CallError.STOPPING:
            raise
        if current:
            current.can_be_stopped = False
        raise Stopping(str(error)) from None
