//! What all plugins of one process share.

use std::{io, sync::Arc, time::Duration};

use tokio::time::{Instant, timeout_at};
use wopf_cluster::Ledger;
use wopf_contract::CallError;
use wopf_decisions::Handover;

use crate::{
    Deployment, Explanation, Findings, Grant, HostGauge, Loaded, Plugin, PluginReport, Reconciler, Recordings,
    Reviewer, Settings, account::Bank, debug, metrics, reconciler, registry::Registry, review,
};

/// A reconciler never waits on the API server or a guest, so it answers in far less.
const WEDGED: Duration = Duration::from_secs(10);

pub struct Runtime {
    memory_limit: Option<usize>,
    bank: Bank,
    registry: Arc<Registry>,
    reviewers: Arc<Registry>,
}

impl Runtime {
    pub fn new(settings: &Settings) -> Arc<Self> {
        Arc::new(Self {
            memory_limit: settings.memory_limit,
            bank: Bank::new(settings),
            registry: Arc::default(),
            reviewers: Arc::default(),
        })
    }

    /// Makes a plugin that can be called. It watches nothing, and none of its handlers run.
    pub fn deploy(&self, loaded: Loaded, deployment: Deployment) -> Arc<Plugin> {
        Arc::new(Plugin::new(loaded, deployment, &self.bank, None))
    }

    /// Runs the plugin once over the live objects, and changes nothing. Returns what it would have written.
    pub async fn plan(
        &self,
        mut loaded: Loaded,
        mut deployment: Deployment,
        findings: &Arc<Findings>,
    ) -> io::Result<Arc<Ledger>> {
        let ledger;
        (deployment.cluster, ledger) = deployment.cluster.rehearsing()?;
        loaded.plan = Arc::new(loaded.plan.without_delays().map_err(io::Error::other)?);
        let plugin = Arc::new(Plugin::new(loaded, deployment, &self.bank, Some(findings.clone())));
        review::stored::review_all(&plugin, findings).await;
        reconciler::pass::run(&plugin, findings).await;
        Ok(ledger)
    }

    /// Where this plugin's failed calls are kept, if it runs here and they are.
    pub fn recordings_of(&self, plugin: &str) -> Option<Arc<Recordings>> {
        let mut plugins = self.registry.plugins().into_iter().chain(self.reviewers.plugins());
        plugins.find(|other| other.name() == plugin)?.recordings.clone()
    }

    /// Starts to handle the plugin's objects. Its previous reconciler must have stopped. `handover` is what the
    /// version before left, if it ran in this host until now. With a `grant`, it handles only those shards.
    pub fn reconcile(&self, plugin: Arc<Plugin>, handover: Handover, grant: Option<Grant>) -> Reconciler {
        Reconciler::start(plugin, handover, grant, &self.registry)
    }

    pub fn reconciles(&self, plugin: &Arc<Plugin>) -> bool {
        self.registry.plugins().iter().any(|other| Arc::ptr_eq(other, plugin))
    }

    /// Makes the plugin's webhooks ready to be called.
    pub fn reviewer(&self, plugin: Arc<Plugin>) -> Reviewer {
        Reviewer::new(plugin, &self.bank, &self.reviewers)
    }

    /// The OpenMetrics text, with more gauges that only the caller knows.
    pub fn metrics(&self, mut gauges: Vec<HostGauge>) -> String {
        gauges.push(HostGauge::new("wopf_body_bytes", "Memory in object bodies.", self.bank.body_bytes()));
        gauges.extend(self.memory_limit.map(|value| {
            HostGauge::new("wopf_memory_limit_bytes", "The memory limit from which the budgets follow.", value)
        }));
        let (active, mut standing_by) = (self.registry.plugins(), self.reviewers.plugins());
        standing_by.retain(|plugin| active.iter().all(|other| other.name() != plugin.name()));
        let [active, standing_by] = [&active, &standing_by]
            .map(|plugins| plugins.iter().map(|plugin| (plugin.name(), &*plugin.stats)).collect::<Vec<_>>());
        metrics::render(&gauges, &active, &standing_by)
    }

    /// A line for the first plugin whose reconciler does not answer.
    pub async fn wedged(&self) -> Option<String> {
        let deadline = Instant::now() + WEDGED;
        for plugin in self.registry.plugins() {
            if timeout_at(deadline, plugin.scheduler.ask(|_, _| ())).await.is_err() {
                return Some(format!("{}: its scheduler has not answered for {} s", plugin.name(), WEDGED.as_secs()));
            }
        }
        None
    }

    pub async fn report(&self) -> Vec<PluginReport> {
        let mut reports = Vec::new();
        for plugin in self.registry.plugins() {
            // One that has just stopped is left out.
            reports.extend(debug::report(&plugin).await);
        }
        reports
    }

    /// What each plugin makes of one object. `kind` is spelled as for kubectl.
    pub async fn explain(&self, kind: &str, namespace: &str, name: &str) -> Result<Vec<Explanation>, CallError> {
        let mut all = Vec::new();
        let mut why_none = CallError::new(CallError::UNKNOWN_KIND, format!("no plugin of this host watches {kind}"));
        for plugin in self.registry.plugins() {
            match debug::explain(&plugin, kind, namespace, name).await {
                Ok(explanations) => all.extend(explanations),
                Err(error) => why_none = error,
            }
        }
        if all.is_empty() { Err(why_none) } else { Ok(all) }
    }
}
