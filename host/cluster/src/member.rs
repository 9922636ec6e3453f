//! The Lease by which a replica that holds shards shows that it is alive.
//!
//! As for the leader's Lease, the replica gives up by its own clock well before another may take over, and renewal has a
//! thread and a connection of its own.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use wopf_contract::{CallError, Request, Verb};

use crate::{
    Cluster,
    lease::{DURATION, RENEW_DEADLINE, RENEW_PERIOD, REQUEST_TIMEOUT, lease_kind},
    transport::{Fence, Layer},
};

const JOIN_RETRY: Duration = Duration::from_secs(2);

/// The replicas that contend for one leader's Lease. The names of their other Leases begin with its name.
pub struct Group {
    cluster: Cluster,
    pub namespace: String,
    name: String,
    fence: Arc<Fence>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Standing {
    /// With why the last try has failed.
    Joining(Option<String>),
    Alive,
    /// It is final. The replica can join again under another name.
    Lapsed,
}

/// One life of this replica in its group.
pub struct Member {
    pub name: String,
    pub standing: watch::Receiver<Standing>,
    /// What its Lease tells the others. Dropping this ends the renewals.
    note: watch::Sender<String>,
}

impl Group {
    /// The annotation of a member's Lease that has its note.
    pub const NOTE: &str = "wopf.dev/replica";

    pub fn new(cluster: Cluster, namespace: &str, name: &str) -> Self {
        Self { cluster, namespace: namespace.to_owned(), name: name.to_owned(), fence: Arc::default() }
    }

    /// A handle that writes only while this replica is a living member.
    pub fn fenced(&self) -> Cluster {
        self.cluster.with_layer(Layer::WriteFence(self.fence.clone()))
    }

    pub fn member_lease(&self, member: &str) -> String {
        format!("{}.member.{member}", self.name)
    }

    pub fn roster_lease(&self, operator: &str) -> String {
        format!("{}.shards.{operator}", self.name)
    }

    pub fn request(&self, verb: Verb, lease: &str) -> Request {
        Request::new(verb, lease_kind(), Some(&self.namespace), Some(lease).filter(|_| verb != Verb::Create))
    }

    /// The fence opens again, so no call of an earlier member may be left.
    pub fn join(self: &Arc<Self>, note: String) -> std::io::Result<Member> {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "wopf".to_owned()).to_lowercase();
        let host: String = host.chars().take_while(|c| c.is_ascii_alphanumeric() || *c == '-').take(50).collect();
        let name = format!("{host}-{:08x}", fastrand::u32(..)).trim_start_matches('-').to_owned();
        let ((announce, standing), (note, notes)) = (watch::channel(Standing::Joining(None)), watch::channel(note));
        let renewer = Renewer { lease: self.member_lease(&name), group: self.clone(), name: name.clone(), announce };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        std::thread::Builder::new().name("member".to_owned()).spawn(move || runtime.block_on(renewer.run(notes)))?;
        Ok(Member { name, standing, note })
    }
}

impl Member {
    /// It goes out with the next renewal.
    pub fn set_note(&self, note: String) {
        self.note.send_replace(note);
    }

    /// Returns when the fence is closed for good, and the Lease has been deleted if that could be done at once.
    pub async fn leave(self) {
        let Self { mut standing, note, .. } = self;
        drop(note);
        while standing.changed().await.is_ok() {}
    }
}

struct Renewer {
    group: Arc<Group>,
    name: String,
    lease: String,
    announce: watch::Sender<Standing>,
}

impl Renewer {
    async fn run(self, notes: watch::Receiver<String>) {
        let (mut connection, mut until_left) = (None, notes.clone());
        let left = async { while until_left.changed().await.is_ok() {} };
        tokio::pin!(left);
        let has_lapsed = tokio::select! {
            () = self.keep_alive(&mut connection, &notes) => true,
            () = &mut left => false,
        };
        self.group.fence.close();
        if has_lapsed {
            self.announce.send_replace(Standing::Lapsed);
            left.await;
        }
        if let Some(cluster) = connection {
            _ = timeout(REQUEST_TIMEOUT, cluster.request(&self.group.request(Verb::Delete, &self.lease), None)).await;
        }
    }

    /// Returns when the hold has lapsed.
    async fn keep_alive(&self, connection: &mut Option<Cluster>, notes: &watch::Receiver<String>) {
        let fence = &self.group.fence;
        let cluster = loop {
            let began = Instant::now();
            let joined = timeout(REQUEST_TIMEOUT, self.join(self.content(notes))).await;
            match joined.unwrap_or_else(|_| Err("the API server did not answer in time".to_owned())) {
                Ok(cluster) => {
                    fence.open_until(began + RENEW_DEADLINE);
                    break connection.insert(cluster);
                }
                Err(why) => self.announce.send_replace(Standing::Joining(Some(why))),
            };
            sleep(JOIN_RETRY).await;
        };
        self.announce.send_replace(Standing::Alive);
        let renew = self.group.request(Verb::Patch, &self.lease);
        while let Some(left) = fence.time_left() {
            sleep(left.min(RENEW_PERIOD)).await;
            let (began, Some(left)) = (Instant::now(), fence.time_left()) else { return };
            let renewal = cluster.request(&renew, Some(self.content(notes).to_string()));
            match timeout(left.min(REQUEST_TIMEOUT), renewal).await {
                Ok(Ok(_)) if fence.time_left().is_some() => fence.open_until(began + RENEW_DEADLINE),
                Ok(Err(error)) if error.is(CallError::NOT_FOUND) => return,
                _ => {}
            }
        }
    }

    async fn join(&self, lease: Value) -> Result<Cluster, String> {
        let cluster =
            Cluster::connect(self.group.cluster.transport().target()).await.map_err(|error| error.to_string())?;
        let send = async |verb| cluster.request(&self.group.request(verb, &self.lease), Some(lease.to_string())).await;
        match send(Verb::Create).await {
            // The reply to an earlier try was lost.
            Err(error) if error.is(CallError::ALREADY_EXISTS) => {}
            created => _ = created.map_err(|error| error.message)?,
        }
        // An account that may create Leases and not renew them must not come and go for ever.
        send(Verb::Patch).await.map_err(|error| error.message)?;
        Ok(cluster)
    }

    fn content(&self, notes: &watch::Receiver<String>) -> Value {
        let now = format!("{:.6}", k8s_openapi::jiff::Timestamp::now());
        json!({
            "metadata": {"name": self.lease, "annotations": {Group::NOTE: *notes.borrow()}},
            "spec": {"holderIdentity": self.name, "leaseDurationSeconds": DURATION.as_secs(), "renewTime": now},
        })
    }
}
