//! A download, checked as a whole before any of it is applied.

use std::collections::BTreeSet;

use wopf::{Kind, PRUNE_ANNOTATION, prelude::*};

/// What the other kinds need is applied first, so that no pod starts without its settings.
const FIRST_KINDS: [&str; 7] =
    ["ServiceAccount", "Secret", "ConfigMap", "PersistentVolumeClaim", "Role", "RoleBinding", "Service"];
/// `helm template` also prints the hooks that Helm runs only on other occasions. Some of those delete data.
const OTHER_OCCASIONS: [&str; 7] =
    ["test", "test-success", "test-failure", "pre-delete", "post-delete", "pre-rollback", "post-rollback"];
/// Argo CD's hooks for such occasions.
const OTHER_PHASES: [&str; 4] = ["PreDelete", "PostDelete", "SyncFail", "Skip"];
/// How Helm, Flux and Argo CD are told to keep an object: an annotation or a label, and a word in its value.
const KEEP_MARKS: [(&str, &str); 7] = [
    ("helm.sh/resource-policy", "keep"),
    ("kustomize.toolkit.fluxcd.io/prune", "disabled"),
    ("kustomize.toolkit.fluxcd.io/reconcile", "disabled"),
    ("kustomize.toolkit.fluxcd.io/ssa", "ignore"),
    ("argocd.argoproj.io/sync-options", "prune=false"),
    ("argocd.argoproj.io/sync-options", "prune=confirm"),
    ("argocd.argoproj.io/sync-options", "delete=false"),
];

/// The objects, in the order in which to apply them.
pub fn read(download: &[u8], namespace: &str, allowed: &[Kind]) -> Result<Vec<Object>> {
    let mut objects = wopf::yaml_objects(download)?;
    objects.retain(|(_, object)| !is_for_another_occasion(object));
    let mut seen = BTreeSet::new();
    for (place, object) in &objects {
        let (kind, name) = (object.kind(), object.name());
        let fault = if kind.check().is_err() || name.is_empty() {
            "it needs apiVersion, kind and metadata.name".to_owned()
        } else if !allowed.iter().any(|allowed| allowed.covers(&kind)) {
            format!("the plugin's config does not allow {kind}")
        } else if object.namespace().is_some_and(|other| !other.is_empty() && other != namespace) {
            format!("{name} names another namespace than {namespace}")
        } else if !seen.insert((kind.group().to_owned(), kind.kind.clone(), name)) {
            format!("{} {name} stands twice", kind.kind)
        } else {
            continue;
        };
        return Err(Error::msg(format!("the object at {place}: {fault}")));
    }
    if objects.is_empty() {
        return Err(Error::msg("the download holds no object"));
    }
    let mut objects: Vec<_> = objects.into_iter().map(|(_, object)| with_protection(object)).collect();
    objects
        .sort_by_key(|object| FIRST_KINDS.iter().position(|kind| object["kind"] == *kind).unwrap_or(FIRST_KINDS.len()));
    Ok(objects)
}

fn is_for_another_occasion(object: &Object) -> bool {
    let has_only = |annotation, others: &[&str]| {
        object.annotation(annotation).is_some_and(|hooks| hooks.split(',').all(|hook| others.contains(&hook.trim())))
    };
    has_only("helm.sh/hook", &OTHER_OCCASIONS) || has_only("argocd.argoproj.io/hook", &OTHER_PHASES)
}

/// Adds wopf's own annotation where another tool's mark asks to keep the object.
fn with_protection(mut object: Object) -> Object {
    if is_protected(&object) {
        object["metadata"]["annotations"][PRUNE_ANNOTATION] = "disabled".into();
    }
    object
}

/// Whether a mark asks to keep the object. wopf's own mark overrules those of other tools.
pub fn is_protected(object: &Object) -> bool {
    let values = |name| object.annotation(name).into_iter().chain(object.label(name));
    if values(PRUNE_ANNOTATION).next().is_some() {
        return values(PRUNE_ANNOTATION).any(|value| value != "enabled");
    }
    KEEP_MARKS.iter().any(|(name, word)| values(name).any(|value| value.to_lowercase().contains(word)))
}
