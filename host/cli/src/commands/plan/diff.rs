//! The fields in which two versions of an object differ.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::Value;

/// The items of a list are told apart by one of these, if each has its own value.
const KEYS_OF_ITEMS: [&str; 2] = ["name", "type"];

#[derive(Debug, Serialize)]
pub struct Field {
    /// Such as `spec.containers[name=app].image`.
    pub path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub old: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub new: Option<Value>,
}

pub fn fields(old: Option<&Value>, new: Option<&Value>) -> Vec<Field> {
    let mut fields = Vec::new();
    compare("", old, new, &mut fields);
    fields
}

fn compare(path: &str, old: Option<&Value>, new: Option<&Value>, fields: &mut Vec<Field>) {
    if old == new {
        return;
    }
    let given = || [old, new].into_iter().flatten();
    let is_filled =
        |value: &Value| value.as_object().is_some_and(|members| !members.is_empty()) || value[0].is_object();
    let is_list_of_objects = |value: &Value| value.as_array().is_some_and(|items| items.iter().all(Value::is_object));
    if given().all(Value::is_object) && given().any(is_filled) {
        let keys: BTreeSet<_> = given().filter_map(Value::as_object).flat_map(|members| members.keys()).collect();
        for key in keys {
            compare(&with_key(path, key), old.and_then(|old| old.get(key)), new.and_then(|new| new.get(key)), fields);
        }
    } else if given().all(is_list_of_objects) && given().any(is_filled) {
        let [old, new] = [old, new].map(|list| list.and_then(Value::as_array).map_or(&[][..], Vec::as_slice));
        compare_lists(path, old, new, fields);
    } else {
        fields.push(Field { path: path.to_owned(), old: old.cloned(), new: new.cloned() });
    }
}

fn compare_lists(path: &str, old: &[Value], new: &[Value], fields: &mut Vec<Field>) {
    // An owner's name differs from child to child, and would keep them from being grouped.
    let mut keys = KEYS_OF_ITEMS.into_iter().filter(|_| !path.ends_with("ownerReferences"));
    let Some((key, old_names, new_names)) = keys.find_map(|key| Some((key, names(old, key)?, names(new, key)?))) else {
        for position in 0..old.len().max(new.len()) {
            compare(&format!("{path}[{position}]"), old.get(position), new.get(position), fields);
        }
        return;
    };
    let shared =
        |these: &[&str], those: &[&str]| Value::from_iter(these.iter().copied().filter(|name| those.contains(name)));
    let (old_order, new_order) = (shared(&old_names, &new_names), shared(&new_names, &old_names));
    compare(&format!("{path}[order]"), Some(&old_order), Some(&new_order), fields);
    for name in old_names.iter().chain(new_names.iter().filter(|name| !old_names.contains(name))) {
        let [old, new] = [old, new].map(|items| items.iter().find(|item| item[key] == *name));
        let before = fields.len();
        compare(&format!("{path}[{key}={name}]"), old, new, fields);
        // The path says that already, unless the item has nothing else.
        let own = fields[before..].iter().position(|field| field.path == format!("{path}[{key}={name}].{key}"));
        if let Some(position) = own.filter(|_| fields.len() > before + 1) {
            fields.remove(before + position);
        }
    }
}

fn names<'a>(items: &'a [Value], key: &str) -> Option<Vec<&'a str>> {
    let names: Vec<_> = items.iter().map(|item| item[key].as_str()).collect::<Option<_>>()?;
    (names.iter().collect::<BTreeSet<_>>().len() == names.len()).then_some(names)
}

fn with_key(path: &str, key: &str) -> String {
    let is_plain = !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    match (is_plain, path.is_empty()) {
        (true, true) => key.to_owned(),
        (true, false) => format!("{path}.{key}"),
        (false, _) => format!("{path}[{}]", Value::from(key)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn items_are_matched_by_name_and_a_new_order_shows() {
        let old = json!({"env": [{"name": "a", "value": "1"}, {"name": "b"}], "data": {"x.y": 1}, "args": ["a"]});
        let new = json!({"env": [{"name": "c", "value": "3"}, {"name": "b"}, {"name": "a", "value": "2"}], "args": ["a", "b"]});
        let paths: Vec<_> = fields(Some(&old), Some(&new)).into_iter().map(|field| field.path).collect();
        assert_eq!(paths, ["args", r#"data["x.y"]"#, "env[order]", "env[name=a].value", "env[name=c].value"]);
    }
}
