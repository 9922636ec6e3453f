"""What a manifest allows. The host has the same rules."""

from ..values import Json


def covers(kinds: list[Json], kind: Json) -> bool:
    def group(of: Json) -> str:
        return str(of["apiVersion"]).rpartition("/")[0]

    return any(own["kind"] == "*" or (own["kind"] == kind["kind"] and group(own) == group(kind)) for own in kinds)


def allows(manifest: Json, verb: str, kind: Json, subresource: str | None) -> bool:
    declared = (entry for entry in manifest["permissions"] if entry.get("subresource") == subresource)
    if any(covers([entry["kind"]], kind) and verb in entry["verbs"] for entry in declared):
        return True
    is_own = any(crd["spec"]["names"]["kind"] == kind["kind"] for crd in manifest["crds"])
    for handler in manifest["handlers"]:
        owned = handler.get("owns", []) + handler.get("ownsAnywhere", [])
        related = [kind for mapping in handler.get("related", []) for kind in mapping["kinds"]]
        watched = handler["kinds"] + handler.get("watches", []) + handler.get("reads", []) + owned + related
        deletable = handler.get("ownsAnywhere", []) if handler.get("noDelete") else owned
        with_status = handler["kinds"] if is_own or handler.get("condition") else []
        implied = {
            ("get", None): watched,
            ("list", None): watched,
            ("create", None): owned,
            ("patch", None): owned,
            ("delete", None): deletable,
            ("patch", "status"): with_status,
        }
        if covers(implied.get((verb, subresource), []), kind):
            return True
    return False
