//! The fields of a child that an apply alone cannot remove, because `managedFields` does not list them as the handler's.

use serde_json::{Map, Value, json};
use wopf_contract::{CallError, PRUNE_ANNOTATION, Path};
use wopf_object::Object;

use super::Child;
use crate::names;

/// What kubectl may add to a child and keep. To remove these would delete the child, let it be deleted, or restart its pods.
const SPARED: [&str; 8] = [
    "f:finalizers",
    "f:ownerReferences",
    PRUNE_ANNOTATION,
    "helm.sh/resource-policy",
    "kustomize.toolkit.fluxcd.io/prune",
    "kustomize.toolkit.fluxcd.io/reconcile",
    "argocd.argoproj.io/sync-options",
    "kubectl.kubernetes.io/restartedAt",
];
/// The new name of the manager that restored a child. What it still manages is not taken for an edit with kubectl.
const RESTORER: &str = "before-adoption";

/// An object, with the entries of its `managedFields`.
pub struct ManagedFields {
    live: Value,
    entries: Vec<Value>,
}

/// One step of a JSON pointer. Positions sort as numbers.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Key(String),
    Position(usize),
}

impl ManagedFields {
    /// The object must have been asked for with its `managedFields`.
    pub fn of(object: &Object) -> Self {
        let live: Value = object.text.parse().unwrap_or_default();
        Self { entries: live["metadata"]["managedFields"].as_array().cloned().unwrap_or_default(), live }
    }

    /// Whether this manager has applied the object. Whoever makes a copy becomes the manager of all of its fields.
    pub fn was_applied_by(&self, manager: &str) -> bool {
        self.entries.iter().any(|entry| is_apply_of(entry, manager))
    }

    /// The keys that the manager once applied as `stringData`, and that neither the child nor another manager has now.
    pub fn former_string_data(&self, manager: &str, child: &Child) -> Vec<Path> {
        let (own, others): (Vec<_>, Vec<_>) = self.entries.iter().partition(|entry| is_apply_of(entry, manager));
        let is_others = |field: &String| {
            let has = |entry: &Value, map| entry["fieldsV1"][map].get(field).is_some();
            others.iter().any(|entry| has(entry, "f:data") || has(entry, "f:stringData"))
        };
        let applied = own.iter().filter_map(|entry| entry["fieldsV1"]["f:stringData"].as_object()).flat_map(Map::keys);
        let keys = applied.filter(|field| !is_others(field)).filter_map(|field| field.strip_prefix("f:"));
        keys.filter(|key| child.body["data"].get(key).is_none()).map(|key| Path::new(["data", key])).collect()
    }

    /// The fields that made the server refuse the child, if they are all left over from a `type` that the child changes.
    /// The defaulted `rollingUpdate` of a Deployment whose strategy becomes `Recreate` is one.
    pub fn left_by_former_type(&self, refusal: &CallError, child: &Child) -> Vec<Path> {
        let status: Value = refusal.status.as_deref().and_then(|status| status.parse().ok()).unwrap_or_default();
        let leftover = |cause: &Value| {
            let path: Path = cause["field"].as_str()?.parse().ok()?;
            let (name, parent) = path.segments().split_last()?;
            let [live, wanted] =
                [&self.live, &child.body].map(|object| parent.iter().try_fold(object, |value, key| value.get(key)));
            let (live, wanted) = (live?, wanted?);
            let changes_type = wanted["type"].is_string() && wanted["type"] != live["type"];
            (changes_type && wanted[name].is_null() && !live[name].is_null()).then_some(path)
        };
        let causes = status["details"]["causes"].as_array().into_iter().flatten();
        causes.map(leftover).collect::<Option<_>>().unwrap_or_default()
    }

    /// A merge patch that makes the fields this manager's alone, so that its next apply removes them.
    pub fn claim_patch(mut self, manager: &str, paths: &[Path]) -> Value {
        if !self.was_applied_by(manager) {
            let api_version = &self.live["apiVersion"];
            self.entries.push(
                json!({"manager": manager, "operation": "Apply", "apiVersion": api_version, "fieldsType": "FieldsV1"}),
            );
        }
        for entry in &mut self.entries {
            let is_own = is_apply_of(entry, manager);
            for path in paths {
                let fields = path.segments().iter().map(|name| format!("f:{name}"));
                let fields: Vec<_> = ["fieldsV1".to_owned()].into_iter().chain(fields).collect();
                let Some((last, parents)) = fields.split_last() else { continue };
                if is_own {
                    let claim = fields.iter().rev().fold(json!({}), |inner, field| json!({field: inner}));
                    json_patch::merge(entry, &claim);
                } else if let Some(Value::Object(parent)) =
                    parents.iter().try_fold(&mut *entry, |value, field| value.get_mut(field))
                {
                    parent.remove(last);
                }
            }
        }
        json!({"metadata": {"resourceVersion": self.live["metadata"]["resourceVersion"], "managedFields": self.entries}})
    }

