"""Reads a recording, and finds the answer to a call by what it asks. The host's `wopf replay` has the same rules."""

import base64
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import CallError
from ..values import Json

_FORMAT = 1
_REDACTED = "[redacted]"
_PARTS = {
    "handler",
    "function",
    "beganAt",
    "failure",
    "failedAfterwards",
    "hasSecrets",
    "config",
    "cause",
    "input",
    "calls",
    "wallClock",
}
_OF_THE_CONTENT = (CallError.INVALID, CallError.BAD_CALL, CallError.QUOTA, "BadRequest")
WAITS = ("sleep", "wait-for-change")


def read_recording(file: str | Path) -> Json:
    try:
        recording = json.loads(Path(file).read_bytes())
    except ValueError as error:
        raise AssertionError(f"{file} is damaged, or is no recording: {error}") from None
    assert isinstance(recording, dict) and "format" in recording, f"{file} is no recording: it has no format"
    assert recording["format"] == _FORMAT, f"{file} has the format {recording['format']}; upgrade the SDK"
    assert recording.keys() >= _PARTS, f"{file} is damaged: it lacks {', '.join(sorted(_PARTS - recording.keys()))}"
    return recording


def reason_of(reply: Any) -> str | None:
    return reply["error"]["reason"] if isinstance(reply, dict) and "error" in reply else None


@dataclass
class _Entry:
    whole: Any
    subject: object
    reply: Any
    is_used: bool = False


class Tape:
    def __init__(self, recording: Json):
        self._has_secrets = recording["hasSecrets"]
        # The present code may declare more.
        kept = (call for call in recording["calls"] if reason_of(call["reply"]) != CallError.UNDECLARED)
        self._entries = [_Entry(*self._forms(call["call"], call["arguments"]), call["reply"]) for call in kept]
        self._has_strayed = False

    def answer(self, call: str, arguments: list[str]) -> Any:
        """`None` if the recording has none. Equal calls get their answers in order, and then the last one again."""
        whole, subject = self._forms(call, arguments)
        same = [entry for entry in self._entries if entry.whole == whole]
        similar = (
            entry
            for entry in self._entries
            if entry.subject == subject
            and (reason_of(entry.reply) not in _OF_THE_CONTENT or _refuses_a_value(entry, whole))
        )
        unused = (entry for entries in (same, similar) for entry in entries if not entry.is_used)
        found = next(unused, same[-1] if same and call not in WAITS else None)
        self._has_strayed |= found is None or found.whole != whole
        if found is None:
            return None
        found.is_used = True
        return found.reply

    @property
    def was_followed(self) -> bool:
        """The replay has made all the recorded calls, and no others."""
        return not self._has_strayed and all(entry.is_used for entry in self._entries)

    def _forms(self, call: str, arguments: list[str]) -> tuple[object, object]:
        """The call with all its arguments, and with only what it is about."""
        values = [_parse(argument) for argument in arguments] + [None] * (2 - len(arguments))
        if not self._has_secrets:
            if call == "http":
                values[1] = _origin(values[1])
            elif call == "request" and _is_secret(values[0]["kind"]):
                _mask_secret(values[1])
            elif _is_secret(values[0]):
                _mask_secret(values[0])
        return (call, _without_defaults(values)), (call, _without_defaults(_subject(call, values)))


def _refuses_a_value(entry: _Entry, other: Any) -> bool:
    """Whether the server has refused a single value, which the other call sends too."""
    status = json.loads(entry.reply["error"]["status"] or "{}")
    for cause in status.get("details", {}).get("causes", []):
        path = re.findall(r"[^.\[\]]+", cause.get("field", ""))
        refused, sent = (_at(arguments[int(call == "request")], path) for call, arguments in (entry.whole, other))
        if isinstance(refused, str | int | float) and refused == sent:
            return True
    return False


def _at(value: Any, path: list[str]) -> Any:
    for step in path:
        members = {str(n): item for n, item in enumerate(value)} if isinstance(value, list) else value
        value = members.get(step) if isinstance(members, dict) else None
    return value


def without_reads_of(secrets: set[str], recording: Json) -> Json:
    """For the Secrets that a test supplies itself, if their values were left out."""

    def reads_one(call: Json) -> bool:
        read = _parse(call["arguments"][0]) if call["call"] in ("read-cached", "request") else {}
        return read.get("verb", "get") == "get" and _is_secret(read.get("kind")) and read.get("name") in secrets

    return recording | {
        "calls": [call for call in recording["calls"] if recording["hasSecrets"] or not reads_one(call)]
    }


def _subject(call: str, values: list[Any]) -> object:
    first, second, *_ = values
    match call:
        case "request" if first.get("verb") != "list":
            return [first.get(key) for key in ("verb", "kind", "namespace", "subresource")] + [
                first.get("name") or _identity(second)
            ]
        case "read-cached":
            return [first.get(key) for key in ("kind", "namespace", "name")]
        case "apply-owned" | "ensure-owned" | "create-owned":
            return _identity(first)
        case "http":
            return [first, _origin(second)]
        case "exec" | "logs":
            return first["container"]
        case "memo-set":
            return [first, second]
        case "store-set" | "step-set":
            return first
        case "update-status" | "report-status" | "emit-event" | "measure":
            return None
    return values


def _parse(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _without_defaults(value: Any) -> Any:
    """In the host's own documents, which are the arguments, a null or false member is the same as none."""

    def trimmed(argument: Any) -> Any:
        is_own = isinstance(argument, dict) and "metadata" not in argument and "kind" in argument
        return {key: member for key, member in argument.items() if member not in (None, False)} if is_own else argument

    return [trimmed(argument) for argument in value] if isinstance(value, list) else value


def _identity(body: Any) -> list[Any]:
    body = body if isinstance(body, dict) else {}
    return [body.get("kind"), *(body.get("metadata", {}).get(key) for key in ("namespace", "name", "generateName"))]


def _origin(url: str) -> str:
    scheme, _, rest = url.partition("://")
    return f"{scheme}://{re.split('[/?#]', rest)[0].rpartition('@')[2]}"


def _is_secret(body: Any) -> bool:
    return isinstance(body, dict) and (body.get("apiVersion"), body.get("kind")) == ("v1", "Secret")


def _mask_secret(secret: Any) -> None:
    encoded = base64.b64encode(_REDACTED.encode()).decode()
    for key, mask in (("data", encoded), ("stringData", _REDACTED)):
        if isinstance(secret, dict) and isinstance(secret.get(key), dict):
            secret[key] = {name: value and mask for name, value in secret[key].items()}
