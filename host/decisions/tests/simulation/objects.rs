//! Versions, preconditions and finalizers: all of an API server that the scheduler can tell.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};
use wopf_contract::{Kind, ObjectRef};

pub const FINALIZER: &str = "wopf.dev/sim";
const OTHER: &str = "example.com/other";

/// The kinds that handlers run for.
pub const THING: &str = "Thing";
pub const GADGET: &str = "Gadget";
/// The child of a reconcile, which has its owner's UID for a name.
pub const PART: &str = "Part";
/// A mapping wakes the reconcile of the objects that it [`names`]. A reconcile may also read and write Settings.
pub const SETTING: &str = "Setting";

pub fn kind(name: &str) -> Kind {
    Kind::new("v1", name)
}

pub fn kind_of(object: &Value) -> &str {
    object["kind"].as_str().unwrap()
}

pub fn size(object: &Value) -> u64 {
    object["spec"]["size"].as_u64().unwrap()
}

pub fn names(setting: &Value) -> &'static str {
    ["a", "b"][size(setting) as usize % 2]
}

pub fn uid(object: &Value) -> &str {
    object["metadata"]["uid"].as_str().unwrap()
}

pub fn version(object: &Value) -> usize {
    object["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap()
}

pub fn is_deleting(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

pub fn finalizers(object: &Value) -> Vec<&str> {
    object["metadata"]["finalizers"].as_array().into_iter().flatten().filter_map(Value::as_str).collect()
}

/// One version of an object.
pub struct Event {
    pub kind: String,
    pub text: String,
    pub is_last: bool,
}

#[derive(Default)]
pub struct Objects {
    /// By kind and name.
    stored: BTreeMap<(String, String), Value>,
    /// The position of an event is its resourceVersion, less one.
    pub events: Vec<Event>,
}

impl Objects {
    pub fn all(&self) -> impl Iterator<Item = &Value> {
        self.stored.values()
    }

    pub fn named(&self, kind: &str, name: &str) -> Option<&Value> {
        self.stored.get(&(kind.to_owned(), name.to_owned()))
    }

    pub fn get(&self, object: &ObjectRef) -> Option<&Value> {
        self.named(&object.kind, &object.name).filter(|found| uid(found) == object.uid)
    }

    /// Whether a name has had this object, or none, at any time since the server's version was `since`.
    pub fn was_at_or_after(&self, kind: &str, name: &str, object: Option<&Value>, since: usize) -> bool {
        let mut states = vec![None];
        for (position, event) in self.events.iter().enumerate().filter(|(_, event)| event.kind == kind) {
            let stored: Value = event.text.parse().unwrap();
            if stored["metadata"]["name"] == name {
                if position < since {
                    states.clear();
                }
                states.push(Some(stored).filter(|_| !event.is_last));
            }
        }
        states.iter().any(|state| state.as_ref() == object)
    }

    /// Creates the object if there is none, and returns it as it was stored. A patch that changes nothing makes no version.
    pub fn patch(&mut self, kind: &str, name: &str, patch: &Value) -> Value {
        let (key, version) = ((kind.to_owned(), name.to_owned()), self.events.len() + 1);
        let before = self.stored.remove(&key);
        let mut object = before.clone().unwrap_or_else(|| {
            let metadata =
                json!({"name": name, "namespace": "n", "uid": format!("{version:08}-0000-0000-0000-000000000000")});
            json!({"apiVersion": "v1", "kind": kind, "metadata": metadata})
        });
        json_patch::merge(&mut object, patch);
        let is_last = is_deleting(&object) && finalizers(&object).is_empty();
        if Some(&object) != before.as_ref() {
            object["metadata"]["resourceVersion"] = version.to_string().into();
            self.events.push(Event { kind: kind.to_owned(), text: object.to_string(), is_last });
        }
        if !is_last {
            self.stored.insert(key, object.clone());
        }
        object
    }

    /// Edits an object of one of these kinds. Only handlers create Parts.
    pub fn edit_at_random(&mut self, kinds: &[&str], rng: &mut Rng) -> String {
        let kind = if rng.bool() { THING } else { rng.choice(kinds).unwrap() };
        let parts = self.stored.keys().filter(|(of, _)| of == PART).map(|(_, name)| name.clone());
        let (kind, name) = match rng.choice(parts.collect::<Vec<_>>()) {
            Some(part) if kind == PART => (PART, part),
            _ => (if kind == PART { THING } else { kind }, ["a", "a", "a", "b", "b", "c"][rng.usize(..6)].to_owned()),
        };
        let (spec, labels) = (json!({"size": rng.u8(..5)}), json!({"on": (rng.u8(..3) > 0).then_some("")}));
        let patch = match (self.named(kind, &name), rng.u8(..12)) {
            (None, _) => json!({"metadata": {"labels": labels}, "spec": spec}),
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
        self.patch(kind, &name, &patch);
        format!("edit {kind} {name} to version {}: {patch}", self.events.len())
    }

    pub fn drop_other_finalizers(&mut self) {
        for ((kind, name), object) in self.stored.clone() {
            if finalizers(&object).contains(&OTHER) {
                let rest: Vec<_> = finalizers(&object).into_iter().filter(|name| *name != OTHER).collect();
                self.patch(&kind, &name, &json!({"metadata": {"finalizers": rest}}));
            }
        }
    }

    pub fn delete_all(&mut self) {
        for (kind, name) in self.stored.keys().cloned().collect::<Vec<_>>() {
            self.patch(&kind, &name, &json!({"metadata": {"deletionTimestamp": "now"}}));
        }
    }
}
