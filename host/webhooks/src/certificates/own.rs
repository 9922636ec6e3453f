//! The host's own CA, which its replicas share through a Secret.

use std::{
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, Result};
use rustls::sign::CertifiedKey;
use serde_json::json;
use wopf_cluster::Cluster;
use wopf_contract::{CallError, Verb};

use super::{
    authority::{Authority, LEAF_LIFE},
    rotation::{Circumstances, Rotation},
    secret,
};
use crate::SecretName;

/// On the Secret, it asks for a new CA. The host removes it when it begins.
const ROTATE_ANNOTATION: &str = "wopf.dev/rotate";
/// This leaves days for a renewal that fails.
const RENEW_LEAF_AFTER: Duration = Duration::from_secs(LEAF_LIFE.as_secs() / 7);

pub struct Own {
    /// Without one, the CA lasts as long as the process.
    secret: Option<SecretName>,
    /// The name in this replica's certificate.
    host: String,
    /// The latest that is known, and since when.
    rotation: Option<(Rotation, Instant)>,
    leaf: Option<Leaf>,
}

struct Leaf {
    key: Arc<CertifiedKey>,
    signed_by: Authority,
    /// By the wall clock, which goes on while a machine sleeps.
    made: SystemTime,
}

impl Own {
    pub fn new(secret: Option<SecretName>, host: String) -> Self {
        Self { secret, host, rotation: None, leaf: None }
    }

    pub fn bundle(&self) -> Option<String> {
        self.rotation.as_ref().map(|(rotation, _)| rotation.bundle())
    }

    pub fn leaf(&self) -> Option<Arc<CertifiedKey>> {
        self.leaf.as_ref().map(|leaf| leaf.key.clone())
    }

    /// Only the active replica rotates. `published_for` is how long the bundle has been wherever it belongs.
    pub async fn refresh(
        &mut self,
        cluster: &Cluster,
        is_active: bool,
        published_for: Duration,
        pause: Duration,
    ) -> Result<()> {
        let followed = match self.secret.clone() {
            Some(name) => {
                let stepped = self.rotation.as_ref().map_or(Duration::ZERO, |(_, since)| since.elapsed());
                self.follow(cluster, &name, is_active, published_for.min(stepped) >= pause).await
            }
            None => self.known_or_new().map(|rotation| self.take_in(rotation)),
        };
        // The certificate is renewed from the CA in memory, also while the Secret cannot be read.
        followed.and(self.renew_leaf())
    }

    async fn follow(&mut self, cluster: &Cluster, name: &SecretName, is_active: bool, is_settled: bool) -> Result<()> {
        let Some(found) = secret::read(cluster, name).await? else { return self.create(cluster, name).await };
        let rotation = Rotation::from_data(&found.data).with_context(|| {
            format!("{name} holds no CA of wopf's, and is left as it is; delete it to have one made")
        })?;
        let is_settled = is_settled && self.rotation.as_ref().is_some_and(|(known, _)| *known == rotation);
        let is_asked = found.meta.annotations.contains_key(ROTATE_ANNOTATION);
        self.take_in(rotation.clone());
        if !is_active {
            return Ok(());
        }
        let Some((next, doing)) = rotation.next(Circumstances { now: now(), is_asked, is_settled })? else {
            return Ok(());
        };
        let mut metadata = json!({"resourceVersion": found.meta.resource_version});
        if is_asked && rotation.is_steady() {
            metadata["annotations"] = json!({ROTATE_ANNOTATION: null});
        }
        let patch = json!({"metadata": metadata, "data": secret::encode(next.to_data())});
        let written = cluster.request(&secret::request(Verb::Patch, name), Some(patch.to_string())).await;
        written.with_context(|| format!("cannot rotate the CA in {name}"))?;
        tracing::info!("{doing} for the webhooks");
        self.take_in(next);
        Ok(())
    }

    /// Any replica may do this, since only one can succeed. A Secret that was deleted gets its CA back, so nothing fails.
    async fn create(&mut self, cluster: &Cluster, name: &SecretName) -> Result<()> {
        let rotation = self.known_or_new()?;
        let mut data = rotation.to_data();
        data.retain(|_, value| value.is_some());
        let body = json!({"metadata": {"name": name.name}, "data": secret::encode(data)});
        match cluster.request(&secret::request(Verb::Create, name), Some(body.to_string())).await {
            Err(error) if error.is(CallError::ALREADY_EXISTS) => return Ok(()),
            created => created.with_context(|| format!("cannot create {name}"))?,
        };
        self.take_in(rotation);
        Ok(())
    }

    fn known_or_new(&self) -> Result<Rotation> {
        self.rotation.as_ref().map_or_else(|| Rotation::begin(now()), |(known, _)| Ok(known.clone()))
    }

    fn take_in(&mut self, rotation: Rotation) {
        if self.rotation.as_ref().is_none_or(|(known, _)| *known != rotation) {
            self.rotation = Some((rotation, Instant::now()));
        }
    }

    fn renew_leaf(&mut self) -> Result<()> {
        let Some((Rotation { current, .. }, _)) = &self.rotation else { return Ok(()) };
        let is_fresh = |leaf: &Leaf| leaf.made.elapsed().is_ok_and(|age| age < RENEW_LEAF_AFTER);
        if !self.leaf.as_ref().is_some_and(|leaf| leaf.signed_by == *current && is_fresh(leaf)) {
            let key = current.issue(&self.host).context("cannot make a certificate with the CA")?;
            self.leaf = Some(Leaf { key, signed_by: current.clone(), made: SystemTime::now() });
        }
        Ok(())
    }
}

fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
