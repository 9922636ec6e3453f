//! Pieces of the CEL expressions that the API server evaluates. They treat objects as plain maps.

use serde_json::json;

/// JSON spells strings and lists as CEL does.
pub fn literal(value: impl serde::Serialize) -> String {
    json!(value).to_string()
}

/// The two maps are equal, but for these keys.
pub fn equal_except(one: &str, other: &str, keys: &[&str]) -> String {
    let keys = literal(keys);
    format!(
        "{one}.all(k, k in {keys} || (k in {other} && {one}[k] == {other}[k])) && {other}.all(k, k in {keys} || k in {one})"
    )
}

pub fn all(terms: impl IntoIterator<Item = String>) -> String {
    join(terms, " && ", "true")
}

pub fn any(terms: impl IntoIterator<Item = String>) -> String {
    join(terms, " || ", "false")
}

fn join(terms: impl IntoIterator<Item = String>, operator: &str, of_none: &str) -> String {
    let terms: Vec<_> = terms.into_iter().collect();
    match &terms[..] {
        [] => of_none.to_owned(),
        [only] => only.clone(),
        _ => terms.iter().map(|term| format!("({term})")).collect::<Vec<_>>().join(operator),
    }
}
