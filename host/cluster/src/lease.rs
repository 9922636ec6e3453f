//! One active host at a time, by a Lease.
//!
//! Kubernetes has no fencing. So the holder gives up by its own clock well before another may take over, and checks
//! that clock before each write. Renewal has a thread and a connection of its own, which no load can starve.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use tokio::{
    sync::{oneshot, watch},
    time::{sleep, timeout},
};
use wopf_contract::{CallError, Kind, Request, Verb};

use crate::{Cluster, client::unreadable};

const DURATION: Duration = Duration::from_secs(15);
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RENEW: Duration = Duration::from_secs(2);
/// How often a standby looks, which bounds a clean handover.
const LOOK: Duration = Duration::from_secs(1);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(4);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Role {
    /// With why the Lease cannot be read.
    Unknown(String),
    Standby,
    /// The number rises each time that the host becomes active.
    Active(u64),
}

/// Until when this host may write.
#[derive(Default)]
pub(crate) struct Fence(Mutex<Option<Instant>>);

impl Fence {
    pub fn left(&self) -> Option<Duration> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).and_then(|end| end.checked_duration_since(Instant::now()))
    }

    fn set(&self, end: Option<Instant>) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = end;
    }
}

pub struct Lease {
    pub role: watch::Receiver<Role>,
    release: oneshot::Sender<()>,
}

impl Lease {
    /// From now on, `cluster` writes only while this host is active.
    pub fn contend(cluster: &mut Cluster, namespace: &str, name: &str) -> std::io::Result<Self> {
        let fence = cluster.fence.insert(Arc::default()).clone();
        let (announce, role) = watch::channel(Role::Unknown("the Lease has not been read yet".to_owned()));
        let (release, released) = oneshot::channel();
        let request =
            Request::new(Verb::Get, Kind::new("coordination.k8s.io/v1", "Lease"), Some(namespace), Some(name));
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "wopf".to_owned());
        let (identity, target) = (format!("{host}_{:016x}", fastrand::u64(..)), cluster.connection.target.clone());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let contend = async move {
            let cluster = loop {
                match Cluster::connect(&target).await {
                    Ok(cluster) => break cluster,
                    Err(error) => announce.send_replace(Role::Unknown(error.to_string())),
                };
                sleep(LOOK).await;
            };
            let mut contender = Contender { cluster, request, identity, fence, seen: (Value::Null, Instant::now()) };
            tokio::select! { () = contender.keep_up(&announce) => {}, _ = released => {} }
            _ = timeout(REQUEST_TIMEOUT, contender.release()).await;
        };
        std::thread::Builder::new().name("lease".to_owned()).spawn(move || runtime.block_on(contend))?;
        Ok(Self { role, release })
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
    /// The Lease's spec, and when it was first seen so. Other hosts' clocks are not trusted.
    seen: (Value, Instant),
}

impl Contender {
    async fn keep_up(&mut self, announce: &watch::Sender<Role>) {
        let mut terms = 0;
        loop {
            let (began, patience) = (Instant::now(), self.fence.left().unwrap_or(REQUEST_TIMEOUT).min(REQUEST_TIMEOUT));
            let silent = |_| Err(CallError::new(CallError::UNREACHABLE, "the API server did not answer in time"));
            let role = match timeout(patience, self.try_to_hold()).await.unwrap_or_else(silent) {
                Ok(true) => {
                    terms += u64::from(self.fence.left().is_none());
                    self.fence.set(Some(began + RENEW_DEADLINE));
                    Role::Active(terms)
                }
                Ok(false) => {
                    self.fence.set(None);
                    Role::Standby
                }
                Err(_) if self.fence.left().is_some() => Role::Active(terms),
                Err(error) if error.is(CallError::CONFLICT) || error.is(CallError::ALREADY_EXISTS) => Role::Standby,
                Err(error) => Role::Unknown(format!("cannot use the Lease: {error}")),
            };
            if *announce.borrow() != role {
                match &role {
                    Role::Active(_) => tracing::info!(identity = self.identity, "active"),
                    Role::Standby => tracing::info!(holder = self.seen.0["holderIdentity"].as_str(), "standing by"),
                    Role::Unknown(why) => tracing::warn!("not active: {why}"),
                }
                announce.send_replace(role);
            }
            sleep(self.fence.left().map_or(LOOK, |left| left.min(RENEW))).await;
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
            (request.verb, lease["metadata"]) = (Verb::Create, json!({"name": request.name.take()}));
        }
        self.cluster.request(&request, Some(lease.to_string())).await.map(drop)
    }

    async fn try_to_hold(&mut self) -> Result<bool, CallError> {
        let mut lease = self.read().await?;
        // A Lease that someone deleted is still held by whoever held it last.
        if !lease.is_null() && lease["spec"] != self.seen.0 {
            self.seen = (lease["spec"].clone(), Instant::now());
        }
        let (spec, since) = &self.seen;
        let holder = spec["holderIdentity"].as_str().unwrap_or_default();
        let lasts = spec["leaseDurationSeconds"].as_u64().map_or(DURATION, Duration::from_secs);
        if holder != self.identity && !holder.is_empty() && since.elapsed() < lasts {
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
        self.fence.set(None);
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
