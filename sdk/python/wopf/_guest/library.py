"""Fills the gaps of the interpreter's standard library, and explains the modules that cannot be had."""

import asyncio
import hashlib
import hmac
import sys
import time
import zoneinfo
from typing import Any

from .._sandbox import loop


def complete() -> None:
    time.sleep = loop.pause  # type: ignore[assignment]
    asyncio.new_event_loop = asyncio.events.new_event_loop = loop.new_loop
    # The zones come from the package tzdata, which every module has.
    zoneinfo.reset_tzpath(())
    if not hasattr(hashlib, "pbkdf2_hmac"):
        hashlib.pbkdf2_hmac = _pbkdf2_hmac  # type: ignore[assignment]


def _pbkdf2_hmac(hash_name: str, password: bytes, salt: bytes, iterations: int, dklen: int | None = None) -> bytes:
    """hashlib has this only from OpenSSL. The clients of databases log in with it. RFC 8018 defines it."""
    size = hashlib.new(hash_name).digest_size
    key = b""
    while len(key) < (dklen or size):
        previous, block = salt + (len(key) // size + 1).to_bytes(4), 0
        for _ in range(iterations):
            previous = hmac.digest(password, previous, hash_name)
            block ^= int.from_bytes(previous)
        key += block.to_bytes(size)
    return key[: dklen or size]


class MissingModules:
    """It is asked after every real finder. A library with a pure-Python fallback catches its `ImportError`."""

    def __init__(self, native: dict[str, str]):
        """`native` has the distribution of each module that was left out for being native code."""
        self._native = native

    def install(self) -> None:
        sys.meta_path.append(self)

    def find_spec(self, name: str, *_: Any) -> None:
        if name in self._native:
            raise ImportError(
                f"{self._native[name]} needs the native module {name}, which cannot run in WebAssembly; use a "
                "pure-Python package or version in its place, or do that work in a Job",
                name=name,
            )
        if name == "kopf":
            raise ImportError("Kopf itself cannot run in a plugin; docs/from-kopf.md shows how to port its handlers")
