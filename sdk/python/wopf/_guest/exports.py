"""The WIT's exports."""

import json
import logging
from collections.abc import Callable
from typing import TypeVar

from componentize_py_types import Err
from wit_world import exports
from wit_world.exports import handlers as wit
from wit_world.imports import context

from .. import _failures
from .._dispatch import Failure, Plugin
from .._sandbox.lasting import Variables
from ..next import Next
from .wit_host import WitHost

_T = TypeVar("_T")
_HOST = WitHost()


class HostLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        levels = [
            (logging.ERROR, context.Level.ERROR),
            (logging.WARNING, context.Level.WARN),
            (logging.INFO, context.Level.INFO),
        ]
        level = next((level for least, level in levels if record.levelno >= least), context.Level.DEBUG)
        line = record.getMessage()
        if record.exc_info and record.exc_info[1]:
            line += "\n" + _failures.format_traceback(record.exc_info[1], with_messages=True)
        context.log(level, _valid(line))


def _valid(text: str) -> str:
    """A lone surrogate would end the instance."""
    return text.encode(errors="replace").decode()


def _outcome(result: Next | Failure | None) -> wit.Outcome:
    if result is None:
        return wit.Outcome_Done()
    if isinstance(result, Failure):
        message = _valid(result.message)
        return (
            wit.Outcome_Failed(message) if result.is_permanent else wit.Outcome_Retry(wit.Retry(message, result.delay))
        )
    due: wit.Due | None = None
    if result.after_milliseconds is not None:
        due = wit.Due_AfterMilliseconds(result.after_milliseconds)
    elif result.at_unix_milliseconds is not None:
        due = wit.Due_AtUnixMilliseconds(result.at_unix_milliseconds)
    return wit.Outcome_Again(wit.Again(due, result.wakes_on_change))


def _or_error(work: Callable[[], _T]) -> _T:
    try:
        return work()
    except BaseException as error:  # noqa: BLE001 - the host is told of every failure.
        raise Err(_valid(_failures.report(error))) from None


def exports_of(plugin: Plugin, variables: Variables | None) -> type[exports.Handlers]:
    """With `variables`, the author is warned of each change to them."""

    def watched(function: str, work: Callable[[], _T]) -> _T:
        try:
            return work()
        finally:
            if variables and (complaint := variables.complaint(function)):
                context.log(context.Level.WARN, complaint)

    class Handlers(exports.Handlers):
        def name(self) -> str:
            return plugin.registry.name

        def config_schema(self) -> str:
            return json.dumps(plugin.config_schema)

        def manifest(self, config: str) -> str:
            return _or_error(lambda: json.dumps(plugin.manifest(json.loads(config))))

        def handle(self, handler: str) -> wit.Outcome:
            return _outcome(watched(handler, lambda: plugin.handle(handler, _HOST)))

        def query(self, function: str) -> str:
            return _or_error(lambda: watched(function, lambda: plugin.query(function, _HOST)))

    return Handlers
