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
use wopf_decisions::BodyBudget;

use self::{
    admission::Shares,
    plugin::{Plugin, lock},
};
pub use self::{
    debug::{Explanation, PluginReport},
    http::AllowedHost,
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

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Readiness {
    /// With what it waits for.
    Waiting(String),
    /// Its first lists are done, and its handlers run.
    Ready,
}

pub struct Running {
    pub name: String,
    pub readiness: watch::Receiver<Readiness>,
    stop: watch::Sender<bool>,
    driver: JoinHandle<()>,
}

impl Runtime {
    pub fn new(settings: &Settings) -> Arc<Self> {
        Arc::new(Self {
            bodies: BodyBudget::new(settings.body_budget),
            shares: Shares::of_host(settings),
            plugins: Mutex::default(),
        })
    }

    pub fn start(&self, loaded: Loaded, deployment: Deployment) -> Result<Running, String> {
        driver::start(self, loaded, deployment)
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
    pub fn stop(self) -> impl Future<Output = ()> {
        self.stop.send_replace(true);
        async move { _ = self.driver.await }
    }
}
