//! One test's namespace, and its objects. A kind is spelled `apps/v1/Deployment`.

use std::{
    collections::BTreeSet,
    sync::{Mutex, Once, OnceLock},
};

use serde_json::{Value, json};
use wopf_control_plane::{ControlPlane, Programs, Search};

use crate::{Launch, NAMESPACE, THING, eventually, in_parallel, plugin, printed, text, wopf};

const CRD: &str = "apiextensions.k8s.io/v1/CustomResourceDefinition";

static PLANE: OnceLock<ControlPlane> = OnceLock::new();

pub fn plane() -> &'static ControlPlane {
    PLANE.get_or_init(|| ControlPlane::start().unwrap())
}

/// For a process that calls this before [`plane`]. Nothing but the API server then writes by itself.
pub fn plane_without_controllers() -> &'static ControlPlane {
    let plane = PLANE.get_or_init(|| {
        let programs = Search::from_environment().unwrap().find().unwrap();
        ControlPlane::start_with(&Programs { controller_manager: None, ..programs }).unwrap()
    });
    assert!(plane.programs.controller_manager.is_none(), "the control plane had been started already");
    plane
}

/// A namespaced kind that holds any fields, unless `version` says otherwise.
pub fn install_crd(kind: &str, version: Value) {
    let (group, name) = kind.split_once("/v1/").unwrap();
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let mut whole = json!({"name": "v1", "served": true, "storage": true, "schema": schema});
    whole.as_object_mut().unwrap().extend(version.as_object().unwrap().clone());
    let names = json!({"kind": name, "plural": plural(name)});
    let spec = json!({"group": group, "scope": "Namespaced", "names": names, "versions": [whole]});
    establish(&format!("{}.{group}", plural(name)), json!({"spec": spec}));
}

fn establish(name: &str, crd: Value) {
    let (plural, group) = name.split_once('.').unwrap();
    Scene { namespace: String::new() }.create(CRD, name, crd);
    eventually("the CRD to be served", || {
        let (_, served) = plane().client.send("GET", &format!("/apis/{group}/v1"), None).unwrap();
        served["resources"].as_array()?.iter().find(|resource| resource["name"] == plural).map(drop)
    });
}

fn named(kind: &str, name: &str, mut object: Value) -> Value {
    let (api_version, kind) = kind.rsplit_once('/').unwrap();
    object["apiVersion"] = api_version.into();
    object["kind"] = kind.into();
    object["metadata"]["name"] = name.into();
    object
}

fn plural(kind: &str) -> String {
    kind.to_lowercase() + "s"
}

#[derive(Clone)]
pub struct Scene {
    pub namespace: String,
}

impl Default for Scene {
    fn default() -> Self {
        static THINGS: Once = Once::new();
        THINGS.call_once(|| install_crd(THING, json!({"subresources": {"status": {}}})));
        let scene = Self { namespace: format!("t{:08x}", fastrand::u32(..)) };
        scene.create(NAMESPACE, &scene.namespace, json!({}));
        scene
    }
}

impl Scene {
    /// With a plugin's CRD, as `wopf crds` prints it.
    pub fn for_plugin(name: &str) -> Self {
        static INSTALLED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
        let mut installed = INSTALLED.lock().unwrap();
        if installed.insert(name.to_owned()) {
            let crd: Value = serde_saphyr::from_str(&printed(wopf().arg("crds").arg(plugin(name)))).unwrap();
            establish(&text(&crd["metadata"]["name"]), crd);
        }
        Self::default()
    }

    /// Another namespace, which does not exist until [`Scene::open`].
    pub fn sibling(&self, suffix: &str) -> Self {
        Self { namespace: format!("{}-{suffix}", self.namespace) }
    }

    pub fn open(&self, labels: Value) -> &Self {
        self.create(NAMESPACE, &self.namespace, json!({"metadata": {"labels": labels}}));
        self
    }

    /// A host that watches this namespace.
    pub fn wopf(&self) -> Launch {
        Launch::default().arguments(&["--namespace", &self.namespace])
    }

    pub fn path(&self, kind: &str) -> String {
        let (api_version, name) = kind.rsplit_once('/').unwrap();
        let root = if api_version == "v1" { "api" } else { "apis" };
        let everywhere = self.namespace.is_empty()
            || [NAMESPACE, CRD].contains(&kind)
            || name.starts_with("Cluster")
            || name.ends_with("WebhookConfiguration");
        let within = if everywhere { String::new() } else { format!("namespaces/{}/", self.namespace) };
        format!("/{root}/{api_version}/{within}{}", plural(name))
    }

    #[track_caller]
    fn send(&self, method: &str, path: &str, body: Option<(&str, Value)>) -> Value {
        let body = body.map(|(content_type, body)| (content_type, body.to_string()));
        match plane().client.send(method, path, body).unwrap() {
            (200..300, reply) => reply,
            (404, _) if method == "GET" => Value::Null,
            (code, reply) => panic!("{method} {path} answered {code}: {reply}"),
        }
    }

