"""Live requests to the API server."""

import json
from collections.abc import Iterator
from typing import Any, Generic, Literal, TypeVar

from . import _codec
from ._host import Host
from .errors import CallError
from .objects import Kind, Object, as_kind, kind_json
from .values import Json

_K = TypeVar("_K")


class Api(Generic[_K]):
    """Requests about one kind, from `cx.api`. The plugin must have declared each verb, in `uses` or otherwise."""

    def __init__(self, host: Host, kind: Kind, namespace: str | None, options: Json):
        self._host = host
        self._kind = kind
        self._options = {"kind": kind_json(kind), "namespace": namespace, **options}

    def get(self, name: str) -> _K | None:
        """`None` if there is no such object."""
        reply = self._unless_absent(verb="get", name=name)
        return None if reply is None else self._decode(reply)

    def list(self, *, labels: str | None = None, fields: str | None = None, page_size: int = 100) -> Iterator[_K]:
        """The objects that match both selectors, fetched a page at a time as the iterator is read."""
        request = {"verb": "list", "labelSelector": labels, "fieldSelector": fields, "limit": page_size}
        while True:
            page = self._send(None, **request)
            yield from map(self._decode, page["items"])
            request["continue"] = page["metadata"].get("continue")
            if not request["continue"]:
                return

    def create(self, body: object) -> _K:
        """Creates an object, in its own namespace if it names one."""
        return self._send_object(body, is_named="subresource" in self._options, verb="create")

    def replace(self, body: object) -> _K:
        """Replaces an object. If it names a resourceVersion, that must still be the current one."""
        return self._send_object(body, verb="update")

    def apply(self, body: object, *, force: bool = False) -> _K:
        """Creates or updates an object by server-side apply. With `force`, it takes fields from other managers."""
        return self._send_object(body, verb="patch", patchType="apply", force=force)

    def patch(self, name: str, patch: object, *, type: Literal["merge", "json", "strategic"] = "merge") -> _K:
        """By default the patch is a JSON merge patch, in which `None` removes a key."""
        return self._decode(self._send(patch, verb="patch", name=name, patchType=type))

    def delete(
        self,
        name: str,
        *,
        if_uid: str | None = None,
        if_version: str | None = None,
        propagation: Literal["Background", "Foreground", "Orphan"] | None = None,
        grace_period_seconds: int | None = None,
        because: tuple[str, str] | None = None,
    ) -> bool:
        """False if there was no such object. `because` is the reason and the message of the Event about it."""
        reply = self._unless_absent(
            verb="delete",
            name=name,
            ifUid=if_uid,
            ifVersion=if_version,
            propagation=propagation,
            gracePeriodSeconds=grace_period_seconds,
            because=because and {"reason": because[0], "message": because[1]},
        )
        return reply is not None

    def _send_object(self, body: object, is_named: bool = True, **request: Any) -> _K:
        whole = Object(_codec.encode(body))
        namespace = whole.namespace or self._options["namespace"]
        return self._decode(self._send(whole, namespace=namespace, name=whole.name if is_named else None, **request))

    def _unless_absent(self, **request: Any) -> Any:
        try:
            return self._send(None, **request)
        except CallError as error:
            if error.reason != CallError.NOT_FOUND:
                raise
            return None

    def _send(self, body: object, **request: Any) -> Any:
        text = None if body is None else _codec.dumps(body)
        return json.loads(self._host.request(json.dumps(self._options | request), text))

    def _decode(self, reply: Json) -> _K:
        is_whole = "subresource" not in self._options and "metadataOnly" not in self._options
        decoded: _K = as_kind(self._kind if is_whole else "*", reply)
        return decoded
