//! Taking the values out of Secrets, so that what is left still decodes as a Secret.

use base64::prelude::*;
use serde_json::Value;

/// Stands for what has been left out.
pub const REDACTED: &str = "[redacted]";

/// Whether the JSON is a [`Request`](crate::Request) about Secrets. Its body need not name that kind.
pub fn is_about_secret(request: &Value) -> bool {
    is_secret(&request["kind"])
}

fn is_secret(object: &Value) -> bool {
    object["kind"] == "Secret" && object["apiVersion"] == "v1"
}

/// Masks each Secret in a document, at any depth. `found` is shown each before that.
pub fn mask_secrets_in(document: &mut Value, found: &mut impl FnMut(&Value)) {
    if is_secret(document) {
        found(document);
        return mask_secret(document);
    }
    match document {
        Value::Object(members) => members.values_mut().for_each(|member| mask_secrets_in(member, found)),
        Value::Array(items) => items.iter_mut().for_each(|item| mask_secrets_in(item, found)),
        _ => {}
    }
}

/// Masks a Secret, or any patch of one.
pub fn mask_secret(secret: &mut Value) {
    let encoded = BASE64_STANDARD.encode(REDACTED);
    for operation in secret.as_array_mut().into_iter().flatten() {
        if let Some(value) = operation.get_mut("value") {
            fill(value, &encoded);
        }
    }
    for (key, mask) in [("data", &*encoded), ("stringData", REDACTED)] {
        if let Some(values) = secret.get_mut(key) {
            fill(values, mask);
        }
    }
    // kubectl and other tools keep a copy of what they applied in an annotation.
    let annotations = secret.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut);
    for annotation in annotations.into_iter().flat_map(|all| all.values_mut()) {
        if annotation.as_str().is_some_and(|text| text.contains("\"data\"") || text.contains("\"stringData\"")) {
            *annotation = REDACTED.into();
        }
    }
}

/// An empty value stays, since handlers test for that.
fn fill(values: &mut Value, mask: &str) {
    match values {
        Value::Object(members) => members.values_mut().for_each(|value| fill(value, mask)),
        Value::Null => {}
        value if value == "" => {}
        value => *value = mask.into(),
    }
}
