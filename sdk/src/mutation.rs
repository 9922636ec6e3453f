//! The patch for a mutator's edit, which must leave alone whatever the mutator's type does not know.
//!
//! There are three forms of the object. `sent` is what the API server sent. `before` and `after` are the typed object as
//! JSON, before and after the handler. Only what differs between those two is carried over to `sent`.

use serde_json::{Value, json};

/// The operations of a JSON Patch for `sent`.
pub fn patch(sent: &Value, before: &Value, after: &Value) -> Vec<Value> {
    json_patch::diff(sent, &carry_over(sent, before, after)).iter().map(|operation| json!(operation)).collect()
}

fn carry_over(sent: &Value, before: &Value, after: &Value) -> Value {
    match (sent, before, after) {
        _ if before == after => sent.clone(),
        (Value::Object(fields), Value::Object(old), Value::Object(new)) => {
            let mut fields = fields.clone();
            fields.retain(|name, _| !old.contains_key(name) || new.contains_key(name));
            for (name, value) in new.iter().filter(|(name, value)| old.get(*name) != Some(value)) {
                match value {
                    Value::Null => fields.remove(name),
                    _ => fields.insert(name.clone(), carry_over(&sent[name], &before[name], value)),
                };
            }
            fields.into()
        }
        (Value::Array(items), Value::Array(old), Value::Array(new)) if items.len() == old.len() => {
            let item = |(new, origin): (&Value, Option<usize>)| match origin {
                Some(origin) if new.is_object() || new.is_array() => carry_over(&items[origin], &old[origin], new),
                _ => without_nulls(new),
            };
            new.iter().zip(origins(old, new)).map(item).collect()
        }
        _ => without_nulls(after),
    }
}

/// For each new item, the position of the old one that it was made from. The surest evidence is used first.
fn origins(old: &[Value], new: &[Value]) -> Vec<Option<usize>> {
    let has_same_name = |one: &Value, other: &Value| one["name"].is_string() && one["name"] == other["name"];
    let is_in_place = |to: usize, from: usize| {
        to == from && old.len() == new.len() && old[from]["name"].is_null() && new[to]["name"].is_null()
    };
    let rules: [&dyn Fn(usize, usize) -> bool; 4] = [
        &|to, from| new[to] == old[from],
        &|to, from| has_same_name(&new[to], &old[from]),
        &|to, from| has_most_of(&new[to], &old[from]),
        &is_in_place,
    ];
    let (mut origins, mut is_taken) = (vec![None; new.len()], vec![false; old.len()]);
    for rule in rules {
        for (to, origin) in origins.iter_mut().enumerate().filter(|(_, origin)| origin.is_none()) {
            *origin = (0..old.len()).find(|from| !is_taken[*from] && rule(to, *from));
            if let Some(from) = *origin {
                is_taken[from] = true;
            }
        }
    }
    origins
}

/// Whether the new item has kept at least half of the old one's fields.
fn has_most_of(new: &Value, old: &Value) -> bool {
    let fields: Vec<_> = old.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()).collect();
    let kept = fields.iter().filter(|(name, value)| new[name] == **value).count();
    kept > 0 && 2 * kept >= fields.len()
}

/// A typed `None` is an absent field.
pub fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let given = fields.iter().filter(|(_, value)| !value.is_null());
            given.map(|(name, value)| (name.clone(), without_nulls(value))).collect()
        }
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        other => other.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn patched(mut sent: Value, before: Value, after: Value) -> Value {
        let patch: json_patch::Patch = serde_json::from_value(patch(&sent, &before, &after).into()).unwrap();
        json_patch::patch(&mut sent, &patch).unwrap();
        sent
    }

    #[test]
    fn only_what_the_handler_changed_is_changed() {
        let sent = json!({"unknown": 1, "spec": {"gone": 1, "new": {"x": 1}, "cpu": "1000m", "a/b": 1}});
        let before = json!({"spec": {"gone": 1, "cpu": "1", "defaulted": 0, "unset": null, "a/b": 1}});
        let after = json!({"spec": {"gone": null, "cpu": "1", "defaulted": 0, "unset": {"a": 1, "b": null}, "a/b": 2}});
        let expected = json!({"unknown": 1, "spec": {"new": {"x": 1}, "cpu": "1000m", "unset": {"a": 1}, "a/b": 2}});
        assert_eq!(patched(sent, before, after), expected);
    }

    #[test]
    fn an_item_keeps_its_unknown_fields_when_it_is_moved_edited_or_renamed() {
        let sent = json!([{"name": "a", "image": "1", "new": "of a"}, {"name": "b", "image": "2", "new": "of b"}]);
        let before = json!([{"name": "a", "image": "1"}, {"name": "b", "image": "2"}]);
        let after = json!([{"name": "side", "image": "0"}, {"name": "c", "image": "2"}, {"name": "a", "image": "3"}]);
        let expected = json!([
            {"name": "side", "image": "0"},
            {"name": "c", "image": "2", "new": "of b"},
            {"name": "a", "image": "3", "new": "of a"},
        ]);
        assert_eq!(patched(sent, before, after), expected);
    }

    #[test]
    fn an_item_that_replaces_another_inherits_nothing() {
        let sent = json!([{"name": "a", "image": "1", "new": true}]);
        let after = json!([{"name": "b", "image": "2"}]);
        assert_eq!(patched(sent, json!([{"name": "a", "image": "1"}]), after.clone()), after);
        let edited = patched(json!([{"port": 80, "new": true}]), json!([{"port": 80}]), json!([{"port": 81}]));
        assert_eq!(edited, json!([{"port": 81, "new": true}]));
    }

    #[test]
    fn a_list_that_the_type_sorts_is_taken_as_the_handler_left_it() {
        assert_eq!(patched(json!(["c", "a"]), json!(["a", "c"]), json!(["a", "b"])), json!(["a", "b"]));
    }
}
