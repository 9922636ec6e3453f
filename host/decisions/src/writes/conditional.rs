//! A write that lands on an object which others edit all the time, and undoes none of their edits.

use serde_json::{Map, Value, json};
use wopf_object::Object;

/// The JSON Patch that does to `base` what this merge patch does. It fails unless the object still has the UID of
/// `base`, and the values of `base` in every field that it sets. So a list such as `status.conditions`, which is written
/// whole, loses no entry that someone has added meanwhile.
pub fn conditional_patch(base: &Object, merge_patch: &Value) -> String {
    let mut operations = vec![json!({"op": "test", "path": "/metadata/uid", "value": base.meta.uid}).to_string()];
    if let Value::Object(fields) = merge_patch {
        add_operations(base, fields, &mut Vec::new(), &mut operations);
    }
    format!("[{}]", operations.join(","))
}

fn add_operations<'a>(
    base: &Object,
    patch: &'a Map<String, Value>,
    path: &mut Vec<&'a str>,
    operations: &mut Vec<String>,
) {
    for (name, value) in patch {
        path.push(name);
        let before = base.field(path);
        match value {
            _ if *path == ["metadata", "resourceVersion"] => {}
            Value::Object(inner) if before.is_some_and(|before| before.starts_with('{')) => {
                add_operations(base, inner, path, operations);
            }
            Value::Null if before.is_none() => {}
            _ => {
                let pointer: String =
                    path.iter().map(|name| format!("/{}", name.replace('~', "~0").replace('/', "~1"))).collect();
                // The server compares strings by their escapes, so its own text goes back. To it, an absent field is null.
                operations.push(format!(
                    r#"{{"op":"test","path":{},"value":{}}}"#,
                    json!(pointer),
                    before.unwrap_or("null")
                ));
                operations.push(set(&pointer, value).to_string());
            }
        }
        path.pop();
    }
}

fn set(pointer: &str, patch: &Value) -> Value {
    let mut value = Value::Null;
    json_patch::merge(&mut value, patch);
    match value {
        Value::Null => json!({"op": "remove", "path": pointer}),
        value => json!({"op": "add", "path": pointer, "value": value}),
    }
}

#[cfg(test)]
mod tests {
    use wopf_contract::Kind;

    use super::*;

    #[test]
    fn it_tests_only_what_it_sets() {
        let base = r#"{"metadata":{"uid":"u"},"status":{"a/b":"\u003c","kept":1,"old":2}}"#;
        let base = Object::decode(&Kind::new("v1", "Thing"), base, true).unwrap();
        let status = json!({"a/b": "x", "absent": null, "new": {"n": 1, "none": null}, "old": null});
        let patch = conditional_patch(&base, &json!({"metadata": {"resourceVersion": "1"}, "status": status}));
        assert!(patch.contains(r#""value":"\u003c""#));
        let expected = json!([
            {"op": "test", "path": "/metadata/uid", "value": "u"},
            {"op": "test", "path": "/status/a~1b", "value": "<"},
            {"op": "add", "path": "/status/a~1b", "value": "x"},
            {"op": "test", "path": "/status/new", "value": null},
            {"op": "add", "path": "/status/new", "value": {"n": 1}},
            {"op": "test", "path": "/status/old", "value": 2},
            {"op": "remove", "path": "/status/old"},
        ]);
        assert_eq!(patch.parse::<Value>().unwrap(), expected);
    }
}
