//! Plugins on a control plane of their own. The user's kubeconfig is never read.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use serde_json::Value;
use tokio::sync::mpsc;
use wopf_cluster::{Cluster, Target, WatchKey};
use wopf_contract::{CallError, Kind, PatchType, Request, Verb};
use wopf_control_plane::ControlPlane;
use wopf_decisions::{Digest, Seen, scheduler::TableId, text};

use super::build::build;
use crate::{files, hosting::Hosting, plugins};

/// How long a new CRD may take to be served.
const ESTABLISHING: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Arguments {
    /// The plugins' crates. The YAML files in each one's samples folder are applied, in the order of their names
    #[arg(value_name = "DIR", required = true)]
    directories: Vec<PathBuf>,
    #[command(flatten)]
    hosting: Hosting,
}

impl Arguments {
    pub async fn run(self) -> Result<()> {
        let listener = self.hosting.endpoints.bind().await?;
        let files =
            self.directories.iter().map(|directory| Ok((None, build(directory)?))).collect::<Result<Vec<_>>>()?;
        let samples = self.directories.iter().map(|directory| samples(directory)).collect::<Result<Vec<_>>>()?.concat();
        tracing::info!("starting a local control plane");
        let plane = tokio::task::spawn_blocking(ControlPlane::start);
        let (plugins, plane) = (self.hosting.load(&plugins::sandbox()?, &files).await?, plane.await??);

        let cluster = Cluster::connect(&Target { kubeconfig: Some(plane.kubeconfig()), context: None }).await?;
        let crds: Vec<_> = plugins.iter().flat_map(|plugin| plugin.plan.manifest.crds.clone()).collect();
        for crd in &crds {
            apply(&cluster, crd).await.context("cannot install a CRD")?;
        }
        let kinds: Vec<_> = crds.iter().filter_map(stored_kind).collect();
        for kind in &kinds {
            once_served(|| cluster.resolve(kind)).await?;
        }
        let named = plugins.iter().flat_map(|plugin| &plugin.plan.manifest.handlers).flat_map(|handler| &handler.kinds);
        let example =
            kinds.iter().chain(named).find(|kind| !kind.is_all()).map_or("Namespace", |kind| &kind.kind).to_owned();
        super::print(&invitation(&plane, &example))?;

        let apply_samples = async {
            for (file, sample) in &samples {
                let object =
                    apply(&cluster, sample).await.with_context(|| format!("cannot apply {}", file.display()))?;
                tracing::info!(%object, "applied a sample");
            }
            Ok(())
        };
        let beside = async { tokio::try_join!(show_statuses(&cluster, kinds), apply_samples).map(drop) };
        self.hosting.host((cluster.clone(), None), tokio::sync::watch::channel(plugins).1, listener, beside).await
    }
}

fn samples(directory: &Path) -> Result<Vec<(PathBuf, Value)>> {
    let entries = fs::read_dir(directory.join("samples")).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut paths: Vec<_> = entries
        .filter(|path| path.extension().is_some_and(|end| end == "yaml" || end == "yml" || end == "json"))
        .collect();
    paths.sort();
    let mut samples = Vec::new();
    for path in paths {
        samples.extend(files::documents(&path)?.into_iter().map(|document| (path.clone(), document)));
    }
    Ok(samples)
}

fn stored_kind(crd: &Value) -> Option<Kind> {
    let spec = &crd["spec"];
    let version = spec["versions"].as_array()?.iter().find(|version| version["storage"] == true)?;
    Some(Kind::new(
        format!("{}/{}", spec["group"].as_str()?, version["name"].as_str()?),
        spec["names"]["kind"].as_str()?,
    ))
}

async fn once_served<T, F: Future<Output = Result<T, CallError>>>(request: impl Fn() -> F) -> Result<T> {
    let began = Instant::now();
    loop {
        match request().await {
            Err(error) if error.is(CallError::UNKNOWN_KIND) && began.elapsed() < ESTABLISHING => {
                tokio::time::sleep(Duration::from_millis(100)).await
            }
            result => return Ok(result?),
        }
    }
}

async fn apply(cluster: &Cluster, object: &Value) -> Result<wopf_contract::ObjectRef> {
    let text = |pointer| {
        object.pointer(pointer).and_then(Value::as_str).with_context(|| format!("a document lacks {pointer}"))
    };
    let kind = Kind::new(text("/apiVersion")?, text("/kind")?);
    let mut request = Request::new(
        Verb::Patch,
        kind,
        Some(text("/metadata/namespace").unwrap_or("default")),
        Some(text("/metadata/name")?),
    );
    (request.patch_type, request.force, request.field_manager) = (PatchType::Apply, true, Some("wopf-dev".to_owned()));
    Ok(once_served(|| cluster.object(&request, Some(object.to_string()))).await?.reference(&request.kind))
}

fn invitation(plane: &ControlPlane, kind: &str) -> String {
    let quoted = |path: &Path| match path.display().to_string() {
        plain if plain.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c)) => plain,
        odd => format!("'{}'", odd.replace('\'', r"'\''")),
    };
    let kubectl = plane.programs.kubectl.as_deref().map_or("kubectl".to_owned(), quoted);
    format!(
        "\nA local control plane is running. It has no nodes, so Pods never start. Ctrl-C removes it.\nIn another terminal:\n\n  \
         export KUBECONFIG={}\n  {kubectl} get {} --all-namespaces\n\n",
        quoted(&plane.kubeconfig()),
        kind.to_lowercase()
    )
}

/// Logs each change to the status of the plugins' custom resources.
async fn show_statuses(cluster: &Cluster, kinds: Vec<Kind>) -> Result<()> {
    let (sender, mut receiver) = mpsc::channel(16);
    let watch = |kind| {
        cluster.watch(
            WatchKey { kind, namespace: None, cluster_scoped: true, whole: true },
            TableId::NONE,
            sender.clone(),
        )
    };
    let _subscriptions: Vec<_> = kinds.into_iter().map(watch).collect();
    let mut shown = BTreeMap::new();
    while let Some((_, seen)) = receiver.recv().await {
        match &seen {
            Seen::Listed(object) | Seen::Changed(object) => {
                let Some(status) = object.field(&["status"]) else { continue };
                if shown.insert(object.uid(), Digest::of([status])) != Some(Digest::of([status])) {
                    let kind = Kind::new("", object.field(&["kind"]).unwrap_or_default().trim_matches('"'));
                    tracing::info!("{} has the status {}", object.reference(&kind), text::shorten(status, 400));
                }
            }
            Seen::Deleted(object) => drop(shown.remove(&object.uid())),
            _ => {}
        }
    }
    Ok(())
}
