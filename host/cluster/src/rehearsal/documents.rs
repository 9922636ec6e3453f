//! Comparing and combining versions of an object.

use serde_json::{Map, Value};

/// The server sets these, and a write does not choose them.
pub const OF_THE_SERVER: [&str; 5] = ["creationTimestamp", "generation", "managedFields", "resourceVersion", "uid"];

/// The object without those.
pub fn content(object: &Value) -> Value {
    let mut content = object.clone();
    if let Some(metadata) = content.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|key, _| !OF_THE_SERVER.contains(&key.as_str()));
    }
    content
}

/// Sets a member, or for null removes it.
pub fn set(object: &mut Value, key: &str, value: Value) {
    if let Some(members) = object.as_object_mut() {
        match value {
            Value::Null => members.remove(key),
            value => members.insert(key.to_owned(), value),
        };
    }
}

/// The JSON merge patch that leads from one value to the other.
pub fn merge_patch(from: &Value, to: &Value) -> Value {
    let (Value::Object(from), Value::Object(to)) = (from, to) else { return to.clone() };
    let mut patch = Map::new();
    for key in from.keys().filter(|key| !to.contains_key(*key)) {
        patch.insert(key.clone(), Value::Null);
    }
    for (key, new) in to.iter().filter(|(key, new)| from.get(*key) != Some(new)) {
        patch.insert(key.clone(), merge_patch(from.get(key).unwrap_or(&Value::Null), new));
    }
    patch.into()
}

/// Whether two merge patches give one place different values.
pub fn collide(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Object(one), Value::Object(other)) => {
            one.iter().any(|(key, value)| other.get(key).is_some_and(|rival| collide(value, rival)))
        }
        _ => one != other,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_patch_leads_to_its_target_and_collides_only_where_it_differs() {
        let (mut from, to) =
            (json!({"a": {"b": 1, "c": [1]}, "d": 1}), json!({"a": {"b": 1, "c": [2]}, "e": {"f": 1}}));
        let patch = merge_patch(&from, &to);
        assert!(collide(&patch, &json!({"a": {"c": [3]}})) && !collide(&patch, &json!({"a": {"b": 2, "c": [2]}})));
        json_patch::merge(&mut from, &patch);
        assert_eq!(from, to);
    }
}
