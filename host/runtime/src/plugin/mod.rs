//! A deployed plugin: all that a call into it needs. It exists on every replica, whether or not that one is active.

mod api;
mod events;
mod link;
mod log;
mod tokens;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use tokio::{sync::watch, task::JoinSet};
use wopf_cluster::Cluster;
use wopf_decisions::{
    Key, Lane, ShardCount,
    plan::{HandlerId, Plan},
    writes::StatusDefaults,
};
use wopf_sandbox::Module;

pub(crate) use self::link::Ask;
pub use self::tokens::TokenGrant;
use self::{api::Api, events::Events, link::SchedulerLink, log::Log, tokens::Tokens};
use crate::{
    AllowedHost, Findings, Health, Loaded, Recordings, Settings,
    account::{Account, Bank, Permit},
    egress::Egress,
    health::HealthMonitor,
    metrics::Stats,
};

/// What the deployer decides for one plugin.
#[derive(Clone)]
pub struct Deployment {
    /// With the identity that all its requests carry.
    pub cluster: Cluster,
    pub settings: Settings,
    /// The namespaces to watch. Empty for all.
    pub namespaces: Vec<String>,
    pub allowed_hosts: Vec<AllowedHost>,
    pub tokens: TokenGrant,
    /// The values in its config that come from Secrets.
    pub secret_config: Vec<String>,
    /// Where its failed calls are kept.
    pub recordings: Option<Arc<Recordings>>,
    /// Without shards, it runs on the leader. The fence of `cluster` must be the one that goes with this.
    pub shards: Option<ShardCount>,
}

pub struct Plugin {
    pub plan: Arc<Plan>,
    pub shards: Option<ShardCount>,
    pub(crate) module: Arc<Module>,
    pub(crate) config: Arc<str>,
    pub(crate) settings: Settings,
    pub(crate) namespaces: Vec<String>,
    pub(crate) account: Arc<Account>,
    pub(crate) api: Arc<Api>,
    pub(crate) egress: Arc<Egress>,
    pub(crate) tokens: Arc<Tokens>,
    pub(crate) events: Arc<Events>,
    pub(crate) log: Arc<Log>,
    pub(crate) stats: Arc<Stats>,
    pub(crate) health: HealthMonitor,
    pub(crate) secret_config: Arc<[String]>,
    pub(crate) recordings: Option<Arc<Recordings>>,
    /// It is run for a plan.
    pub(crate) findings: Option<Arc<Findings>>,
    pub(crate) scheduler: SchedulerLink,
    /// The memory of each live daemon at its last wait.
    pub(crate) daemon_bytes: Mutex<BTreeMap<(Key, HandlerId), usize>>,
    pub(crate) status_defaults: Mutex<StatusDefaults>,
    /// They end when the plugin is dropped.
    _tasks: JoinSet<()>,
}

impl Plugin {
    pub(crate) fn new(loaded: Loaded, deployment: Deployment, bank: &Bank, findings: Option<Arc<Findings>>) -> Self {
        let Loaded { module, plan, config } = loaded;
        let Deployment { cluster, settings, namespaces, allowed_hosts, tokens, secret_config, recordings, shards } =
            deployment;
        if plan.kopf.is_some() && plan.manifest.takes_over.is_empty() {
            tracing::warn!(
                plugin = plan.name,
                "it takes over from Kopf, and names no finalizer in takes_over; an object that has Kopf's cannot be deleted"
            );
        }
        let account = bank.open_account(&settings);
        let stats = Arc::new(Stats::new(&plan, account.clone()));
        let health = HealthMonitor::default();
        let log = Arc::new(Log::new(&plan.name, stats.clone()));
        let events = Arc::new(Events::new(
            &plan.name,
            cluster.clone(),
            log.clone(),
            stats.clone(),
            health.clone(),
            findings.clone(),
        ));
        let api = Arc::new(Api::new(cluster.clone(), account.clone(), events.clone(), stats.clone(), health.clone()));
        let mut tasks = JoinSet::new();
        tasks.spawn(events.clone().send_for_ever());
        tasks.spawn(api.clone().sweep_for_ever());
        Self {
            egress: Arc::new(Egress::new(&plan.name, allowed_hosts, Some(cluster), account.clone())),
            tokens: Arc::new(Tokens::new(tokens)),
            log,
            scheduler: SchedulerLink::default(),
            daemon_bytes: Mutex::default(),
            status_defaults: Mutex::default(),
            _tasks: tasks,
            secret_config: secret_config.into(),
            recordings,
            findings,
            shards,
            plan,
            module,
            config,
            settings,
            namespaces,
            account,
            api,
            events,
            stats,
            health,
        }
    }

    /// The same plugin for calls of its webhooks. It has its own part of the account, and never a scheduler.
    pub(crate) fn for_webhooks(&self, bank: &Bank) -> Self {
        let account = bank.open_part_for_webhooks(&self.account, &self.settings);
        let (events, stats, health) = (self.events.clone(), self.stats.clone(), self.health.clone());
        let api = Api::new(self.api.cluster.clone(), account.clone(), events.clone(), stats.clone(), health.clone());
        Self {
            plan: self.plan.clone(),
            shards: self.shards,
            module: self.module.clone(),
            config: self.config.clone(),
            settings: self.settings,
            namespaces: self.namespaces.clone(),
            api: Arc::new(api),
            egress: Arc::new(self.egress.for_webhooks(account.clone())),
            tokens: self.tokens.clone(),
            log: self.log.clone(),
            scheduler: SchedulerLink::default(),
            daemon_bytes: Mutex::default(),
            status_defaults: Mutex::default(),
            _tasks: JoinSet::new(),
            secret_config: self.secret_config.clone(),
            recordings: self.recordings.clone(),
            findings: self.findings.clone(),
            account,
            events,
            stats,
            health,
        }
    }

    /// The namespaces that it is limited to. Empty for all.
    pub fn namespaces(&self) -> &[String] {
        &self.namespaces
    }

    pub fn name(&self) -> &str {
        &self.plan.name
    }

    /// Whether other replicas may run its handlers at the same time.
    pub(crate) fn is_spread(&self) -> bool {
        self.shards.is_some_and(|count| count != ShardCount::ONE)
    }

    /// Waits until the account has room for another job.
    pub(crate) fn admit(&self, lane: Lane) -> impl Future<Output = Permit> + use<> {
        self.account.clone().admit(lane, self.module.typical_written())
    }

    /// It tells of the plugin's latest reconciler, and says "starting" before the first.
    pub fn health(&self) -> watch::Receiver<Health> {
        self.health.subscribe()
    }

    /// Whether it was made from the same module and config, under the same name.
    pub fn is_made_from(&self, loaded: &Loaded) -> bool {
        self.plan.name == loaded.plan.name && self.module.digest == loaded.module.digest && self.config == loaded.config
    }
}
