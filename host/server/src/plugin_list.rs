//! The plugins of `wopf run` and `wopf dev`: a list that the command line gives, and that `dev` replaces on each save.

use std::sync::Arc;

use futures_util::future::join_all;
use indexmap::IndexMap;
use tokio::sync::watch;
use wopf_cluster::Role;
use wopf_object::text;
use wopf_runtime::{AllowedHost, Deployment, Loaded, Plugin, Readiness, Recordings, ShardCount, TokenGrant};
use wopf_webhooks::Scope;

use crate::{
    RecordingPlace, Replica, Source,
    supervisor::{Supervisor, Wanted},
};

/// For each plugin.
const MAX_RECORDINGS: usize = 200;

/// What the listed plugins may reach.
pub struct Reach {
    /// Empty for all.
    pub namespaces: Vec<String>,
    /// Each with the name of the plugin that it is for.
    pub allowed_hosts: Vec<(String, AllowedHost)>,
    /// The same for the audiences of tokens, and for the `[NAMESPACE/]NAME` of the ServiceAccount that they are of.
    pub token_audiences: Vec<(String, String)>,
    pub token_accounts: Vec<(String, String)>,
    /// The plugins that are spread over the replicas.
    pub shards: Vec<(String, ShardCount)>,
    /// With a place, every plugin records its failed calls.
    pub recording: Option<RecordingPlace>,
}

fn for_plugin<'a, T: Clone>(name: &'a str, all: &'a [(String, T)]) -> impl Iterator<Item = T> + 'a {
    all.iter().filter(move |(plugin, _)| plugin == name).map(|(_, value)| value.clone())
}

pub struct PluginList {
    replica: Replica,
    reach: Reach,
    loaded: watch::Receiver<Vec<Loaded>>,
    /// Made from the latest list.
    deployed: watch::Sender<Vec<Arc<Plugin>>>,
    /// By name, in the order of the command line.
    supervisors: IndexMap<String, Supervisor>,
}

impl PluginList {
    pub fn new(replica: Replica, reach: Reach, loaded: watch::Receiver<Vec<Loaded>>) -> Self {
        let mut list =
            Self { replica, reach, loaded, deployed: watch::Sender::default(), supervisors: IndexMap::new() };
        list.deploy_latest();
        list
    }

    /// A plugin whose module and config have not changed is left as it is.
    fn deploy_latest(&mut self) {
        let latest = self.loaded.borrow_and_update().clone();
        let mut plugins = Vec::new();
        for loaded in latest {
            let unchanged = self.deployed.borrow().iter().find(|plugin| plugin.is_made_from(&loaded)).cloned();
            let plugin = unchanged.unwrap_or_else(|| self.deploy(loaded));
            let supervisor = || Supervisor::new(&self.replica);
            self.supervisors.entry(plugin.name().to_owned()).or_insert_with(supervisor);
            plugins.push(plugin);
        }
        self.serve_webhooks(&plugins);
        self.deployed.send_replace(plugins);
    }

    fn serve_webhooks(&self, plugins: &[Arc<Plugin>]) {
        for name in self.supervisors.keys() {
            let plugin = plugins.iter().find(|plugin| plugin.name() == name);
            match &self.replica.webhooks {
                Some(webhooks) => webhooks.serve(name, plugin.map(|plugin| (plugin, Scope::All))),
                None if plugin.is_some_and(|plugin| !plugin.plan.webhooks.is_empty()) => {
                    tracing::warn!(
                        plugin = name,
                        "this host does not serve its webhooks; for that, give --webhook-url"
                    );
                }
                None => {}
            }
        }
    }

    fn deploy(&self, loaded: Loaded) -> Arc<Plugin> {
        let name = &loaded.plan.name;
        let shards = for_plugin(name, &self.reach.shards).last();
        let cluster = self.replica.cluster_for(shards);
        let account = for_plugin(name, &self.reach.token_accounts).last().unwrap_or_else(|| format!("wopf-{name}"));
        let (namespace, account) = account.split_once('/').unwrap_or((cluster.default_namespace(), &account));
        let tokens = TokenGrant {
            minter: cluster.clone(),
            namespace: namespace.to_owned(),
            account: account.to_owned(),
            audiences: for_plugin(name, &self.reach.token_audiences).collect(),
        };
        let deployment = Deployment {
            cluster: cluster.clone(),
            settings: self.replica.settings,
            namespaces: self.reach.namespaces.clone(),
            allowed_hosts: for_plugin(name, &self.reach.allowed_hosts).collect(),
            tokens,
            secret_config: Vec::new(),
            shards,
            recordings: (self.reach.recording.clone())
                .map(|place| Recordings::new(place.folder, name, MAX_RECORDINGS, place.keeps_secrets)),
        };
        self.replica.runtime.deploy(loaded, deployment)
    }
}

impl Source for PluginList {
    fn waiting(&self) -> impl Fn() -> Vec<String> + Send + Sync + 'static {
        let (role, deployed) = (self.replica.role.clone(), self.deployed.subscribe());
        let (webhooks, runtime) = (self.replica.webhooks.clone(), self.replica.runtime.clone());
        let line = move |plugin: &Arc<Plugin>| {
            let what = match &plugin.health().borrow().readiness {
                Readiness::Ready => webhooks.as_ref()?.problem_of(plugin.name())?,
                Readiness::Waiting(what) | Readiness::StartFailed(what) => what.clone(),
            };
            Some(format!("{}: {}", plugin.name(), text::one_line(&what)))
        };
        move || {
            let is_active = matches!(*role.borrow(), Role::Active(_));
            // A replica without any shard is ready, as a standby is.
            let runs_here =
                |plugin: &&Arc<Plugin>| if plugin.shards.is_some() { runtime.reconciles(plugin) } else { is_active };
            deployed.borrow().iter().filter(runs_here).filter_map(&line).collect()
        }
    }

    async fn run(&mut self) {
        loop {
            // A watch may need the plugin's own conversion.
            if let Some(webhooks) = &self.replica.webhooks {
                webhooks.published().await;
            }
            let role = self.replica.role.borrow_and_update().clone();
            let plugins = self.deployed.borrow().clone();
            let version = |name: &str| plugins.iter().find(|plugin| plugin.name() == name);
            let wanted = |name: &str| version(name).map_or(Wanted::Nothing, Wanted::Version);
            join_all(self.supervisors.iter_mut().map(|(name, supervisor)| supervisor.follow(wanted(name), &role)))
                .await;
            self.supervisors.retain(|name, _| version(name).is_some());
            let follow_shards = self.supervisors.iter_mut().map(async |(name, supervisor)| {
                loop {
                    supervisor.changed().await;
                    supervisor.follow(wanted(name), &role).await;
                }
            });
            let is_reloaded = tokio::select! {
                Ok(()) = self.replica.role.changed() => false,
                Ok(()) = self.loaded.changed() => true,
                _ = join_all(follow_shards) => std::future::pending().await,
            };
            if is_reloaded {
                self.deploy_latest();
            }
        }
    }

    async fn stop(mut self) {
        join_all(self.supervisors.values_mut().map(Supervisor::stop)).await;
    }
}
