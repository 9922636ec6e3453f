"""The options of the decorators. docs/options.md describes each."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict, Unpack

from .objects import Kind
from .values import Duration

Selector: TypeAlias = str | Mapping[str, str | None]
"""Text such as "tier in (a, b), !skip", or a dict of values in which `None` stands for any value."""


class Filters(TypedDict, total=False):
    labels: Selector
    annotations: Selector
    fields: Selector
    unless: Selector
    namespaces: Sequence[str]
    exclude_namespaces: Sequence[str]
    when: Callable[..., Any]
    metadata_only: bool


class Related:
    """Wakes a handler when an object of another kind changes.

    `function` takes that object as a handler would. It returns the objects to wake: their references, pairs of namespace
    and name, or names in its own namespace.
    """

    def __init__(self, function: Callable[..., Any], *kinds: Kind, **filters: Unpack[Filters]):
        self.function = function
        self.options = {"kinds": kinds, **filters}


class RefersTo:
    """Wakes a handler when an object that its own object names changes. `names` takes its own object."""

    def __init__(self, kind: Kind, names: Callable[..., Iterable[str]]):
        self.kind = kind
        self.names = names


class Common(TypedDict, total=False):
    id: str
    timeout: Duration
    reads: Sequence[Kind]
    uses: Mapping[Any, Sequence[str]]
    """Verbs by kind. A subresource follows its kind after a dot, as in `{"v1/Pod.exec": ["create"]}`."""


class Retried(Common, total=False):
    attempts: int
    backoff: Duration
    max_backoff: Duration
    deadline: Duration


class Event(Common, Filters, total=False):
    concurrency: int


class Index(Retried, Event, total=False):
    pass


class Delete(Index, total=False):
    optional: bool
    on_unmatch: bool


class Owning(Index, total=False):
    owns: Sequence[Kind]
    owns_anywhere: Sequence[Kind]
    no_delete: bool


class Create(Owning, total=False):
    condition: str


class Update(Create, total=False):
    path: str
    include: Sequence[str]
    include_annotations: Sequence[str]
    stateless: bool
    paths_only: bool


class Periodic(Create, total=False):
    interval: Duration
    watches: Sequence[Kind]
    debounce: Duration


class Reconcile(Periodic, total=False):
    related: Sequence[Related | RefersTo]
    on_generation: bool


class Timer(Periodic, total=False):
    fixed_rate: bool
    initial_delay: Duration
    idle: Duration
    cron: str
    time_zone: str


class Daemon(Owning, total=False):
    related: Sequence[Related | RefersTo]
    once: bool
    finalizer: bool


class Webhook(Common, Filters, total=False):
    operations: Sequence[Literal["create", "update", "delete"]]
    failure_policy: Literal["Fail", "Ignore"]


class Convert(TypedDict, total=False):
    id: str
