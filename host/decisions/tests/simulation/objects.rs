//! Versions, preconditions and finalizers: all of an API server that the scheduler can tell.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};
use wopf_contract::{Kind, ObjectRef};

pub const FINALIZER: &str = "wopf.dev/sim";
const OTHER: &str = "example.com/other";

pub fn kind() -> Kind {
    Kind::new("v1", "Thing")
}

pub fn size(object: &Value) -> u64 {
    object["spec"]["size"].as_u64().unwrap()
}

pub fn uid(object: &Value) -> &str {
    object["metadata"]["uid"].as_str().unwrap()
}

pub fn is_deleting(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

pub fn finalizers(object: &Value) -> Vec<&str> {
    object["metadata"]["finalizers"].as_array().into_iter().flatten().filter_map(Value::as_str).collect()
}

#[derive(Default)]
pub struct Objects {
    by_name: BTreeMap<String, Value>,
    /// Every version, and whether it was the last. Its position is its resourceVersion, less one.
    pub events: Vec<(String, bool)>,
}

impl Objects {
    pub fn all(&self) -> impl Iterator<Item = &Value> {
        self.by_name.values()
    }

    pub fn get(&self, object: &ObjectRef) -> Option<&Value> {
        self.by_name.get(&object.name).filter(|found| uid(found) == object.uid)
    }

    /// Returns the object as it was stored. A patch that changes nothing makes no version.
    pub fn patch(&mut self, name: &str, patch: &Value) -> Value {
        let before = self.by_name.remove(name).unwrap_or_default();
        let mut object = before.clone();
        json_patch::merge(&mut object, patch);
        let gone = is_deleting(&object) && finalizers(&object).is_empty();
        if object != before {
            object["metadata"]["resourceVersion"] = (self.events.len() + 1).to_string().into();
            self.events.push((object.to_string(), gone));
        }
        self.by_name.extend((!gone).then(|| (name.to_owned(), object.clone())));
        object
    }

    pub fn edit_at_random(&mut self, rng: &mut Rng) -> String {
        let name = ["a", "a", "b"][rng.usize(..3)];
        let (spec, labels) = (json!({"size": rng.u8(..5)}), json!({"on": (rng.u8(..3) > 0).then_some("")}));
        let patch = match (self.by_name.get(name), rng.u8(..12)) {
            (None, _) => {
                let uid = format!("00000000-0000-0000-0000-{:012}", self.events.len() + 1);
                json!({"metadata": {"name": name, "namespace": "n", "uid": uid, "labels": labels}, "spec": spec})
            }
            (_, 0..6) => json!({"spec": spec}),
            (_, 6 | 7) => json!({"metadata": {"labels": labels}}),
            (_, 8) => json!({"metadata": {"annotations": {"other": rng.u8(..).to_string()}}}),
            (Some(object), 9) => {
                let mut names = finalizers(object);
                let had = names.extract_if(.., |name| *name == OTHER).count() > 0;
                names.extend((!had && !is_deleting(object)).then_some(OTHER));
                json!({"metadata": {"finalizers": names}})
            }
            _ => json!({"metadata": {"deletionTimestamp": "now"}}),
        };
        self.patch(name, &patch);
        format!("edit {name} to version {}: {patch}", self.events.len())
    }

    pub fn drop_other_finalizers(&mut self) {
        for (name, object) in self.by_name.clone().into_iter().filter(|(_, object)| finalizers(object).contains(&OTHER))
        {
            let rest: Vec<_> = finalizers(&object).into_iter().filter(|name| *name != OTHER).collect();
            self.patch(&name, &json!({"metadata": {"finalizers": rest}}));
        }
    }

    pub fn delete_all(&mut self) {
        for name in self.by_name.keys().cloned().collect::<Vec<_>>() {
            self.patch(&name, &json!({"metadata": {"deletionTimestamp": "now"}}));
        }
    }
}
