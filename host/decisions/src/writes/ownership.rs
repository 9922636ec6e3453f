//! Whose child an object is, by its owner reference and by the marks that wopf puts on children.
//!
//! All of these can be copied to another object, and the mark `owned.wopf.dev/by` is what gives a copy away: it names
//! the child's own kind, namespace and name. docs/state.md describes it.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use wopf_contract::{Kind, ObjectRef, PRUNE_ANNOTATION};
use wopf_object::{Digest, Object, Uid};

use crate::names;

const MAX_MANAGERS: usize = 64;
/// The API server refuses the name of a field manager that is longer.
const MAX_MANAGER_LENGTH: usize = 128;

/// The value of the annotation [`names::OWNED_BY`].
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Mark {
    pub owner: String,
    child: String,
    /// The owner's UID, on a retained or a remote child, where it stands in for the owner reference.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    /// On a retained child, the field manager of the handler that asked to retain it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    handler: Option<String>,
    /// On a child that was handed over, the former owner. It may take the child back until the heir has applied it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
}

/// What becomes of a child whose owner reference is taken off.
#[derive(Clone, Copy, Debug)]
pub enum Detachment<'a> {
    /// It stays the owner's, as the handler with this field manager has asked.
    Retain { manager: &'a str },
    /// The heir may adopt it. The mark names no UID, so the heir cannot prune the child before it has applied it.
    HandOver { heir: &'a ObjectRef },
}

/// `group/Kind/namespace/name`. It has no version and no UID, since neither survives a restore.
pub(super) fn place(object: &ObjectRef) -> String {
    let namespace = object.namespace.as_deref().unwrap_or_default();
    format!("{}/{}/{namespace}/{}", object.to_kind().group(), object.kind, object.name)
}

/// The object whose UID a child's mark has, if it is of one of these kinds.
pub fn marked_owner<'a>(kind: &Kind, child: &Object, mut kinds: impl Iterator<Item = &'a Kind>) -> Option<ObjectRef> {
    let Mark { owner, uid, .. } = Mark::on(kind, child)?;
    let [group, name_of_kind, namespace, name] = owner.split('/').collect::<Vec<_>>()[..] else { return None };
    let kind = kinds.find(|kind| kind.group() == group && kind.kind == name_of_kind)?;
    Some(ObjectRef::new(kind, Some(namespace).filter(|namespace| !namespace.is_empty()), name, &uid?))
}

/// Whether no owner reference can reach from the child to the owner.
pub(super) fn is_remote(owner: &ObjectRef, child: &ObjectRef) -> bool {
    owner.namespace.is_some() && child.namespace != owner.namespace
}

impl Mark {
    pub fn text(owner: &ObjectRef, child: &ObjectRef, detachment: Option<Detachment>) -> String {
        let plain = Self { owner: place(owner), child: place(child), uid: None, handler: None, from: None };
        let mark = match detachment {
            None if is_remote(owner, child) => Self { uid: Some(owner.uid.clone()), ..plain },
            None => plain,
            Some(Detachment::Retain { manager }) => {
                Self { uid: Some(owner.uid.clone()), handler: Some(manager.to_owned()), ..plain }
            }
            Some(Detachment::HandOver { heir }) => Self { owner: place(heir), from: Some(place(owner)), ..plain },
        };
        json!(mark).to_string()
    }

    /// `None` unless the object has a mark that was made for that very object.
    pub fn on(kind: &Kind, object: &Object) -> Option<Self> {
        let mark: Self = serde_json::from_str(object.meta.annotations.get(names::OWNED_BY)?).ok()?;
        (mark.child == place(&object.reference(kind))).then_some(mark)
    }

