"""How a handler fails. Any other exception is retried with backoff, as a `TemporaryError` is."""

from datetime import timedelta
from typing import Any


class TemporaryError(Exception):
    """The handler is retried, after `delay` or else after its backoff. `reason` becomes that of its condition."""

    def __init__(self, message: str, delay: str | float | timedelta | None = None, *, reason: str | None = None):
        super().__init__(message)
        self.delay = delay
        self.reason = reason


class PermanentError(Exception):
    """The handler is not retried until the object, a related one, the module or the config changes."""

    def __init__(self, message: str, *, reason: str | None = None):
        super().__init__(message)
        self.reason = reason


class CallError(Exception):
    """A call to the host has failed. `reason` is one of the constants here, or that of the API server's `status`."""

    NOT_FOUND = "NotFound"
    ALREADY_EXISTS = "AlreadyExists"
    CONFLICT = "Conflict"
    INVALID = "Invalid"
    FORBIDDEN = "Forbidden"
    NAMESPACE_TERMINATING = "NamespaceTerminating"
    UNKNOWN_KIND = "UnknownKind"
    UNREACHABLE = "Unreachable"
    UNDECLARED = "Undeclared"
    BAD_CALL = "BadCall"
    QUOTA = "Quota"
    OBJECT_GONE = "ObjectGone"
    NOT_OWNED = "NotOwned"
    TERMINATING = "Terminating"
    STOPPING = "Stopping"
    NOT_ALLOWED = "NotAllowed"
    TLS_FAILED = "TlsFailed"

    def __init__(self, reason: str, message: str, status: dict[str, Any] | None = None):
        super().__init__(message)
        self.reason = reason
        self.status = status


class Unsupported(BaseException):
    """The code does something that cannot work in a sandbox. The message names the place, and what to use instead.

    It is no `Exception`, so that an `except Exception` cannot hide it.
    """


class Stopping(BaseException):
    """A daemon's wait raises this once the daemon is to stop. Let it through, and put cleanup into `finally`.

    It is no `Exception`, so that a loop which catches those and tries again still ends.
    """

    reason = CallError.STOPPING
