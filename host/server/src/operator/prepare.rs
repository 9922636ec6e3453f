//! From a WasmOperator to a plugin that is loaded, checked and ready to start. Nothing running is touched.

use std::{fmt::Display, path::Path, sync::Arc, time::SystemTime};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use wopf_contract::{CallError, Kind, Request, Verb};
use wopf_loader::{
    ComponentFile, Fetched, Loader, ModuleDirectory, ModuleSource,
    registry::{self, Reference, Registries, SignatureRefused, TrustedKeys},
};
use wopf_object::Object;
use wopf_runtime::{Deployment, LoadError, Loaded, Plugin, Recordings, Settings, TokenGrant};
use wopf_webhooks::SecretName;

use super::{
    config::{Config, config_of, read_secret},
    resource::{LastGood, Spec, Status},
};
use crate::{RecordingPlace, Replica};

/// The name of the Lease of the hosts of one namespace.
pub const LEASE: &str = "wopf";
const ACCOUNT_REFUSED: &str = "ServiceAccountRefused";
pub const MODULE_UNAVAILABLE: &str = "ModuleUnavailable";
pub const SERVER_UNAVAILABLE: &str = "ServerUnavailable";
/// Each may have an instance, which describes the plugin.
const LOADS_AT_ONCE: usize = 2;
/// A larger spec is not copied into the status, where it could make the object too large to change.
const MAX_RECORDED_SPEC: usize = 256 * 1024;

/// Where the host may get modules.
pub struct Modules {
    pub loader: Loader,
    /// Without one, `file://` modules are refused.
    pub directory: Option<ModuleDirectory>,
    pub registries: Registries,
    pub trusted: TrustedKeys,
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
    spec: Arc<Spec>,
}

impl Prepared {
    /// Enough of the fingerprint for replicas to tell whether they run the same.
    pub fn short_fingerprint(&self) -> &str {
        &self.fingerprint[self.fingerprint.len().saturating_sub(8)..]
    }

    /// What another host needs to prepare it again.
    pub fn record(&self) -> Option<LastGood> {
        let spec = json!(*self.spec).to_string();
        let record = LastGood { generation: self.generation?, digest: self.digest.clone(), spec };
        Some(record).filter(|record| record.spec.len() <= MAX_RECORDED_SPEC)
    }
}

/// Which code of a spec's module is meant.
enum Code {
    /// What the tag or the file has now.
    Latest,
    /// What the tag had when this spec first ran. A file is still read anew.
    Resolved(String),
    /// What ran before, whatever the tag or the file has now.
    Exactly(String),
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
    recording: RecordingPlace,
    loads: Semaphore,
}

impl Preparer {
    pub fn new(replica: Replica, namespace: String, modules: Modules, recording: RecordingPlace) -> Self {
        Self { replica, namespace, modules, recording, loads: Semaphore::new(LOADS_AT_ONCE) }
    }

    /// `current` is what this host has prepared before, if anything.
    pub async fn prepare(&self, operator: &Object, current: Option<&Prepared>) -> Result<Prepared, Refusal> {
        // A tag is resolved once for each spec, so that a restart or a failover runs the same code.
        let (status, generation) = (Status::of(operator), operator.meta.generation);
        let running = status.digest.filter(|_| status.running_generation == generation);
        let own = current.filter(|current| current.generation == generation).map(|current| current.digest.clone());
        let good = status.last_good.filter(|good| Some(good.generation) == generation).map(|good| good.digest);
        let code = running.or(own).or(good).map_or(Code::Latest, Code::Resolved);
        self.prepare_spec(&operator.meta.name, spec_of(operator)?, generation, code, current).await
    }

    /// The version that the status names as the last good one. It passes the same checks as any other.
    pub async fn restore(&self, operator: &Object) -> Option<Prepared> {
        let LastGood { generation, digest, spec } = Status::of(operator).last_good?;
        let (name, spec) = (&operator.meta.name, serde_json::from_str(&spec).ok()?);
        let restored = self.prepare_spec(name, spec, Some(generation), Code::Exactly(digest), None).await;
        restored
            .inspect_err(|why| tracing::warn!(plugin = name, "nor can the last good version run: {}", why.message))
            .ok()
    }

