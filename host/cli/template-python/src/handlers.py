"""Runs each WebApp as a Deployment, with a copy of its settings."""

from dataclasses import dataclass
from typing import Annotated

import wopf


@dataclass
class Spec:
    image: str
    settings: Annotated[str, "The name of a ConfigMap whose data becomes the app's environment."]
    replicas: Annotated[int, {"minimum": 0}] = 1


@dataclass
class Status:
    ready_replicas: int = 0


@wopf.resource("examples.wopf.dev/v1", columns={"Ready": ".status.readyReplicas"})
class WebApp(wopf.Resource):
    spec: Spec
    status: Status | None = None


@wopf.reconcile(owns=["apps/v1/Deployment", "v1/ConfigMap"], reads=["v1/ConfigMap"], condition="Ready")
def reconcile(app: WebApp, cx: wopf.Context) -> None:
    """Runs when a WebApp, one of its children or its settings change. The result becomes the condition `Ready`."""
    settings = cx.require("v1/ConfigMap", app.spec.settings)
    labels = {"app": app.name}
    metadata = {"name": app.name, "labels": labels}

    cx.ensure({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": settings.get("data", {})})
    container = {"name": "app", "image": app.spec.image, "envFrom": [{"configMapRef": {"name": app.name}}]}
    spec = {
        "replicas": app.spec.replicas,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
    }
    deployment = cx.ensure({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec})

    ready = deployment.status.get("readyReplicas", 0)
    if ready < app.spec.replicas:
        cx.not_ready("Progressing", f"{ready} of {app.spec.replicas} replicas are ready")
    cx.set_status(Status(ready_replicas=ready))
