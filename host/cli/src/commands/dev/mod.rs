//! Plugins that are rebuilt and reloaded on each save. The user's kubeconfig is read only when a flag asks for that.

mod objects;
mod sources;

use std::{
    io::Read,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::Result;
use serde_json::json;
use tokio::{sync::watch, task::spawn_blocking};
use wopf_cluster::{Cluster, Target};
use wopf_control_plane::ControlPlane;
use wopf_loader::Loader;
use wopf_runtime::Loaded;
use wopf_webhooks::{Destination, Options};

use self::sources::Sources;
use super::build::{Purpose, build};
use super::output;
use crate::flags::{Connection, WebhookUrl, usual_destination};
use crate::hosting::{Hosting, check_kinds};

#[derive(clap::Args)]
pub struct Arguments {
    /// The plugins' crates or Python projects. The YAML files in each one's samples folder are applied, in the order of their names
    #[arg(value_name = "DIR", required = true)]
    directories: Vec<PathBuf>,
    /// Use the cluster of the current kubeconfig in place of a local control plane, as --kubeconfig and --context do too.
    /// The CRDs and samples are applied there, and stay
    #[arg(long)]
    current_cluster: bool,
    /// Apply no samples
    #[arg(long)]
    no_samples: bool,
    /// For tests: no samples and no reloads. Print where kubectl and the kubeconfig are as a line of JSON, and end when
    /// stdin does
    #[arg(long, conflicts_with_all = ["current_cluster", "kubeconfig", "context"])]
    test: bool,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    hosting: Hosting,
}

impl Arguments {
    pub async fn run(self) -> Result<()> {
        let (listener, loader) = (self.hosting.endpoints.bind().await?, Loader::new(&self.hosting.settings())?);
        let sources = Sources::new(self.directories.iter().cloned().chain(self.hosting.config_files()).collect());
        let plugins = self.build(&loader).await?;
        let (cluster, plane) = if self.current_cluster || self.connection.is_named() {
            (self.connection.connect().await?, None)
        } else {
            tracing::info!("starting a local control plane");
            let plane = spawn_blocking(ControlPlane::start).await??;
            (Cluster::connect(&Target { kubeconfig: Some(plane.kubeconfig()), context: None }).await?, Some(plane))
        };
        let url = self.hosting.webhook_url.clone().or_else(|| plane.as_ref().map(|_| WebhookUrl::on_loopback()));
        let webhooks = url.map(|url| self.hosting.webhooks.at_url(&url, None, cluster.default_namespace()));
        let webhooks = webhooks.transpose()?.map(|options| Options { is_temporary: true, ..options });
        let destination = webhooks.as_ref().map_or_else(usual_destination, |options| options.destination.clone());
        objects::install_crds(&cluster, &plugins, &destination).await?;
        let greeting = plane.as_ref().map(|plane| match self.test {
            true => format!("{}\n", json!({"kubeconfig": plane.kubeconfig(), "kubectl": plane.programs.kubectl})),
            false => invitation(plane, &plugins),
        });
        let (latest, running) = watch::channel(plugins);
        let beside = async {
            await_webhooks(&latest).await;
            output::print(&greeting.unwrap_or_default())?;
            match self.test {
                true => Ok(spawn_blocking(|| std::io::stdin().read_to_end(&mut Vec::new())).await?.map(drop)?),
                false => self.follow(&cluster, &loader, &destination, sources, latest).await,
            }
        };
        self.hosting.host(listener, cluster.clone(), None, webhooks, running, beside).await
    }

    async fn build(&self, loader: &Loader) -> Result<Vec<Loaded>> {
        let mut files = Vec::new();
        for directory in self.directories.clone() {
            files.push((None, spawn_blocking(move || build(&directory, Purpose::Development)).await??));
        }
        tracing::info!("compiling to native code, unless that is cached");
        self.hosting.load(loader, &files).await
    }

    async fn follow(
        &self,
        cluster: &Cluster,
        loader: &Loader,
        destination: &Destination,
        mut sources: Sources,
        latest: watch::Sender<Vec<Loaded>>,
    ) -> Result<()> {
        let namespace = self.hosting.namespace.first().map_or(cluster.default_namespace(), String::as_str);
        let mut samples = objects::Samples::default();
        let reload = async {
            loop {
                for directory in self.directories.iter().filter(|_| !self.no_samples) {
                    samples
                        .apply(cluster, directory, namespace)
                        .await
                        .unwrap_or_else(|error| tracing::error!("{error:#}"));
                }
                sources.saved().await;
                tracing::info!("a file has changed; building");
                let began = Instant::now();
                let rebuild = async {
                    let plugins = self.build(loader).await?;
                    check_kinds(&plugins, cluster).await?;
                    objects::install_crds(cluster, &plugins, destination).await.map(|()| latest.send_replace(plugins))
                };
                match rebuild.await {
                    Ok(_) => tracing::info!("reloaded in {:.1?}", began.elapsed()),
                    Err(error) => tracing::error!("{error:#}; the last good version keeps running"),
                }
                await_webhooks(&latest).await;
            }
        };
        tokio::join!(reload, objects::show_statuses(cluster, latest.subscribe(), self.hosting.namespace.first())).0
    }
}

/// Gives the API server a moment to take in changed configurations, since nothing shows when it has.
async fn await_webhooks(plugins: &watch::Sender<Vec<Loaded>>) {
    if plugins.borrow().iter().any(|plugin| !plugin.plan.webhooks.is_empty()) {
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

fn invitation(plane: &ControlPlane, plugins: &[Loaded]) -> String {
    let named =
        plugins.iter().flat_map(|plugin| &plugin.plan.manifest.handlers).flat_map(|handler| handler.kinds.clone());
    let kind = objects::custom_kinds(plugins).into_iter().chain(named).find(|kind| !kind.is_all());
    let quoted = |path: &Path| match path.display().to_string() {
        plain if plain.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c)) => plain,
        odd => format!("'{}'", odd.replace('\'', r"'\''")),
    };
    format!(
        "\nA local control plane is running. It has no nodes, so Pods never start. Ctrl-C removes it.\nIn another terminal:\n\n  \
         export KUBECONFIG={}\n  {} get {} --all-namespaces\n\n",
        quoted(&plane.kubeconfig()),
        plane.programs.kubectl.as_deref().map_or("kubectl".to_owned(), quoted),
        kind.map_or("configmap".to_owned(), |kind| kind.kind.to_lowercase())
    )
}
