use std::path::{Path, PathBuf};

use anyhow::Result;
use tokio::sync::watch;
use wopf_loader::Loader;
use wopf_runtime::{Loaded, ShardCount};
use wopf_server::LeaseName;

use crate::{
    flags::Connection,
    hosting::{Hosting, named},
};

#[derive(clap::Args)]
pub struct Arguments {
    /// The plugins. NAME, unique in the cluster, names a plugin's finalizer and state; by default it is the plugin's own
    #[arg(value_name = "[NAME=]FILE", required = true)]
    plugins: Vec<String>,
    /// Run the plugins only while holding this Lease, so that other replicas can stand by [default: wopf-<first plugin>,
    /// in the context's namespace]
    #[arg(long, value_name = "NAMESPACE/NAME", require_equals = true)]
    lease: Option<Option<String>>,
    /// Divide the objects of the plugin NAME into N shards, which the replicas with this Lease share
    #[arg(long, value_name = "NAME=N", value_parser = named::<ShardCount>, requires = "lease")]
    shards: Vec<(String, ShardCount)>,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    hosting: Hosting,
}

impl Arguments {
    pub async fn run(mut self) -> Result<()> {
        self.hosting.shards = self.shards;
        let files: Vec<_> = self.plugins.iter().map(|argument| split_name(argument)).collect();
        let listener = self.hosting.endpoints.bind().await?;
        let plugins = self.hosting.load(&Loader::new(&self.hosting.settings())?, &files).await?;
        let plugins: Vec<_> = plugins.into_iter().map(Loaded::without_crds).collect();
        let cluster = self.connection.connect().await?;
        let lease = self.lease.map(|given| {
            let full_name = given.unwrap_or_else(|| format!("wopf-{}", plugins[0].plan.name));
            let (namespace, name) = full_name.split_once('/').unwrap_or((cluster.default_namespace(), &full_name));
            LeaseName { namespace: namespace.to_owned(), name: name.to_owned() }
        });
        let Hosting { webhook_url, webhooks, .. } = &self.hosting;
        let webhooks =
            webhook_url.as_ref().map(|url| webhooks.at_url(url, lease.as_ref(), cluster.default_namespace()));
        self.hosting
            .host(listener, cluster, lease, webhooks.transpose()?, watch::channel(plugins).1, std::future::pending())
            .await
    }
}

/// A path may hold a `=` too.
pub fn split_name(argument: &str) -> (Option<String>, PathBuf) {
    match argument.split_once('=') {
        Some((name, file)) if !name.contains('/') && !Path::new(argument).exists() => {
            (Some(name.to_owned()), file.into())
        }
        _ => (None, argument.into()),
    }
}
