//! The task that watches the Leases, feeds the coordinator, and carries out what that decides.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{
    sync::{mpsc, oneshot},
    task::JoinSet,
    time::{Instant, sleep, timeout},
};
use wopf_cluster::{Cluster, Detail, Group, Member, Standing, WatchKey, lease_kind};
use wopf_contract::CallError;
use wopf_decisions::{
    ShardSet,
    coordination::{self, Coordinator, Wish, Write},
};
use wopf_object::{WatchEvent, guard_is_off, lock};

use super::{
    leases::{self, Lease},
    notes::{Note, Peer, Spread},
    seat::{Seats, State},
};
use crate::clock;

/// How soon an expiry or a change of the leader is noticed, and a write that had no effect is sent again.
const TICK: Duration = Duration::from_millis(500);
const WRITES_AT_ONCE: usize = 8;
const WRITE_TIMEOUT: Duration = Duration::from_secs(4);
/// For freeing the last shards when the host stops. After that, the others wait for the Lease to expire.
const LEAVE_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Shared {
    pub group: Arc<Group>,
    pub as_member: Cluster,
    pub as_leader: Cluster,
    pub own: Peer,
    pub seats: Seats,
    /// The other members, by name.
    pub peers: Mutex<BTreeMap<String, Peer>>,
}

pub(super) struct Steward {
    shared: Arc<Shared>,
    coordinator: Coordinator,
    /// `None` before the Leases have been listed, and between a lapse and the end of its last call.
    member: Option<Member>,
    notes: BTreeMap<String, Note>,
    writes: JoinSet<Result<(), CallError>>,
    /// By Lease: the version that the last write was based on, and when it was sent.
    sent: BTreeMap<String, (Option<String>, Instant)>,
    watch_problem: Option<String>,
    write_problem: Option<String>,
    logged_problem: Option<String>,
}

