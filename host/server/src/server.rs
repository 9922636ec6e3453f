//! The life of the process: start, run until a signal comes, and stop.

use std::{net::SocketAddr, sync::Arc};

use anyhow::{Result, bail};
use tokio::sync::watch;
use wopf_cluster::{Cluster, Group, Lease, Role};
use wopf_runtime::{Runtime, Settings, Sharding};
use wopf_webhooks::Webhooks;

use crate::{Replica, Signals, endpoints::Listener};

/// Knows which plugins there should be, and supervises them.
pub trait Source {
    /// A function that says, for `/readyz`, what the source still waits for. It says nothing when the source is ready.
    fn waiting(&self) -> impl Fn() -> Vec<String> + Send + Sync + 'static;

    /// Follows the plugins and the replica's role. It never returns, and is cancelled before `stop` is called.
    fn run(&mut self) -> impl Future<Output = ()>;

    /// Returns when every guest has stopped.
    fn stop(self) -> impl Future<Output = ()>;
}

pub struct LeaseName {
    pub namespace: String,
    pub name: String,
}

pub struct Server {
    replica: Replica,
    listener: Listener,
    lease: Option<Lease>,
    signals: Signals,
}

impl Server {
    /// With a Lease, plugins run only while this replica holds it. Their webhooks are served in any case.
    pub fn new(
        listener: Listener,
        cluster: Cluster,
        lease: Option<LeaseName>,
        settings: Settings,
        webhooks: Option<wopf_webhooks::Options>,
    ) -> Result<Self> {
        let signals = Signals::new()?;
        announce_memory(&settings);
        let (role, lease, fenced, sharding) = match lease {
            Some(LeaseName { namespace, name }) => {
                let (lease, fenced) = Lease::contend(cluster.clone(), &namespace, &name)?;
                let group = Group::new(cluster.clone(), &namespace, &name);
                let sharding = Sharding::new(group, fenced.clone(), listener.address_for_peers())?;
                (lease.role.clone(), Some(lease), fenced, Some(Arc::new(sharding)))
            }
            None => (watch::channel(Role::Active(0)).1, None, cluster.clone(), None),
        };
        let runtime = Runtime::new(&settings);
        let webhooks = webhooks.map(|options| Webhooks::start(options, runtime.clone(), cluster, role.clone()));
        let webhooks = webhooks.transpose()?.map(Arc::new);
        let replica =
            Replica { runtime, cluster: fenced, role, sharding, settings, webhooks, operator_reasons: Arc::default() };
        Ok(Self { replica, listener, lease, signals })
    }

    pub fn replica(&self) -> Replica {
        self.replica.clone()
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.address()
    }

    /// `beside` begins once the first webhooks are published.
    ///
    /// Runs until a signal comes or `beside` ends. The Lease is given up only when every guest has stopped.
    pub async fn run(self, mut source: impl Source, beside: impl Future<Output = Result<()>>) -> Result<()> {
        let Self { replica, listener, lease, mut signals } = self;
        let (role, webhooks, sharding) = (replica.role.clone(), replica.webhooks.clone(), replica.sharding.clone());
        let (source_waiting, served) = (source.waiting(), webhooks.clone());
        tokio::spawn(listener.serve(replica, move || {
            let role = role.borrow().clone();
            match role {
                Role::Unknown(why) => vec![why],
                Role::Standby | Role::Active(_) => {
                    source_waiting().into_iter().chain(served.as_ref().and_then(|served| served.waiting())).collect()
                }
            }
        }));
        let beside = async {
            if let Some(webhooks) = &webhooks {
                webhooks.published().await;
            }
            beside.await
        };
        let result = tokio::select! {
            () = signals.next() => Ok(()),
            () = source.run() => Ok(()),
            ended = beside => ended,
        };
        tracing::info!("stopping");
        let stop_plugins = async {
            source.stop().await;
            tracing::info!("stopped");
            if let Some(sharding) = sharding {
                sharding.leave().await;
            }
            if let Some(lease) = lease {
                lease.release().await;
            }
        };
        let stop = async {
            match &webhooks {
                Some(webhooks) => webhooks.stop(stop_plugins).await,
                None => stop_plugins.await,
            }
        };
        tokio::select! {
            () = stop => {}
            () = signals.next() => bail!("stopped at once by a second signal"),
        }
        result
    }
}

fn announce_memory(settings: &Settings) {
    let Some(limit) = settings.memory_limit else { return };
    let (limit_mebibytes, for_calls_mebibytes) = (limit >> 20, settings.host_memory >> 20);
    if settings.host_memory + settings.body_budget + settings.kept_memory > limit {
        tracing::warn!(limit_mebibytes, for_calls_mebibytes, "the budgets that the flags give pass the memory limit");
    } else {
        tracing::info!(limit_mebibytes, for_calls_mebibytes, "keeping under the memory limit");
    }
}
