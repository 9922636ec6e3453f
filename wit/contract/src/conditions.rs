//! What a status update does to `status.conditions`. The host and the SDK's test kit share it.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{Condition, StatusUpdate};

/// The limit of `metav1.Condition`.
const MAX_MESSAGE: usize = 32 * 1024;
/// A daemon could otherwise add types for ever.
const MAX_REMEMBERED: usize = 64;

/// The conditions that one call has set or removed so far, each with the entry that it had before.
///
/// A handler often writes back the status that it was given. That copy has the earlier entries, and must not undo what
/// the handler has set since.
#[derive(Clone, Debug, Default)]
pub struct Touched(BTreeMap<String, Option<Value>>);

impl Touched {
    /// The merge patch of `status` for an update. `time` is in RFC 3339, and `generation` is the one that the handler saw.
    ///
    /// An empty or null `conditions` in the update's patch is what a default status struct holds, and changes nothing.
    pub fn patch(&mut self, status: &Value, update: &StatusUpdate, generation: Option<i64>, time: &str) -> Value {
        let stored = status["conditions"].as_array().map_or(&[][..], Vec::as_slice);
        let mut patch = update.patch.clone();
        let mut conditions = match patch.get("conditions") {
            Some(Value::Array(given)) if !given.is_empty() => self.without_stale(given, stored),
            Some(Value::Array(_) | Value::Null) if !stored.is_empty() => {
                patch.remove("conditions");
                stored.to_vec()
            }
            _ => stored.to_vec(),
        };
        for condition in &update.conditions {
            let before = find(stored, &condition.r#type);
            self.remember(&condition.r#type, before);
            let before = before.or(find(&conditions, &condition.r#type));
            let entry = entry(condition, before, generation, time);
            put(&mut conditions, &condition.r#type, Some(entry));
        }
        for r#type in &update.remove_conditions {
            self.remember(r#type, find(stored, r#type));
            put(&mut conditions, r#type, None);
        }
        if conditions != stored || patch.get("conditions").is_some_and(Value::is_array) {
            patch.insert("conditions".to_owned(), conditions.into());
        }
        patch.into()
    }

    fn remember(&mut self, r#type: &str, before: Option<&Value>) {
        if self.0.len() < MAX_REMEMBERED {
            self.0.entry(r#type.to_owned()).or_insert_with(|| before.cloned());
        }
    }

    fn without_stale(&self, given: &[Value], stored: &[Value]) -> Vec<Value> {
        let mut conditions = given.to_vec();
        for (r#type, before) in &self.0 {
            if find(given, r#type).is_none_or(|entry| Some(entry) == before.as_ref()) {
                put(&mut conditions, r#type, find(stored, r#type).cloned());
            }
        }
        conditions
    }
}

fn find<'a>(conditions: &'a [Value], r#type: &str) -> Option<&'a Value> {
    conditions.iter().find(|entry| entry["type"] == *r#type)
}

fn put(conditions: &mut Vec<Value>, r#type: &str, entry: Option<Value>) {
    match (conditions.iter().position(|other| other["type"] == *r#type), entry) {
        (Some(position), Some(entry)) => conditions[position] = entry,
        (Some(position), None) => drop(conditions.remove(position)),
        (None, entry) => conditions.extend(entry),
    }
}

fn entry(condition: &Condition, before: Option<&Value>, generation: Option<i64>, time: &str) -> Value {
    let status = condition.status.map_or("Unknown", |holds| if holds { "True" } else { "False" });
    let since = before.filter(|before| before["status"] == status).and_then(|before| before.get("lastTransitionTime"));
    let mut entry = json!({
        "type": condition.r#type,
        "status": status,
        "reason": condition.reason,
        "message": crate::shorten(&condition.message, MAX_MESSAGE),
        "lastTransitionTime": since.cloned().unwrap_or_else(|| time.into()),
    });
    if let Some(generation) = generation {
        entry["observedGeneration"] = generation.into();
    }
    entry
}

#[cfg(test)]
mod tests {
    use super::*;

    fn update(patch: Value, ready: Option<bool>) -> StatusUpdate {
        StatusUpdate {
            patch: serde_json::from_value(patch).unwrap(),
            conditions: Vec::from_iter(ready.map(|ready| Condition::new("Ready", ready, "Why", ""))),
            ..StatusUpdate::default()
        }
    }

    #[test]
    fn a_default_status_leaves_the_conditions_and_their_times_alone() {
        let status = Touched::default().patch(&json!({}), &update(json!({}), Some(true)), None, "then");
        for empty in [json!([]), Value::Null] {
            for ready in [None, Some(true)] {
                let update = update(json!({"n": 1, "conditions": empty}), ready);
                assert_eq!(Touched::default().patch(&status, &update, None, "now"), json!({"n": 1}));
            }
        }
    }

    #[test]
    fn the_status_that_a_handler_was_given_does_not_undo_what_it_has_set_since() {
        let given = json!({"conditions": [{"type": "Ready", "status": "False"}, {"type": "Other"}]});
        let mut touched = Touched::default();
        let stored = touched.patch(&given, &update(json!({}), Some(true)), None, "now");
        assert_eq!(touched.patch(&stored, &update(given, None), None, "later"), stored);

        let by_hand = json!({"conditions": [{"type": "Ready", "status": "Unknown"}]});
        assert_eq!(touched.patch(&stored, &update(by_hand.clone(), None), None, "later"), by_hand);
    }

    #[test]
    fn the_last_condition_can_be_removed() {
        let update = StatusUpdate { remove_conditions: vec!["Ready".into()], ..StatusUpdate::default() };
        let patch = Touched::default().patch(&json!({"conditions": [{"type": "Ready"}]}), &update, None, "now");
        assert_eq!(patch, json!({"conditions": []}));
    }
}
