"""Replaces what cannot work in a sandbox by errors that name the place, and what to use instead."""

import contextlib
import os
import random
import socket
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator, MutableMapping
from typing import Any, NoReturn

from ..errors import Unsupported
from . import active, places

Replacement = tuple[object, str, object]
"""An object, the name of one of its attributes, and the new value."""

_THREADS = "starts a thread, and a plugin has none; call the function directly, or use a timer or a daemon"
_PROCESSES = "starts a process, and a plugin has none; run it in a Job, or in a Pod with cx.pod(..).exec"
_ENVIRONMENT = "reads the environment, and a plugin has none; declare a config with wopf.plugin(config=..)"
_TEMPORARY = "makes a temporary file, and a plugin cannot; use io.BytesIO, cx.memo or cx.store"
_RANDOM = "draws random numbers at import, so every call would get the same; draw them inside the handler"


def replace(replacements: list[Replacement]) -> None:
    for owner, name, value in replacements:
        setattr(owner, name, value)


@contextlib.contextmanager
def replacing(replacements: list[Replacement]) -> Iterator[None]:
    originals = [(owner, name, getattr(owner, name)) for owner, name, _ in replacements]
    replace(replacements)
    try:
        yield
    finally:
        replace(originals)


def _refusing(why: str) -> Callable[..., NoReturn]:
    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise Unsupported(f"{places.of_caller()} {why}")

    return refuse


class _NoEnvironment(MutableMapping[str, str]):
    """Libraries look for their optional settings here, and find none. The author's code expects to find something."""

    def _check(self) -> None:
        if frame := places.author_behind("os", "collections.abc", "_collections_abc"):
            raise Unsupported(f"{places.describe(frame)} {_ENVIRONMENT}")

    def __getitem__(self, name: str) -> str:
        self._check()
        raise KeyError(name)

    def __setitem__(self, name: str, value: str) -> None:
        self._check()

    def __delitem__(self, name: str) -> None:
        self._check()
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        self._check()
        return iter(())

    def __len__(self) -> int:
        self._check()
        return 0

    def copy(self) -> dict[str, str]:
        return dict(self)


def at_all_times() -> list[Replacement]:
    return [
        (threading.Thread, "start", _refusing(_THREADS)),
        (subprocess.Popen, "__init__", _refusing(_PROCESSES)),
        *((os, name, _refusing(_PROCESSES)) for name in ("system", "popen", "fork", "execv", "execve", "posix_spawn")),
        *(
            (tempfile, name, _refusing(_TEMPORARY))
            for name in ("mkstemp", "mkdtemp", "NamedTemporaryFile", "TemporaryFile")
        ),
        # In a unit test, a module may have imported the object itself already.
        (os.environ, "__class__", _NoEnvironment),
    ]


def at_import() -> list[Replacement]:
    """A module is a snapshot of Python after the import, so a seed or a key that is made then would be built into it."""

    def unless_authors(original: Callable[..., Any], is_seeded: Callable[..., bool]) -> Callable[..., Any]:
        def checked(*arguments: Any, **named: Any) -> Any:
            frame = places.author_behind("random", "secrets", "uuid")
            if frame and not is_seeded(*arguments, **named):
                raise Unsupported(f"{places.describe(frame)} {_RANDOM}")
            return original(*arguments, **named)

        return checked

    draws = ("random", "randint", "randrange", "choice", "choices", "uniform", "getrandbits", "randbytes", "sample")
    sources = [(os, "urandom"), (random, "_urandom"), *((random, name) for name in draws)]
    seed = unless_authors(random.Random.seed, lambda _, a=None, version=2: a is not None)
    unseeded = [
        (owner, name, unless_authors(getattr(owner, name), lambda *_, **__: active.current is not None))
        for owner, name in sources
    ]
    network = [(socket.socket, "__init__", _no_network), (socket, "getaddrinfo", _no_network)]
    return [(random.Random, "seed", seed), *unseeded, *network]


def _no_network(*_: Any, **__: Any) -> NoReturn:
    """The C library would keep its handle of the network in the snapshot, where it is invalid. urllib3 probes for IPv6."""
    if frame := places.author_behind("socket"):
        raise Unsupported(f"{places.describe(frame)} uses the network at import; do that inside a handler")
    raise OSError("a plugin has no network while it is imported")