impl Steward {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self {
            shared,
            coordinator: Coordinator::default(),
            member: None,
            notes: BTreeMap::new(),
            writes: JoinSet::new(),
            sent: BTreeMap::new(),
            watch_problem: None,
            write_problem: None,
            logged_problem: None,
        }
    }

    pub async fn run(mut self, mut leave: oneshot::Receiver<()>) {
        let namespace = Some(self.shared.group.namespace.clone());
        let key = WatchKey { kind: lease_kind(), namespace, cluster_scoped: true, detail: Detail::Metadata };
        let (sender, mut events) = mpsc::channel(256);
        let _subscription = self.shared.as_member.watch(key, sender);
        let mut deadline: Option<Instant> = None;
        while deadline.is_none_or(|deadline| Instant::now() < deadline && self.has_shards_to_free()) {
            tokio::select! {
                Some((_, event)) = events.recv() => self.observe(&event),
                Some(Ok(sent)) = self.writes.join_next() => self.write_problem = sent.err().map(|error| error.message),
                Some(()) = async { self.member.as_mut()?.standing.changed().await.ok() } => {}
                () = self.shared.seats.changed.notified() => {}
                _ = &mut leave, if deadline.is_none() => deadline = Some(Instant::now() + LEAVE_TIMEOUT),
                () = sleep(TICK) => {}
            }
            while let Ok((_, event)) = events.try_recv() {
                self.observe(&event);
            }
            self.keep_membership().await;
            self.decide();
            self.publish();
        }
        if let Some(member) = self.member {
            member.leave().await;
        }
    }

    fn living_name(&self) -> Option<&str> {
        let is_alive = |member: &&Member| *member.standing.borrow() == Standing::Alive;
        self.member
            .as_ref()
            .filter(is_alive)
            .filter(|_| self.shared.as_member.may_write().is_ok())
            .map(|member| &*member.name)
    }

    fn has_shards_to_free(&self) -> bool {
        self.living_name().is_some_and(|name| self.coordinator.names(name))
    }

    fn observe(&mut self, event: &WatchEvent) {
        let now = clock::now().monotonic;
        match event {
            WatchEvent::ListBegan => {
                self.coordinator.begin_list();
                self.notes.clear();
            }
            WatchEvent::ListEnded => self.coordinator.end_list(now),
            WatchEvent::Listed(lease) | WatchEvent::Added(lease) | WatchEvent::Changed(lease) => {
                let version = &lease.meta.resource_version;
                match leases::classify(&self.shared.group, lease) {
                    Lease::Member(name) => {
                        self.coordinator.see_member(name, version, now);
                        self.notes.insert(name.to_owned(), leases::note_in(lease));
                    }
                    Lease::Roster(operator) => {
                        self.coordinator.see_roster(operator, version, leases::roster_in(lease), now)
                    }
                    Lease::Other => {}
                }
            }
            WatchEvent::Deleted(lease) => match leases::classify(&self.shared.group, lease) {
                Lease::Member(name) => {
                    self.coordinator.see_member_gone(name);
                    self.notes.remove(name);
                }
                Lease::Roster(operator) => self.coordinator.see_roster_gone(operator, now),
                Lease::Other => {}
            },
            WatchEvent::Unavailable(why) => self.watch_problem = Some(why.to_string()),
            WatchEvent::Alive => self.watch_problem = None,
            WatchEvent::ListedAt(_) => {}
        }
    }

    /// Joins the group, and after a lapse joins it again once every call has ended.
    async fn keep_membership(&mut self) {
        let seats = &self.shared.seats;
        if self.member.as_ref().is_some_and(|member| *member.standing.borrow() == Standing::Lapsed) {
            let mut is_in_use = false;
            seats.change_all(|_, state| {
                if !state.granted.union(state.in_use).is_empty() {
                    (state.granted, state.term) = (ShardSet::NONE, state.term + 1);
                }
                is_in_use |= !state.in_use.is_empty();
            });
            if let Some(member) = self.member.take_if(|_| !is_in_use) {
                tracing::warn!(
                    member = member.name,
                    "this replica could not renew its Lease, and has given up its shards"
                );
                self.coordinator.retire(member.name.clone());
                member.leave().await;
            }
        }
        if self.member.is_none() && self.coordinator.is_listed() {
            match self.shared.group.join(Note { peer: self.shared.own.clone(), ..Note::default() }.into_text()) {
                Ok(member) => {
                    tracing::info!(member = member.name, "joining the replicas that hold shards");
                    self.member = Some(member);
                }
                Err(error) => self.write_problem = Some(format!("cannot start a thread: {error}")),
            }
        }
    }

    fn decide(&mut self) {
        let Some(me) = self.living_name().map(str::to_owned) else { return };
        let seat = |state: State| coordination::Seat {
            wish: state.wish,
            takes_shards: state.takes_shards,
            in_use: if guard_is_off("39") { state.granted } else { state.granted.union(state.in_use) },
        };
        let seats = self.shared.seats.states().into_iter().map(|(operator, state)| (operator, seat(state))).collect();
        let is_leader = self.shared.as_leader.may_write().is_ok();
        let Some(decision) = self.coordinator.decide(&me, is_leader, &seats, clock::now().monotonic) else { return };
        self.shared.seats.change_all(|operator, state| {
            let granted = decision.grants.get(operator).copied().unwrap_or_default();
            if std::mem::replace(&mut state.granted, granted) != granted {
                let [shards, leaving] =
                    [granted, state.in_use.without(granted)].map(|set| set.iter().collect::<Vec<_>>());
                tracing::info!(
                    plugin = operator,
                    ?shards,
                    ?leaving,
                    "its shards have changed; any that leave wait for their calls"
                );
                // The shards that no reconciler uses can be freed in the next round.
                self.shared.seats.changed.notify_one();
            }
        });
        self.sent.retain(|_, (_, at)| at.elapsed() < TICK);
        decision.writes.into_iter().for_each(|write| self.send(write));
    }

    /// One that is left out is decided on again in a later round.
    fn send(&mut self, write: Write) {
        let (lease, version) = leases::target_of(&self.shared.group, &write);
        if self.writes.len() >= WRITES_AT_ONCE || self.sent.get(&lease).is_some_and(|(base, _)| *base == version) {
            return;
        }
        self.sent.insert(lease, (version, Instant::now()));
        let shared = self.shared.clone();
        self.writes.spawn(async move {
            let sent =
                timeout(WRITE_TIMEOUT, leases::send(&shared.group, &shared.as_member, &shared.as_leader, write)).await;
            sent.unwrap_or_else(|_| {
                Err(CallError::new(CallError::UNREACHABLE, "the API server did not answer in time"))
            })
        });
    }

    /// Tells the others of this replica, and the supervisors of all.
    fn publish(&mut self) {
        let Shared { seats, own, peers, .. } = &*self.shared;
        let me = self.member.as_ref().map(|member| member.name.clone()).unwrap_or_default();
        if let Some(member) = &self.member {
            let tallies = seats.states().into_iter().filter_map(|(operator, state)| Some((operator, state.tally?)));
            member.set_note(Note { peer: own.clone(), operators: tallies.collect() }.into_text());
        }
        let others = self.notes.iter().filter(|(name, _)| **name != me);
        *lock(peers) = others.map(|(name, note)| (name.clone(), note.peer.clone())).collect();

        let (problem, now) = (self.problem(), clock::now().monotonic);
        if let Some(problem) = problem.as_ref().filter(|_| problem != self.logged_problem) {
            tracing::warn!("cannot take part in sharding: {problem}");
        }
        seats.change_all(|operator, state| {
            state.problem.clone_from(&problem);
            let own = state.tally.clone();
            let tally_of = |member: &str| match member == me {
                true => own.clone(),
                false => self.notes.get(member)?.operators.get(operator).cloned(),
            };
            state.spread = match state.wish {
                Some(Wish::Sharded(count)) => {
                    Some(Spread::of(count, self.coordinator.live_roster(operator, now).as_ref(), tally_of))
                }
                Some(Wish::OnLeader) | None => None,
            };
        });
        self.logged_problem = problem;
    }

    fn problem(&self) -> Option<String> {
        let of_joining = self.member.as_ref().and_then(|member| match &*member.standing.borrow() {
            Standing::Joining(why) => why.clone(),
            Standing::Alive | Standing::Lapsed => None,
        });
        let of_writes = self.write_problem.clone().filter(|_| !self.sent.is_empty() || !self.writes.is_empty());
        self.watch_problem.clone().or(of_joining).or(of_writes)
    }
}
