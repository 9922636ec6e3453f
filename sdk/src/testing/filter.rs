//! Whether an object passes a handler's filter.

use serde_json::Value;
use wildmatch::WildMatch;
use wopf_contract::{Filter, Selector};

use crate::Object;

/// The first part of the filter that the object fails. The `when` function is not asked.
pub fn first_miss(filter: &Filter, object: &Object) -> Option<&'static str> {
    // To exclude a namespace also spares its Namespace object.
    let home = if object["kind"] == "Namespace" { Some(object.name()) } else { object.namespace() };
    let parts = [
        ("namespaces", filter.namespaces.is_empty() || any_matches(&filter.namespaces, object.namespace())),
        ("exclude_namespaces", !any_matches(&filter.exclude_namespaces, home)),
        ("labels", keys_match(&filter.labels, &object["metadata"]["labels"])),
        ("annotations", keys_match(&filter.annotations, &object["metadata"]["annotations"])),
        ("fields", fields_match(&filter.fields, object)),
        ("unless", filter.unless.is_empty() || !fields_match(&filter.unless, object)),
    ];
    parts.into_iter().find(|(_, holds)| !holds).map(|(part, _)| part)
}

fn any_matches(globs: &[String], name: Option<&str>) -> bool {
    name.is_some_and(|name| globs.iter().any(|glob| WildMatch::new(glob).matches(name)))
}

fn keys_match(selector: &str, map: &Value) -> bool {
    Selector::of_keys(selector).unwrap().0.iter().all(|term| term.accepts(map[&term.key].as_str()))
}

/// Strings compare by their content, other values by their JSON.
fn fields_match(selector: &str, object: &Value) -> bool {
    Selector::of_fields(selector).unwrap().0.iter().all(|term| {
        match term.key.segments().iter().fold(object, |value, segment| &value[segment]) {
            Value::Null => term.accepts(None),
            Value::String(text) => term.accepts(Some(text)),
            other => term.accepts(Some(&other.to_string())),
        }
    })
}
