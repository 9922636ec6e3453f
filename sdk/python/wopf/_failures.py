"""From an exception to the message and the traceback that the author sees."""

import logging
import traceback

from ._sandbox import places
from .errors import CallError, PermanentError, Stopping, TemporaryError, Unsupported

_MAX_CAUSES = 8


def deciding(error: BaseException) -> BaseException:
    """Of a group of exceptions, such as a `TaskGroup` raises, the one that says how the run ends."""
    if not isinstance(error, BaseExceptionGroup):
        return error
    # A permanent error comes last: while another task may still succeed, a retry is worth it.
    members = [deciding(member) for member in error.exceptions]
    return min(members, key=lambda one: (not isinstance(one, Unsupported | Stopping), isinstance(one, PermanentError)))


def report(error: BaseException) -> str:
    """Returns the message for the host. For an exception that is none of wopf's, it also logs the traceback."""
    error = deciding(error)
    if isinstance(error, CallError | PermanentError | Stopping | TemporaryError | Unsupported):
        return str(error)
    own = [frame for frame in traceback.extract_tb(error.__traceback__) if places.is_authors(frame.filename)]
    if own:
        # The host hides the values of Secrets in an error, and not in the log. So this has no exception's text.
        logging.getLogger("wopf").warning("%s", format_traceback(error, with_messages=False))
    place = f" ({places.shorten(own[-1].filename)}:{own[-1].lineno}, in {own[-1].name})" if own else ""
    return f"{type(error).__name__}: {error}{place}"


def format_traceback(error: BaseException, with_messages: bool) -> str:
    """As Python prints it, without the frames of wopf and of the import system."""
    parts: list[str] = []
    cause: BaseException | None = error
    while cause is not None and len(parts) < _MAX_CAUSES:
        frames = [
            frame for frame in traceback.extract_tb(cause.__traceback__) if not places.is_plumbing(frame.filename)
        ]
        lines = ["Traceback (most recent call last):"] if frames else []
        for frame in frames:
            lines.append(f'  File "{places.shorten(frame.filename)}", line {frame.lineno}, in {frame.name}')
            lines += [f"    {frame.line}"] if frame.line else []
        ending = "".join(traceback.format_exception_only(cause)).rstrip() if with_messages else type(cause).__name__
        parts.append("\n".join([*lines, places.shorten_in_text(ending)]))
        cause = cause.__cause__ or (None if cause.__suppress_context__ else cause.__context__)
    return "\nwhich led to:\n".join(reversed(parts))
