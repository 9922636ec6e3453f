//! The body that is applied for a child, and whether an existing object may be taken for it.

use base64::prelude::*;
use serde_json::{Map, Value, json};
use wopf_contract::{ApplyOptions, CallError, Kind, ObjectRef};
use wopf_object::{Digest, Object, Uid, guard_is_off};

use super::ownership::{Detachment, Mark, place};
use crate::{names, plan::is_secret};

/// An object that a handler wants its own object to own.
#[derive(Debug)]
pub struct Child {
    /// Its UID is not known yet.
    pub reference: ObjectRef,
    pub(super) body: Value,
}

/// The grounds on which an existing object is written as a child.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Taking {
    /// It is the owner's already.
    Own,
    /// Nothing controls it, and its mark names this owner: it was restored, orphaned or handed over.
    Marked,
    /// Nothing controls it, and the handler asked to adopt it.
    Asked,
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

    /// Places the child in its owner's namespace, and checks what can be checked without the server.
    pub fn place(&mut self, owner: &ObjectRef, namespaced: bool) -> Result<(), CallError> {
        let child = &mut self.reference;
        child.namespace = child.namespace.take().or_else(|| owner.namespace.clone()).filter(|_| namespaced);
        if owner.namespace.is_some() && child.namespace != owner.namespace {
            let scope = if namespaced { "" } else { ", and this kind is cluster-scoped" };
            let message = format!("{owner} cannot own {child}: a child must be in its owner's namespace{scope}");
            return Err(CallError::new(CallError::NOT_OWNED, message));
        }
        if is_secret(&self.reference.to_kind()) {
            self.encode_string_data()?;
        }
        Ok(())
    }

    /// Gives the child its owner reference and its marks, and returns a digest of what will be applied.
    ///
    /// `retained_by` is the handler that retains the existing child. If handlers disagree, the child stays retained.
    pub fn attach(
        &mut self,
        owner: &ObjectRef,
        manager: &str,
        retained_by: Option<&str>,
        options: &ApplyOptions,
    ) -> Digest {
        let retainer = retained_by.filter(|other| *other != manager).or(options.retain.then_some(manager));
        let references = self.owner_references(owner, retainer.is_some());
        let metadata = json!({"metadata": {
            "namespace": self.reference.namespace,
            "annotations": {
                names::applied_by(manager): manager,
                names::OWNED_BY: Mark::text(owner, &self.reference, retainer.map(|manager| Detachment::Retain { manager })),
            },
            "ownerReferences": (!references.is_empty()).then_some(references),
            "uid": null, "resourceVersion": null, "managedFields": null, "creationTimestamp": null,
        }});
        json_patch::merge(&mut self.body, &metadata);
        Digest::of([self.body.to_string(), options.undo_kubectl.to_string()])
    }

    /// Server-side apply does not track `stringData`, so a key that left it would stay in the Secret. It tracks `data`.
    fn encode_string_data(&mut self) -> Result<(), CallError> {
        let mut data = self.take_strings("data")?;
        for (key, value) in self.take_strings("stringData")? {
            data.insert(key, BASE64_STANDARD.encode(value.as_str().unwrap_or_default()).into());
        }
        if !data.is_empty() {
            self.body["data"] = data.into();
        }
        Ok(())
    }

    /// The error names the key, where the server's would quote the value.
    fn take_strings(&mut self, field: &str) -> Result<Map<String, Value>, CallError> {
        let invalid = |why| CallError::new(CallError::INVALID, format!("{} is invalid: {why}", self.reference));
        match self.body.as_object_mut().and_then(|body| body.remove(field)) {
            None | Some(Value::Null) => Ok(Map::new()),
            Some(Value::Object(values)) => {
                match values.iter().find(|(_, value)| !value.is_string() && !value.is_null()) {
                    Some((key, _)) => {
                        Err(invalid(format!("{field}.{key} must be a string; in YAML, put it in quotes")))
                    }
                    None => Ok(values),
                }
            }
            Some(_) => Err(invalid(format!("{field} must be a map of strings"))),
        }
    }

    /// The owner's reference, and the others that the body has. An object has one controller, so they cannot be that.
    fn owner_references(&self, owner: &ObjectRef, retain: bool) -> Vec<Value> {
        let given = self.body["metadata"]["ownerReferences"].as_array().into_iter().flatten();
        let (own, others): (Vec<_>, Vec<_>) = given
            .filter(|reference| reference["uid"].as_str().is_some_and(|uid| !uid.is_empty()))
            .partition(|reference| reference["uid"] == *owner.uid);
        let blocks = own.iter().all(|reference| reference["blockOwnerDeletion"] != false);
        let own = json!({
            "apiVersion": owner.api_version, "kind": owner.kind, "name": owner.name, "uid": owner.uid,
            "controller": true, "blockOwnerDeletion": blocks,
        });
        let mut references = Vec::from_iter((!retain).then_some(own));
        for mut other in others.into_iter().cloned() {
            if other["controller"] == true {
                other["controller"] = false.into();
            }
            references.push(other);
        }
        references
    }

    /// Leaves out `blockOwnerDeletion`, for an account that may not set it. Returns whether any reference had it.
    pub fn stop_blocking(&mut self) -> bool {
        let references = self.body.pointer_mut("/metadata/ownerReferences").and_then(Value::as_array_mut);
        let mut blocked = false;
        for reference in references.into_iter().flatten().filter_map(Value::as_object_mut) {
            blocked |= reference.remove("blockOwnerDeletion") == Some(Value::Bool(true));
        }
        blocked
    }

    /// The body of an apply that fails unless the child is absent or has this version. Without one, any existing
    /// object makes it fail, so that creating cannot race with someone else's creating.
    pub fn body_for(&mut self, version: Option<&str>) -> String {
        self.body["metadata"]["resourceVersion"] = version.unwrap_or("1").into();
        self.body.to_string()
    }
}

