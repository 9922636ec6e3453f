//! From a WasmOperator to a plugin that is loaded, checked and ready to start. Nothing running is touched.

use std::{fmt::Display, sync::Arc, time::SystemTime};

use anyhow::{Context, Result, ensure};
use base64::prelude::*;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use wopf_contract::{CallError, Kind, Request, Verb};
use wopf_loader::{
    ComponentFile, Fetched, Loader, ModuleDirectory, ModuleSource,
    registry::{self, Registries},
};
use wopf_object::Object;
use wopf_runtime::{Deployment, LoadError, Loaded, Plugin, Settings};
use wopf_webhooks::SecretName;

use super::resource::{SecretKey, Spec, Status};
use crate::Replica;

/// The name of the Lease of the hosts of one namespace.
pub const LEASE: &str = "wopf";
const ACCOUNT_REFUSED: &str = "ServiceAccountRefused";
pub const MODULE_UNAVAILABLE: &str = "ModuleUnavailable";
pub const SERVER_UNAVAILABLE: &str = "ServerUnavailable";
/// Each may have an instance, which describes the plugin.
const LOADS_AT_ONCE: usize = 2;

/// Where the host may get modules.
pub struct Modules {
    pub loader: Loader,
    /// Without one, `file://` modules are refused.
    pub directory: Option<ModuleDirectory>,
    pub registries: Registries,
}

/// One version of an operator.
#[derive(Clone)]
pub struct Prepared {
    pub plugin: Arc<Plugin>,
    /// That of the module.
    pub digest: String,
    /// That of the spec.
    pub generation: Option<i64>,
    /// A digest of all that makes the plugin what it is. While it stays the same, nothing is reloaded.
    pub fingerprint: String,
    account: String,
}

/// Why a spec does not run, as its Ready condition says it.
#[derive(Clone, PartialEq)]
pub struct Refusal {
    pub reason: &'static str,
    pub message: String,
}

pub fn refusal<E: Display>(reason: &'static str) -> impl Fn(E) -> Refusal {
    move |error| Refusal { reason, message: format!("{error:#}") }
}

pub fn spec_of(operator: &Object) -> Result<Spec, Refusal> {
    serde_json::from_str(operator.field(&["spec"]).unwrap_or("{}")).map_err(refusal("InvalidSpec"))
}

/// Whether a Secret or a ServiceAccount of this name could be one that it reads.
pub fn may_use(operator: &Object, name: &str) -> bool {
    spec_of(operator).is_ok_and(|spec| {
        let secrets = spec.config_from.iter().map(|from| &from.secret_key_ref.name).chain(&spec.pull_secret);
        secrets.chain([&spec.service_account_name]).any(|used| used == name)
    })
}

pub struct Preparer {
    replica: Replica,
    namespace: String,
    modules: Modules,
    loads: Semaphore,
}

impl Preparer {
    pub fn new(replica: Replica, namespace: String, modules: Modules) -> Self {
        Self { replica, namespace, modules, loads: Semaphore::new(LOADS_AT_ONCE) }
    }

    /// `current` is what this host has prepared before, if anything.
    pub async fn prepare(&self, operator: &Object, current: Option<&Prepared>) -> Result<Prepared, Refusal> {
        let (spec, generation) = (spec_of(operator)?, operator.meta.generation);
        let settings = spec.limits.over(self.replica.settings).map_err(refusal("InvalidSpec"))?;
        let allowed_hosts = spec
            .allowed_hosts
            .iter()
            .map(|host| host.checked())
            .collect::<Result<_, _>>()
            .map_err(refusal("InvalidSpec"))?;
        let module = spec.module.parse().map_err(refusal("InvalidSpec"))?;
        let user = self.check_account(&spec.service_account_name).await?;
        let config = self.config(&spec).await.map_err(refusal("InvalidConfig"))?;

        // A tag is resolved once for each spec, so that a restart or a failover runs the same code.
        let status: Status =
            operator.field(&["status"]).and_then(|status| serde_json::from_str(status).ok()).unwrap_or_default();
        let own = current.filter(|current| current.generation == generation).map(|current| current.digest.clone());
        let pinned = status.digest.filter(|_| status.running_generation == generation).or(own);
        let fetched = self.fetch(&spec, module, pinned).await.with_context(|| format!("cannot get {}", spec.module));
        let Fetched { digest, component } = fetched.map_err(refusal(MODULE_UNAVAILABLE))?;

        let shaping = json!([digest, config, user, spec.namespaces, spec.limits, spec.allowed_hosts]);
        let fingerprint = registry::digest_of(shaping.to_string().as_bytes());
        if let Some(current) = current.filter(|current| current.fingerprint == fingerprint) {
            return Ok(Prepared { generation, ..current.clone() });
        }
        let loaded = self.load(component, &operator.meta.name, &config, &settings).await.map_err(|error| {
            refusal(if matches!(error, LoadError::Config(..)) { "InvalidConfig" } else { "InvalidModule" })(error)
        })?;
        if !loaded.plan.webhooks.is_empty() && self.replica.webhooks.is_none() {
            let why = "it has webhooks, and the host has no --webhook-service; apply the present deploy/ folder";
            return Err(refusal("WebhooksDisabled")(why));
        }
        let cluster = self.replica.cluster.impersonating(&user);
        let deployment = Deployment { cluster, settings, namespaces: spec.namespaces, allowed_hosts };
        let plugin = self.replica.runtime.deploy(loaded.without_crds(), deployment);
        Ok(Prepared { plugin, digest, generation, fingerprint, account: spec.service_account_name })
    }

