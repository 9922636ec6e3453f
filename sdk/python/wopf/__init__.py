"""Write a Kubernetes operator as plain functions, and run it as a plugin of the wopf host.

    import wopf

    @wopf.reconcile("v1/ConfigMap", labels="greet", owns=["v1/Secret"])
    def greet(name: str, cx: wopf.Context) -> None:
        cx.ensure({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"text": "Hello"}})

Each call starts from the state that the modules had after their import, so module-level variables do not last.
`Context` has what does. The manual begins with `docs/python.md`, and `wopf.testing` tests a plugin.
"""

from .admission import Admission, User
from .api import Api
from .cause import ABSENT, UNKNOWN, Change, FieldChange
from .context import Context
from .errors import CallError, PermanentError, Stopping, TemporaryError, Unsupported
from .handlers import (
    cleanup,
    convert,
    create,
    daemon,
    delete,
    event,
    index,
    mutate,
    plugin,
    reconcile,
    resume,
    startup,
    timer,
    update,
    validate,
)
from .memory import Index, IndexEntry, Memo, Store
from .next import Next
from .objects import Metadata, Object, Reference, Resource
from .options import RefersTo, Related
from .outside import Output, Pod, Response, Stream, Tls
from .resources import Conditions, resource
from .values import digest, parse_duration

__all__ = [
    "ABSENT",
    "UNKNOWN",
    "Admission",
    "Api",
    "CallError",
    "Change",
    "Conditions",
    "Context",
    "FieldChange",
    "Index",
    "IndexEntry",
    "Memo",
    "Metadata",
    "Next",
    "Object",
    "Output",
    "PermanentError",
    "Pod",
    "Reference",
    "RefersTo",
    "Related",
    "Resource",
    "Response",
    "Stopping",
    "Store",
    "Stream",
    "TemporaryError",
    "Tls",
    "Unsupported",
    "User",
    "cleanup",
    "convert",
    "create",
    "daemon",
    "delete",
    "digest",
    "event",
    "index",
    "mutate",
    "parse_duration",
    "plugin",
    "reconcile",
    "resource",
    "resume",
    "startup",
    "timer",
    "update",
    "validate",
]
