"""From an exception to the message and the traceback that the author sees."""

import logging
import traceback

from ._sandbox import places
from .errors import CallError, PermanentError, TemporaryError, Unsupported

_MAX_CAUSES = 8


def report(error: BaseException) -> str:
    """Returns the message for the host. For an exception that is none of wopf's, it also logs the traceback."""
    if isinstance(error, CallError | PermanentError | TemporaryError | Unsupported):
        return str(error)
    # The host hides the values of Secrets in an error, and not in the log. So this has no exception's text.
    logging.getLogger("wopf").warning("%s", format_traceback(error, with_messages=False))
    own = [frame for frame in traceback.extract_tb(error.__traceback__) if places.is_authors(frame.filename)]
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
