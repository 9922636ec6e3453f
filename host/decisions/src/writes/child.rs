//! The body that is applied for a child, and whether an existing object may be taken for it.

use base64::prelude::*;
use serde_json::{Map, Value, json};
use wopf_contract::{ApplyOptions, CallError, Kind, ObjectRef};
use wopf_object::{Digest, Object, Uid, guard_is_off};

use super::{
    drift,
    last_apply::{Evidence, LastApply},
    ownership::{Detachment, Mark, is_remote, place},
};
use crate::{names, plan::is_secret};

/// A generated name is spelled as the server's are: it has no vowels, and fits a label.
const SUFFIX_LETTERS: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
const SUFFIX_LENGTH: usize = 5;
const MAX_GENERATED_NAME: usize = 63;

/// An object that a handler wants its own object to own.
#[derive(Debug)]
pub struct Child {
    /// Its UID is not known yet.
    pub reference: ObjectRef,
    pub(super) body: Value,
    /// Its status, where that is a subresource. A write of the object does not change it, so it is no part of the content.
    ignored_status: Option<Value>,
}

/// What discovery and the handler say of where a child lives.
#[derive(Clone, Copy, Debug, Default)]
pub struct Placement {
    pub namespaced: bool,
    pub has_status_subresource: bool,
    /// It may be cluster-scoped or in another namespace.
    pub anywhere: bool,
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
        Self::of(read_json(json)?)
    }

    /// For a child that is created. The host makes the name of one with a `generateName`, since its mark must hold it.
    /// Also returns whether it did.
    pub fn parse_new(json: &str, rng: &mut fastrand::Rng) -> Result<(Self, bool), CallError> {
        let mut body = read_json(json)?;
        let text = |name: &str| body["metadata"][name].as_str().filter(|text| !text.is_empty());
        let (None, Some(prefix)) = (text("name"), text("generateName")) else { return Ok((Self::of(body)?, false)) };
        let mut name = prefix[..prefix.floor_char_boundary(MAX_GENERATED_NAME - SUFFIX_LENGTH)].to_owned();
        name.extend((0..SUFFIX_LENGTH).map(|_| char::from(SUFFIX_LETTERS[rng.usize(..SUFFIX_LETTERS.len())])));
        body["metadata"]["name"] = name.into();
        Ok((Self::of(body)?, true))
    }

    fn of(body: Value) -> Result<Self, CallError> {
        let text = |pointer| body.pointer(pointer).and_then(Value::as_str);
        let (Some(api_version), Some(kind), Some(name)) = (text("/apiVersion"), text("/kind"), text("/metadata/name"))
        else {
            return Err(CallError::bad_call("a child needs apiVersion, kind and metadata.name"));
        };
        let namespace = text("/metadata/namespace").filter(|namespace| !namespace.is_empty());
        Ok(Self {
            reference: ObjectRef::new(&Kind::new(api_version, kind), namespace, name, ""),
            body,
            ignored_status: None,
        })
    }

    /// Places the child in its owner's namespace, and checks what can be checked without the server.
    pub fn place(&mut self, owner: &ObjectRef, placement: Placement) -> Result<(), CallError> {
        let Placement { namespaced, has_status_subresource, anywhere } = placement;
        let child = &mut self.reference;
        child.namespace = child.namespace.take().or_else(|| owner.namespace.clone()).filter(|_| namespaced);
        if is_remote(owner, child) && !anywhere {
            let scope = if namespaced { "" } else { ", and this kind is cluster-scoped" };
            let message = format!(
                "{owner} cannot own {child}: a child must be in its owner's namespace{scope}; for others, use owns_anywhere and ensure_anywhere"
            );
            return Err(CallError::new(CallError::NOT_OWNED, message));
        }
        if has_status_subresource {
            self.ignored_status = self.body.as_object_mut().and_then(|body| body.remove("status"));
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
        self.mark(owner, retainer);
        self.body["metadata"]["annotations"][names::applied_by(manager)] = manager.into();
        // The UID keeps equal Secrets of two owners from showing that they are equal.
        let content = Digest::of([&owner.uid, &self.body.to_string(), &options.undo_kubectl.to_string()]);
        self.body["metadata"]["annotations"][names::content_of(manager)] = content.to_string().into();
        content
    }

    /// The same for a child that is created. It lacks the mark of an apply, so no handler prunes it.
    pub fn attach_as_new(&mut self, owner: &ObjectRef) {
        self.mark(owner, None);
        if let Some(annotations) = self.body["metadata"]["annotations"].as_object_mut() {
            annotations.retain(|name, _| !name.starts_with(names::APPLIED_PREFIX));
        }
    }

    fn mark(&mut self, owner: &ObjectRef, retainer: Option<&str>) {
        let is_remote = is_remote(owner, &self.reference);
        let references = self.owner_references(owner, retainer.is_some() || is_remote);
        let mark = Mark::text(owner, &self.reference, retainer.map(|manager| Detachment::Retain { manager }));
        // A handler may apply an object that it has read. What the last apply changed must not change the next.
        let mut metadata = json!({
            "namespace": self.reference.namespace,
            "annotations": {names::OWNED_BY: mark},
            "ownerReferences": (!references.is_empty()).then_some(references),
            "uid": null, "resourceVersion": null, "generation": null, "managedFields": null, "creationTimestamp": null,
        });
        if is_remote {
            metadata["labels"] = json!({names::OWNER_LABEL: owner.uid});
        }
        json_patch::merge(&mut self.body["metadata"], &metadata);
        if let Some(annotations) = self.body["metadata"]["annotations"].as_object_mut() {
            annotations.retain(|name, _| !name.starts_with(names::CONTENT_PREFIX));
        }
    }

    /// Whether the last apply, of this very content, still stands. `live` is the child's JSON, if that is at hand.
    pub fn is_unchanged(
        &self,
        last: &LastApply,
        owner: &ObjectRef,
        live: Option<&str>,
        options: &ApplyOptions,
    ) -> bool {
        match &last.evidence {
            Evidence::Applied { .. } => true,
            _ if options.undo_kubectl && last.has_kubectl_fields => false,
            Evidence::Checked { .. } => true,
            Evidence::Unchecked(fields) => {
                let fields = fields.replace(names::OWNER_UID, &owner.uid).parse().unwrap_or_default();
                let live = live.and_then(|live| live.parse().ok());
                self.body.as_object().is_some_and(|wanted| drift::is_intact(wanted, &fields, live.as_ref()))
            }
        }
    }

    /// Whether it has a list that could be reordered.
    pub fn has_order(&self) -> bool {
        self.body.as_object().is_some_and(drift::has_order)
    }

    pub fn text(&self) -> String {
        // A few kinds, such as Node, take a status when they are created.
        let Some(status) = self.ignored_status.clone() else { return self.body.to_string() };
        let mut body = self.body.clone();
        body["status"] = status;
        body.to_string()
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
    fn owner_references(&self, owner: &ObjectRef, omits_own: bool) -> Vec<Value> {
        let given = self.body["metadata"]["ownerReferences"].as_array().into_iter().flatten();
        let (own, others): (Vec<_>, Vec<_>) = given
            .filter(|reference| reference["uid"].as_str().is_some_and(|uid| !uid.is_empty()))
            .partition(|reference| reference["uid"] == *owner.uid);
        let blocks = own.iter().all(|reference| reference["blockOwnerDeletion"] != false);
        let own = json!({
            "apiVersion": owner.api_version, "kind": owner.kind, "name": owner.name, "uid": owner.uid,
            "controller": true, "blockOwnerDeletion": blocks,
        });
        let mut references = Vec::from_iter((!omits_own).then_some(own));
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
        self.text()
    }
}

fn read_json(json: &str) -> Result<Value, CallError> {
    serde_json::from_str(json).map_err(|error| CallError::bad_call(format!("the child is not JSON: {error}")))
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
