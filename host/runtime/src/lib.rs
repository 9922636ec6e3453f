//! Joins the decisions, the sandbox and the cluster into running plugins.
//!
//! Each plugin has one driver, a task that owns its scheduler and never waits on anything but its inputs. Each job
//! that the scheduler hands out is a task of its own, which reaches the scheduler by messages.

mod admission;
mod api;
mod clock;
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

use std::sync::Arc;

use tokio::{sync::watch, task::JoinHandle};
use wopf_cluster::Cluster;
use wopf_decisions::BodyBudget;

use self::{admission::Shares, metrics::Metrics};
pub use self::{
    http::AllowedHost,
    load::{Described, LoadError, Loaded},
    release::{Released, release},
    settings::Settings,
};

/// What all plugins of one process share.
pub struct Runtime {
    cluster: Cluster,
    settings: Settings,
    bodies: Arc<BodyBudget>,
    shares: Arc<Shares>,
    metrics: Metrics,
}

/// What the deployer decides for one plugin.
#[derive(Clone, Debug, Default)]
pub struct Deployment {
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
    pub fn new(cluster: Cluster, settings: Settings) -> Arc<Self> {
        let bodies = BodyBudget::new(settings.body_budget);
        Arc::new(Self {
            cluster,
            shares: Shares::of_host(&settings),
            metrics: Metrics::new(bodies.clone()),
            bodies,
            settings,
        })
    }

    pub fn start(self: &Arc<Self>, loaded: Loaded, deployment: Deployment) -> Result<Running, String> {
        driver::start(self, loaded, deployment)
    }

    /// The OpenMetrics text, with more gauges (name, help, value) that only the caller knows.
    pub fn metrics(&self, gauges: Vec<(&'static str, &'static str, usize)>) -> String {
        self.metrics.render(gauges)
    }
}

impl Running {
    /// Asks the plugin to stop at once. The future ends when its cleanup handlers have run.
    pub fn stop(self) -> impl Future<Output = ()> {
        self.stop.send_replace(true);
        async move { _ = self.driver.await }
    }
}