    /// A merge patch that takes the fields that the manager has applied from all who managed them before. A field that
    /// two managers share would stay when the handler stops applying it. `None` if no field is shared.
    pub fn take_over_patch(self, manager: &str) -> Option<Value> {
        let own = &self.entries.iter().find(|entry| is_apply_of(entry, manager))?["fieldsV1"];
        let mut entries = self.entries.clone();
        for entry in &mut entries {
            let is_handler = entry["operation"] == "Apply" && has_applied_mark(entry);
            if is_handler || !entry["subresource"].is_null() {
                continue;
            }
            if has_applied_mark(entry) {
                entry["manager"] = RESTORER.into();
            }
            subtract(&mut entry["fieldsV1"], own);
        }
        entries.retain(|entry| entry["fieldsV1"] != json!({}));
        let version = &self.live["metadata"]["resourceVersion"];
        (entries != self.entries).then(|| json!({"metadata": {"resourceVersion": version, "managedFields": entries}}))
    }

    /// A JSON Patch that removes the fields that only kubectl manages, with their pointers. `None` if there are none.
    pub fn undo_kubectl_patch(&self) -> Option<(Value, Vec<String>)> {
        let (edits, others): (Vec<_>, Vec<_>) = self.entries.iter().partition(|entry| is_kubectl_edit(entry));
        let others: Vec<_> = others.iter().map(|entry| &entry["fieldsV1"]).collect();
        let mut places = Vec::new();
        for edit in edits {
            find_added(&edit["fieldsV1"], &others, &self.live, &mut Vec::new(), &mut places);
        }
        places.sort();
        places.dedup_by(|inner, outer| inner.starts_with(outer));
        // From the end, so that no removal moves the place of a later one.
        let pointers: Vec<_> = places.iter().rev().map(|place| pointer(place)).collect();
        let mut operations: Vec<_> = pointers.iter().map(|path| json!({"op": "remove", "path": path})).collect();
        let version = &self.live["metadata"]["resourceVersion"];
        operations.insert(0, json!({"op": "add", "path": "/metadata/resourceVersion", "value": version}));
        (!pointers.is_empty()).then(|| (operations.into(), pointers))
    }
}

fn is_apply_of(entry: &Value, manager: &str) -> bool {
    entry["manager"] == manager && entry["operation"] == "Apply" && entry["subresource"].is_null()
}

fn has_applied_mark(entry: &Value) -> bool {
    let annotations = entry["fieldsV1"]["f:metadata"]["f:annotations"].as_object().into_iter().flat_map(Map::keys);
    annotations.filter_map(|field| field.strip_prefix("f:")).any(|name| name.starts_with(names::APPLIED_PREFIX))
}

/// Takes the members of one field set out of another. An empty object stands for a member, and so does the key `.`.
fn subtract(set: &mut Value, taken: &Value) {
    let Some(fields) = set.as_object_mut() else { return };
    fields.retain(|field, inner| {
        let Some(taken) = taken.get(field) else { return true };
        subtract(inner, taken);
        *inner != json!({})
    });
}

/// An entry that wrote wopf's own marks restored the whole object from a backup, with all that controllers had added.
fn is_kubectl_edit(entry: &Value) -> bool {
    let is_restore = entry["operation"] == "Update" && has_applied_mark(entry);
    entry["manager"].as_str().is_some_and(|manager| manager.starts_with("kubectl"))
        && entry["subresource"].is_null()
        && !is_restore
}

/// Walks one manager's field set beside the others' and the object, and collects the places that it alone has.
fn find_added(set: &Value, others: &[&Value], live: &Value, place: &mut Vec<Step>, found: &mut Vec<Vec<Step>>) {
    for (field, inner) in set.as_object().into_iter().flatten() {
        if is_spared(field) || (place.is_empty() && field == "f:status") {
            continue;
        }
        let Some((step, value)) = locate(field, live) else { continue };
        let others: Vec<_> = others.iter().filter_map(|other| other.get(field)).collect();
        let is_whole = inner.as_object().is_some_and(|inner| inner.is_empty() || inner.contains_key("."));
        place.push(step);
        if is_whole && others.is_empty() && !holds_spared(inner) {
            found.push(place.clone());
        } else {
            find_added(inner, &others, value, place, found);
        }
        place.pop();
    }
}

fn is_spared(field: &str) -> bool {
    SPARED.contains(&field) || field.strip_prefix("f:").is_some_and(|name| SPARED.contains(&name))
}

fn holds_spared(set: &Value) -> bool {
    set.as_object().into_iter().flatten().any(|(field, inner)| is_spared(field) || holds_spared(inner))
}

/// A field set names a map's entry by `f:`, a list's item by its keys with `k:`, and a set's item by its value with `v:`.
fn locate<'a>(field: &str, live: &'a Value) -> Option<(Step, &'a Value)> {
    let (form, text) = field.split_once(':')?;
    if form == "f" {
        return Some((Step::Key(text.to_owned()), live.get(text)?));
    }
    let wanted: Value = text.parse().ok()?;
    let is_wanted = |item: &Value| match (form, &wanted) {
        ("k", Value::Object(keys)) => keys.iter().all(|(key, value)| item[key] == *value),
        _ => form == "v" && *item == wanted,
    };
    let (position, item) = live.as_array()?.iter().enumerate().find(|(_, item)| is_wanted(item))?;
    Some((Step::Position(position), item))
}

fn pointer(place: &[Step]) -> String {
    let segment = |step: &Step| match step {
        Step::Key(key) => format!("/{}", key.replace('~', "~0").replace('/', "~1")),
        Step::Position(position) => format!("/{position}"),
    };
    place.iter().map(segment).collect()
}
