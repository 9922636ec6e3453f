use serde_json::{Map, Value, json};
use wopf_contract::{CallError, Kind, Path, StatusUpdate, conditions::Touched, status_replacement};
use wopf_object::{Now, Object};

use super::{StatusDefaults, writer::Writer};

pub fn status_of(object: &Object) -> Result<Value, CallError> {
    serde_json::from_str(object.field(&["status"]).unwrap_or("{}"))
        .map_err(|error| CallError::bad_call(format!("the object's status cannot be read: {error}")))
}

/// The merge patch of `status` for an update; `None` if it changes nothing. `generation` is that of the object
/// that the handler saw, which may be older than `object`.
pub fn status_patch(
    object: &Object,
    update: &StatusUpdate,
    touched: &mut Touched,
    generation: Option<i64>,
    now: Now,
) -> Result<Option<Value>, CallError> {
    let before = status_of(object)?;
    let time = jiff::Timestamp::from_second(now.wall / 1000).unwrap_or_default().to_string();
    let patch = touched.patch(&before, update, generation, &time);
    let mut after = before.clone();
    json_patch::merge(&mut after, &patch);
    Ok((after != before).then_some(patch))
}

/// The merge patch that makes `fields` the manager's part of the status, and removes the others that it has set.
pub fn own_status_patch(
    kind: &Kind,
    object: &Object,
    fields: &Map<String, Value>,
    manager: &str,
    defaults: &StatusDefaults,
) -> Result<Map<String, Value>, CallError> {
    let mut owned = json!({});
    for writer in Writer::all_of(object).iter().filter(|writer| writer.manager == manager) {
        json_patch::merge(&mut owned, &writer.fields().parse().unwrap_or_default());
    }
    let status = status_of(object)?;
    let mut patch = status_replacement(&status, fields, &owned["f:status"]);
    defaults.spare(kind, &mut patch, &status);
    Ok(patch)
}

/// The fields of a status patch that the server accepted and did not store.
pub fn dropped_fields(patch: &Value, stored: &Object) -> Vec<Path> {
    let mut dropped = Vec::new();
    if let (Value::Object(patch), Ok(stored)) = (patch, status_of(stored)) {
        find_dropped(patch, &stored, &Path::new(["status"]), &mut dropped);
    }
    dropped
}

fn find_dropped(patch: &Map<String, Value>, stored: &Value, path: &Path, dropped: &mut Vec<Path>) {
    // Built-in kinds leave out zero values, which loses nothing.
    let zero = [json!(null), json!(false), json!(0), json!(""), json!([]), json!({})];
    for (name, value) in patch.iter().filter(|(_, value)| !zero.contains(value)) {
        match (value, stored.get(name)) {
            (Value::Object(inner), stored) => {
                find_dropped(inner, stored.unwrap_or(&Value::Null), &path.join(name), dropped)
            }
            (_, None) => dropped.push(path.join(name)),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use wopf_contract::Condition;

    use super::*;

    fn with_status(status: &Value) -> Object {
        Object::decode(&Kind::new("v1", "Thing"), &json!({"status": status}).to_string(), true).unwrap()
    }

    fn set(status: &Value, ready: bool, message: &str, second: i64) -> Option<Value> {
        let mut update = StatusUpdate::default();
        update.conditions.push(Condition::new("Ready", ready, "Why", message));
        status_patch(
            &with_status(status),
            &update,
            &mut Touched::default(),
            Some(3),
            Now { monotonic: 0, wall: second * 1000 },
        )
        .unwrap()
    }

    #[test]
    fn the_transition_time_moves_only_with_the_status() {
        let first = set(&json!({"conditions": [{"type": "Other"}]}), true, "a", 1).unwrap();
        assert_eq!(first["conditions"][0], json!({"type": "Other"}));
        assert_eq!(first["conditions"][1]["observedGeneration"], 3);
        assert_eq!(set(&first, true, "a", 2), None);
        assert_eq!(set(&first, true, "b", 2).unwrap()["conditions"][1]["lastTransitionTime"], "1970-01-01T00:00:01Z");
        assert_eq!(set(&first, false, "a", 2).unwrap()["conditions"][1]["lastTransitionTime"], "1970-01-01T00:00:02Z");
    }

    #[test]
    fn dropped_fields_are_named_and_zero_values_are_not() {
        let patch = json!({"kept": 1, "lost": {"inner": 1}, "zero": 0, "removed": null});
        assert_eq!(dropped_fields(&patch, &with_status(&json!({"kept": 1}))), ["status.lost.inner".parse().unwrap()]);
    }
}
