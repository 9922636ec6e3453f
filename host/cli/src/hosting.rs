//! The flags that `run` and `dev` share, and how they become a server.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use tokio::sync::watch;
use wopf_cluster::Cluster;
use wopf_loader::Loader;
use wopf_runtime::{AllowedHost, KopfPrefix, Loaded, Settings, ShardCount};
use wopf_server::{LeaseName, PluginList, Reach, RecordingPlace, Server, endpoints::Listener};

use crate::flags::{Endpoints, Limits, WebhookFlags, WebhookUrl};

#[derive(clap::Args)]
pub struct Hosting {
    /// The config of the plugin NAME
    #[arg(long, value_name = "NAME=YAML_FILE", value_parser = named::<PathBuf>)]
    config: Vec<(String, PathBuf)>,
    /// Let the plugin NAME make HTTP requests to HOST, which may be a glob, or with tcp://HOST:PORT open connections.
    /// Append ,ca=PEM_FILE to trust a private CA, and ,rate=N for at most N requests or connections a second
    #[arg(long, value_name = "NAME=HOST[:PORT]", value_parser = named::<AllowedHost>)]
    allow_host: Vec<(String, AllowedHost)>,
    /// Let the plugin NAME get ServiceAccount tokens for this audience; may be repeated
    #[arg(long, value_name = "NAME=AUDIENCE", value_parser = named::<String>)]
    token_audience: Vec<(String, String)>,
    /// The ServiceAccount that those tokens are of [default: wopf-<NAME>, in the context's namespace]
    #[arg(long, value_name = "NAME=[NAMESPACE/]ACCOUNT", value_parser = named::<String>)]
    token_account: Vec<(String, String)>,
    /// Have the plugin NAME carry on from what a Kopf operator has stored, under this prefix [default: kopf.zalando.org]
    #[arg(long, value_name = "NAME[=PREFIX]", value_parser = kopf_of)]
    take_over_kopf: Vec<(String, KopfPrefix)>,
    /// Set by `run`, which alone has a Lease.
    #[arg(skip)]
    pub shards: Vec<(String, ShardCount)>,
    /// Keep each failed call in this folder, with all of its inputs, for `wopf replay`
    #[arg(long, value_name = "DIR")]
    record: Option<PathBuf>,
    /// Have those recordings keep Secrets' values, tokens, random bytes and payloads
    #[arg(long, requires = "record")]
    record_secrets: bool,
    /// Watch this namespace in place of all; may be repeated
    #[arg(short, long)]
    pub namespace: Vec<String>,
    /// Serve the plugins' webhooks here, and register them with the kubeconfig's rights
    #[arg(long, value_name = "https://HOST:PORT")]
    pub webhook_url: Option<WebhookUrl>,
    #[command(flatten)]
    pub webhooks: WebhookFlags,
    #[command(flatten)]
    pub endpoints: Endpoints,
    #[command(flatten)]
    limits: Limits,
}

pub fn named<T: std::str::FromStr<Err: ToString>>(text: &str) -> Result<(String, T), String> {
    let (name, value) = text.split_once('=').ok_or("it must start with the plugin's name and =")?;
    Ok((name.to_owned(), value.parse().map_err(|error: T::Err| error.to_string())?))
}

fn kopf_of(text: &str) -> Result<(String, KopfPrefix), String> {
    let (name, prefix) = text.split_once('=').map_or((text, None), |(name, prefix)| (name, Some(prefix)));
    Ok((name.to_owned(), KopfPrefix::new(prefix)?))
}

/// Fails for a kind that the cluster serves and cannot watch.
pub async fn check_kinds(plugins: &[Loaded], cluster: &Cluster) -> Result<()> {
    for plugin in plugins {
        plugin.check_kinds(cluster).await.with_context(|| format!("cannot run {}", plugin.plan.name))?;
    }
    Ok(())
}

impl Hosting {
    pub fn settings(&self) -> Settings {
        self.limits.settings()
    }

    pub fn config_files(&self) -> impl Iterator<Item = PathBuf> {
        self.config.iter().map(|(_, file)| file.clone())
    }

    /// Every plugin is loaded and checked before any starts.
    pub async fn load(&self, loader: &Loader, files: &[(Option<String>, PathBuf)]) -> Result<Vec<Loaded>> {
        let settings = self.limits.settings();
        let mut plugins = Vec::<Loaded>::new();
        for (name, file) in files {
            let plugin = loader.describe_file(file, &settings).await?;
            let name = name.clone().unwrap_or_else(|| plugin.name.clone());
            ensure!(
                plugins.iter().all(|other| other.plan.name != name),
                "two plugins are named {name}; name one with NAME=FILE"
            );
            let mut configs = self.config.iter().filter(|(of, _)| *of == name).map(|(_, config)| config.as_path());
            let config = configs.next();
            ensure!(configs.next().is_none(), "--config is given twice for {name}");
            let mut prefixes =
                self.take_over_kopf.iter().filter(|(of, _)| *of == name).map(|(_, prefix)| prefix.clone());
            let kopf = prefixes.next();
            ensure!(prefixes.next().is_none(), "--take-over-kopf is given twice for {name}");
            ensure!(
                self.shards.iter().filter(|(of, _)| *of == name).count() <= 1,
                "--shards is given twice for {name}"
            );
            plugins.push(loader.configure_file(plugin, file, &name, config, &settings).await?.taking_over_kopf(kopf));
        }
        let names: Vec<_> = plugins.iter().map(|plugin| plugin.plan.name.as_str()).collect();
        let mut mentioned = (self.config.iter().map(|(name, _)| name))
            .chain(self.allow_host.iter().map(|(name, _)| name))
            .chain(self.shards.iter().map(|(name, _)| name))
            .chain(self.take_over_kopf.iter().map(|(name, _)| name))
            .chain(self.token_audience.iter().chain(&self.token_account).map(|(name, _)| name));
        if let Some(unknown) = mentioned.find(|name| !names.contains(&name.as_str())) {
            bail!("a flag names the plugin {unknown}, but the plugins are: {}", names.join(", "));
        }
        Ok(plugins)
    }

    /// Runs the latest `plugins`, while this host holds the Lease if there is one, until a signal or the end of `beside`.
    pub async fn host(
        &self,
        listener: Listener,
        cluster: Cluster,
        lease: Option<LeaseName>,
        webhooks: Option<wopf_webhooks::Options>,
        plugins: watch::Receiver<Vec<Loaded>>,
        beside: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        if let Some(folder) = &self.record {
            let writable = std::fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
            writable.with_context(|| format!("cannot keep recordings in {}", folder.display()))?;
        }
        let first = plugins.borrow().clone();
        check_kinds(&first, &cluster).await?;
        drop(first);
        let server = Server::new(listener, cluster.clone(), lease, self.limits.settings(), webhooks)?;
        tracing::info!(address = %server.address(), server = cluster.server(), "starting");
        let reach = Reach {
            namespaces: self.namespace.clone(),
            allowed_hosts: self.allow_host.clone(),
            token_audiences: self.token_audience.clone(),
            token_accounts: self.token_account.clone(),
            shards: self.shards.clone(),
            recording: self.record.clone().map(|folder| RecordingPlace { folder, keeps_secrets: self.record_secrets }),
        };
        let source = PluginList::new(server.replica(), reach, plugins);
        server.run(source, beside).await
    }
}
