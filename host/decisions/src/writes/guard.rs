use serde_json::{Value, json};
use wopf_contract::{CallError, PatchType, Request, Verb};

use crate::{Meta, Version};

/// Ties the body of a patch or a replace to this version of this object. If the body names a version itself, that
/// one stays and is returned: the handler then wants to hear of a conflict.
pub fn guard(request: &Request, body: &mut Value, object: &Meta) -> Result<Option<Version>, CallError> {
    let is_patch = |r#type| request.verb == Verb::Patch && request.patch_type == r#type;
    let metadata = match body {
        Value::Array(operations) if is_patch(PatchType::Json) => {
            // A failed `test` answers 422, which cannot be told from invalid content. This answers 409.
            operations
                .push(json!({"op": "add", "path": "/metadata/resourceVersion", "value": object.resource_version}));
            return Ok(None);
        }
        Value::Object(fields) => fields.entry("metadata").or_insert_with(|| json!({})).as_object_mut(),
        _ => None,
    };
    let metadata =
        metadata.ok_or_else(|| CallError::bad_call("the body must be an object, or a list for a JSON Patch"))?;
    // An apply brings a deleted object back, whatever version it names, unless it also names the UID.
    if is_patch(PatchType::Apply) {
        metadata.insert("uid".to_owned(), object.uid.as_str().into());
    }
    // The server takes "0" to mean any version.
    if let Some(named) =
        metadata.get("resourceVersion").and_then(Value::as_str).filter(|named| !matches!(*named, "" | "0"))
    {
        return Ok(Some(Version::of(named)));
    }
    metadata.insert("resourceVersion".to_owned(), object.resource_version.as_str().into());
    Ok(None)
}

/// Ties what is created in a subresource, such as an eviction, a binding or a token, to the object with this UID.
pub fn guard_create(request: &Request, body: &mut Value, uid: &str) -> Result<(), CallError> {
    let path = match request.subresource.as_deref() {
        Some("eviction") => &["deleteOptions", "preconditions"][..],
        _ => &["metadata"],
    };
    let holder = path.iter().fold(body.as_object_mut(), |parent, name| {
        let child = parent?.entry(*name).or_insert(Value::Null);
        if child.is_null() {
            *child = json!({});
        }
        child.as_object_mut()
    });
    let missing = || CallError::bad_call(format!("the body and its {} must be objects", path.join(".")));
    holder.ok_or_else(missing)?.insert("uid".to_owned(), uid.into());
    Ok(())
}
