//! Runs each WebApp as a Deployment, with a Service and a copy of its settings.

use wopf::{
    k8s_openapi::api::{
        apps::v1::Deployment,
        core::v1::{ConfigMap, Service},
    },
    prelude::*,
};

#[wopf::resource(group = "examples.wopf.dev", version = "v1", kind = "WebApp", namespaced, status = "Status")]
struct Spec {
    image: String,
    replicas: i32,
    /// The name of a ConfigMap whose data becomes the app's environment.
    settings: String,
}

#[wopf::data]
#[derive(Default)]
#[serde(default)]
struct Status {
    ready_replicas: i32,
    conditions: wopf::ConditionList,
}

/// Runs when a WebApp, one of its children or its settings change. The result becomes the condition `Ready`.
#[wopf::reconcile(owns(Deployment, Service, ConfigMap), reads(ConfigMap), condition = "Ready")]
fn reconcile(app: WebApp, cx: &Context) -> Result<()> {
    let settings: ConfigMap = cx.require(&app.spec.settings)?;
    let name = app.name_any();
    let labels = json!({"app": name});
    let metadata = json!({"name": name, "labels": labels});

    cx.ensure(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": settings.data}))?;
    cx.ensure(&json!({
        "apiVersion": "v1", "kind": "Service", "metadata": metadata,
        "spec": {"clusterIP": "None", "selector": labels, "ports": [{"port": 80}]},
    }))?;
    let container = json!({"name": "app", "image": app.spec.image, "envFrom": [{"configMapRef": {"name": name}}]});
    let deployment = cx.ensure(&json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata,
        "spec": {
            "replicas": app.spec.replicas,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
        },
    }))?;

    let ready_replicas = deployment["status"]["readyReplicas"].as_i64().unwrap_or(0) as i32;
    if ready_replicas < app.spec.replicas {
        cx.not_ready("Progressing", format!("{ready_replicas} of {} replicas are ready", app.spec.replicas))?;
    }
    cx.set_status(&Status { ready_replicas, ..Status::default() })
}

wopf::plugin! { handlers: [reconcile], crds: [WebApp] }

#[cfg(test)]
mod tests;
