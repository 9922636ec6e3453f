//! Several replicas with the real coordinator and scheduler, under kills, freezes, clocks that run at different speeds, lost
//! and late writes to Leases, and changes of the number of shards.
//!
//! A replica's calls and writes end when its own clock says that its hold has lapsed, as the write fence ensures. What is
//! checked here is that no other replica begins before that.

use std::collections::{BTreeMap, BTreeSet};

use wopf_decisions::{
    Counts, ShardCount, ShardSet,
    coordination::{Coordinator, Seat, Wish, Write},
};
use wopf_object::Uid;

use crate::{
    host::Host,
    leases::{Leases, OPERATOR},
    world::World,
};

/// In milliseconds, as on the host.
const RENEW_DEADLINE: u64 = 10_000;
const RENEW_PERIOD: u64 = 2_000;

struct Replica {
    name: String,
    /// How fast its clock runs, in percent.
    speed: u64,
    /// By its own clock.
    renewed_at: u64,
    /// By the true time.
    frozen_until: u64,
    coordinator: Coordinator,
    position: usize,
    wish: Option<Wish>,
    granted: ShardSet,
    host: Option<Host>,
    /// Its host runs without shards.
    runs_as_leader: bool,
}

struct Cluster {
    world: World,
    leases: Leases,
    /// The first one leads.
    replicas: Vec<Replica>,
    on_their_way: Vec<Write>,
    /// Each replica learns of it in its own time.
    spec: Wish,
    joined: usize,
}

impl Replica {
    fn clock(&self, world: &World) -> u64 {
        world.now.monotonic * self.speed / 100
    }

    fn in_use(&self) -> ShardSet {
        self.host.as_ref().map_or(ShardSet::NONE, Host::shards_in_use)
    }

    fn end_calls(&mut self, world: &mut World) {
        let busy: Vec<_> = self.host.iter().flat_map(Host::busy_with).map(|object| object.uid.clone()).collect();
        world.history.lost(self.in_use());
        world.history.calls_ended(&busy);
        (self.host, self.granted, self.runs_as_leader) = (None, ShardSet::NONE, false);
    }

    /// Does something to its host, and notes the shards that it has given up by that.
    fn with_host(&mut self, world: &mut World, work: impl FnOnce(&mut Host, &mut World) -> bool) -> bool {
        let Some(host) = &mut self.host else { return false };
        world.note_actor(&self.name);
        let (before, has_worked) = (host.shards_in_use(), work(host, world));
        world.history.handed_over(before.without(host.shards_in_use()));
        has_worked
    }
}

impl Cluster {
    fn choose_spec(&mut self) {
        let count = [0, 1, 2, 3, 5, 8, 8, 60][self.world.rng.usize(..8)];
        self.spec = ShardCount::try_from(count).map_or(Wish::OnLeader, Wish::Sharded);
        self.world.trace(|| format!("the spec is {:?}", self.spec));
    }

    fn new_member(&mut self) -> String {
        self.joined += 1;
        self.leases.write_member(&self.joined.to_string());
        self.joined.to_string()
    }

    fn add_replica(&mut self) {
        let mut replica = Replica {
            name: self.new_member(),
            speed: self.world.rng.u64(85..=115),
            renewed_at: 0,
            frozen_until: 0,
            coordinator: Coordinator::default(),
            position: self.leases.position(),
            wish: None,
            granted: ShardSet::NONE,
            host: None,
            runs_as_leader: false,
        };
        replica.renewed_at = replica.clock(&self.world);
        self.leases.list(&mut replica.coordinator, replica.renewed_at);
        self.replicas.push(replica);
    }

    fn kill(&mut self, position: usize) {
        self.world.trace(|| format!("kill {}", self.replicas[position].name));
        self.replicas.remove(position).end_calls(&mut self.world);
        self.add_replica();
    }

    fn pass(&mut self, millis: u64) {
        self.world.pass(millis);
        for position in 0..self.replicas.len() {
            let (replica, world) = (&mut self.replicas[position], &mut self.world);
            let (now, is_frozen) = (replica.clock(world), world.now.monotonic < replica.frozen_until);
            let is_due = !is_frozen && now >= replica.renewed_at + RENEW_PERIOD;
            let has_lapsed = now >= replica.renewed_at + RENEW_DEADLINE
                || (is_due && !self.leases.members.contains_key(&replica.name));
            if has_lapsed {
                replica.end_calls(world);
            }
            if has_lapsed && !is_frozen {
                let name = self.new_member();
                let replica = &mut self.replicas[position];
                self.world.trace(|| format!("{} has lapsed, and joins as {name}", replica.name));
                replica.coordinator.retire(std::mem::replace(&mut replica.name, name));
                replica.renewed_at = now;
            } else if is_due && !world.one_in(6) {
                self.leases.write_member(&replica.name);
                // Or the reply is lost.
                replica.renewed_at = if world.one_in(6) { replica.renewed_at } else { now };
            }
        }
    }

