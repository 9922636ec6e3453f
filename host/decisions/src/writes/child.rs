use serde_json::{Value, json};
use wopf_contract::{CallError, Kind, ObjectRef};

use crate::{Digest, Object, names};

/// An object that a handler wants its own object to own.
#[derive(Debug)]
pub struct Child {
    /// Its UID is not known yet.
    pub reference: ObjectRef,
    body: Value,
}

impl Child {
    pub fn parse(json: &str) -> Result<Self, CallError> {
        let body: Value = serde_json::from_str(json)
            .map_err(|error| CallError::bad_call(format!("the child is not JSON: {error}")))?;
        let text = |pointer| body.pointer(pointer).and_then(Value::as_str);
        let (Some(api_version), Some(kind), Some(name)) = (text("/apiVersion"), text("/kind"), text("/metadata/name"))
        else {
            return Err(CallError::bad_call("a child needs apiVersion, kind and metadata.name"));
        };
        let namespace = text("/metadata/namespace").filter(|namespace| !namespace.is_empty());
        Ok(Self { reference: ObjectRef::new(&Kind::new(api_version, kind), namespace, name, ""), body })
    }

    /// Places the child under its owner, and returns a digest of what will be applied.
    pub fn attach(&mut self, owner: &ObjectRef, namespaced: bool, manager: &str) -> Result<Digest, CallError> {
        let child = &mut self.reference;
        child.namespace = child.namespace.take().or_else(|| owner.namespace.clone()).filter(|_| namespaced);
        if owner.namespace.is_some() && child.namespace != owner.namespace {
            let message = format!("{owner} cannot own {child}: a child must be in its owner's namespace");
            return Err(CallError::new(CallError::NOT_OWNED, message));
        }
        let metadata = json!({"metadata": {
            "namespace": child.namespace,
            "annotations": {names::applied_by(manager): manager},
            "ownerReferences": [{
                "apiVersion": owner.api_version, "kind": owner.kind, "name": owner.name, "uid": owner.uid, "controller": true,
            }],
            "uid": null, "resourceVersion": null, "managedFields": null, "creationTimestamp": null,
        }});
        json_patch::merge(&mut self.body, &metadata);
        Ok(Digest::of([self.body.to_string()]))
    }

    /// The body of an apply that fails unless the child is absent or has this version. Without one, any existing
    /// object makes it fail, so that creating cannot race with someone else's creating.
    pub fn body_for(&mut self, version: Option<&str>) -> String {
        self.body["metadata"]["resourceVersion"] = version.unwrap_or("1").into();
        self.body.to_string()
    }

    /// Whether the object that already has the child's name may be written.
    pub fn check_existing(&self, existing: &Object, owner: &ObjectRef, adopt: bool) -> Result<(), CallError> {
        let why = match existing.controller() {
            Some(controller) if controller.uid == owner.uid => return Ok(()),
            None if adopt => return Ok(()),
            Some(controller) => {
                format!("it is controlled by {} {} (UID {})", controller.kind, controller.name, controller.uid)
            }
            None => "it exists, and has no controller; adopt it or choose another name".to_owned(),
        };
        Err(CallError::new(CallError::NOT_OWNED, format!("{owner} cannot apply {}: {why}", self.reference)))
    }
}
