//! Finishes Workflows that have no steps, with the same status as plugins/workflow. It follows kube.rs's
//! guide to optimisation: typed objects, paged lists, no `managedFields` in the cache, and bounded concurrency. The input
//! stays in the cache, since the whole operator would pass it to Jobs.

use std::{sync::Arc, time::Duration};

use futures_util::StreamExt;
use jiff::Timestamp;
use kube::{
    Api, Client, CustomResource, ResourceExt,
    api::{Patch, PatchParams},
    runtime::{
        Controller, WatchStreamExt,
        controller::{Action, Config},
        reflector, watcher,
    },
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::runtime::Builder;

#[derive(Clone, Debug, CustomResource, Serialize, Deserialize)]
#[kube(
    group = "examples.wopf.dev",
    version = "v1",
    kind = "Workflow",
    namespaced,
    status = "Status",
    schema = "disabled"
)]
struct Spec {
    #[serde(default)]
    input: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Status {
    phase: String,
    completed_steps: i32,
    message: String,
    started_at: Option<Timestamp>,
    finished_at: Option<Timestamp>,
}

async fn reconcile(workflow: Arc<Workflow>, client: Arc<Client>) -> kube::Result<Action> {
    if workflow.status.is_none() {
        let (now, message) = (Some(Timestamp::now()), "all steps are complete".to_owned());
        let status =
            Status { phase: "Succeeded".to_owned(), completed_steps: 0, message, started_at: now, finished_at: now };
        let api = Api::<Workflow>::namespaced((*client).clone(), &workflow.namespace().unwrap_or_default());
        api.patch_status(&workflow.name_any(), &PatchParams::default(), &Patch::Merge(json!({"status": status})))
            .await?;
    }
    Ok(Action::await_change())
}

/// By default this is `#[tokio::main]`, as in kube's examples.
fn main() -> anyhow::Result<()> {
    let one_thread = std::env::args().any(|argument| argument == "--one-thread");
    let mut runtime = if one_thread { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    runtime.enable_all().build()?.block_on(run())
}

async fn run() -> anyhow::Result<()> {
    tracing_subscriber::fmt().init();
    let client = Client::try_default().await?;
    let (cache, writer) = reflector::store();
    let workflows = watcher(Api::<Workflow>::all(client.clone()), watcher::Config::default())
        .default_backoff()
        .modify(|workflow| workflow.metadata.managed_fields = None)
        .reflect(writer)
        .applied_objects();
    let listed = cache.clone();
    tokio::spawn(async move { listed.wait_until_ready().await.map(|()| tracing::info!("ready")) });
    Controller::for_stream(workflows, cache)
        .with_config(Config::default().concurrency(32))
        .run(reconcile, |_, _, _| Action::requeue(Duration::from_secs(1)), Arc::new(client))
        .for_each(|result| async { result.err().into_iter().for_each(|error| tracing::warn!("{error}")) })
        .await;
    Ok(())
}
