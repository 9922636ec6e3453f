//! Hosting plugins from files until a signal comes: what `run` and `dev` share.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Result, bail, ensure};
use tokio::{sync::watch, task::JoinSet};
use wopf_cluster::{Cluster, Lease, Role};
use wopf_decisions::{scheduler::Handover, text};
use wopf_runtime::{AllowedHost, Deployment, Health, Loaded, Readiness, Running, Runtime};
use wopf_sandbox::Sandbox;

use crate::{
    endpoints,
    limits::Limits,
    plugins::{configure, describe},
    signals::Signals,
};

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
    pub namespace: Vec<String>,
    #[command(flatten)]
    pub endpoints: endpoints::Options,
    #[command(flatten)]
    limits: Limits,
}

fn named<T: std::str::FromStr<Err: ToString>>(text: &str) -> Result<(String, T), String> {
    let (name, value) = text.split_once('=').ok_or("it must start with the plugin's name and =")?;
    Ok((name.to_owned(), value.parse().map_err(|error: T::Err| error.to_string())?))
}

impl Hosting {
    pub fn config_files(&self) -> impl Iterator<Item = PathBuf> {
        self.config.iter().map(|(_, file)| file.clone())
    }

    /// Every plugin is loaded and checked before any starts.
    pub async fn load(&self, sandbox: &Sandbox, files: &[(Option<String>, PathBuf)]) -> Result<Vec<Loaded>> {
        let (settings, mut plugins) = (self.limits.settings(), Vec::<Loaded>::new());
        for (name, file) in files {
            let plugin = describe(sandbox, file, &settings).await?;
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

    /// Runs the latest `plugins`, while this host holds the Lease if there is one, until a signal or the end of `beside`.
    pub async fn host(
        &self,
        (cluster, lease): (Cluster, Option<Lease>),
        mut plugins: watch::Receiver<Vec<Loaded>>,
        listener: endpoints::Bound,
        beside: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let (mut signals, runtime) = (Signals::new()?, Runtime::new(&self.limits.settings()));
        tracing::info!(address = %listener.address()?, server = cluster.server(), "starting");
        let mut role = lease.as_ref().map_or_else(|| watch::channel(Role::Active(0)).1, |lease| lease.role.clone());
        let (healths, (shown, shown_role)) = (watch::Sender::new(Healths::new()), (plugins.clone(), role.clone()));
        let known = healths.subscribe();
        tokio::spawn(
            listener.serve(runtime.clone(), move || waiting(&shown_role.borrow(), &shown.borrow(), &known.borrow())),
        );

        let (mut running, mut beside) = (Vec::<(Loaded, Role, Running)>::new(), std::pin::pin!(beside));
        let result = loop {
            let (now, wanted) = (role.borrow_and_update().clone(), plugins.borrow_and_update().clone());
            let stays = |old: &Loaded, then: &Role| *then == now && wanted.iter().any(|new| new.is_same(old));
            let mut handovers = stop(running.extract_if(.., |(old, then, _)| !stays(old, then))).await;
            for plugin in wanted.iter().filter(|_| matches!(now, Role::Active(_))) {
                if !running.iter().any(|(old, ..)| old.is_same(plugin)) {
                    // After a lost Lease, another host may have handled what this one remembers.
                    let handover = handovers.remove(&plugin.plan.name).filter(|_| lease.is_none()).unwrap_or_default();
                    running.push((
                        plugin.clone(),
                        now.clone(),
                        runtime.start(plugin.clone(), self.deployment(plugin, &cluster), handover),
                    ));
                }
            }
            healths.send_replace(
                running.iter().map(|(.., plugin)| (plugin.name.clone(), plugin.health.clone())).collect(),
            );
            tokio::select! {
                () = signals.next() => break Ok(()),
                Ok(()) = role.changed() => {}
                Ok(()) = plugins.changed() => {}
                ended = &mut beside => break ended,
            }
        };
        tracing::info!("stopping");
        tokio::select! {
            _ = stop(running.into_iter()) => tracing::info!("stopped"),
            () = signals.next() => bail!("stopped at once by a second signal"),
        }
        if let Some(lease) = lease {
            lease.release().await;
        }
        result
    }

    fn deployment(&self, plugin: &Loaded, cluster: &Cluster) -> Deployment {
        let allowed =
            self.allow_host.iter().filter(|(name, _)| *name == plugin.plan.name).map(|(_, host)| host.clone());
        Deployment {
            cluster: cluster.clone(),
            settings: self.limits.settings(),
            namespaces: self.namespace.clone(),
            allowed_hosts: allowed.collect(),
        }
    }
}

type Healths = BTreeMap<String, watch::Receiver<Health>>;

async fn stop(running: impl Iterator<Item = (Loaded, Role, Running)>) -> BTreeMap<String, Handover> {
    let stop = |(.., plugin): (_, _, Running)| async { (plugin.name.clone(), plugin.stop().await) };
    running.map(stop).collect::<JoinSet<_>>().join_all().await.into_iter().collect()
}

fn waiting(role: &Role, plugins: &[Loaded], healths: &Healths) -> Vec<String> {
    let line = |name: &String| match healths.get(name).map(|health| health.borrow().readiness.clone()) {
        Some(Readiness::Ready) => None,
        Some(Readiness::Waiting(what) | Readiness::StartFailed(what)) => {
            Some(format!("{name}: {}", text::one_line(&what)))
        }
        None => Some(format!("{name}: starting")),
    };
    match role {
        Role::Unknown(why) => vec![why.clone()],
        Role::Standby => Vec::new(),
        Role::Active(_) => plugins.iter().filter_map(|plugin| line(&plugin.plan.name)).collect(),
    }
}
