//! What a plan says of one object.

use serde::Serialize;
use serde_json::Value;
use wopf_cluster::Change;
use wopf_contract::{ObjectRef, recording::REDACTED};
use wopf_decisions::{names, plan::is_secret};
use wopf_runtime::Found;

use super::diff::{self, Field};

/// The server's and the host's bookkeeping, and what the heading says.
const NOT_COMPARED: [&str; 7] =
    ["creationTimestamp", "generation", "managedFields", "name", "namespace", "resourceVersion", "uid"];
const MARKS: [&str; 5] =
    [names::STATE_PREFIX, names::APPLIED_PREFIX, names::CONTENT_PREFIX, names::OWNED_BY, names::OWNER_LABEL];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    Create,
    Update,
    /// It is deleted and created again.
    Replace,
    Delete,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Planned {
    pub action: Action,
    pub api_version: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
    /// How many Pods this would restart, or for a deletion stop.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pods: Option<u64>,
    pub fields: Vec<Field>,
}

impl Planned {
    /// `None` if nothing but bookkeeping would change.
    pub fn of(object: ObjectRef, Change { before, after, .. }: Change, found: &Found) -> Option<Self> {
        let action = match (&before, &after) {
            (None, None) => return None,
            (None, Some(_)) => Action::Create,
            (Some(_), None) => Action::Delete,
            (Some(before), Some(after)) if before["metadata"]["uid"] != after["metadata"]["uid"] => Action::Replace,
            (Some(_), Some(_)) => Action::Update,
        };
        let pods = before
            .as_ref()
            .and_then(|before| disturbed_pods(before, after.as_ref().filter(|_| action == Action::Update)));
        let [before, after] = [before, after].map(|version| version.map(|version| compared(version, action)));
        let mut fields =
            if action == Action::Delete { Vec::new() } else { diff::fields(before.as_ref(), after.as_ref()) };
        if action == Action::Create {
            fields.retain(|field| {
                field
                    .new
                    .as_ref()
                    .is_some_and(|new| !new.is_null() && new.as_object().is_none_or(|members| !members.is_empty()))
            });
        }
        let is_of_secret = is_secret(&object.to_kind());
        let mut secret_names = Vec::new();
        [&before, &after].into_iter().flatten().for_each(|version| find_secrets(version, found, &mut secret_names));
        for field in &mut fields {
            // An annotation of a Secret may hold a copy of it.
            let is_value = is_of_secret
                && ["data", "stringData", "metadata.annotations"].iter().any(|part| field.path.starts_with(part));
            if is_value || [&field.old, &field.new].into_iter().flatten().any(|value| quotes_secret(value, found)) {
                [&mut field.old, &mut field.new].into_iter().flatten().for_each(|value| *value = REDACTED.into());
            }
            for name in &secret_names {
                field.path = field.path.replace(name, REDACTED);
            }
        }
        let ObjectRef { api_version, kind, namespace, name, .. } = object;
        let name = if found.is_secret(&name) { REDACTED.to_owned() } else { name };
        (action != Action::Update || !fields.is_empty()).then_some(Self {
            action,
            api_version,
            kind,
            namespace,
            name,
            pods,
            fields,
        })
    }

    pub fn full_name(&self) -> String {
        self.namespace.as_ref().map_or_else(|| self.name.clone(), |namespace| format!("{namespace}/{}", self.name))
    }
}

fn compared(mut object: Value, action: Action) -> Value {
    let Some(members) = object.as_object_mut() else { return object };
    // The status of a replacement is yet to be written by its controller.
    members.retain(|key, _| {
        !["apiVersion", "kind"].contains(&key.as_str()) && (key != "status" || action != Action::Replace)
    });
    if let Some(metadata) = members.get_mut("metadata").and_then(Value::as_object_mut) {
        for key in ["annotations", "labels"] {
            if let Some(marks) = metadata.get_mut(key).and_then(Value::as_object_mut) {
                let is_import = |name: &str| name.contains("/wopf.") && name.ends_with(".imported");
                marks.retain(|name, _| !MARKS.iter().any(|mark| name.starts_with(mark)) && !is_import(name));
            }
        }
        metadata.retain(|key, value| {
            !NOT_COMPARED.contains(&key.as_str()) && value.as_object().is_none_or(|members| !members.is_empty())
        });
    }
    object
}

fn quotes_secret(value: &Value, found: &Found) -> bool {
    let mut quoting = Vec::new();
    find_secrets(value, found, &mut quoting);
    !quoting.is_empty()
}

/// Collects the texts and the keys that quote a Secret.
fn find_secrets<'a>(value: &'a Value, found: &Found, quoting: &mut Vec<&'a str>) {
    match value {
        Value::String(text) if found.is_secret(text) => quoting.push(text),
        Value::Array(items) => items.iter().for_each(|item| find_secrets(item, found, quoting)),
        Value::Object(members) => {
            quoting.extend(members.keys().map(String::as_str).filter(|key| found.is_secret(key)));
            members.values().for_each(|member| find_secrets(member, found, quoting));
        }
        _ => {}
    }
}

/// `after` is `None` if the object goes. Any kind with a pod template counts as a workload, but a Job's cannot change.
fn disturbed_pods(before: &Value, after: Option<&Value>) -> Option<u64> {
    let (kind, spec) = (before["kind"].as_str()?, &before["spec"]);
    if kind == "Pod" {
        let images = |pod: &Value| {
            Value::from_iter(pod["spec"]["containers"].as_array().into_iter().flatten().map(|one| one["image"].clone()))
        };
        return after.is_none_or(|after| images(before) != images(after)).then_some(1);
    }
    spec["template"]["spec"]["containers"].as_array()?;
    let counts = [&before["status"]["currentNumberScheduled"], &before["status"]["active"], &spec["replicas"]];
    let pods = counts.into_iter().find_map(Value::as_u64).filter(|pods| *pods > 0)?;
    let Some(new) = after.map(|after| &after["spec"]) else { return Some(pods) };
    let rolls_out = !["Job", "ReplicaSet", "ReplicationController"].contains(&kind)
        && new["paused"] != true
        && new["updateStrategy"]["type"] != "OnDelete";
    (rolls_out && new["template"] != spec["template"]).then_some(pods)
}
