//! Loading plugins from files, and hosting them until a signal comes: what `run` and `dev` share.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use wopf_cluster::Cluster;
use wopf_decisions::text;
use wopf_runtime::{AllowedHost, Deployment, Described, Loaded, Readiness, Runtime, Settings};
use wopf_sandbox::{Compiler, MAX_MODULE_BYTES, Sandbox};

use crate::{endpoints, files, limits::Limits, signals::Signals};

#[derive(clap::Args)]
pub struct Hosting {
    /// The config of the plugin NAME
    #[arg(long, value_name = "NAME=YAML_FILE", value_parser = named::<PathBuf>)]
    config: Vec<(String, PathBuf)>,
    /// Let the plugin NAME make HTTP requests to HOST, which may be a glob. Append ,ca=PEM_FILE to trust a private CA, and
    /// ,rate=N for at most N requests a second
    #[arg(long, value_name = "NAME=HOST[:PORT]", value_parser = named::<AllowedHost>)]
    allow_host: Vec<(String, AllowedHost)>,
    /// Watch this namespace in place of all; may be repeated
    #[arg(short, long)]
    namespace: Vec<String>,
    #[command(flatten)]
    pub endpoints: endpoints::Options,
    #[command(flatten)]
    limits: Limits,
}

fn named<T: std::str::FromStr<Err: ToString>>(text: &str) -> Result<(String, T), String> {
    let (name, value) = text.split_once('=').ok_or("it must start with the plugin's name and =")?;
    Ok((name.to_owned(), value.parse().map_err(|error: T::Err| error.to_string())?))
}

pub fn sandbox() -> Result<Sandbox> {
    // On Linux this path still leads to the running program after its file was replaced.
    let program =
        Some(PathBuf::from("/proc/self/exe")).filter(|path| path.exists()).map_or_else(std::env::current_exe, Ok)?;
    Ok(Sandbox::new(
        wopf_control_plane::cache_directory()?.join("modules"),
        Compiler { program, arguments: vec!["compile-module".into()] },
    )?)
}

pub async fn describe(sandbox: &Sandbox, file: &Path, settings: &Settings) -> Result<Described> {
    Described::new(sandbox, &files::read(file, MAX_MODULE_BYTES)?, settings).await.with_context(|| cannot_load(file))
}

pub async fn configure(
    plugin: Described,
    file: &Path,
    name: &str,
    config: Option<&Path>,
    settings: &Settings,
) -> Result<Loaded> {
    let with = config.map(|config| format!(" with {}", config.display())).unwrap_or_default();
    plugin.configure(name, &files::config(config)?, settings).await.with_context(|| cannot_load(file) + &with)
}

fn cannot_load(file: &Path) -> String {
    format!("cannot load {}", file.display())
}

impl Hosting {
    /// Every plugin is loaded and checked before any starts.
    pub async fn load(&self, files: &[(Option<String>, PathBuf)]) -> Result<Vec<Loaded>> {
        let (sandbox, settings, mut plugins) = (sandbox()?, self.limits.settings(), Vec::<Loaded>::new());
        for (name, file) in files {
            let plugin = describe(&sandbox, file, &settings).await?;
            let name = name.clone().unwrap_or_else(|| plugin.name.clone());
            ensure!(
                plugins.iter().all(|other| other.plan.name != name),
                "two plugins are named {name}; name one with NAME=FILE"
            );
            let mut configs = self.config.iter().filter(|(of, _)| *of == name).map(|(_, config)| config.as_path());
            let config = configs.next();
            ensure!(configs.next().is_none(), "--config is given twice for {name}");
            plugins.push(configure(plugin, file, &name, config, &settings).await?);
        }
        let names: Vec<_> = plugins.iter().map(|plugin| plugin.plan.name.as_str()).collect();
        let mut mentioned =
            self.config.iter().map(|(name, _)| name).chain(self.allow_host.iter().map(|(name, _)| name));
        if let Some(unknown) = mentioned.find(|name| !names.contains(&name.as_str())) {
            bail!("a flag names the plugin {unknown}, but the plugins are: {}", names.join(", "));
        }
        Ok(plugins)
    }

    /// Runs the plugins, and `beside` with them, until SIGTERM, Ctrl-C or an error of `beside`.
    pub async fn host(
        &self,
        cluster: Cluster,
        plugins: Vec<Loaded>,
        listener: endpoints::Bound,
        beside: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let (mut signals, settings) = (Signals::new()?, self.limits.settings());
        tracing::info!(address = %listener.address()?, server = cluster.server(), "starting");
        let runtime = Runtime::new(&settings);
        let mut running = Vec::new();
        for plugin in plugins {
            let allowed =
                self.allow_host.iter().filter(|(name, _)| *name == plugin.plan.name).map(|(_, host)| host.clone());
            let deployment = Deployment {
                cluster: cluster.clone(),
                settings,
                namespaces: self.namespace.clone(),
                allowed_hosts: allowed.collect(),
            };
            running.push(runtime.start(plugin, deployment).map_err(|error| anyhow!(error))?);
        }
        let plugins: Vec<_> = running.iter().map(|plugin| (plugin.name.clone(), plugin.readiness.clone())).collect();
        let waiting = |(name, readiness): &(String, tokio::sync::watch::Receiver<Readiness>)| match &*readiness.borrow()
        {
            Readiness::Waiting(what) => Some(format!("{name}: {}", text::one_line(what))),
            Readiness::Ready => None,
        };
        tokio::spawn(listener.serve(runtime, move || plugins.iter().filter_map(waiting).collect()));

        let result = tokio::select! {
            () = signals.next() => Ok(()),
            Err(error) = beside => Err(error),
        };
        tracing::info!("stopping");
        let stopped: tokio::task::JoinSet<()> = running.into_iter().map(|plugin| plugin.stop()).collect();
        tokio::select! {
            _ = stopped.join_all() => tracing::info!("stopped"),
            () = signals.next() => bail!("stopped at once by a second signal"),
        }
        result
    }
}
