//! Checks that an operator did the whole work, so that none can win by doing less.

use wopf_test_kit::*;

use super::world::*;

/// The first thing that is wrong with any WebApp's status or children, if the Deployments have so many ready replicas.
pub fn first_fault(world: &World, ready_replicas: u64) -> Option<String> {
    let apps = world.list(WEB_APP);
    for (name, app) in &apps {
        if !holds(app, &status(app, ready_replicas)) {
            return Some(format!("WebApp {name} has the status {}", app["status"]));
        }
    }
    for kind in [CONFIG_MAP, SERVICE, DEPLOYMENT] {
        let children = world.list(kind);
        for n in 0..world.webapps {
            let name = name(n);
            let found = children.get(&name).unwrap_or(&Value::Null);
            let wanted = child(kind, n, &apps[&name]);
            if !holds(found, &wanted) {
                return Some(format!("{kind} {name} should hold {wanted}, and is {found}"));
            }
        }
    }
    None
}

/// Checks on one WebApp that the operator mends drift, follows the settings, and reports when they are missing.
pub fn assert_reacts(world: &World) {
    let scene = &world.scene;
    let name = name(0);

    scene.patch(DEPLOYMENT, &name, json!({"spec": {"replicas": REPLICAS + 1}}));
    scene.await_field(DEPLOYMENT, &name, "/spec/replicas", REPLICAS);
    scene.patch(CONFIG_MAP, &name, json!({"data": {"LOG_LEVEL": "drifted"}}));
    scene.await_field(CONFIG_MAP, &name, "/data", settings_data(0));
    scene.patch(SERVICE, &name, json!({"metadata": {"labels": {"app": null}}}));
    scene.await_field(SERVICE, &name, "/metadata/labels/app", name.as_str());
    scene.delete(SERVICE, &name);
    scene.await_present(SERVICE, &name);

    scene.patch(CONFIG_MAP, &settings_name(0), json!({"data": {"WORKERS": "8"}}));
    scene.await_field(CONFIG_MAP, &name, "/data/WORKERS", "8");
    scene.delete(CONFIG_MAP, &settings_name(0));
    scene.await_field(WEB_APP, &name, "/status/conditions/0/reason", "NotFound");
    scene.create(CONFIG_MAP, &settings_name(0), settings(0));
    scene.await_field(CONFIG_MAP, &name, "/data", settings_data(0));
}

fn status(app: &Value, ready_replicas: u64) -> Value {
    let mut ready = json!({"type": "Ready", "status": "True", "observedGeneration": app["metadata"]["generation"]});
    if ready_replicas < REPLICAS {
        ready["status"] = "False".into();
        ready["reason"] = "Progressing".into();
    }
    json!({"status": {"readyReplicas": ready_replicas, "conditions": [ready]}})
}

fn child(kind: &str, n: usize, app: &Value) -> Value {
    let labels = json!({"app": name(n)});
    let mut child = match kind {
        CONFIG_MAP => json!({"data": settings_data(n)}),
        SERVICE => json!({"spec": {"clusterIP": "None", "selector": labels, "ports": [{"port": 80}]}}),
        _ => {
            let container = json!({"name": "app", "image": IMAGE, "envFrom": [{"configMapRef": {"name": name(n)}}]});
            let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
            json!({"spec": {"replicas": REPLICAS, "selector": {"matchLabels": labels}, "template": template}})
        }
    };
    let owner = json!({"kind": "WebApp", "name": name(n), "uid": app["metadata"]["uid"], "controller": true});
    child["metadata"] = json!({"labels": labels, "ownerReferences": [owner]});
    child
}

/// Whether `found` has all that `wanted` has. An object may have further keys; a list may not have further items.
fn holds(found: &Value, wanted: &Value) -> bool {
    match (found, wanted) {
        (Value::Object(_), Value::Object(wanted)) => wanted.iter().all(|(key, wanted)| holds(&found[key], wanted)),
        (Value::Array(found), Value::Array(wanted)) => {
            found.len() == wanted.len() && found.iter().zip(wanted).all(|(found, wanted)| holds(found, wanted))
        }
        _ => found == wanted,
    }
}