    async fn prepare_spec(
        &self,
        name: &str,
        spec: Spec,
        generation: Option<i64>,
        code: Code,
        current: Option<&Prepared>,
    ) -> Result<Prepared, Refusal> {
        let spec = Arc::new(spec);
        let settings = spec.limits.over(self.replica.settings).map_err(refusal("InvalidSpec"))?;
        let allowed_hosts = spec.checked_hosts().map_err(refusal("InvalidSpec"))?;
        let kopf = spec.kopf_prefix().map_err(refusal("InvalidSpec"))?;
        let shards = spec.shard_count().map_err(refusal("InvalidSpec"))?;
        let module = spec.module.parse().map_err(refusal("InvalidSpec"))?;
        let user = self.check_account(&spec.service_account_name).await?;
        let Config { whole: config, secret_values } = self.config(&spec).await.map_err(refusal("InvalidConfig"))?;

        let Fetched { digest, component } =
            self.fetch(&spec, module, code).await.map_err(|error| match error.downcast_ref::<SignatureRefused>() {
                Some(why) => refusal("SignatureRefused")(format!("{} is refused: {why}", spec.module)),
                None => refusal(MODULE_UNAVAILABLE)(error.context(format!("cannot get {}", spec.module))),
            })?;

        let shaping = json!([
            digest,
            config,
            user,
            spec.namespaces,
            spec.limits,
            spec.allowed_hosts,
            spec.token_audiences,
            spec.take_over_kopf,
            spec.record_failures,
            spec.shards,
        ]);
        let fingerprint = registry::digest_of(shaping.to_string().as_bytes());
        if let Some(current) = current.filter(|current| current.fingerprint == fingerprint) {
            return Ok(Prepared { generation, spec, ..current.clone() });
        }
        let loaded = self.load(component, name, &config, &settings).await.map_err(|error| {
            refusal(if matches!(error, LoadError::Config(..)) { "InvalidConfig" } else { "InvalidModule" })(error)
        })?;
        if !loaded.plan.webhooks.is_empty() && self.replica.webhooks.is_none() {
            let why = "it has webhooks, and the host has no --webhook-service; apply the present deploy/ folder";
            return Err(refusal("WebhooksDisabled")(why));
        }
        let cluster = self.replica.cluster_for(shards).impersonating(&user);
        loaded.check_kinds(&cluster).await.map_err(refusal("WatchRefused"))?;
        let tokens = TokenGrant {
            minter: self.replica.cluster_for(shards).clone(),
            namespace: self.namespace.clone(),
            account: spec.service_account_name.clone(),
            audiences: spec.token_audiences.clone(),
        };
        let RecordingPlace { folder, keeps_secrets } = &self.recording;
        let most = spec.record_failures.and_then(|most| usize::try_from(most).ok()).filter(|most| *most > 0);
        let recordings = most.map(|most| Recordings::new(folder.clone(), name, most, *keeps_secrets));
        let namespaces = spec.namespaces.clone();
        let deployment = Deployment {
            cluster,
            settings,
            namespaces,
            allowed_hosts,
            tokens,
            secret_config: secret_values,
            recordings,
            shards,
        };
        let plugin = self.replica.runtime.deploy(loaded.without_crds().taking_over_kopf(kopf), deployment);
        Ok(Prepared { plugin, digest, generation, fingerprint, spec })
    }

    /// Whether the ServiceAccount of this version has been deleted, or may no longer be used.
    pub async fn has_lost_account(&self, version: &Prepared) -> bool {
        self.check_account(&version.spec.service_account_name).await.is_err_and(|why| why.reason == ACCOUNT_REFUSED)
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

    fn check_secret(&self, name: &str) -> Result<()> {
        let is_hosts_own = name == SecretName::of_authority(&self.namespace, LEASE).name
            || self.replica.webhooks.as_ref().is_some_and(|webhooks| webhooks.has_key_in(name));
        ensure!(!is_hosts_own, "the Secret {name} holds the key of the host's webhooks, which no plugin is given");
        Ok(())
    }

    async fn secret(&self, name: &str, key: &str) -> Result<Vec<u8>> {
        self.check_secret(name)?;
        read_secret(&self.replica.cluster, &self.namespace, name, key).await
    }

    async fn config(&self, spec: &Spec) -> Result<Config> {
        spec.config_from.iter().try_for_each(|from| self.check_secret(&from.secret_key_ref.name))?;
        config_of(spec, &self.replica.cluster, &self.namespace).await
    }

    async fn fetch(&self, spec: &Spec, module: ModuleSource, code: Code) -> Result<Fetched> {
        match (module, code) {
            (ModuleSource::File(path), code) => self.open_file(&path, code).await,
            (ModuleSource::Oci(reference), Code::Latest) => self.pull(spec, &reference).await,
            (ModuleSource::Oci(reference), Code::Resolved(digest) | Code::Exactly(digest)) => {
                self.pull(spec, &reference.clone_with_digest(digest)).await
            }
        }
    }

    async fn open_file(&self, path: &Path, code: Code) -> Result<Fetched> {
        let Modules { loader, directory, .. } = &self.modules;
        let opened = directory.as_ref().context("file:// modules need a host with --module-dir")?.open(path).await;
        if let Code::Exactly(digest) = code
            && !opened.as_ref().is_ok_and(|file| file.digest == digest)
        {
            return loader.kept(&digest).await.context("its file has changed, and the cache has no copy");
        }
        let opened = opened?;
        if let Err(error) = loader.keep(&opened.component).await {
            tracing::warn!("cannot keep a copy of {} in the cache: {error:#}", path.display());
        }
        Ok(opened)
    }

    async fn pull(&self, spec: &Spec, reference: &Reference) -> Result<Fetched> {
        let Modules { loader, registries, trusted, .. } = &self.modules;
        let mut lacks_login = None;
        let logins = async {
            let Some(name) = &spec.pull_secret else { return Ok(Vec::new()) };
            let found = registry::of_secret(&self.secret(name, ".dockerconfigjson").await?, reference);
            let logins = found.with_context(|| format!("the Secret {name} cannot be used"))?;
            lacks_login = logins.is_empty().then_some(name);
            Ok(logins)
        };
        let pulled = loader.pull(reference, logins, registries, trusted).await;
        match lacks_login {
            Some(name) => pulled.with_context(|| {
                format!("the Secret {name} has no login for {}/{}", reference.registry(), reference.repository())
            }),
            None => pulled,
        }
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
