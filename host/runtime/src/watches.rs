//! A plugin's subscriptions, and whether their first lists are done.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use tokio::sync::{mpsc, watch};
use wopf_cluster::{Resource, Subscriber, Subscription, WatchKey};
use wopf_contract::{CallError, Kind};
use wopf_decisions::{
    Now, Seen,
    plan::{Stage, covers},
    scheduler::{Scheduler, TableId},
};

use crate::{Problem, Readiness, health, plugin::Plugin};

/// Objects between the watches and the driver.
const IN_TRANSIT: usize = 16;
/// A new CRD is noticed at once. This is for aggregated APIs, and for hosts that may not watch CRDs.
const REDISCOVERY: Duration = Duration::from_secs(60);
const REDISCOVERY_AFTER_ERROR: Duration = Duration::from_secs(5);
/// A new CRD takes a moment to show in discovery.
const SETTLING: Duration = Duration::from_secs(1);

/// The kinds that can be watched, and whether every API group answered.
pub type Discovered = (Vec<Kind>, bool);

pub struct Watches {
    plugin: Arc<Plugin>,
    namespaces: Vec<Option<String>>,
    sender: mpsc::Sender<(TableId, Seen)>,
    busy: watch::Sender<bool>,
    named: Vec<Kind>,
    /// A kind that goes keeps its tables, in case it comes back.
    kinds: BTreeMap<Kind, Vec<Source>>,
    /// Those tables. What was on its way to them must not fill them again.
    retired: BTreeSet<TableId>,
}

struct Source {
    table: TableId,
    key: WatchKey,
    paced: bool,
    subscription: Option<Subscription>,
}

impl Watches {
    pub fn new(
        plugin: &Arc<Plugin>,
        namespaces: Vec<String>,
        scheduler: &mut Scheduler,
    ) -> (Self, mpsc::Receiver<(TableId, Seen)>) {
        let (sender, receiver) = mpsc::channel(IN_TRANSIT);
        let mut namespaces: Vec<_> = namespaces.into_iter().collect::<BTreeSet<_>>().into_iter().map(Some).collect();
        if namespaces.is_empty() {
            namespaces.push(None);
        }
        let named: Vec<_> = plugin.plan.watched_kinds().into_iter().filter(|kind| !kind.is_all()).cloned().collect();
        let mut watches = Self {
            plugin: plugin.clone(),
            namespaces,
            sender,
            busy: Default::default(),
            named: named.clone(),
            kinds: BTreeMap::new(),
            retired: BTreeSet::new(),
        };
        named.iter().for_each(|kind| watches.subscribe(kind, scheduler));
        (watches, receiver)
    }

    fn subscribe(&mut self, kind: &Kind, scheduler: &mut Scheduler) {
        let source = |(position, namespace): (usize, &Option<String>)| {
            let (table, plan) = scheduler.add_table(kind, namespace.as_deref())?;
            let key = WatchKey {
                kind: kind.clone(),
                namespace: namespace.clone(),
                cluster_scoped: position == 0,
                whole: plan.watch_whole,
            };
            Some(Source { table, key, paced: plan.paced, subscription: None })
        };
        let sources = self
            .kinds
            .entry(kind.clone())
            .or_insert_with(|| self.namespaces.iter().enumerate().filter_map(source).collect());
        for source in sources {
            self.plugin.stats.watches.add(source.table, &source.key);
            self.retired.remove(&source.table);
            source.subscription.get_or_insert_with(|| {
                let (sender, busy) = (self.sender.clone(), source.paced.then(|| self.busy.subscribe()));
                self.plugin.cluster.watch(source.key.clone(), Subscriber { table: source.table, sender, busy })
            });
        }
    }

    /// Follows the cluster's kinds, for handlers of all kinds.
    pub fn update(&mut self, (kinds, complete): Discovered, scheduler: &mut Scheduler, now: Now) {
        let vanished =
            self.kinds.iter_mut().filter(|(kind, _)| complete && !kinds.contains(kind) && !self.named.contains(kind));
        for source in vanished.flat_map(|(_, sources)| sources).filter(|source| source.subscription.is_some()) {
            source.subscription = None;
            self.retired.insert(source.table);
            self.plugin.stats.watches.remove(source.table);
            self.plugin.set_problem(health::Source::Watch(source.table), None);
            scheduler.empty_table(source.table, !covers(&kinds, &source.key.kind), now);
        }
        for kind in &kinds {
            let active = |sources: &Vec<Source>| sources.iter().any(|source| source.subscription.is_some());
            if !self.kinds.iter().any(|(watched, sources)| watched.covers(kind) && active(sources)) {
                self.subscribe(kind, scheduler);
            }
        }
        scheduler.tables_complete(now);
    }

    /// Whether the deployer has limited the plugin to some namespaces.
    pub fn is_confined(&self) -> bool {
        self.namespaces != [None]
    }

