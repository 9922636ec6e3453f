"""The answers to `cx.api` in a unit test."""

from typing import Any

from ..errors import CallError
from ..objects import Object
from ..values import Json
from .documents import field, merged, patched, removal, selects
from .world import World, key_of


def answer(world: World, request: Json, body: Any, manager: str) -> Json:
    kind, verb, namespace = request["kind"]["kind"], request["verb"], request.get("namespace")
    if verb == "list":
        return {
            "metadata": {},
            "items": [found for _, found in sorted(world.objects.items(), key=str) if _is_listed(found, request)],
        }
    if verb == "create" and not request.get("subresource"):
        new = world.placed(request["kind"] | body, namespace)
        world.send(verb, new, body)
        if key_of(new) in world.objects:
            raise CallError(CallError.ALREADY_EXISTS, f'{kind} "{new.name}" already exists')
        return new if request.get("dryRun") else world.store(new)
    present = world.find(kind, namespace, request["name"])
    is_apply = request.get("patchType") == "apply"
    if present is None and not is_apply:
        raise CallError(CallError.NOT_FOUND, f'{kind} "{request["name"]}" not found')
    target = present or world.placed(body, namespace)
    if verb == "get":
        return target
    world.send(verb, target, body)
    _check_preconditions(request, body, target)
    if request.get("dryRun") or verb == "create":
        return target
    if verb == "delete":
        return world.objects.pop(key_of(target))
    if is_apply:
        return apply(world, request.get("fieldManager") or manager, target, body)
    if verb == "update":
        return world.store(world.placed(body, namespace))
    return world.store(patched(target, body) if request["patchType"] == "json" else merged(target, body))


def apply(world: World, manager: str, target: Object, body: Json) -> Object:
    """Removes what this manager applied last time and leaves out now."""
    earlier = world.applied.get((manager, target.uid), {})
    stored = world.store(merged(merged(target, removal(earlier, body)), body))
    world.applied[manager, stored.uid] = body
    return stored


def _is_listed(found: Object, request: Json) -> bool:
    return (
        found["kind"] == request["kind"]["kind"]
        and (found.namespace is None or request.get("namespace") in (None, found.namespace))
        and selects(request.get("labelSelector"), found.labels.get)
        and selects(request.get("fieldSelector"), lambda path: field(found, path))
    )


def _check_preconditions(request: Json, body: Any, target: Object) -> None:
    version = request.get("ifVersion") or field(body, "metadata.resourceVersion")
    if version not in (None, target.metadata.get("resourceVersion")) or request.get("ifUid") not in (None, target.uid):
        raise CallError(CallError.CONFLICT, f'{target["kind"]} "{target.name}" has changed')
