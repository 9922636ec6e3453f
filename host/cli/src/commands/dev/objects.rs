//! What `wopf dev` puts in the cluster, and shows of it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use serde_json::Value;
use tokio::sync::{mpsc, watch};
use wopf_cluster::{Cluster, Detail, WatchKey};
use wopf_contract::{CallError, Kind, ObjectRef, PatchType, Request, Verb, versions::storage_kind};
use wopf_loader::files;
use wopf_object::{Digest, WatchEvent, text};
use wopf_runtime::Loaded;
use wopf_webhooks::Destination;

use crate::commands::crds::crds_of;

/// How long a new CRD may take to be served.
const ESTABLISHING: Duration = Duration::from_secs(30);

pub fn custom_kinds(plugins: &[Loaded]) -> Vec<Kind> {
    plugins.iter().flat_map(|plugin| &plugin.plan.manifest.crds).filter_map(storage_kind).collect()
}

/// `destination` is where their conversions are sent.
pub async fn install_crds(cluster: &Cluster, plugins: &[Loaded], destination: &Destination) -> Result<()> {
    for plugin in plugins {
        for crd in crds_of(&plugin.plan, destination)? {
            apply(cluster, &crd, "").await.context("cannot install a CRD")?;
        }
    }
    let began = Instant::now();
    for kind in custom_kinds(plugins) {
        while let Err(error) = cluster.resolve(&kind).await {
            // A new API group is listed a moment before it answers.
            let is_coming = error.is(CallError::UNKNOWN_KIND) || error.is(CallError::UNREACHABLE);
            anyhow::ensure!(is_coming && began.elapsed() < ESTABLISHING, error);
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
    Ok(())
}

/// The documents that were applied. One is applied again only when it is edited, so that a save undoes no experiment.
#[derive(Default)]
pub struct Samples(BTreeMap<PathBuf, BTreeSet<Digest>>);

impl Samples {
    pub async fn apply(&mut self, cluster: &Cluster, directory: &Path, namespace: &str) -> Result<()> {
        let entries = fs::read_dir(directory.join("samples")).into_iter().flatten().flatten().map(|entry| entry.path());
        let is_sample =
            |path: &PathBuf| path.extension().is_some_and(|end| end == "yaml" || end == "yml" || end == "json");
        for path in entries.filter(is_sample).collect::<BTreeSet<_>>() {
            let (documents, applied) = (files::objects(&path)?, self.0.entry(path.clone()).or_default());
            let digests: Vec<_> = documents.iter().map(|(_, document)| Digest::of([document.to_string()])).collect();
            applied.retain(|digest| digests.contains(digest));
            for ((place, document), digest) in documents.iter().zip(digests) {
                if !applied.contains(&digest) {
                    let failed = || format!("cannot apply the object at {place} of {}", path.display());
                    let object = apply(cluster, document, namespace).await.with_context(failed)?;
                    tracing::info!(%object, "applied a sample");
                    applied.insert(digest);
                }
            }
        }
        Ok(())
    }
}

async fn apply(cluster: &Cluster, object: &Value, namespace: &str) -> Result<ObjectRef> {
    let text = |pointer: &str| {
        object
            .pointer(pointer)
            .and_then(Value::as_str)
            .with_context(|| format!("it lacks {}", pointer[1..].replace('/', ".")))
    };
    let (kind, name) = (Kind::new(text("/apiVersion")?, text("/kind")?), text("/metadata/name")?);
    let mut request =
        Request::new(Verb::Patch, kind, Some(text("/metadata/namespace").unwrap_or(namespace)), Some(name));
    request.patch_type = PatchType::Apply;
    request.force = true;
    request.field_manager = Some("wopf-dev".to_owned());
    Ok(cluster.object(&request, Some(object.to_string())).await?.reference(&request.kind))
}

/// Logs each change to the status of the plugins' custom resources.
pub async fn show_statuses(cluster: &Cluster, mut plugins: watch::Receiver<Vec<Loaded>>, namespace: Option<&String>) {
    let (sender, mut receiver) = mpsc::channel(16);
    let mut watched = BTreeMap::new();
    let mut shown = BTreeMap::new();
    plugins.mark_changed();
    loop {
        let event = tokio::select! {
            Some((_, event)) = receiver.recv() => event,
            Ok(()) = plugins.changed() => {
                for kind in custom_kinds(&plugins.borrow()) {
                    let key = WatchKey { kind: kind.clone(), namespace: namespace.cloned(), cluster_scoped: true, detail: Detail::Whole };
                    watched.entry(kind).or_insert_with(|| cluster.watch(key, sender.clone()));
                }
                continue;
            }
        };
        match &event {
            WatchEvent::Listed(object) | WatchEvent::Added(object) | WatchEvent::Changed(object) => {
                let Some(status) = object.field(&["status"]) else { continue };
                if shown.insert(object.uid(), Digest::of([status])) != Some(Digest::of([status])) {
                    let kind = Kind::new("", object.field(&["kind"]).unwrap_or_default().trim_matches('"'));
                    tracing::info!("{} has the status {}", object.reference(&kind), text::shorten(status, 400));
                }
            }
            WatchEvent::Deleted(object) => drop(shown.remove(&object.uid())),
            _ => {}
        }
    }
}
