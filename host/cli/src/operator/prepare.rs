//! From a WasmOperator to a plugin that is loaded, checked and ready to start. Nothing running is touched.

use std::{fmt::Display, path::Path};

use anyhow::{Context, Result, ensure};
use base64::prelude::*;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use wopf_contract::{CallError, Kind, Request, Verb};
use wopf_decisions::Object;
use wopf_runtime::{Deployment, Described, LoadError, Loaded};
use wopf_sandbox::MAX_MODULE_BYTES;

use super::{
    Host, Module, Spec,
    resource::{SecretKey, Status},
};
use crate::{files, registry};

pub const ACCOUNT_REFUSED: &str = "ServiceAccountRefused";

#[derive(Clone)]
pub struct Prepared {
    pub loaded: Loaded,
    pub deployment: Deployment,
    pub digest: String,
    pub generation: Option<i64>,
    pub account: String,
    /// Of all that makes the plugin what it is. While it stays the same, nothing is reloaded.
    pub fingerprint: String,
}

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

impl Host {
    /// `current` is what this host has prepared before, if anything.
    pub(super) async fn prepare(&self, operator: &Object, current: Option<&Prepared>) -> Result<Prepared, Refusal> {
        let (spec, generation) = (spec_of(operator)?, operator.meta.generation);
        let settings = spec.limits.over(self.settings).map_err(refusal("InvalidSpec"))?;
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
        let (digest, bytes) = match module {
            Module::Oci(reference) => {
                self.pull(&spec, pinned.map_or(reference.clone(), |digest| reference.clone_with_digest(digest))).await
            }
            Module::File(path) => self.read_module(&path),
        }
        .with_context(|| format!("cannot get {}", spec.module))
        .map_err(refusal("ModuleUnavailable"))?;

        let shaping = json!([digest, config, user, spec.namespaces, spec.limits, spec.allowed_hosts]);
        let fingerprint = registry::digest_of(shaping.to_string().as_bytes());
        if let Some(current) = current.filter(|current| current.fingerprint == fingerprint) {
            return Ok(Prepared { generation, ..current.clone() });
        }
        // Modules are large, and compile one at a time in any case.
        static LOADING: Semaphore = Semaphore::const_new(2);
        let _turn = LOADING.acquire().await;
        let load = async {
            let plugin = Described::new(&self.sandbox, &bytes, &settings).await?;
            crate::config::configure(plugin, &operator.meta.name, &config, &settings).await
        };
        let loaded = load.await.map_err(|error| {
            refusal(if matches!(error, LoadError::Config(..)) { "InvalidConfig" } else { "InvalidModule" })(error)
        })?;
        let deployment = Deployment {
            cluster: self.cluster.impersonating(&user),
            settings,
            namespaces: spec.namespaces,
            allowed_hosts,
        };
        Ok(Prepared {
            loaded: loaded.without_crds(),
            deployment,
            digest,
            generation,
            account: spec.service_account_name,
            fingerprint,
        })
    }

    /// Returns its user name. The server would let the host impersonate an account that does not exist.
    pub(super) async fn check_account(&self, name: &str) -> Result<String, Refusal> {
        let refused = |why: &str| Err(refusal(ACCOUNT_REFUSED)(format!("the ServiceAccount {name:?} {why}")));
        match self.get("ServiceAccount", name).await {
            Err(error) if error.is(CallError::NOT_FOUND) || error.is(CallError::BAD_CALL) => {
                return refused("does not exist");
            }
            found => found.map_err(refusal("ServerUnavailable"))?,
        };
        let user = format!("system:serviceaccount:{}:{name}", self.namespace);
        let review = Request::new(Verb::Create, Kind::new("authentication.k8s.io/v1", "SelfSubjectReview"), None, None);
        let review = self.reader.object(&review, Some("{}".to_owned())).await.map_err(refusal("ServerUnavailable"))?;
        if review.field(&["status", "userInfo", "username"]) == Some(&json!(user).to_string()) {
            return refused("is the host's own, which can read every Secret here and act as every other account");
        }
        Ok(user)
    }

    async fn get(&self, kind: &str, name: &str) -> Result<Object, CallError> {
        self.cluster
            .object(&Request::new(Verb::Get, Kind::new("v1", kind), Some(&self.namespace), Some(name)), None)
            .await
    }

    async fn secret(&self, name: &str, key: &str) -> Result<Vec<u8>> {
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

    async fn pull(&self, spec: &Spec, reference: oci_client::Reference) -> Result<(String, Vec<u8>)> {
        let mut login = None;
        if let Some(name) = &spec.pull_secret {
            let found = registry::of_secret(&self.secret(name, ".dockerconfigjson").await?, &reference);
            login = Some(found.with_context(|| format!("the Secret {name} cannot be used"))?);
        }
        registry::pull(&reference, login, &self.registries).await
    }

    fn read_module(&self, path: &Path) -> Result<(String, Vec<u8>)> {
        let directory = self.module_directory.as_ref().context("file:// modules need a host with --module-dir")?;
        // One answer for both, so that the status does not tell which files the host has.
        let path = directory.join(path).canonicalize().ok().filter(|path| path.starts_with(directory));
        ensure!(
            path.as_ref().is_some_and(|path| path.is_file()),
            "there is no such file under {}",
            directory.display()
        );
        let bytes = files::read(&path.unwrap_or_default(), MAX_MODULE_BYTES)?;
        Ok((registry::digest_of(&bytes), bytes))
    }

    /// Changes when a file:// module is replaced.
    pub(super) fn file_stamp(&self, operator: &Object) -> Option<(u64, std::time::SystemTime)> {
        let Module::File(path) = spec_of(operator).ok()?.module.parse().ok()? else { return None };
        let metadata = self.module_directory.as_ref()?.join(path).metadata().ok()?;
        Some((metadata.len(), metadata.modified().ok()?))
    }
}
