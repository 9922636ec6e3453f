"""Runs `async def` handlers. There is nothing to wait for but time, since every call to the host blocks."""

import asyncio
import inspect
import time
from typing import Any, NoReturn

from ..errors import Unsupported
from ..values import milliseconds
from . import active, places

_sleep = time.sleep


def pause(seconds: float) -> None:
    """In a daemon this is a wait, which raises when the daemon is to stop. After that, its cleanup can sleep."""
    if active.current and active.current.can_be_stopped:
        with active.waiting():
            active.current.host.sleep(milliseconds(seconds))
    else:
        _sleep(seconds)


class _Loop(asyncio.BaseEventLoop):
    """asyncio's own loops need a pair of sockets. This one is its own selector, and counts the time that it has slept."""

    def __init__(self) -> None:
        super().__init__()
        self._selector = self
        self._skipped = 0.0

    def time(self) -> float:
        return time.monotonic() + self._skipped

    def select(self, timeout: float | None) -> list[object]:
        if timeout is None:
            raise Unsupported("the handler awaits something that can never happen, since no other task is left")
        if timeout > 0:
            until = self.time() + timeout
            time.sleep(timeout)
            # In a unit test, a sleep only moves the test's clock.
            self._skipped += max(until - self.time(), 0)
        return []

    def _process_events(self, events: list[object]) -> None:
        pass

    def _write_to_self(self) -> None:
        pass

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        advice = "host calls do not need await; use cx.http, requests, or a blocking client"
        raise Unsupported(f"{places.of_caller()} uses asyncio's sockets or threads, and a plugin has neither; {advice}")

    run_in_executor = getaddrinfo = create_connection = create_server = subprocess_exec = subprocess_shell = _refuse  # type: ignore[assignment]


def new_loop() -> asyncio.AbstractEventLoop:
    return _Loop()


def finish(result: Any) -> Any:
    """The result of a function, once it has been awaited if it needs that. Tasks that are left over are cancelled."""
    if not inspect.iscoroutine(result):
        return result
    loop = new_loop()
    try:
        return loop.run_until_complete(result)
    finally:
        _cancel_rest(loop)


def _cancel_rest(loop: asyncio.AbstractEventLoop) -> None:
    tasks = asyncio.all_tasks(loop)
    for task in tasks:
        task.cancel()
    if tasks:
        loop.run_until_complete(asyncio.gather(*tasks, return_exceptions=True))
    loop.close()
