//! Runs the wanted version of one plugin while this replica is active, or while it holds some of the plugin's shards.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep_until};
use wopf_cluster::Role;
use wopf_runtime::{Handover, Plugin, Reconciler, Runtime, Seat, ShardCount, Sharding, Wish};

use crate::Replica;

/// How often the leader looks whether the last shard has been given up, after sharding was turned off.
const ROSTER_PERIOD: Duration = Duration::from_millis(500);

/// What this replica should run of a plugin.
#[derive(Clone, Copy)]
pub enum Wanted<'a> {
    Nothing,
    Version(&'a Arc<Plugin>),
    /// Other replicas run a later version than this one can load, and so should have its shards.
    Outdated(&'a Arc<Plugin>),
    /// No version loads here, but the other replicas may still run it.
    OnlyElsewhere {
        plugin: &'a str,
        shards: ShardCount,
    },
}

impl<'a> Wanted<'a> {
    fn version(self) -> Option<&'a Arc<Plugin>> {
        match self {
            Self::Version(plugin) | Self::Outdated(plugin) => Some(plugin),
            Self::Nothing | Self::OnlyElsewhere { .. } => None,
        }
    }
}

pub struct Supervisor {
    runtime: Arc<Runtime>,
    sharding: Option<Arc<Sharding>>,
    /// From the first time that the plugin has had shards.
    seat: Option<Seat>,
    current: Option<Current>,
    /// When to look for the roster again, and why the plugin waits for that.
    held_up: Option<(Instant, String)>,
}

struct Current {
    reconciler: Reconciler,
    term: Term,
    /// It has been asked to stop, and whoever waited for that was cancelled.
    is_stopping: bool,
}

/// An unbroken time in which this replica may run the plugin.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Term {
    AsLeader(u64),
    AsMember(u64),
}

impl Supervisor {
    pub fn new(replica: &Replica) -> Self {
        let (runtime, sharding) = (replica.runtime.clone(), replica.sharding.clone());
        Self { runtime, sharding, seat: None, current: None, held_up: None }
    }

    pub fn reconciler(&self) -> Option<&Reconciler> {
        self.current.as_ref().map(|current| &current.reconciler)
    }

    pub fn seat(&self) -> Option<&Seat> {
        self.seat.as_ref()
    }

    /// Why the leader does not yet run a plugin without shards.
    pub fn held_up_by(&self) -> Option<&str> {
        self.held_up.as_ref().map(|(_, why)| why.as_str())
    }

    /// Brings what runs in line with what is wanted, and says whether that changed anything. Two versions never run
    /// at once. It may be cancelled, and the next call goes on where it was.
    pub async fn follow(&mut self, wanted: Wanted<'_>, role: &Role) -> bool {
        let had_reconciler = self.current.is_some();
        self.held_up = None;
        let term = match wanted {
            Wanted::Version(plugin) if plugin.shards.is_some() => self.term_as_member(plugin, true).await,
            Wanted::Outdated(plugin) if plugin.shards.is_some() => self.term_as_member(plugin, false).await,
            Wanted::OnlyElsewhere { plugin, shards } => {
                self.leave_to_others(plugin, shards).await;
                None
            }
            _ => self.term_as_leader(wanted.version(), role).await,
        };
        let wanted = wanted.version().zip(term);
        let is_as_wanted = match (&self.current, wanted) {
            (Some(current), Some((plugin, term))) => {
                Arc::ptr_eq(current.reconciler.plugin(), plugin) && current.term == term && !current.is_stopping
            }
            (None, None) => true,
            (Some(_), None) | (None, Some(_)) => false,
        };
        if is_as_wanted {
            return had_reconciler != self.current.is_some();
        }
        let previous_term = self.current.as_ref().map(|current| current.term);
        let handover = self.stop_reconciler().await;
        if let Some((plugin, term)) = wanted {
            // After a lost Lease, another host may have handled what this one remembers.
            let handover = if previous_term == Some(term) { handover } else { Handover::default() };
            let grant = match term {
                Term::AsMember(term) => self.seat.as_ref().map(|seat| seat.grant(term)),
                Term::AsLeader(_) => None,
            };
            let reconciler = self.runtime.reconcile(plugin.clone(), handover, grant);
            self.current = Some(Current { reconciler, term, is_stopping: false });
        }
        true
    }

    async fn term_as_member(&mut self, plugin: &Plugin, takes_shards: bool) -> Option<Term> {
        if self.runs_as_leader() {
            self.stop_reconciler().await;
        }
        let seat = self.take_seat(plugin.name())?;
        seat.set_wish(plugin.shards.map(Wish::Sharded), takes_shards);
        seat.term().map(Term::AsMember)
    }

    async fn leave_to_others(&mut self, plugin: &str, shards: ShardCount) {
        self.stop_reconciler().await;
        if let Some(seat) = self.take_seat(plugin) {
            seat.set_wish(Some(Wish::Sharded(shards)), false);
        }
    }

    async fn term_as_leader(&mut self, plugin: Option<&Arc<Plugin>>, role: &Role) -> Option<Term> {
        if let Some(seat) = &self.seat {
            seat.set_wish(plugin.map(|_| Wish::OnLeader), false);
        }
        let (Some(plugin), Role::Active(term)) = (plugin, role) else { return None };
        let term = Term::AsLeader(*term);
        let is_new = self.current.as_ref().is_none_or(|current| current.term != term);
        let Some(sharding) = self.sharding.clone().filter(|_| is_new) else { return Some(term) };
        self.stop_reconciler().await;
        let why = match sharding.has_roster(plugin.name()).await {
            Ok(false) => return Some(term),
            Ok(true) => {
                self.take_seat(plugin.name())?.set_wish(Some(Wish::OnLeader), false);
                "waiting for the replicas to give up its shards".to_owned()
            }
            Err(error) => format!("cannot tell whether other replicas hold its shards: {error}"),
        };
        self.held_up = Some((Instant::now() + ROSTER_PERIOD, why));
        None
    }

    fn runs_as_leader(&self) -> bool {
        self.current.as_ref().is_some_and(|current| matches!(current.term, Term::AsLeader(_)))
    }

    fn take_seat(&mut self, plugin: &str) -> Option<&mut Seat> {
        let sharding = self.sharding.as_ref()?;
        Some(self.seat.get_or_insert_with(|| sharding.seat(plugin)))
    }

    /// Returns when [`Supervisor::follow`] may have something to do, although the plugin and the role are the same.
    pub async fn changed(&mut self) {
        match (&self.held_up, &mut self.seat) {
            (Some((next_look, _)), _) => sleep_until(*next_look).await,
            (None, Some(seat)) => seat.changed().await,
            (None, None) => std::future::pending().await,
        }
    }

    /// Returns when the plugin's guests have stopped. Each shard is given up as soon as its own calls have ended.
    pub async fn stop(&mut self) {
        self.seat = None;
        self.stop_reconciler().await;
    }

    /// Returns what the plugin's next version should know.
    async fn stop_reconciler(&mut self) -> Handover {
        let Some(current) = &mut self.current else { return Handover::default() };
        current.is_stopping = true;
        let handover = current.reconciler.stop().await;
        self.current = None;
        handover
    }
}
