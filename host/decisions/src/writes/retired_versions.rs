//! Each entry of `managedFields` names the API version in which its manager wrote. Once that version is removed from the
//! CRD, a server-side apply of the object fails, and any other write wipes all entries.

use serde_json::Value;
use wopf_contract::Kind;
use wopf_object::Object;

/// The object's `managedFields`, with the first of the served versions in place of each that is not served. A manager so
/// keeps the fields that have the same path in both. `None` if there is nothing to change.
pub fn without_retired_versions(object: &Object, served: &[Kind]) -> Option<Vec<Value>> {
    let entries: Vec<Value> = serde_json::from_str(object.field(&["metadata", "managedFields"])?).ok()?;
    let is_served = |entry: &Value| served.iter().any(|kind| entry["apiVersion"] == *kind.api_version);
    if entries.iter().all(is_served) {
        return None;
    }
    let mut renamed: Vec<Value> = Vec::new();
    for mut entry in entries {
        if !is_served(&entry) {
            entry["apiVersion"] = served.first()?.api_version.as_str().into();
        }
        let is_same = |other: &&mut Value| {
            ["manager", "operation", "apiVersion", "subresource"].iter().all(|key| other[key] == entry[key])
        };
        match renamed.iter_mut().find(is_same) {
            Some(same) => json_patch::merge(&mut same["fieldsV1"], &entry["fieldsV1"]),
            None => renamed.push(entry),
        }
    }
    Some(renamed)
}