    /// What the steward and the supervisor do in one round. Returns whether that has changed anything.
    fn coordinate(&mut self, position: usize) -> bool {
        let (replica, world, is_leader) = (&mut self.replicas[position], &mut self.world, position == 0);
        let now = replica.clock(world);
        if world.one_in(40) {
            self.leases.list(&mut replica.coordinator, now);
            replica.position = self.leases.position();
        }
        while replica.position < self.leases.position() && !world.one_in(4) {
            self.leases.deliver(replica.position, &mut replica.coordinator, now);
            replica.position += 1;
        }
        let wish_before = replica.wish;
        if !world.one_in(2) {
            replica.wish = Some(self.spec).filter(|_| !world.one_in(30));
        }
        if replica.runs_as_leader && (!is_leader || replica.wish != Some(Wish::OnLeader)) {
            replica.end_calls(world);
        }

        let in_use = if replica.runs_as_leader { ShardSet::NONE } else { replica.granted.union(replica.in_use()) };
        let takes_shards = matches!(replica.wish, Some(Wish::Sharded(_))) && !world.one_in(30);
        let seats = BTreeMap::from([(OPERATOR.to_owned(), Seat { wish: replica.wish, takes_shards, in_use })]);
        let decision = replica.coordinator.decide(&replica.name, is_leader, &seats, now).unwrap();
        let granted = decision.grants.get(OPERATOR).copied().unwrap_or_default();
        // Of a shard that comes back, the records that had no work left are gone already.
        world.history.handed_over(granted.without(replica.granted).intersection(replica.in_use()));
        let has_changed = std::mem::replace(&mut replica.granted, granted) != granted || replica.wish != wish_before;
        if has_changed || !decision.writes.is_empty() {
            world.trace(|| {
                format!("{} wishes {:?}, has {granted:?}, and sends {:?}", replica.name, replica.wish, decision.writes)
            });
        }
        let has_written = !decision.writes.is_empty();
        self.on_their_way.extend(decision.writes);

        if replica.runs_as_leader {
            assert!(granted.is_empty(), "the leader runs without shards, and is granted some");
        } else if replica.host.is_some() && granted.union(replica.in_use()).is_empty() {
            replica.end_calls(world);
        } else if replica.host.is_some() {
            replica.with_host(world, |host, world| (host.hold(granted, world), true).1);
        } else if !granted.is_empty() {
            replica.host = Some(Host::holding(granted, world, Default::default()));
        } else if is_leader && replica.wish == Some(Wish::OnLeader) && self.leases.roster.is_none() {
            (replica.host, replica.runs_as_leader) = (Some(Host::start(world, Default::default())), true);
            return true;
        }
        has_changed || has_written
    }

    fn land_one(&mut self) {
        if !self.on_their_way.is_empty() {
            let write = self.on_their_way.swap_remove(self.world.rng.usize(..self.on_their_way.len()));
            if !self.world.one_in(5) {
                self.leases.land(write);
            }
        }
    }

    fn step(&mut self) {
        let (position, now) = (self.world.rng.usize(..self.replicas.len()), self.world.now.monotonic);
        let replica = &self.replicas[position];
        let can_act = now >= replica.frozen_until && replica.clock(&self.world) < replica.renewed_at + RENEW_DEADLINE;
        match self.world.rng.u16(..1000) {
            0..2 => self.kill(position),
            2..5 => self.replicas[position].frozen_until = now + [3_000, 12_000, 25_000][self.world.rng.usize(..3)],
            5..7 => self.choose_spec(),
            7 if self.replicas.len() < 5 => self.add_replica(),
            // The leader's own Lease sees to it that the one before has stopped.
            8 if position > 0 => {
                let (leader, world) = (&mut self.replicas[0], &mut self.world);
                if leader.runs_as_leader {
                    leader.end_calls(world);
                }
                self.replicas.swap(0, position);
            }
            9 => self.leases.delete_member(&self.replicas[position].name),
            10..100 => {
                let millis = [10, 300, 1000][self.world.rng.usize(..3)];
                self.pass(millis);
            }
            100..140 => {
                let edit = self.world.objects.edit_at_random(&self.world.handlers.kinds(), &mut self.world.rng);
                self.world.trace(|| edit);
            }
            140..340 => self.land_one(),
            340..540 if can_act => _ = self.coordinate(position),
            _ if can_act => _ = self.replicas[position].with_host(&mut self.world, Host::step),
            _ => {}
        }
        self.check_holders();
    }