    /// The kind and UID of the owner that the mark names in place of an owner reference, and whether that is remote.
    fn named_owner(&self, child: &Object) -> Option<(Kind, Uid, bool)> {
        let [group, kind, namespace, _name] = self.owner.split('/').collect::<Vec<_>>()[..] else { return None };
        let is_near = namespace.is_empty() || Some(namespace) == child.meta.namespace.as_deref();
        // Kinds are compared without their version.
        Some((Kind::new(format!("{group}/any"), kind), Uid::of(self.uid.as_deref()?), !is_near))
    }
}

/// How sure it is that wopf made a child.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// Its mark names it.
    Marked,
    /// It has no mark, like the children that wopf 0.1.0 made. Only its `managedFields` can tell.
    Unmarked,
    /// Its mark names another object, so someone copied a child.
    Copied,
}

/// What a child's metadata says of it.
#[derive(Clone, Debug)]
pub struct Ownership {
    pub owner: Uid,
    pub origin: Origin,
    /// It is cluster-scoped or in another namespace. That counts only for the kinds in a handler's `owns_anywhere`.
    pub is_remote: bool,
    /// It has no owner reference, and stays when its owner is deleted.
    pub retained: bool,
    /// The field manager of the handler that retains it, if that handler still applies it.
    pub retained_by: Option<Box<str>>,
    /// An annotation or a label exempts it from pruning.
    pub protected: bool,
    pub terminating: bool,
    /// The field managers of the handlers that apply it.
    managers: Box<[Digest]>,
}

impl Ownership {
    /// With the kind of the owner. `None` if the object is nobody's child.
    pub fn of(kind: &Kind, child: &Object) -> Option<(Kind, Self)> {
        let (mark, annotations) = (Mark::on(kind, child), &child.meta.annotations);
        let (owner_kind, owner, is_remote) = match child.controller() {
            Some(controller) => (Kind::new(&controller.api_version, &controller.kind), Uid::of(&controller.uid), false),
            None => mark.as_ref()?.named_owner(child)?,
        };
        let managers = annotations.iter().filter(|(name, _)| name.starts_with(names::APPLIED_PREFIX));
        let retained_by = mark.as_ref().and_then(|mark| mark.handler.as_deref()).filter(|manager| {
            manager.len() <= MAX_MANAGER_LENGTH && annotations.contains_key(&names::applied_by(manager))
        });
        let exemptions = [annotations, &child.meta.labels].map(|map| map.get(PRUNE_ANNOTATION));
        let has_retainer = mark.as_ref().is_some_and(|mark| mark.handler.is_some());
        let ownership = Self {
            owner,
            is_remote,
            retained_by: retained_by.map(Box::from),
            origin: match mark {
                Some(_) => Origin::Marked,
                None if annotations.contains_key(names::OWNED_BY) => Origin::Copied,
                None => Origin::Unmarked,
            },
            retained: if is_remote { has_retainer } else { child.controller().is_none() },
            protected: exemptions.into_iter().flatten().any(|value| value != "enabled"),
            terminating: child.is_deleting(),
            managers: managers.map(|(_, manager)| Digest::of([manager])).take(MAX_MANAGERS).collect(),
        };
        Some((owner_kind, ownership))
    }

    pub fn was_applied_by(&self, manager: &str) -> bool {
        self.managers.contains(&Digest::of([manager]))
    }

    /// Whether several handlers apply it.
    pub fn is_shared(&self) -> bool {
        self.managers.len() > 1
    }
}

/// A merge patch that takes the owner reference off this version of a child.
pub fn detach_patch(kind: &Kind, child: &Object, owner: &ObjectRef, detachment: Detachment) -> Value {
    let references = child.field(&["metadata", "ownerReferences"]).and_then(|all| serde_json::from_str(all).ok());
    let mut references: Vec<Value> = references.unwrap_or_default();
    references.retain(|reference| reference["uid"] != *owner.uid);
    let mark = Mark::text(owner, &child.reference(kind), Some(detachment));
    json!({"metadata": {
        "resourceVersion": child.meta.resource_version,
        "ownerReferences": references,
        "annotations": {names::OWNED_BY: mark},
    }})
}
