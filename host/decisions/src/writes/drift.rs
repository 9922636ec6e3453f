//! Whether a child still has what a handler applied, judged by the handler's entry in `managedFields`.
//!
//! Whoever changes or removes a field takes it out of that entry. So values need not be compared, and the server's
//! defaults and its spelling of quantities raise no alarm. Every doubt counts as drift.

use serde_json::{Map, Value};

/// Matching the items of a list takes quadratic time.
const MAX_ITEMS: usize = 256;
/// The rest of the metadata is the server's, and in no field set.
const METADATA: [&str; 4] = ["labels", "annotations", "finalizers", "ownerReferences"];

/// Whether the field set has every field of `wanted`. Only the `live` object can show the order of a list.
pub(super) fn is_intact(wanted: &Map<String, Value>, set: &Value, live: Option<&Value>) -> bool {
    wanted.iter().all(|(name, value)| match name.as_str() {
        "apiVersion" | "kind" => true,
        // No order matters there, so the wanted metadata can stand in for the live one.
        "metadata" => METADATA.iter().all(|name| has_field(name, &value[name], &set["f:metadata"], Some(value))),
        _ => has_field(name, value, set, live),
    })
}

/// Whether the content has a list that could be reordered.
pub(super) fn has_order(wanted: &Map<String, Value>) -> bool {
    fn holds_list(value: &Value) -> bool {
        match value {
            Value::Array(items) => items.len() > 1 || items.iter().any(holds_list),
            Value::Object(fields) => fields.values().any(holds_list),
            _ => false,
        }
    }
    wanted.iter().any(|(name, value)| name != "metadata" && holds_list(value))
}

/// `set` and `live` are those of the field's parent.
fn has_field(name: &str, wanted: &Value, set: &Value, live: Option<&Value>) -> bool {
    let live = live.map(|live| &live[name]);
    match set.get(format!("f:{name}")) {
        Some(set) => has_value(wanted, set, live),
        // The server does not track every empty value.
        None => is_empty(wanted) && live.is_some_and(is_empty),
    }
}

fn has_value(wanted: &Value, set: &Value, live: Option<&Value>) -> bool {
    let members: Vec<_> = set.as_object().into_iter().flatten().filter(|(member, _)| *member != ".").collect();
    match wanted {
        // This is either an atomic map, or a map of which others have taken every key. Only its values can tell.
        Value::Object(fields) if members.is_empty() && !fields.is_empty() => {
            live.is_some_and(|live| is_part_of(wanted, live))
        }
        _ if members.is_empty() => true,
        Value::Object(fields) => fields.iter().all(|(name, value)| has_field(name, value, set, live)),
        Value::Array(items) => has_items(items, &members, live).unwrap_or(false),
        _ => false,
    }
}

/// A field set names each item of a list by its keys, with `k:`, or by its value, with `v:`.
fn has_items(wanted: &[Value], members: &[(&String, &Value)], live: Option<&Value>) -> Option<bool> {
    if wanted.len() != members.len() || wanted.len() > MAX_ITEMS || (wanted.len() > 1 && live.is_none()) {
        return None;
    }
    let identity = |member: &str| member.get(2..)?.parse::<Value>().ok();
    let identities: Vec<_> = members.iter().map(|(member, _)| identity(member)).collect::<Option<_>>()?;
    let mut earlier = None;
    for item in wanted {
        let member = member_for(item, wanted, &identities)?;
        let mut live_item = None;
        if let Some(live) = live {
            let position = live.as_array()?.iter().position(|live| is_part_of(&identities[member], live))?;
            if earlier.replace(position).is_some_and(|earlier| earlier >= position) {
                return None;
            }
            live_item = Some(&live[position]);
        }
        if !has_value(item, members[member].1, live_item) {
            return None;
        }
    }
    Some(true)
}

/// An item may leave out a key that has a default, as a port does its protocol.
fn member_for(item: &Value, all: &[Value], identities: &[Value]) -> Option<usize> {
    let fits_with_defaults = |identity: &Value| {
        identity
            .as_object()
            .is_some_and(|keys| keys.iter().all(|(key, value)| item[key].is_null() || item[key] == *value))
            && !all.iter().any(|other| is_part_of(identity, other))
    };
    let exact = identities.iter().position(|identity| is_part_of(identity, item));
    exact.or_else(|| identities.iter().position(fits_with_defaults))
}

fn is_part_of(part: &Value, whole: &Value) -> bool {
    match (part, whole) {
        (Value::Object(fields), Value::Object(_)) => fields.iter().all(|(name, value)| is_part_of(value, &whole[name])),
        (Value::Array(items), Value::Array(others)) => {
            items.len() == others.len() && items.iter().zip(others).all(|(item, other)| is_part_of(item, other))
        }
        _ => part == whole || (is_empty(part) && is_empty(whole)),
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn intact(wanted: &Value, set: Value, live: Option<Value>) -> bool {
        let live = live.map(|live| json!({"spec": live}));
        is_intact(json!({"spec": wanted}).as_object().unwrap(), &json!({"f:spec": set}), live.as_ref())
    }

    #[test]
    fn a_port_with_a_default_protocol_is_not_mistaken_for_its_twin() {
        let wanted = json!([{"port": 53}, {"port": 53, "protocol": "UDP"}]);
        let (tcp, udp) = (json!({"port": 53, "protocol": "TCP"}), json!({"port": 53, "protocol": "UDP"}));
        let fields = json!({".": {}, "f:port": {}, "f:protocol": {}});
        let both = json!({format!("k:{tcp}"): fields, format!("k:{udp}"): fields});
        assert!(intact(&wanted, both.clone(), Some(json!([tcp, {"port": 80}, udp]))));
        assert!(!intact(&wanted, both.clone(), Some(json!([udp, tcp]))));
        assert!(!intact(&wanted, both, None));
        assert!(!intact(&wanted, json!({format!("k:{udp}"): fields}), Some(json!([udp]))));
    }

    #[test]
    fn a_map_that_has_lost_every_key_does_not_pass_for_an_atomic_one() {
        let wanted = json!({"size": 1});
        assert!(intact(&wanted, json!({}), Some(json!({"size": 1, "default": 2}))));
        assert!(!intact(&wanted, json!({}), Some(json!({"size": 2}))));
        assert!(!intact(&wanted, json!({}), None));
    }
}
