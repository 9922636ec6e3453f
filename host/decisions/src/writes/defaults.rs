//! The status fields that the server puts back when they are removed.
//!
//! A schema's default counts in `managedFields` as set by whoever wrote the status. A handler that leaves such a field out
//! would so remove it in every run, and to no effect. The host may not read the schema, and learns from the replies.

use serde_json::{Map, Value};
use wopf_contract::Kind;
use wopf_object::{Digest, Reported};

#[derive(Debug, Default)]
pub struct StatusDefaults(Reported);

impl StatusDefaults {
    /// `status` is what the server has made of the merge patch.
    pub fn learn(&mut self, kind: &Kind, patch: &Map<String, Value>, status: &Value) {
        self.learn_under(&kind.to_string(), patch, status);
    }

    /// Takes out of a merge patch the removals of fields that have their defaults.
    pub fn spare(&self, kind: &Kind, patch: &mut Map<String, Value>, status: &Value) {
        self.spare_under(&kind.to_string(), patch, status);
    }

    fn learn_under(&mut self, path: &str, patch: &Map<String, Value>, stored: &Value) {
        for (name, value) in patch {
            match (value, stored.get(name)) {
                (Value::Null, Some(default)) => _ = self.0.is_new(identity(path, name, default)),
                (Value::Object(inner), Some(stored)) => self.learn_under(&format!("{path}.{name}"), inner, stored),
                _ => {}
            }
        }
    }

    fn spare_under(&self, path: &str, patch: &mut Map<String, Value>, stored: &Value) {
        patch.retain(|name, value| match value {
            Value::Null => !self.0.contains(identity(path, name, &stored[name])),
            Value::Object(inner) => {
                self.spare_under(&format!("{path}.{name}"), inner, &stored[name]);
                true
            }
            _ => true,
        });
    }
}

fn identity(path: &str, name: &str, value: &Value) -> Digest {
    Digest::of([path, name, &value.to_string()])
}
