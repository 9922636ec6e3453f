"""A plugin in Python: it counts the words of each ConfigMap that has the label `count-words`."""

import json
from typing import Any

from wit_world import exports
from wit_world.exports import handlers
from wit_world.imports import context, kubernetes

CONFIG_MAP = {"apiVersion": "v1", "kind": "ConfigMap"}
WORDS = "example.com/words"


def count(config_map: dict[str, Any]) -> None:
    metadata = config_map["metadata"]
    words = str(sum(len(text.split()) for text in config_map.get("data", {}).values()))
    if metadata.get("annotations", {}).get(WORDS) == words:
        return
    request = {"verb": "patch", "kind": CONFIG_MAP, "namespace": metadata["namespace"], "name": metadata["name"]}
    kubernetes.request(json.dumps(request), json.dumps({"metadata": {"annotations": {WORDS: words}}}))
    context.log(context.Level.INFO, f"it has {words} words")


class Handlers(exports.Handlers):
    def name(self) -> str:
        return "words"

    def config_schema(self) -> str:
        return json.dumps({"type": "object", "additionalProperties": False})

    def manifest(self, config: str) -> str:
        handler = {"id": "count", "type": "reconcile", "kinds": [CONFIG_MAP], "filter": {"labels": "count-words"}}
        permission = {"kind": CONFIG_MAP, "verbs": ["patch"]}
        return json.dumps(
            {"format": 1, "name": self.name(), "version": "0.1.0", "handlers": [handler], "permissions": [permission]}
        )

    def handle(self, handler: str) -> handlers.Outcome:
        try:
            count(json.loads(context.take_object() or "{}"))
        except Exception as error:  # noqa: BLE001 - the host retries whatever went wrong.
            return handlers.Outcome_Retry(handlers.Retry(repr(error), None))
        return handlers.Outcome_Done()

    def query(self, function: str) -> str:
        raise NotImplementedError("this plugin has no index, `when` or mapping")