    pub fn is_retired(&self, table: TableId) -> bool {
        self.retired.contains(&table)
    }

    pub fn set_busy(&self, busy: bool) {
        self.busy.send_if_modified(|was| std::mem::replace(was, busy) != busy);
    }

    pub fn unsubscribe(&mut self) {
        self.kinds.clear();
    }

    pub fn note(&mut self, table: TableId, seen: &Seen) {
        self.plugin.stats.watches.note(table, seen);
        let is_named = |kind: &Kind| {
            self.kinds.get(kind).is_some_and(|sources| sources.iter().any(|source| source.table == table))
        };
        let problem = match seen {
            Seen::Unavailable(why) => Some(Problem::new(why, !self.named.iter().any(is_named))),
            Seen::Alive => None,
            _ => return,
        };
        self.plugin.set_problem(health::Source::Watch(table), problem);
    }

    /// A kind that was merely discovered, and cannot be listed, holds nothing up.
    pub fn readiness(&self, scheduler: &Scheduler) -> Readiness {
        if let Some(error) = scheduler.startup_failure() {
            return Readiness::StartFailed(format!("a startup handler fails: {error}"));
        }
        for (kind, sources) in &self.kinds {
            let done =
                |table| if self.named.contains(kind) { scheduler.is_listed(table) } else { scheduler.is_tried(table) };
            if let Some(source) = sources.iter().find(|source| !done(source.table)) {
                let health = self.plugin.health.borrow();
                let problem =
                    health.problem_of(source.table).map(|problem| format!(": {}", problem.message)).unwrap_or_default();
                return Readiness::Waiting(format!("waiting for the first list of {kind}{problem}"));
            }
        }
        match scheduler.stage() {
            Stage::Startup => Readiness::Waiting("waiting for its startup handlers to succeed".to_owned()),
            Stage::Index | Stage::Mapping => {
                Readiness::Waiting("waiting for discovery, indexes and mappings".to_owned())
            }
            _ => Readiness::Ready,
        }
    }
}

/// Reports the cluster's kinds at start and whenever they may have changed. A confined plugin gets the namespaced ones.
pub async fn discover(shared: Arc<Plugin>, confined: bool, found: mpsc::Sender<Discovered>) {
    let (cluster, plugin, wanted) = (&shared.cluster, &shared.plan.name, &shared.plan.manifest.all_kinds);
    let is_wanted = |resource: &&Arc<Resource>| {
        resource.supports("watch")
            && (resource.namespaced || !confined)
            && wanted.verbs.iter().all(|verb| resource.supports(&verb.to_string()))
            && (wanted.resources.is_empty() || wanted.resources.iter().any(|name| resource.has_plural(name)))
    };
    let (sender, mut crds) = mpsc::channel(IN_TRANSIT);
    let kind = Kind::new("apiextensions.k8s.io/v1", "CustomResourceDefinition");
    let _subscription = cluster.watch(WatchKey { kind, namespace: None, cluster_scoped: true, whole: false }, sender);
    // The channel is drained all the time, since the watch may be shared.
    let changed = tokio::sync::Notify::new();
    let drain = async {
        while let Some((_, seen)) = crds.recv().await {
            if matches!(seen, Seen::Added(_) | Seen::Changed(_) | Seen::Deleted(_) | Seen::ListEnded) {
                changed.notify_one();
            }
        }
    };
    let ask = async {
        let mut logged = Vec::new();
        let scope = if confined { " among the namespaced ones, to which the plugin is limited" } else { "" };
        loop {
            let errors = match cluster.all_resources().await {
                Ok((resources, errors)) => {
                    let kinds = resources.iter().filter(is_wanted).map(|resource| resource.kind.clone());
                    _ = found.send((kinds.collect(), errors.is_empty())).await;
                    let served =
                        |name: &&String| resources.iter().filter(is_wanted).any(|found| found.has_plural(name));
                    let missing = wanted.resources.iter().filter(|name| !served(name));
                    let missing = missing.map(|name| {
                        CallError::new(CallError::UNKNOWN_KIND, format!("no kind is called {name}{scope}"))
                    });
                    errors.into_iter().chain(missing).collect()
                }
                Err(error) => vec![error],
            };
            for error in errors.iter().filter(|error| !logged.contains(*error)) {
                tracing::warn!(plugin, "cannot discover some kinds, retrying: {error}");
            }
            let pause = if errors.iter().all(|error| error.is(CallError::UNKNOWN_KIND)) {
                REDISCOVERY
            } else {
                REDISCOVERY_AFTER_ERROR
            };
            logged = errors;
            _ = tokio::time::timeout(pause, changed.notified()).await;
            tokio::time::sleep(SETTLING).await;
        }
    };
    tokio::join!(drain, ask);
}