    /// Like [`Scene::create`] for a request that may be refused. The error is the server's Status.
    pub fn try_create(&self, kind: &str, name: &str, object: Value) -> Result<Value, Value> {
        self.try_send("POST", &self.path(kind), ("application/json", named(kind, name, object)))
    }

    /// The same for a merge patch.
    pub fn try_patch(&self, kind: &str, name: &str, patch: Value) -> Result<Value, Value> {
        self.try_send("PATCH", &format!("{}/{name}", self.path(kind)), ("application/merge-patch+json", patch))
    }

    fn try_send(&self, method: &str, path: &str, (content_type, body): (&str, Value)) -> Result<Value, Value> {
        match plane().client.send(method, path, Some((content_type, body.to_string()))).unwrap() {
            (200..300, reply) => Ok(reply),
            (_, status) => Err(status),
        }
    }

    #[track_caller]
    pub fn create(&self, kind: &str, name: &str, object: Value) -> Value {
        self.send("POST", &self.path(kind), Some(("application/json", named(kind, name, object))))
    }

    /// Things of size 1, named `t0`, `t1` and so on.
    pub fn create_things(&self, count: usize) {
        in_parallel(count, |n| drop(self.create(THING, &format!("t{n}"), json!({"spec": {"size": 1}}))));
    }

    /// Creates an object as this field manager.
    #[track_caller]
    pub fn create_as(&self, manager: &str, kind: &str, name: &str, object: Value) -> Value {
        let path = format!("{}?fieldManager={manager}", self.path(kind));
        self.send("POST", &path, Some(("application/json", named(kind, name, object))))
    }

    /// A server-side apply.
    #[track_caller]
    pub fn apply_as(&self, manager: &str, kind: &str, name: &str, object: Value) -> Value {
        let path = format!("{}/{name}?fieldManager={manager}&force=true", self.path(kind));
        self.send("PATCH", &path, Some(("application/apply-patch+yaml", named(kind, name, object))))
    }

    #[track_caller]
    pub fn replace(&self, kind: &str, name: &str, object: Value) -> Value {
        self.send("PUT", &format!("{}/{name}", self.path(kind)), Some(("application/json", named(kind, name, object))))
    }

    /// Runs kubectl in this namespace, and returns what it printed.
    #[track_caller]
    pub fn kubectl(&self, arguments: &[&str]) -> String {
        printed(crate::kubectl().args(["--namespace", &self.namespace]).args(arguments))
    }

    /// A merge patch. The name may end in `/status`.
    #[track_caller]
    pub fn patch(&self, kind: &str, name: &str, patch: Value) -> Value {
        self.send("PATCH", &format!("{}/{name}", self.path(kind)), Some(("application/merge-patch+json", patch)))
    }

    #[track_caller]
    pub fn delete(&self, kind: &str, name: &str) {
        self.send("DELETE", &format!("{}/{name}", self.path(kind)), None);
    }

    #[track_caller]
    pub fn delete_all(&self, kind: &str) {
        self.send("DELETE", &self.path(kind), None);
    }

    /// Null if there is none.
    pub fn get(&self, kind: &str, name: &str) -> Value {
        self.send("GET", &format!("{}/{name}", self.path(kind)), None)
    }

    pub fn version(&self, kind: &str, name: &str) -> String {
        self.get(kind, name)["metadata"]["resourceVersion"].as_str().unwrap().to_owned()
    }

    pub fn list(&self, kind: &str) -> Vec<Value> {
        let mut items = self.send("GET", &self.path(kind), None)["items"].as_array().cloned().unwrap_or_default();
        // The items of a built-in kind's list do not name it.
        let (api_version, kind) = kind.rsplit_once('/').unwrap();
        items.iter_mut().for_each(|item| (item["apiVersion"], item["kind"]) = (api_version.into(), kind.into()));
        items
    }

    pub fn names(&self, kind: &str) -> Vec<String> {
        self.list(kind).iter().map(|object| text(&object["metadata"]["name"])).collect()
    }

    /// Waits until the value at a JSON pointer is the expected one, and returns the object.
    #[track_caller]
    pub fn await_field(&self, kind: &str, name: &str, pointer: &str, expected: impl Into<Value>) -> Value {
        let expected = expected.into();
        eventually(&format!("{pointer} of {kind} {name} to be {expected}"), || {
            Some(self.get(kind, name)).filter(|object| *object.pointer(pointer).unwrap_or(&Value::Null) == expected)
        })
    }

    #[track_caller]
    pub fn await_present(&self, kind: &str, name: &str) -> Value {
        self.await_field(kind, name, "/metadata/name", name)
    }

    #[track_caller]
    pub fn await_gone(&self, kind: &str, name: &str) {
        self.await_field(kind, name, "", Value::Null);
    }

    pub fn events(&self, reason: &str) -> Vec<Value> {
        self.list("v1/Event").into_iter().filter(|event| event["reason"] == reason).collect()
    }

    /// Waits for an Event whose message holds `part`.
    #[track_caller]
    pub fn await_event(&self, reason: &str, part: &str) -> Value {
        eventually(&format!("an Event {reason} with {part:?}"), || {
            self.events(reason).into_iter().find(|event| text(&event["message"]).contains(part))
        })
    }
}
