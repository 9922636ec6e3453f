//! End-to-end tests: the built `wopf` and real plugins, on a real API server. Each test has its own namespace and host.
#![allow(clippy::unwrap_used)]

mod account;
mod audit;
mod authors;
mod cached_reads;
mod certs;
mod changes;
mod child_loops;
mod children;
mod commands;
mod compatibility;
mod corrections;
mod crashes;
mod daemons;
mod debug;
mod deletion;
mod evidence;
mod failover;
mod fairness;
mod filters;
mod hostile;
mod http;
mod indexes;
#[cfg(feature = "outside-tests")]
mod kopf;
mod layers;
mod leaks;
mod loading;
mod memory;
mod mirror;
mod misdeeds;
mod monitoring;
mod neighbours;
mod overload;
mod ownership;
mod plugins;
#[cfg(feature = "outside-tests")]
mod pods;
#[cfg(feature = "outside-tests")]
mod postgres;
#[cfg(feature = "outside-tests")]
mod postgres_crashes;
mod reconcile;
mod recordings;
mod remote_children;
mod reports;
mod requests;
mod retries;
mod serve;
mod shards;
mod state;
mod status_reports;
mod sync;
mod sync_safety;
mod tcp;
mod texts;
mod timers;
mod tls;
mod tokens;
mod traces;
mod ttl;
mod unchanged_children;
mod watches;
mod workflow;
mod writes;

use wopf_test_kit::*;

fn sized(size: u64) -> Value {
    json!({"spec": {"size": size}})
}

fn labelled(labels: Value) -> Value {
    json!({"metadata": {"labels": labels}})
}

/// The parts, merged at every depth.
fn merged<const N: usize>(parts: [Value; N]) -> Value {
    fn merge(into: &mut Value, from: Value) {
        match from {
            Value::Object(fields) => fields.into_iter().for_each(|(name, value)| merge(&mut into[name], value)),
            value => *into = value,
        }
    }
    let mut all = json!({});
    parts.into_iter().for_each(|part| merge(&mut all, part));
    all
}

fn child(name: &str, value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"key": value}})
}

/// The probe, with a reconcile that owns these kinds.
fn owning(scene: &Scene, kinds: &[&str]) -> Launch {
    let kinds = kinds.iter().filter_map(|kind| kind.rsplit_once('/'));
    let owns: Vec<_> = kinds.map(|(api_version, kind)| json!({"apiVersion": api_version, "kind": kind})).collect();
    scene.wopf().probe_with(json!({"enable": ["reconcile"], "set": {"reconcile": {"owns": owns}}}))
}

/// The plugin `usual` with its handler of that name, whose manifest entry gets these fields.
fn usual(scene: &Scene, fields: Value) -> Launch {
    scene.wopf().plugin_as("usual", "usual", json!({"set": {"usual": fields}}))
}

/// The paths of the single objects that were read through the proxy.
fn gets(proxy: &Server) -> Vec<String> {
    let paths = proxy.requests("GET /namespaces/").into_iter().map(|request| request.path);
    paths.filter(|path| !path.contains('?')).collect()
}

/// A whole manifest of this kind and name.
fn manifest(kind: &str, name: &str, rest: Value) -> Value {
    let (api_version, kind) = kind.rsplit_once('/').unwrap();
    merged([json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}), rest])
}

fn annotated(annotations: Value) -> Value {
    json!({"metadata": {"annotations": annotations}})
}

/// An object as `kubectl get -o yaml` prints it, without what the server would refuse in a new one.
fn exported(mut object: Value) -> Value {
    let metadata = object["metadata"].as_object_mut().unwrap();
    metadata.retain(|name, _| matches!(name.as_str(), "name" | "labels" | "annotations" | "ownerReferences"));
    object
}

/// An object as a backup tool restores it.
fn backed_up(object: Value) -> Value {
    merged([exported(object), json!({"metadata": {"ownerReferences": null}})])
}

const STATE: &str = "state.wopf.dev/probe.thing";
const FINALIZER: &str = "wopf.dev/probe";

fn finalizers(object: &Value) -> Vec<String> {
    object["metadata"]["finalizers"].as_array().into_iter().flatten().map(text).collect()
}

/// What an update handler was told, as `path: old -> new`, with `-` for absent and `?` for unknown.
fn fields(run: &Run) -> Vec<String> {
    let show = |value: &Value| match value.as_str() {
        Some("absent") => "-".to_owned(),
        Some(_) => "?".to_owned(),
        None => value["known"].to_string(),
    };
    let all = run.change["fields"].as_array().unwrap().iter();
    all.map(|field| format!("{}: {} -> {}", text(&field["path"]), show(&field["old"]), show(&field["new"]))).collect()
}

fn names(runs: &[Run]) -> Vec<&str> {
    let mut names: Vec<_> = runs.iter().map(|run| run.name.as_str()).collect();
    names.sort();
    names
}

fn deployment() -> Value {
    let pod = json!({"metadata": {"labels": {"app": "a"}}, "spec": {"containers": [{"name": "main", "image": "one"}]}});
    json!({"spec": {"selector": {"matchLabels": {"app": "a"}}, "template": pod}})
}