    fn check_holders(&self) {
        let working: Vec<_> = self.replicas.iter().filter(|replica| !replica.in_use().is_empty()).collect();
        let mut taken = BTreeSet::new();
        for replica in &working {
            let in_use = replica.in_use();
            assert!(working.len() == 1 || !replica.runs_as_leader, "the leader runs without shards beside a holder");
            assert_eq!(in_use.count(), working[0].in_use().count(), "shards of two counts are in use");
            assert!(in_use.iter().all(|shard| taken.insert(shard)), "a shard has two holders");
        }
        for replica in &self.replicas {
            let busy = replica.host.iter().flat_map(Host::busy_with);
            for object in busy.filter(|object| self.world.objects.get(object).is_some()) {
                assert!(
                    replica.in_use().contains(Uid::of(&object.uid)),
                    "{} works on {object}, which it has given up",
                    replica.name
                );
            }
        }
    }

    /// Returns after a time without any work that is longer than every expiry and backoff.
    fn settle(&mut self) {
        self.world.faults = false;
        let mut calm_rounds = 0;
        for _ in 0..2000 {
            let mut is_busy = !self.on_their_way.is_empty();
            self.pass(RENEW_PERIOD);
            for position in 0..self.replicas.len() {
                if self.world.now.monotonic < self.replicas[position].frozen_until {
                    is_busy = true;
                    continue;
                }
                is_busy |= self.coordinate(position);
                (0..self.on_their_way.len()).for_each(|_| self.land_one());
                while self.replicas[position].with_host(&mut self.world, Host::step) {
                    is_busy = true;
                    self.check_holders();
                }
            }
            let has_timer = |host: &Host| host.has_timer_soon(&self.world);
            is_busy |= self.replicas.iter().flat_map(|replica| &replica.host).any(has_timer);
            calm_rounds = if is_busy { 0 } else { calm_rounds + 1 };
            if calm_rounds > 12 {
                return;
            }
        }
        panic!("it does not come to rest");
    }

    fn check_at_rest(&mut self) {
        let mut held: Vec<_> = self.replicas.iter().map(|replica| replica.in_use().len()).collect();
        held.sort();
        let wanted = if let Wish::Sharded(count) = self.spec { count.get().into() } else { 1 };
        assert!(held.iter().sum::<usize>() == wanted && held[held.len() - 1] - held[0] <= 1, "{held:?} of {wanted}");
        assert_eq!(self.leases.members.len(), self.replicas.len(), "a member's Lease is left");
        assert_eq!(self.leases.roster.is_some(), self.spec != Wish::OnLeader, "the roster is wrong");
        let timers = self.replicas.iter().flat_map(|replica| &replica.host).map(|host| host.counts().timers).sum();
        let World { history, handlers, objects, .. } = &mut self.world;
        history.check_at_rest(handlers, objects, Counts { timers, ..Counts::default() });
    }
}

pub fn simulate(seed: u64, verbose: bool) {
    let mut world = World::new(seed, verbose);
    world.trace(|| world.handlers.to_string());
    world.history.has_replicas = true;
    let (replicas, on_their_way) = (Vec::new(), Vec::new());
    let mut cluster =
        Cluster { world, leases: Leases::default(), replicas, on_their_way, spec: Wish::OnLeader, joined: 0 };
    cluster.choose_spec();
    (0..cluster.world.rng.usize(2..4)).for_each(|_| cluster.add_replica());
    (0..cluster.world.rng.usize(300..2500)).for_each(|_| cluster.step());
    cluster.world.objects.drop_other_finalizers();
    cluster.settle();
    cluster.check_at_rest();

    cluster.world.objects.delete_all();
    cluster.settle();
    assert!(cluster.world.objects.all().next().is_none(), "an object cannot go");
    cluster.replicas.iter().flat_map(|replica| &replica.host).for_each(Host::check_empty);
}