    /// Whether the ServiceAccount of this version has been deleted, or may no longer be used.
    pub async fn has_lost_account(&self, version: &Prepared) -> bool {
        self.check_account(&version.account).await.is_err_and(|why| why.reason == ACCOUNT_REFUSED)
    }

    /// Changes when a file:// module is replaced.
    pub fn file_stamp(&self, operator: &Object) -> Option<(u64, SystemTime)> {
        let ModuleSource::File(path) = spec_of(operator).ok()?.module.parse().ok()? else { return None };
        self.modules.directory.as_ref()?.stamp(&path)
    }

    /// Returns its user name. The server would let the host impersonate an account that does not exist.
    async fn check_account(&self, name: &str) -> Result<String, Refusal> {
        let refused = |why: &str| Err(refusal(ACCOUNT_REFUSED)(format!("the ServiceAccount {name:?} {why}")));
        match self.get("ServiceAccount", name).await {
            Err(error) if error.is(CallError::NOT_FOUND) || error.is(CallError::BAD_CALL) => {
                return refused("does not exist");
            }
            found => found.map_err(refusal(SERVER_UNAVAILABLE))?,
        };
        let user = format!("system:serviceaccount:{}:{name}", self.namespace);
        let review = Request::new(Verb::Create, Kind::new("authentication.k8s.io/v1", "SelfSubjectReview"), None, None);
        let review =
            self.replica.cluster.object(&review, Some("{}".to_owned())).await.map_err(refusal(SERVER_UNAVAILABLE))?;
        if review.field(&["status", "userInfo", "username"]) == Some(&json!(user).to_string()) {
            return refused("is the host's own, which can read every Secret here and act as every other account");
        }
        Ok(user)
    }

    async fn get(&self, kind: &str, name: &str) -> Result<Object, CallError> {
        self.replica
            .cluster
            .object(&Request::new(Verb::Get, Kind::new("v1", kind), Some(&self.namespace), Some(name)), None)
            .await
    }

    async fn secret(&self, name: &str, key: &str) -> Result<Vec<u8>> {
        let is_hosts_own = name == SecretName::of_authority(&self.namespace, LEASE).name
            || self.replica.webhooks.as_ref().is_some_and(|webhooks| webhooks.has_key_in(name));
        ensure!(!is_hosts_own, "the Secret {name} holds the key of the host's webhooks, which no plugin is given");
        let secret = self.get("Secret", name).await?;
        let encoded = secret.field(&["data", key]).with_context(|| format!("the Secret {name} has no key {key}"))?;
        Ok(BASE64_STANDARD.decode(serde_json::from_str::<String>(encoded)?)?)
    }

    async fn config(&self, spec: &Spec) -> Result<Value> {
        let mut config = Value::from(spec.config.clone());
        for from in &spec.config_from {
            let SecretKey { name, key } = &from.secret_key_ref;
            let value = String::from_utf8(self.secret(name, key).await?).ok();
            let path: wopf_contract::Path = from.path.parse().map_err(anyhow::Error::msg)?;
            let place = path.segments().iter().try_fold(&mut config, |place, segment| match place {
                Value::Array(items) => items.get_mut(segment.parse::<usize>().ok()?),
                Value::Object(_) | Value::Null => Some(&mut place[segment]),
                _ => None,
            });
            *place
                .filter(|_| path.segments().len() <= 32)
                .with_context(|| format!("the config has no place {path}"))? =
                value.with_context(|| format!("the key {key} of the Secret {name} is not text"))?.into();
        }
        Ok(config)
    }

    /// `pinned` is the digest to pull in place of the reference's tag.
    async fn fetch(&self, spec: &Spec, module: ModuleSource, pinned: Option<String>) -> Result<Fetched> {
        let Modules { loader, directory, registries } = &self.modules;
        let reference = match (module, pinned) {
            (ModuleSource::File(path), _) => {
                return directory.as_ref().context("file:// modules need a host with --module-dir")?.open(&path).await;
            }
            (ModuleSource::Oci(reference), Some(digest)) => reference.clone_with_digest(digest),
            (ModuleSource::Oci(reference), None) => reference,
        };
        let mut login = None;
        if let Some(name) = &spec.pull_secret {
            let found = registry::of_secret(&self.secret(name, ".dockerconfigjson").await?, &reference);
            login = Some(found.with_context(|| format!("the Secret {name} cannot be used"))?);
        }
        loader.pull(&reference, login, registries).await
    }

    async fn load(
        &self,
        module: ComponentFile,
        name: &str,
        config: &Value,
        settings: &Settings,
    ) -> Result<Loaded, LoadError> {
        let compiled = self.modules.loader.compile(module).await?;
        let _turn = self.loads.acquire().await;
        let described = self.modules.loader.describe(compiled, settings).await?;
        self.modules.loader.configure(described, name, config, settings).await
    }
}
