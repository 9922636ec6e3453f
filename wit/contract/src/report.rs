//! The status that is written when a call ends. The host and the SDK's test kit share these rules.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Condition, Outcome, is_default};

/// The limit of `metav1.Condition`.
const MAX_REASON: usize = 1024;

/// What a handler wants its object's status to say when its call ends. Each part that is given replaces that of an
/// earlier report.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
#[non_exhaustive]
pub struct StatusReport {
    /// All fields of the status that are this handler's. `conditions` and nulls are ignored.
    #[serde(skip_serializing_if = "is_default")]
    pub fields: Option<Map<String, Value>>,
    /// The handler's condition is false even if the run succeeds.
    #[serde(skip_serializing_if = "is_default")]
    pub not_ready: Option<NotReady>,
    /// The reason of the handler's condition if the run fails.
    #[serde(skip_serializing_if = "is_default")]
    pub failure_reason: Option<String>,
}

/// Why an object is not ready yet, although nothing has failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NotReady {
    /// One word in CamelCase.
    pub reason: String,
    /// For people.
    pub message: String,
}

impl NotReady {
    /// A reason with its message.
    pub fn new(reason: &str, message: impl Into<String>) -> Self {
        Self { reason: reason.to_owned(), message: message.into() }
    }
}

impl StatusReport {
    /// Takes in a later report of the same call.
    pub fn update(&mut self, later: Self) {
        self.fields = later.fields.or(self.fields.take());
        self.not_ready = later.not_ready.or(self.not_ready.take());
        self.failure_reason = later.failure_reason.or(self.failure_reason.take());
    }

    /// The condition that stands for a run that has ended so.
    pub fn condition(&self, r#type: &str, outcome: &Outcome) -> Condition {
        match (outcome, &self.not_ready) {
            (Outcome::Retry { message, .. } | Outcome::Failed(message), _) => {
                let reason = as_reason(self.failure_reason.as_deref().unwrap_or_default(), "Failed");
                Condition::new(r#type, false, &reason, message)
            }
            (_, Some(NotReady { reason, message })) => {
                Condition::new(r#type, false, &as_reason(reason, "NotReady"), message)
            }
            (_, None) => Condition::new(r#type, true, "Succeeded", ""),
        }
    }
}

/// The text in CamelCase. The server refuses a whole status for a reason with a space in it.
fn as_reason(text: &str, fallback: &str) -> String {
    let mut reason = String::new();
    for word in text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty()) {
        reason += &word[..1].to_ascii_uppercase();
        reason += &word[1..];
    }
    reason.truncate(MAX_REASON);
    if reason.starts_with(|c: char| c.is_ascii_alphabetic()) { reason } else { format!("{fallback}{reason}") }
}

/// The merge patch that gives a `stored` status the `wanted` fields, and removes the others that the handler has set.
///
/// `owned` is the handler's part of the status as `managedFields` spell it: `{"f:name": {..}}`.
pub fn status_replacement(stored: &Value, wanted: &Map<String, Value>, owned: &Value) -> Map<String, Value> {
    let mut patch = replacement(stored, wanted, owned);
    patch.remove("conditions");
    patch
}

fn replacement(stored: &Value, wanted: &Map<String, Value>, owned: &Value) -> Map<String, Value> {
    let mut patch = Map::new();
    for (name, value) in wanted.iter().filter(|(_, value)| !value.is_null()) {
        let value = match value {
            Value::Object(inner) => replacement(&stored[name], inner, &owned[format!("f:{name}")]).into(),
            other => without_nulls(other),
        };
        patch.insert(name.clone(), value);
    }
    for (name, value) in stored.as_object().into_iter().flatten() {
        if !patch.contains_key(name)
            && let Some(owned) = owned.get(format!("f:{name}"))
            && let Some(removal) = removal(value, owned, wanted.contains_key(name))
        {
            patch.insert(name.clone(), removal);
        }
    }
    patch
}

/// The patch that removes the handler's part of a value. `None` if all that is left of it is someone else's.
///
/// A map that is owned without its keys is either atomic, or was empty and has been filled by others. So it is removed
/// whole only if the handler has set it to null.
fn removal(stored: &Value, owned: &Value, is_set_to_null: bool) -> Option<Value> {
    let Some(fields) = stored.as_object().filter(|_| !(is_set_to_null && *owned == Value::Object(Map::new()))) else {
        return Some(Value::Null);
    };
    let patch = replacement(stored, &Map::new(), owned);
    let removes_all = fields.keys().all(|name| patch.get(name) == Some(&Value::Null));
    if removes_all { Some(Value::Null) } else { Some(patch).filter(|patch| !patch.is_empty()).map(Value::Object) }
}

/// The server drops the nulls inside a list, so a list that had them would never compare as unchanged.
fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        Value::Object(fields) => {
            let present = fields.iter().filter(|(_, value)| !value.is_null());
            Value::Object(present.map(|(name, value)| (name.clone(), without_nulls(value))).collect())
        }
        other => other.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_handlers_own_keys_are_removed() {
        let stored = json!({
            "kept": 1, "gone": 1, "theirs": 1, "conditions": [{}],
            "map": {"a": 1, "b": 1, "theirs": 1}, "shared": {"a": 1, "theirs": 1}, "whole": {"a": 1},
        });
        let owned = json!({
            "f:kept": {}, "f:gone": {}, "f:conditions": {},
            "f:map": {".": {}, "f:a": {}, "f:b": {}}, "f:shared": {".": {}, "f:a": {}}, "f:whole": {".": {}, "f:a": {}},
        });
        let wanted = json!({"kept": 2, "theirs": null, "map": {"a": 1}, "list": [{"a": null}], "conditions": []});
        assert_eq!(
            Value::from(status_replacement(&stored, wanted.as_object().unwrap(), &owned)),
            json!({"kept": 2, "gone": null, "map": {"a": 1, "b": null}, "shared": {"a": null}, "whole": null, "list": [{}]})
        );
    }

    #[test]
    fn a_map_that_is_owned_without_its_keys_is_removed_only_by_null() {
        let (stored, owned) = (json!({"map": {"theirs": 1}}), json!({"f:map": {}}));
        assert!(status_replacement(&stored, &Map::new(), &owned).is_empty());
        let wanted = json!({"map": null});
        assert_eq!(Value::from(status_replacement(&stored, wanted.as_object().unwrap(), &owned)), wanted);
    }

    #[test]
    fn any_text_becomes_a_valid_reason() {
        let reasons = ["NotFound", "no such key", "404", "größe", ""].map(|text| as_reason(text, "Failed"));
        assert_eq!(reasons, ["NotFound", "NoSuchKey", "Failed404", "GrE", "Failed"]);
    }
}
