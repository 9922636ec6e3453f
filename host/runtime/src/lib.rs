//! Joins the decisions, the sandbox and the cluster into running plugins.
//!
//! Each plugin has one driver, a task that owns its scheduler and never waits on anything but its inputs. Each job
//! that the scheduler hands out is a task of its own, which reaches the scheduler by messages.

mod admission;
mod api;
mod clock;
mod debug;
mod driver;
mod events;
mod health;
mod http;
mod jobs;
mod load;
mod log;
mod metrics;
mod plugin;
mod release;
mod session;
mod settings;
mod watches;

use std::sync::{Arc, Mutex, Weak};

use tokio::{sync::watch, task::JoinHandle};
use wopf_cluster::Cluster;
use wopf_decisions::{
    BodyBudget,
    scheduler::{Counts, Handover},
};

use self::{
    admission::Shares,
    metrics::Stats,
    plugin::{Plugin, lock},
};
pub use self::{
    clock::now,
    debug::{Explanation, PluginReport},
    health::{Health, Problem, Readiness},
    http::AllowedHost,
    jobs::RUNS,
    load::{Described, LoadError, Loaded},
    release::{Released, release},
    settings::Settings,
};

/// What all plugins of one process share.
pub struct Runtime {
    bodies: Arc<BodyBudget>,
    shares: Arc<Shares>,
    plugins: Mutex<Vec<Weak<Plugin>>>,
}

/// What the deployer decides for one plugin.
#[derive(Clone)]
pub struct Deployment {
    /// With the identity that all its requests carry.
    pub cluster: Cluster,
    pub settings: Settings,
    /// The namespaces to watch; all by default.
    pub namespaces: Vec<String>,
    pub allowed_hosts: Vec<AllowedHost>,
}

pub struct Running {
    pub name: String,
    pub health: watch::Receiver<Health>,
    stats: Arc<Stats>,
    stop: watch::Sender<bool>,
    driver: JoinHandle<Handover>,
}

impl Runtime {
    pub fn new(settings: &Settings) -> Arc<Self> {
        Arc::new(Self {
            bodies: BodyBudget::new(settings.body_budget),
            shares: Shares::of_host(settings),
            plugins: Mutex::default(),
        })
    }

    /// `handover` is what the version before left, if it ran in this host until now.
    pub fn start(&self, loaded: Loaded, deployment: Deployment, handover: Handover) -> Running {
        driver::start(self, loaded, deployment, handover)
    }

    /// The OpenMetrics text, with more gauges (name, help, value) that only the caller knows.
    pub fn metrics(&self, gauges: Vec<(&'static str, &'static str, usize)>) -> String {
        metrics::render(
            gauges.into_iter().chain([("wopf_body_bytes", "Memory in object bodies.", self.bodies.used())]),
            &self.plugins(),
        )
    }

    fn register(&self, plugin: &Arc<Plugin>) {
        let mut plugins = lock(&self.plugins);
        plugins.retain(|other| other.upgrade().is_some_and(|other| other.plan.name != plugin.plan.name));
        plugins.push(Arc::downgrade(plugin));
    }

    fn plugins(&self) -> Vec<Arc<Plugin>> {
        lock(&self.plugins).iter().filter_map(Weak::upgrade).collect()
    }
}

impl Running {
    /// Asks the plugin to stop at once. The future ends when its cleanup handlers have run.
    pub fn stop(self) -> impl Future<Output = Handover> {
        self.stop.send_replace(true);
        async move { self.driver.await.unwrap_or_default() }
    }

    /// With the number of live instances.
    pub fn counts(&self) -> (Counts, usize) {
        (*lock(&self.stats.counts), self.stats.instances.get() as usize)
    }
}
