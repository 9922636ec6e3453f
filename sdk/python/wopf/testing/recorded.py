"""A host that answers from a recording, and as in any test where that has no answer."""

import base64
import json
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from .._host import Exited, Fetched
from ..errors import CallError
from ..values import Json
from .fake import FakeHost
from .tape import WAITS, Tape, reason_of

_BATCHES = ("read_cached", "ensure_owned")
_NOT_RECORDED = ("config", "take_object", "cause", "now", "connect")


class RecordedHost:
    """It has the methods of `Host`. A call that had succeeded is also made to the fake, which checks it and notes it."""

    def __init__(self, fake: FakeHost, tape: Tape):
        self._fake = fake
        self._tape = tape

    def __getattr__(self, name: str) -> Callable[..., Any]:
        method: Callable[..., Any] = getattr(self._fake, name)
        if name in _NOT_RECORDED:
            return method
        if name in _BATCHES:
            return lambda items, *rest: [self._item(name, item, rest) for item in items]
        return lambda *arguments: self._answer(*_as_recorded(name, arguments), lambda: method(*arguments))

    def _item(self, name: str, item: str, rest: tuple[str, ...]) -> Any:
        def fake() -> Any:
            [reply] = getattr(self._fake, name)([item], *rest)
            if isinstance(reply, CallError):
                raise reply
            return reply

        try:
            return self._answer(name.replace("_", "-"), [item, *rest], fake)
        except CallError as error:
            return error

    def _answer(self, call: str, arguments: list[str], fake: Callable[[], Any]) -> Any:
        reply = self._tape.answer(call, arguments)
        if reply is None and call in WAITS:
            raise CallError(CallError.STOPPING, "the recording ends")
        if reply is None:
            return fake()
        if reply == "unanswered":
            raise CallError(CallError.UNREACHABLE, "no answer came in the recording")
        if reason_of(reply):
            error = reply["error"]
            raise CallError(error["reason"], error["message"], json.loads(error["status"] or "null"))
        try:
            fake()
        except CallError as error:
            if error.reason == CallError.UNDECLARED:
                raise
        return _value_of(reply)


def _as_recorded(method: str, arguments: tuple[Any, ...]) -> tuple[str, list[str]]:
    call = method.replace("_", "-")
    match method:
        case "fetch":
            request = json.loads(arguments[0])
            return "http", [request["method"], request["url"]]
        case "memo_set" | "memo_swap":
            return "memo-set", [*arguments[:2], method.removeprefix("memo_")]
        case "sleep" | "wait_for_change" | "start_tls":
            return call, []
        case "exec":
            return call, [arguments[0]]
    return call, ["" if argument is None else str(argument) for argument in arguments]


def _bytes(encoded: str | None) -> bytes:
    return base64.b64decode(encoded or "")


def _value_of(reply: Any) -> Any:
    match reply:
        case {"flag": value} | {"text": value} | {"texts": value}:
            return value
        case {"bytes": value}:
            return _bytes(value)
        case {"output": output}:
            stdout, stderr = output["streams"] or (None, None)
            return Exited(output["exitCode"], _bytes(stdout), _bytes(stderr), output["truncated"])
        case {"response": response}:
            return Fetched(
                response["status"], [(name, value) for name, value in response["headers"]], _bytes(response["body"])
            )
    return None


def peers_of(recording: Json) -> Iterator[deque[bytes]]:
    """What each of its TCP connections has received."""
    for reply in (call["reply"] for call in recording["calls"]):
        if isinstance(reply, dict) and "stream" in reply:
            yield deque(_bytes(piece["bytes"]) for piece in reply["stream"]["pieces"] or [])
