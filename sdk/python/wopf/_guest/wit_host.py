"""The real host, through componentize-py's bindings."""

import functools
import json
import socket
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, ParamSpec, TypeVar

from componentize_py_types import Err, Ok
from wit_world.imports import connections, context, identity, kubernetes, memory, pods, types, waits
from wit_world.imports import object as own

from .._host import Exited, Fetched
from ..errors import CallError

_P = ParamSpec("_P")
_T = TypeVar("_T")

_SCOPES = {"object": memory.MemoScope.OBJECT, "plugin": memory.MemoScope.PLUGIN}
_create_connection = socket.create_connection


def _error(error: types.Error) -> CallError:
    return CallError(error.reason, error.message, json.loads(error.status) if error.status else None)


def _raising(function: Callable[_P, _T]) -> Callable[_P, _T]:
    @functools.wraps(function)
    def call(*arguments: _P.args, **named: _P.kwargs) -> _T:
        try:
            return function(*arguments, **named)
        except Err as failure:
            raise _error(failure.value) from None

    return call


def _each(results: list[Any]) -> list[Any]:
    return [result.value if isinstance(result, Ok) else _error(result.value) for result in results]


class WitHost:
    config = staticmethod(context.config)
    take_object = staticmethod(context.take_object)
    cause = staticmethod(context.cause)
    measure = staticmethod(_raising(context.measure))
    request = staticmethod(_raising(kubernetes.request))
    emit_event = staticmethod(_raising(kubernetes.emit_event))
    latest = staticmethod(_raising(own.latest))
    update_status = staticmethod(_raising(own.update_status))
    report_status = staticmethod(_raising(own.report_status))
    apply_owned = staticmethod(_raising(own.apply_owned))
    create_owned = staticmethod(_raising(own.create_owned))
    list_owned = staticmethod(_raising(own.list_owned))
    prune_owned = staticmethod(_raising(own.prune_owned))
    prune_now = staticmethod(_raising(own.prune_now))
    leftovers = staticmethod(_raising(own.leftovers))
    detach_owned = staticmethod(_raising(own.detach_owned))
    sleep = staticmethod(_raising(waits.sleep))
    wait_for_change = staticmethod(_raising(waits.wait_for_change))
    store_get = staticmethod(_raising(memory.store_get))
    store_set = staticmethod(_raising(memory.store_set))
    step_get = staticmethod(_raising(memory.step_get))
    step_set = staticmethod(_raising(memory.step_set))
    index_get = staticmethod(_raising(memory.index_get))
    index_page = staticmethod(_raising(memory.index_page))
    start_tls = staticmethod(_raising(connections.start_tls))
    logs = staticmethod(_raising(pods.logs))
    token = staticmethod(_raising(identity.token))

    def now(self) -> datetime:
        return datetime.now(UTC)

    @_raising
    def read_cached(self, reads: list[str]) -> list[str | CallError | None]:
        return _each(kubernetes.read_cached(reads))

    @_raising
    def ensure_owned(self, children: list[str], options: str) -> list[str | CallError]:
        return _each(own.ensure_owned(children, options))

    @_raising
    def memo_get(self, scope: str, key: str) -> str | None:
        return memory.memo_get(_SCOPES[scope], key)

    @_raising
    def memo_set(self, scope: str, key: str, value: str | None, expiry: int | None) -> None:
        memory.memo_set(_SCOPES[scope], key, memory.Expect_Anything(), value, expiry)

    @_raising
    def memo_swap(self, scope: str, key: str, expected: str | None, value: str | None, expiry: int | None) -> bool:
        expect = memory.Expect_Absent() if expected is None else memory.Expect_Value(expected)
        return memory.memo_set(_SCOPES[scope], key, expect, value, expiry)

    @_raising
    def fetch(self, request: str, body: bytes) -> Fetched:
        response = connections.fetch(request, body)
        return Fetched(response.status, response.headers, response.body)

    @_raising
    def exec(self, command: str, stdin: bytes | None) -> Exited:
        output = pods.exec(command, stdin)
        return Exited(output.exit_code, output.stdout, output.stderr, output.truncated)

    def connect(self, host: str, port: int) -> socket.socket:
        try:
            return _create_connection((host, port))
        except OSError as error:
            failure = connections.take_failure() or types.Error(CallError.UNREACHABLE, f"cannot connect: {error}", None)
            # A lookup does not know the port that it is for.
            raise CallError(failure.reason, failure.message.replace(":PORT", f":{port}")) from None
