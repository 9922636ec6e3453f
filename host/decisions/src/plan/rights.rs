//! The RBAC rules that a plugin needs, from its manifest alone.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::Value;
use wopf_contract::{Kind, Manifest, Permissions, ResourceName};

use super::HandlerPlan;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Resource {
    pub group: String,
    /// The plural name, with the subresource.
    pub name: String,
    pub cluster_scoped: bool,
}

/// The verbs that are needed on each resource.
pub type Rights = BTreeMap<Resource, BTreeSet<String>>;

pub(super) fn needed(
    manifest: &Manifest,
    permissions: &Permissions,
    watched: &BTreeSet<&Kind>,
    handlers: &[Arc<HandlerPlan>],
) -> Rights {
    let mut rights = Rights::new();
    let mut need = |kind: &Kind, subresource: Option<&str>, verb: &str| {
        // Without the subresource, the status is written with the object.
        let subresource = subresource.filter(|name| *name != "status" || manifest.crd_of(kind).is_none_or(has_status));
        for mut resource in resources(manifest, kind) {
            resource.name += &subresource.map(|name| format!("/{name}")).unwrap_or_default();
            rights.entry(resource).or_default().insert(verb.to_owned());
        }
    };
    for (grant, verbs) in permissions.iter() {
        for verb in verbs {
            need(&grant.kind, grant.subresource.as_deref(), &verb.to_string());
        }
        // A WebSocket opens with a GET. Since Kubernetes 1.35, the server asks for `create` too.
        if grant.subresource.as_deref() == Some("exec") {
            need(&grant.kind, Some("exec"), "get");
        }
    }
    for kind in watched {
        need(kind, None, "watch");
        if kind.is_all() {
            let crds = Kind::new("apiextensions.k8s.io/v1", "CustomResourceDefinition");
            need(&crds, None, "list");
            need(&crds, None, "watch");
        }
    }
    for handler in handlers {
        for kind in &handler.kinds {
            if handler.rules.writes_metadata {
                need(kind, None, "patch");
            }
            // With OwnerReferencesPermissionEnforcement, as on OpenShift, setting blockOwnerDeletion needs this.
            if !handler.owns.is_empty() {
                need(kind, Some("finalizers"), "update");
            }
        }
    }
    for verb in ["create", "patch"] {
        need(&Kind::new("v1", "Event"), None, verb);
    }
    rights
}

fn has_status(crd: &Value) -> bool {
    let mut versions = crd["spec"]["versions"].as_array().into_iter().flatten();
    versions.any(|version| version["subresources"]["status"].is_object())
}

fn resources(manifest: &Manifest, kind: &Kind) -> Vec<Resource> {
    let resource = |name: &str, group: &str, cluster_scoped| Resource {
        group: group.to_owned(),
        name: name.to_owned(),
        cluster_scoped,
    };
    if kind.is_all() {
        let named = manifest.all_kinds.resources.iter().map(|name| name.split_once('.').unwrap_or((name, "*")));
        let named: Vec<_> = named.map(|(name, group)| resource(name, group, false)).collect();
        return if named.is_empty() { vec![resource("*", "*", false)] } else { named };
    }
    vec![match manifest.crd_of(kind).map(|crd| &crd["spec"]) {
        Some(spec) => {
            resource(spec["names"]["plural"].as_str().unwrap_or_default(), kind.group(), spec["scope"] == "Cluster")
        }
        None => {
            let declared = manifest.resource_names.iter().find(|name| name.kind.covers(kind)).cloned();
            let name = declared.unwrap_or_else(|| ResourceName::guess(kind));
            resource(&name.plural, kind.group(), name.cluster_scoped)
        }
    }]
}

pub(super) fn is_cluster_scoped(manifest: &Manifest, kind: &Kind) -> bool {
    resources(manifest, kind).iter().any(|resource| resource.cluster_scoped)
}

pub(super) fn plural_of(manifest: &Manifest, kind: &Kind) -> String {
    resources(manifest, kind).pop().map(|resource| resource.name).unwrap_or_default()
}
