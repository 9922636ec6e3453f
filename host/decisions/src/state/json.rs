//! Measures of JSON values, for the bounds on state.

use serde::Serialize;
use serde_json::Value;

/// Values in the state nest no deeper than this, so that the whole stays within what a parser accepts.
pub(super) const MAX_DEPTH: usize = 48;

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

pub(super) fn json_len(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(usize::MAX, |json| json.len())
}

pub(super) fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
