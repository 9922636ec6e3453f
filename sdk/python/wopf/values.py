"""Durations and digests, spelled as in the Rust SDK."""

import hashlib
import json
import math
import re
from datetime import timedelta
from typing import Any, TypeAlias

from . import _codec
from .errors import PermanentError

Json: TypeAlias = dict[str, Any]
Duration: TypeAlias = str | float | timedelta
"""Text such as "1h30m", a number of seconds, or a timedelta."""

_SECONDS = {
    "w": 604800,
    "d": 86400,
    "h": 3600,
    "m": 60,
    "s": 1,
    "ms": 1e-3,
    "us": 1e-6,
    "µs": 1e-6,
    "μs": 1e-6,
    "ns": 1e-9,
}
_PART = re.compile(r"([0-9]+\.?[0-9]*|\.[0-9]+)(ms|us|µs|μs|ns|[wdhms])")
_LONGEST = 2**63 / 1e9


def parse_duration(text: str) -> timedelta:
    """Reads a duration as Kubernetes spells it: `250ms`, `1h30m`. Other text is a `PermanentError`."""
    parts = _PART.findall(text)
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in parts)
    is_whole = bool(parts) and "".join(number + unit for number, unit in parts) == text
    if not (is_whole or text == "0") or seconds > _LONGEST:
        raise PermanentError(f"{json.dumps(text)} is not a duration such as 250ms, 30s or 1h30m, of at most 292 years")
    return timedelta(seconds=seconds)


def milliseconds(duration: Duration) -> int:
    """Rounded up, so that nothing happens early. A time that has passed counts as none."""
    if isinstance(duration, str):
        duration = parse_duration(duration)
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    return math.ceil(round(min(max(seconds, 0), _LONGEST) * 1000, 3))


def digest(value: object) -> str:
    """A short digest of a value's JSON, whatever the order of its keys."""
    return hashlib.sha256(_codec.dumps(value, sort=True).encode()).hexdigest()[:16]