impl Taking {
    /// Fails unless the object that already has the child's name may be written. `exists` tells of other owners.
    pub fn of(
        child: &ObjectRef,
        existing: &Object,
        owner: &ObjectRef,
        adopt: bool,
        exists: impl Fn(Uid) -> bool,
    ) -> Result<Taking, CallError> {
        let refuse = |reason, why: &str| Err(CallError::new(reason, format!("{owner} cannot apply {child}: {why}")));
        let taking = match (existing.controller(), Mark::on(&child.to_kind(), existing)) {
            (Some(controller), _) if controller.uid == owner.uid => Taking::Own,
            (Some(other), _) => {
                let why = format!("it is controlled by {} {} (UID {})", other.kind, other.name, other.uid);
                return refuse(CallError::NOT_OWNED, &why);
            }
            (None, Some(mark)) if mark.uid.as_ref() == Some(&owner.uid) => Taking::Own,
            (None, Some(mark)) if mark.owner == place(owner) || mark.from == Some(place(owner)) => Taking::Marked,
            (None, Some(Mark { owner: other, uid: Some(uid), .. })) if exists(Uid::of(&uid)) => {
                return refuse(CallError::NOT_OWNED, &format!("it is retained by {other} (UID {uid})"));
            }
            (None, _) if adopt || guard_is_off("37") => Taking::Asked,
            (None, _) => {
                return refuse(
                    CallError::NOT_OWNED,
                    "it exists, and has no controller; adopt it or choose another name",
                );
            }
        };
        if existing.is_deleting() {
            let finalizers = existing.meta.finalizers.join(", ");
            let held = if finalizers.is_empty() { finalizers } else { format!(" (its finalizers are {finalizers})") };
            return refuse(
                CallError::TERMINATING,
                &format!("it is being deleted{held}, and is made again once it has gone"),
            );
        }
        Ok(taking)
    }
}
