//! Whose child an object is, by its owner reference and by the marks that wopf puts on children.
//!
//! All of these can be copied to another object, and the mark `owned.wopf.dev/by` is what gives a copy away: it names
//! the child's own kind, namespace and name. docs/state.md describes it.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use wopf_contract::{Kind, ObjectRef, PRUNE_ANNOTATION};

use crate::{Digest, Object, Uid, names};

const MAX_MANAGERS: usize = 64;

/// The value of the annotation [`names::OWNED_BY`].
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Mark {
    pub owner: String,
    child: String,
    /// The owner's UID, on a retained child, where it stands in for the owner reference.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
}

/// `group/Kind/namespace/name`. It has no version and no UID, since neither survives a restore.
pub(super) fn place(object: &ObjectRef) -> String {
    let namespace = object.namespace.as_deref().unwrap_or_default();
    format!("{}/{}/{namespace}/{}", object.to_kind().group(), object.kind, object.name)
}

impl Mark {
    pub fn text(owner: &ObjectRef, child: &ObjectRef, retained: bool) -> String {
        json!(Self { owner: place(owner), child: place(child), uid: retained.then(|| owner.uid.clone()) }).to_string()
    }

    /// `None` unless the object has a mark that was made for that very object.
    pub fn on(kind: &Kind, object: &Object) -> Option<Self> {
        let mark: Self = serde_json::from_str(object.meta.annotations.get(names::OWNED_BY)?).ok()?;
        (mark.child == place(&object.reference(kind))).then_some(mark)
    }

    /// The kind and UID of the owner that retains the child. Like an owner reference, a mark cannot reach into another
    /// namespace.
    fn retainer(&self, child: &Object) -> Option<(Kind, Uid)> {
        let [group, kind, namespace, _name] = self.owner.split('/').collect::<Vec<_>>()[..] else { return None };
        let is_near = namespace.is_empty() || Some(namespace) == child.meta.namespace.as_deref();
        // Kinds are compared without their version.
        is_near.then_some((Kind::new(format!("{group}/any"), kind), Uid::of(self.uid.as_deref()?)))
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
    /// It has no owner reference, and stays when its owner is deleted.
    pub retained: bool,
    /// An annotation exempts it from pruning.
    pub protected: bool,
    pub terminating: bool,
    /// The field managers of the handlers that apply it.
    managers: Box<[Digest]>,
}

impl Ownership {
    /// With the kind of the owner. `None` if the object is nobody's child.
    pub fn of(kind: &Kind, child: &Object) -> Option<(Kind, Self)> {
        let (mark, annotations) = (Mark::on(kind, child), &child.meta.annotations);
        let (owner_kind, owner) = match child.controller() {
            Some(controller) => (Kind::new(&controller.api_version, &controller.kind), Uid::of(&controller.uid)),
            None => mark.as_ref()?.retainer(child)?,
        };
        let managers = annotations.iter().filter(|(name, _)| name.starts_with(names::APPLIED_PREFIX));
        let ownership = Self {
            owner,
            origin: match mark {
                Some(_) => Origin::Marked,
                None if annotations.contains_key(names::OWNED_BY) => Origin::Copied,
                None => Origin::Unmarked,
            },
            retained: child.controller().is_none(),
            protected: annotations.get(PRUNE_ANNOTATION).is_some_and(|value| value != "enabled"),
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
///
/// With an heir, the mark lets that object adopt the child. It names no UID, so the heir cannot prune the child before
/// it has applied it. Without an heir, the owner retains the child.
pub fn detach_patch(kind: &Kind, child: &Object, owner: &ObjectRef, heir: Option<&ObjectRef>) -> Value {
    let references = child.field(&["metadata", "ownerReferences"]).and_then(|all| serde_json::from_str(all).ok());
    let mut references: Vec<Value> = references.unwrap_or_default();
    references.retain(|reference| reference["uid"] != *owner.uid);
    let mark = Mark::text(heir.unwrap_or(owner), &child.reference(kind), heir.is_none());
    json!({"metadata": {
        "resourceVersion": child.meta.resource_version,
        "ownerReferences": references,
        "annotations": {names::OWNED_BY: mark},
    }})
}
