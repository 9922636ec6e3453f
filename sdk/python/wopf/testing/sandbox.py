"""Gives a handler in a unit test the limits of a sandbox."""

import contextlib
import os
import ssl
import sys
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any

from .._sandbox import active, guards, loop, network, places
from .._sandbox.lasting import Variables
from .world import World


def find_source(function: Callable[..., Any]) -> None:
    """The author's code is all that lies in the folder from which this function's top-level module was imported."""
    module = sys.modules[function.__module__.partition(".")[0]]
    top = getattr(module, "__path__", [module.__file__])[0]
    places.source = os.path.dirname(top) + "/"


@contextlib.contextmanager
def sandbox(world: World, handler: str) -> Iterator[None]:
    def sleep(seconds: float) -> None:
        if active.current and active.current.can_be_stopped:
            loop.pause(seconds)
        else:
            world.now += timedelta(seconds=seconds)

    def wrap_socket(_: ssl.SSLContext, sock: Any, *__: Any, **___: Any) -> Any:
        sock.tls = {}
        return sock

    own: list[guards.Replacement] = [(time, "sleep", sleep), (ssl.SSLContext, "wrap_socket", wrap_socket)]
    variables = Variables()
    with guards.replacing(network.replacements() + guards.at_all_times() + own), contextlib.chdir(places.source):
        yield
    complaint = variables.complaint(handler)
    assert complaint is None, complaint
