//! One active host at a time, by a Lease.
//!
//! Kubernetes has no fencing. So the holder gives up by its own clock well before another may take over, and checks
//! that clock before each write. Renewal has a thread and a connection of its own, which no load can starve.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use tokio::{
    sync::{oneshot, watch},
    time::{sleep, timeout},
};
use wopf_contract::{CallError, Kind, Request, Verb};

use crate::{
    Cluster,
    error::unreadable,
    transport::{Fence, Layer},
};

/// How long others wait for a holder that has gone silent.
pub(crate) const DURATION: Duration = Duration::from_secs(15);
/// How long the holder goes on writing after it began its last successful renewal.
pub(crate) const RENEW_DEADLINE: Duration = Duration::from_secs(10);
pub(crate) const RENEW_PERIOD: Duration = Duration::from_secs(2);
/// How often a standby reads the Lease, which bounds a clean handover.
const STANDBY_PERIOD: Duration = Duration::from_secs(1);
pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(4);

pub fn lease_kind() -> Kind {
    Kind::new("coordination.k8s.io/v1", "Lease")
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Role {
    /// With why the Lease cannot be read.
    Unknown(String),
    Standby,
    /// With the *term*, a number that rises each time that the host becomes active.
    Active(u64),
}

/// This host's part in the election.
pub struct Lease {
    pub role: watch::Receiver<Role>,
    release: oneshot::Sender<()>,
}

impl Lease {
    /// Starts to contend. The handle that is returned in place of `cluster` writes only while this host is active.
    pub fn contend(cluster: Cluster, namespace: &str, name: &str) -> std::io::Result<(Self, Cluster)> {
        let fence = Arc::new(Fence::default());
        let fenced = cluster.with_layer(Layer::WriteFence(fence.clone()));
        let (announce, role) = watch::channel(Role::Unknown("the Lease has not been read yet".to_owned()));
        let (release, released) = oneshot::channel();
        let request = Request::new(Verb::Get, lease_kind(), Some(namespace), Some(name));
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "wopf".to_owned());
        let identity = format!("{host}_{:016x}", fastrand::u64(..));
        let target = cluster.transport().target().clone();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let contend = async move {
            let cluster = loop {
                match Cluster::connect(&target).await {
                    Ok(cluster) => break cluster,
                    Err(error) => announce.send_replace(Role::Unknown(error.to_string())),
                };
                sleep(STANDBY_PERIOD).await;
            };
            let mut contender =
                Contender { cluster, request, identity, fence, spec: Value::Null, spec_seen_at: Instant::now() };
            tokio::select! { () = contender.keep_up(&announce) => {}, _ = released => {} }
            _ = timeout(REQUEST_TIMEOUT, contender.release()).await;
        };
        std::thread::Builder::new().name("lease".to_owned()).spawn(move || runtime.block_on(contend))?;
        Ok((Self { role, release }, fenced))
    }

    /// Lets another host take over at once. Stop the guests first.
    pub async fn release(mut self) {
        drop(self.release);
        while self.role.changed().await.is_ok() {}
    }
}

struct Contender {
    cluster: Cluster,
    request: Request,
    identity: String,
    fence: Arc<Fence>,
    /// The Lease's spec as it was last read.
    spec: Value,
    /// When that spec was first seen. Other hosts' clocks are not trusted.
    spec_seen_at: Instant,
}

impl Contender {
    async fn keep_up(&mut self, announce: &watch::Sender<Role>) {
        let mut terms = 0;
        loop {
            let began = Instant::now();
            let patience = self.fence.time_left().unwrap_or(REQUEST_TIMEOUT).min(REQUEST_TIMEOUT);
            let silent = |_| Err(CallError::new(CallError::UNREACHABLE, "the API server did not answer in time"));
            let role = match timeout(patience, self.try_to_hold()).await.unwrap_or_else(silent) {
                Ok(true) => {
                    terms += u64::from(self.fence.time_left().is_none());
                    self.fence.open_until(began + RENEW_DEADLINE);
                    Role::Active(terms)
                }
                Ok(false) => {
                    self.fence.close();
                    Role::Standby
                }
                Err(_) if self.fence.time_left().is_some() => Role::Active(terms),
                Err(error) if error.is(CallError::CONFLICT) || error.is(CallError::ALREADY_EXISTS) => Role::Standby,
                Err(error) => Role::Unknown(format!("cannot use the Lease: {error}")),
            };
            if *announce.borrow() != role {
                match &role {
                    Role::Active(_) => tracing::info!(identity = self.identity, "active"),
                    Role::Standby => tracing::info!(holder = self.spec["holderIdentity"].as_str(), "standing by"),
                    Role::Unknown(why) => tracing::warn!("not active: {why}"),
                }
                announce.send_replace(role);
            }
            sleep(self.fence.time_left().map_or(STANDBY_PERIOD, |left| left.min(RENEW_PERIOD))).await;
        }
    }

    async fn read(&self) -> Result<Value, CallError> {
        match self.cluster.request(&self.request, None).await {
            Err(error) if error.is(CallError::NOT_FOUND) => Ok(Value::Null),
            text => serde_json::from_str(&text?).map_err(unreadable),
        }
    }

    /// An update names the version that was read, so two hosts cannot both succeed.
    async fn write(&self, mut lease: Value) -> Result<(), CallError> {
        let mut request = self.request.clone();
        request.verb = Verb::Update;
        if lease["metadata"].is_null() {
            request.verb = Verb::Create;
            lease["metadata"] = json!({"name": request.name.take()});
        }
        self.cluster.request(&request, Some(lease.to_string())).await.map(drop)
    }

    async fn try_to_hold(&mut self) -> Result<bool, CallError> {
        let mut lease = self.read().await?;
        // A Lease that someone deleted is still held by whoever held it last.
        if !lease.is_null() && lease["spec"] != self.spec {
            self.spec = lease["spec"].clone();
            self.spec_seen_at = Instant::now();
        }
        let spec = &self.spec;
        let holder = spec["holderIdentity"].as_str().unwrap_or_default();
        let lasts = spec["leaseDurationSeconds"].as_u64().map_or(DURATION, Duration::from_secs);
        if holder != self.identity && !holder.is_empty() && self.spec_seen_at.elapsed() < lasts {
            return Ok(false);
        }
        let now = json!(format!("{:.6}", k8s_openapi::jiff::Timestamp::now()));
        let taking = holder != self.identity;
        lease["spec"] = json!({
            "holderIdentity": self.identity,
            "leaseDurationSeconds": DURATION.as_secs(),
            "acquireTime": if taking { &now } else { &spec["acquireTime"] },
            "renewTime": now,
            "leaseTransitions": spec["leaseTransitions"].as_u64().map_or(0, |count| count + u64::from(taking)),
        });
        self.write(lease).await.map(|()| true)
    }

    async fn release(&self) -> Result<(), CallError> {
        self.fence.close();
        loop {
            let mut lease = self.read().await?;
            if lease["spec"]["holderIdentity"] != *self.identity {
                return Ok(());
            }
            lease["spec"]["holderIdentity"] = "".into();
            match self.write(lease).await {
                // The last renewal was still on its way.
                Err(error) if error.is(CallError::CONFLICT) => {}
                written => return written,
            }
        }
    }
}
