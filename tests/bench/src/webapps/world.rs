//! The objects of a trial, and the changes that its phases make to them.

use std::{collections::BTreeMap, sync::Mutex};

use wopf_test_kit::*;

use super::requests::Requests;

pub const WEB_APP: &str = "examples.wopf.dev/v1/WebApp";
pub const SERVICE: &str = "v1/Service";
pub const IMAGE: &str = "registry.example.com/shop:1.0";
pub const REPLICAS: u64 = 2;
const UNRELATED_BYTES: usize = 32 << 10;

pub struct World {
    /// Requests that are sent straight through this are not counted as the harness's own.
    pub scene: Scene,
    pub webapps: usize,
    /// The harness's own requests.
    sent: Mutex<Requests>,
}

pub fn name(n: usize) -> String {
    format!("app-{n}")
}

pub fn settings_name(n: usize) -> String {
    format!("settings-{n}")
}

pub fn settings_data(n: usize) -> Value {
    json!({"LOG_LEVEL": "info", "DATABASE_URL": format!("postgres://db.example.com/shop{n}"), "WORKERS": "4"})
}

/// The label lets a peer select the settings and the children with one watch.
pub fn settings(n: usize) -> Value {
    json!({"metadata": {"labels": {"app": name(n)}}, "data": settings_data(n)})
}

impl World {
    /// With the CRD, and the unrelated ConfigMaps in a namespace of their own.
    pub fn new(webapps: usize, unrelated: usize) -> Self {
        let scene = Scene::for_plugin("webapp");
        let elsewhere = Scene::default();
        in_parallel(unrelated, |n| {
            let content = json!({"data": {"content": random_text(UNRELATED_BYTES)}});
            elsewhere.create(CONFIG_MAP, &format!("unrelated-{n}"), content);
        });
        Self { scene, webapps, sent: Mutex::default() }
    }

    /// The requests of everyone but the harness.
    pub fn requests_of_others(&self) -> Requests {
        Requests::served() - *self.sent.lock().unwrap()
    }

    /// `write` must send one request.
    fn write_each(&self, write: impl Fn(usize) -> Value + Sync) {
        in_parallel(self.webapps, |n| drop(write(n)));
        self.sent.lock().unwrap().writes += self.webapps as i64;
    }

    /// All settings come first, so that no operator sees a WebApp before its settings.
    pub fn create_webapps(&self) {
        self.write_each(|n| self.scene.create(CONFIG_MAP, &settings_name(n), settings(n)));
        self.write_each(|n| {
            let spec = json!({"image": IMAGE, "replicas": REPLICAS, "settings": settings_name(n)});
            self.scene.create(WEB_APP, &name(n), json!({"spec": spec}))
        });
    }

    pub fn label_webapps(&self) {
        self.write_each(|n| self.scene.patch(WEB_APP, &name(n), json!({"metadata": {"labels": {"team": "shop"}}})));
    }

    pub fn make_deployments_ready(&self) {
        let status = json!({"status": {"replicas": REPLICAS, "readyReplicas": REPLICAS}});
        self.write_each(|n| self.scene.patch(DEPLOYMENT, &format!("{}/status", name(n)), status.clone()));
    }

    /// By name.
    pub fn list(&self, kind: &str) -> BTreeMap<String, Value> {
        self.sent.lock().unwrap().lists += 1;
        self.scene.list(kind).into_iter().map(|object| (text(&object["metadata"]["name"]), object)).collect()
    }
}
