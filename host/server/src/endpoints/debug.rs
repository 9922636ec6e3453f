//! The routes under `/debug`.

use std::collections::BTreeMap;

use hyper::{StatusCode, Uri};
use serde::{Deserialize, Serialize};
use wopf_runtime::{PluginReport, Runtime};

use super::{
    Allocator,
    process::Process,
    reply::{Reply, json, ok, plain},
};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct MemoryReport {
    pub process: Process,
    pub unaccounted: Unaccounted,
    pub plugins: Vec<PluginReport>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Unaccounted {
    /// The heap that no plugin is charged for: connections, linked modules, and the host's own tables.
    pub heap: usize,
    /// Resident memory that is neither mapped files, the allocator's nor charged to instances: mostly stacks.
    pub resident: usize,
}

pub async fn answer(runtime: &Runtime, allocator: &'static dyn Allocator, uri: &Uri) -> Reply {
    match uri.path() {
        "/debug/memory" => json(&memory(runtime, allocator).await),
        "/debug/explain" => {
            let query: BTreeMap<_, _> = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).collect();
            let [kind, namespace, name] =
                ["kind", "namespace", "name"].map(|key| query.get(key).map_or("", |value| value));
            match runtime.explain(kind, namespace, name).await {
                Ok(explanations) => json(&explanations),
                Err(error) => plain(StatusCode::NOT_FOUND, error.message),
            }
        }
        "/debug/pprof/heap" => {
            match tokio::task::spawn_blocking(|| allocator.profile()).await.unwrap_or_else(|error| Err(error.into())) {
                Ok(profile) => ok("application/octet-stream", profile),
                Err(error) => plain(StatusCode::NOT_FOUND, format!("{error:#}")),
            }
        }
        _ => plain(StatusCode::NOT_FOUND, "try /debug/memory, /debug/explain or /debug/pprof/heap"),
    }
}

/// `path` is `PLUGIN` for the list, or `PLUGIN/FILE`.
pub async fn recordings(runtime: &Runtime, path: &str) -> Reply {
    let (plugin, file) = path.split_once('/').map_or((path, None), |(plugin, file)| (plugin, Some(file.to_owned())));
    let Some(recordings) = runtime.recordings_of(plugin) else {
        let why = format!(
            "no plugin {plugin} records its failures in this replica; set spec.recordFailures, and ask the active one"
        );
        return plain(StatusCode::NOT_FOUND, why);
    };
    let read = move || match file {
        Some(file) => recordings.read(&file).map(|content| ok("application/json", content)),
        None => recordings.list().map(|list| json(&list)),
    };
    let reply = tokio::task::spawn_blocking(read).await.unwrap_or_else(|error| Err(error.into()));
    reply.unwrap_or_else(|error| plain(StatusCode::NOT_FOUND, format!("cannot read the recording: {error}")))
}

async fn memory(runtime: &Runtime, allocator: &'static dyn Allocator) -> MemoryReport {
    let (process, plugins) = (Process::now(allocator).with_mappings(), runtime.report().await);
    let all: usize = plugins.iter().map(|plugin| plugin.survey.bytes.total()).sum();
    let instances: usize = plugins.iter().map(|plugin| plugin.survey.bytes.instances).sum();
    let unaccounted = Unaccounted {
        heap: process.heap.saturating_sub(all - instances),
        resident: process.resident.saturating_sub(process.mapped_files + process.allocator_resident + instances),
    };
    MemoryReport { process, unaccounted, plugins }
}
