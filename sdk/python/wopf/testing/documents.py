"""Patches and selectors, as the API server and the host read them."""

import copy
import re
from collections.abc import Callable
from typing import Any

from ..errors import CallError
from ..values import Json

_TERM = re.compile(r"\s*(!?)\s*([^\s,=!()]+)\s*(?:(==?|!=)\s*([^\s,]*)|\s(in|notin)\s*\(([^)]*)\))?\s*(?:,|$)")
_SEGMENT = re.compile(r"""\[["']?([^\]"']*)["']?\]|([^.\[]+)""")


def merged(target: Any, patch: Any) -> Any:
    """A JSON merge patch."""
    if not isinstance(patch, dict):
        return copy.deepcopy(patch)
    result = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        result[key] = merged(result.get(key), value)
    return {key: value for key, value in result.items() if value is not None}


def removal(before: Json, after: Json) -> Json:
    """The merge patch that takes away what only `before` has."""
    patch: Json = {}
    for key, value in before.items():
        if isinstance(value, dict) and isinstance(after.get(key), dict):
            patch[key] = removal(value, after[key])
        elif key not in after:
            patch[key] = None
    return patch


def patched(target: Json, operations: list[Json]) -> Json:
    """A JSON Patch, without `move` and `copy`."""
    result = copy.deepcopy(target)
    for operation in operations:
        *above, last = [part.replace("~1", "/").replace("~0", "~") for part in operation["path"].split("/")[1:]]
        try:
            parent: Any = result
            for part in above:
                parent = parent[int(part) if isinstance(parent, list) else part]
            _operate(parent, last, operation)
        except (LookupError, ValueError, TypeError):
            raise CallError(CallError.INVALID, f"cannot {operation['op']} {operation['path']}") from None
    return result


def _operate(parent: Any, last: str, operation: Json) -> None:
    key: Any = (len(parent) if last == "-" else int(last)) if isinstance(parent, list) else last
    match operation["op"]:
        case "add" if isinstance(parent, list):
            parent.insert(key, operation["value"])
        case "add" | "replace":
            parent[key] = operation["value"]
        case "remove":
            del parent[key]
        case "test" if parent[key] == operation["value"]:
            pass
        case _:
            raise ValueError


def selects(selector: str | None, value_of: Callable[[str], Any]) -> bool:
    for is_negated, key, operator, one, set_operator, several in _TERM.findall(selector or ""):
        found = value_of(key)
        text = str(found).lower() if isinstance(found, bool) else str(found)
        values = [value.strip() for value in several.split(",")] if set_operator else [one]
        holds = found is not None and (not (operator or set_operator) or text in values)
        if holds == bool(is_negated or operator == "!=" or set_operator == "notin"):
            return False
    return True


def field(whole: Any, path: str) -> Any:
    """The value at a path such as `spec.ports[0].name`, or `None`."""
    for bracketed, plain in _SEGMENT.findall(path):
        try:
            whole = whole[int(bracketed or plain) if isinstance(whole, list) else bracketed or plain]
        except (LookupError, TypeError, ValueError):
            return None
    return whole
