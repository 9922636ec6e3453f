//! Spreads operators over the replicas. `wopf_decisions::coordination` has the rules, and this carries them out.
//!
//! Nothing is sent or watched until an operator takes a [`Seat`], so a host without shards needs no right for them.

mod leases;
mod notes;
mod seat;
mod steward;

use std::sync::{Arc, Mutex};

use tokio::{sync::oneshot, task::JoinHandle};
use wopf_cluster::{Cluster, Group};
use wopf_contract::{CallError, Verb};
use wopf_object::lock;

pub use self::{
    notes::{Peer, Spread, Tally, Trouble},
    seat::{Grant, Seat},
};
use self::{
    seat::Seats,
    steward::{Shared, Steward},
};
use crate::HostGauge;

pub struct Sharding {
    shared: Arc<Shared>,
    steward: Mutex<Option<(oneshot::Sender<()>, JoinHandle<()>)>>,
}

impl Sharding {
    /// `as_leader` writes only while this replica leads. `address` is where the others reach its endpoints.
    pub fn new(group: Group, as_leader: Cluster, address: Option<String>) -> Result<Self, CallError> {
        let token = hex::encode(wopf_sandbox::system::random(24)?);
        let shared = Shared {
            as_member: group.fenced(),
            group: Arc::new(group),
            as_leader,
            own: Peer { address, token },
            seats: Seats::default(),
            peers: Mutex::default(),
        };
        Ok(Self { shared: Arc::new(shared), steward: Mutex::default() })
    }

    /// The handle for a plugin with shards. It writes only while this replica's hold has not lapsed.
    pub fn cluster(&self) -> &Cluster {
        &self.shared.as_member
    }

    pub fn seat(&self, operator: &str) -> Seat {
        lock(&self.steward).get_or_insert_with(|| {
            let (leave, left) = oneshot::channel();
            (leave, tokio::spawn(Steward::new(self.shared.clone()).run(left)))
        });
        self.shared.seats.take(operator)
    }

    /// The leader must not run the operator without shards while this is true.
    pub async fn has_roster(&self, operator: &str) -> Result<bool, CallError> {
        let Shared { group, as_leader, .. } = &*self.shared;
        match as_leader.request(&group.request(Verb::Get, &group.roster_lease(operator)), None).await {
            // Replicas that may not read it cannot have held shards either.
            Err(error) if error.is(CallError::NOT_FOUND) || error.is(CallError::FORBIDDEN) => Ok(false),
            found => found.map(|_| true),
        }
    }

    /// The names of the other members.
    pub fn peers(&self) -> Vec<String> {
        lock(&self.shared.peers).keys().cloned().collect()
    }

    pub fn peer(&self, name: &str) -> Option<Peer> {
        lock(&self.shared.peers).get(name).cloned()
    }

    /// Whether another member has sent this, or someone else who may read their Leases.
    pub fn is_own_token(&self, token: &[u8]) -> bool {
        let own = self.shared.own.token.as_bytes();
        token.len() == own.len() && token.iter().zip(own).fold(0, |differs, (a, b)| differs | (a ^ b)) == 0
    }

    pub fn gauges(&self) -> Vec<HostGauge> {
        let mut gauges = Vec::new();
        for (operator, state) in self.shared.seats.states() {
            let Some(spread) = state.spread else { continue };
            let gauge = |name, help, value| HostGauge { name, help, labels: vec![("plugin", operator.clone())], value };
            gauges.push(gauge("wopf_shards_held", "Shards that this replica holds.", state.granted.len()));
            // Only the leader knows whether the operator is to have shards at all.
            if self.shared.as_leader.may_write().is_ok() {
                gauges.push(gauge("wopf_shards_unheld", "Shards that no living replica holds.", spread.unheld));
            }
        }
        gauges
    }

    /// Lets the others take over at once. Drop every seat first.
    pub async fn leave(&self) {
        let steward = lock(&self.steward).take();
        if let Some((leave, task)) = steward {
            drop(leave);
            _ = task.await;
        }
    }
}
