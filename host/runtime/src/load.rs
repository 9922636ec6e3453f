//! From a module and a config to a checked plan. No cluster is needed.

use std::{sync::Arc, time::Duration};

use serde_json::Value;
use wopf_cluster::Cluster;
use wopf_contract::CallError;
use wopf_decisions::plan::{KopfPrefix, Plan, PlanError, Takeover};
use wopf_object::text;
use wopf_sandbox::{Answer, Entry, Fault, Host, HostCall, Module, Reply, system};

use crate::{Settings, clock};

const MAX_MESSAGE: usize = 1024;
/// A cluster that does not answer holds a start up for no longer than this.
const KIND_CHECK_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    Module(#[from] wopf_sandbox::LoadError),
    #[error("it failed to describe itself: {}", text::shorten(&.0.to_string(), MAX_MESSAGE))]
    Start(Fault),
    #[error("its config schema cannot be used: {}", text::shorten(.0, MAX_MESSAGE))]
    Schema(String),
    /// With the place in the config, if that is known.
    #[error("its config is not valid: {}", text::shorten(.0, MAX_MESSAGE))]
    Config(String, Vec<String>),
    #[error("{}", text::shorten(&.0.to_string(), MAX_MESSAGE))]
    Manifest(PlanError),
}

/// A plugin that has no config yet.
pub struct Described {
    pub module: Module,
    /// The name that it gives itself.
    pub name: String,
    pub config_schema: Value,
}

/// A plugin that is ready to start.
#[derive(Clone)]
pub struct Loaded {
    pub module: Arc<Module>,
    pub plan: Arc<Plan>,
    pub(crate) config: Arc<str>,
}

impl Loaded {
    /// Fails if the cluster says that a kind which the plugin needs cannot be watched. A kind that the cluster lacks may
    /// still come, and is waited for.
    pub async fn check_kinds(&self, cluster: &Cluster) -> Result<(), CallError> {
        let check = async {
            for kind in self.plan.watched_kinds().into_iter().filter(|kind| !kind.is_all()) {
                match cluster.resolve(kind).await {
                    Ok(resource) => resource.check_watchable()?,
                    Err(error) if error.is(CallError::UNKNOWN_KIND) => {}
                    Err(_) => break,
                }
            }
            Ok(())
        };
        tokio::time::timeout(KIND_CHECK_TIMEOUT, check).await.unwrap_or(Ok(()))
    }

    /// With a prefix, the plugin carries on from what a Kopf operator has stored under it.
    pub fn taking_over_kopf(mut self, prefix: Option<KopfPrefix>) -> Self {
        if let Some(prefix) = prefix {
            let plan = Arc::make_mut(&mut self.plan);
            plan.kopf = Some(Takeover::new(&plan.name, prefix, clock::now().wall));
        }
        self
    }

    /// Drops the CRDs. Their schemas can be large, and a running plugin has no use for them.
    pub fn without_crds(mut self) -> Self {
        Arc::make_mut(&mut self.plan).manifest.crds = Vec::new();
        self
    }
}

/// The host of a call in which a plugin describes itself.
struct Describing {
    config: String,
    grown: usize,
    occupied: usize,
    most_memory: usize,
}

impl Describing {
    fn check_memory(&self) -> Answer<'static> {
        let passed =
            || format!("it took more than {} MiB, an eighth of the host's memory limit", self.most_memory >> 20);
        let fits = self.grown + self.occupied <= self.most_memory;
        Answer::now(if fits { Ok(()) } else { Err(CallError::new(CallError::QUOTA, passed())) })
    }
}

impl Host for Describing {
    fn call(&mut self, call: HostCall) -> Answer<'_> {
        match call {
            HostCall::Grow(bytes) => {
                self.grown += bytes;
                self.check_memory()
            }
            HostCall::Occupies(bytes) => {
                self.occupied = bytes;
                self.check_memory()
            }
            HostCall::Config => Answer::with(self.config.clone()),
            HostCall::Log { line, .. } => {
                tracing::debug!("{}", text::shorten(&line, MAX_MESSAGE));
                Answer::with(())
            }
            other => system::answer_without_cluster(other),
        }
    }
}

impl Described {
    pub async fn new(module: Module, settings: &Settings) -> Result<Self, LoadError> {
        let name = describe(&module, Entry::Name, "{}", settings).await?;
        let schema = describe(&module, Entry::ConfigSchema, "{}", settings).await?;
        let config_schema = serde_json::from_str(&schema).map_err(|error| LoadError::Schema(error.to_string()))?;
        Ok(Self { module, name: text::shorten(&name, MAX_MESSAGE).into_owned(), config_schema })
    }

    /// `name` is the one that it is deployed under. The caller has checked the config against the schema.
    pub async fn configure(self, name: &str, config: &Value, settings: &Settings) -> Result<Loaded, LoadError> {
        let mut module = self.module;
        let config = config.to_string();
        let manifest = describe(&module, Entry::Manifest(&config), &config, settings).await?;
        let plan =
            Plan::read_manifest(&manifest).and_then(|manifest| Plan::new(name, manifest, &module.digest, &config));
        module.unload();
        let mut plan = plan.map_err(LoadError::Manifest)?;
        plan.returns_children = module.takes_children;
        Ok(Loaded { plan: Arc::new(plan), module: Arc::new(module), config: config.into() })
    }
}

async fn describe(module: &Module, entry: Entry<'_>, config: &str, settings: &Settings) -> Result<String, LoadError> {
    let host = Box::new(Describing {
        config: config.to_owned(),
        grown: 0,
        occupied: 0,
        most_memory: settings.describing_memory(),
    });
    let (reply, _) = module.call(entry, host, settings.call_limits(None), std::future::pending()).await;
    reply
        .and_then(Reply::into_json)
        .map_err(LoadError::Start)?
        .map_err(|message| LoadError::Config(message, Vec::new()))
}
