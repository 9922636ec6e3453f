//! A Rust type knows its plural and its scope. The manifest passes them on where the host would guess wrong.

use std::{any::type_name, cell::RefCell};

use kube::{Resource, core::ClusterResourceScope};
use wopf_contract::{Kind, Manifest, ResourceName};

use crate::Result;

thread_local! {
    /// `Some` while a manifest is being made.
    static SEEN: RefCell<Option<Vec<ResourceName>>> = const { RefCell::new(None) };
}

pub(crate) fn note<K: Resource<DynamicType = ()>>(kind: &Kind) {
    SEEN.with_borrow_mut(|seen| {
        let Some(seen) = seen else { return };
        let mut name = ResourceName::new(kind.clone(), &K::plural(&()));
        // kube gives the scope only as a type, and without the bound that a TypeId needs.
        name.cluster_scoped = type_name::<K::Scope>() == type_name::<ClusterResourceScope>();
        seen.push(name);
    });
}

/// Adds the names of the types that `describe` uses to its manifest.
pub(crate) fn collect(describe: impl FnOnce() -> Result<Manifest>) -> Result<Manifest> {
    SEEN.set(Some(Vec::new()));
    let (manifest, seen) = (describe(), SEEN.take());
    let mut manifest = manifest?;
    for name in seen.into_iter().flatten() {
        let is_known = manifest.crd_of(&name.kind).is_some()
            || manifest.resource_names.iter().any(|named| named.kind.covers(&name.kind));
        if !is_known && name != ResourceName::guess(&name.kind) {
            manifest.resource_names.push(name);
        }
    }
    Ok(manifest)
}
