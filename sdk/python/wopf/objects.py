"""Kubernetes objects, as dicts or as dataclasses, and their kinds."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, ClassVar, TypeAlias

from . import _codec
from .values import Json


@dataclass(frozen=True, kw_only=True)
class Reference:
    """The identity of one object."""

    api_version: str = ""
    kind: str = ""
    namespace: str | None = None
    name: str = ""
    uid: str = ""


class Object(dict[str, Any]):
    """An object of any kind. It is the dict of its JSON, with a few short ways into that."""

    @property
    def metadata(self) -> Json:
        return self._part(self, "metadata")

    @property
    def name(self) -> str:
        return str(self.metadata.get("name", ""))

    @property
    def namespace(self) -> str | None:
        return self.metadata.get("namespace")

    @property
    def uid(self) -> str:
        return str(self.metadata.get("uid", ""))

    @property
    def labels(self) -> dict[str, str]:
        return self._part(self.metadata, "labels")

    @property
    def annotations(self) -> dict[str, str]:
        return self._part(self.metadata, "annotations")

    @property
    def spec(self) -> Json:
        return self._part(self, "spec")

    @property
    def status(self) -> Json:
        return self._part(self, "status")

    @property
    def reference(self) -> Reference:
        kind = {"api_version": self.get("apiVersion", ""), "kind": self.get("kind", "")}
        return Reference(**kind, namespace=self.namespace, name=self.name, uid=self.uid)

    @staticmethod
    def _part(parent: Json, key: str) -> Json:
        part = parent.get(key)
        return _Unattached(parent, key) if part is None else part


class _Unattached(dict[str, Any]):
    """A part that its object lacks. Reading it leaves the object alone, and writing to it adds it."""

    def __init__(self, parent: Json, key: str):
        self._parent = parent
        self._key = key

    def __setitem__(self, key: str, value: Any) -> None:
        self._parent[self._key] = self
        super().__setitem__(key, value)

    def setdefault(self, key: str, default: Any = None, /) -> Any:
        self._parent[self._key] = self
        return super().setdefault(key, default)

    def update(self, *others: Any, **items: Any) -> None:
        self._parent[self._key] = self
        super().update(*others, **items)


@dataclass(kw_only=True)
class Metadata:
    """The `metadata` of a `Resource`."""

    name: str | None = None
    generate_name: str | None = None
    namespace: str | None = None
    uid: str | None = None
    resource_version: str | None = None
    generation: int | None = None
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    finalizers: list[str] | None = None
    owner_references: list[Json] | None = None


@dataclass(kw_only=True)
class Resource(_codec.Kinded):
    """The base of the classes that `wopf.resource` declares. A subclass adds `spec` and `status`."""

    PLURAL: ClassVar[str]
    NAMESPACED: ClassVar[bool]

    metadata: Metadata = field(default_factory=Metadata)

    @property
    def name(self) -> str:
        return self.metadata.name or ""

    @property
    def namespace(self) -> str | None:
        return self.metadata.namespace

    @property
    def uid(self) -> str:
        return self.metadata.uid or ""

    @property
    def labels(self) -> dict[str, str]:
        return self.metadata.labels

    @property
    def annotations(self) -> dict[str, str]:
        return self.metadata.annotations

    @property
    def reference(self) -> Reference:
        kind = {"api_version": self.API_VERSION, "kind": self.KIND}
        return Reference(**kind, namespace=self.namespace, name=self.name, uid=self.uid)


Kind: TypeAlias = str | type[Resource]
"""Text such as "apps/v1/Deployment", "v1/Pod" or "*", or a class that `wopf.resource` has declared."""


def kind_json(kind: Kind) -> Json:
    if isinstance(kind, type) and hasattr(kind, "KIND"):
        return {"apiVersion": kind.API_VERSION, "kind": kind.KIND}
    if kind == "*":
        return {"apiVersion": "*", "kind": "*"}
    api_version, _, name = kind.rpartition("/") if isinstance(kind, str) else ("", "", "")
    if not api_version or not name[:1].isupper():
        raise TypeError(f'{kind!r} is not a kind such as "v1/ConfigMap" or "apps/v1/Deployment", or a wopf.resource')
    return {"apiVersion": api_version, "kind": name}


def as_kind(kind: Kind, value: Json) -> Any:
    """An instance if the kind is a class, and otherwise an `Object`."""
    return Object(value) if isinstance(kind, str) else _codec.decode(kind, value)
