//! Ties a guest's own request to the object that its handler runs for, so that it cannot reach a successor.

use serde_json::{Value, json};
use wopf_contract::{CallError, PatchType, Request, Verb};
use wopf_object::{Meta, Version};

/// Conflicts in a row after which a write stops naming the version.
const MAX_VERSION_CONFLICTS: u32 = 2;

/// What must be unchanged for a write to succeed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precondition {
    /// The whole object.
    Version,
    /// Its UID. The result may then hold the edits of others, so the handler has not seen it.
    Identity,
}

impl Precondition {
    pub fn after_conflicts(conflicts: u32) -> Self {
        if conflicts < MAX_VERSION_CONFLICTS { Self::Version } else { Self::Identity }
    }
}

/// How a body was tied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tied {
    ByHost(Precondition),
    /// The body names this version itself, so the handler wants to hear of a conflict.
    ByHandler(Version),
}

/// Ties the body of a patch or a replace to this object. Where the server would not check a UID, the version is used
/// whatever is `wanted`.
pub fn tie(request: &Request, body: &mut Value, object: &Meta, wanted: Precondition) -> Result<Tied, CallError> {
    let is_patch = |r#type| request.verb == Verb::Patch && request.patch_type == r#type;
    let metadata = match body {
        Value::Array(operations) if is_patch(PatchType::Json) => {
            match wanted {
                // A failed `test` answers 422, which cannot be told from invalid content. This answers 409.
                Precondition::Version => operations
                    .push(json!({"op": "add", "path": "/metadata/resourceVersion", "value": object.resource_version})),
                Precondition::Identity => {
                    operations.insert(0, json!({"op": "test", "path": "/metadata/uid", "value": object.uid}));
                }
            }
            return Ok(Tied::ByHost(wanted));
        }
        Value::Object(fields) => fields.entry("metadata").or_insert_with(|| json!({})).as_object_mut(),
        _ => None,
    };
    let metadata =
        metadata.ok_or_else(|| CallError::bad_call("the body must be an object, or a list for a JSON Patch"))?;
    // A subresource ignores the UID in a body, and a replace would undo the edits of others.
    let by_identity = wanted == Precondition::Identity && request.verb == Verb::Patch && request.subresource.is_none();
    // An apply brings a deleted object back, whatever version it names, unless it also names the UID.
    if by_identity || is_patch(PatchType::Apply) {
        metadata.insert("uid".to_owned(), object.uid.as_str().into());
    }
    // The server takes "0" to mean any version.
    let named = metadata.get("resourceVersion").and_then(Value::as_str).filter(|named| !matches!(*named, "" | "0"));
    if let Some(named) = named {
        return Ok(Tied::ByHandler(Version::of(named)));
    }
    if by_identity {
        metadata.remove("resourceVersion");
        return Ok(Tied::ByHost(Precondition::Identity));
    }
    metadata.insert("resourceVersion".to_owned(), object.resource_version.as_str().into());
    Ok(Tied::ByHost(Precondition::Version))
}

/// Ties what is created in a subresource, such as an eviction, a binding or a token, to the object with this UID.
pub fn tie_create(request: &Request, body: &mut Value, uid: &str) -> Result<(), CallError> {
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
