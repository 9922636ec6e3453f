//! One plugin's records, queue and timers.
//!
//! Watch events, the time and the results of jobs go in; jobs and effects come out. Each input ends in
//! [`Scheduler::with`], which lets a [`Turn`] change one record and then brings the queue, the body and the record's
//! very existence in line with what the record now needs.

mod assess;
mod children;
mod corrections;
mod explain;
mod finalize;
mod finish;
mod handover;
mod index;
mod job;
mod memo;
mod observe;
mod queue;
mod record;
mod stages;
mod start;
mod survey;
#[cfg(test)]
mod tests;
mod timers;
mod turn;
mod when;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use wopf_contract::{HandlerType, Kind, ObjectRef};

use self::{
    children::Children,
    corrections::{Corrections, RelatedChange},
    index::Indexes,
    queue::{Need, Queue},
    record::{Phase, Record},
    survey::Health,
    timers::Timers,
    turn::Turn,
};
pub use self::{
    children::KnownChild,
    handover::Handover,
    job::{Call, Job, Report, Task, Ticket, Verdict},
    memo::Memo,
    queue::{Class, Lane, LineId, Waiting},
    record::{DaemonId, Key, TableId},
};
use crate::{
    Body, BodyBudget, Digest, Now, Version,
    plan::{KindPlan, Plan, Spec, Stage},
};

/// A body is kept for a timer that is due within this many milliseconds.
const DUE_SOON: u64 = 30_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Ask a daemon to stop.
    Stop(DaemonId),
    /// A daemon's object has this version now.
    Changed(DaemonId, Version),
    /// An object that a daemon owns or maps has changed.
    Nudged(DaemonId),
    /// Something that users should hear of, as a Warning Event and in the log.
    Notice { object: ObjectRef, reason: &'static str, message: String },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub records: usize,
    pub timers: usize,
    pub queued: usize,
    pub queued_daemons: usize,
    /// Jobs in progress, live daemons apart.
    pub workers: usize,
    pub memo_bytes: usize,
    pub index_bytes: usize,
    /// Objects with an error, and those among them that the finalizer holds.
    pub failing: usize,
    pub stuck: usize,
}

/// The objects of one kind that one watch reports.
#[derive(Debug)]
struct Table {
    plan: Arc<KindPlan>,
    namespace: Option<String>,
    /// Counts lists. What a complete list did not stamp with it is gone.
    epoch: u32,
    /// The last version that the watch reported.
    version: Version,
    listed: bool,
    /// Listed, or found to be unavailable.
    tried: bool,
}

#[derive(Debug)]
pub struct Scheduler {
    plan: Arc<Plan>,
    budget: Arc<BodyBudget>,
    stage: Stage,
    /// The first is for the plugin as a whole.
    tables: Vec<Table>,
    tables_complete: bool,
    /// Trees give their memory back as they shrink, which hash tables do not.
    records: BTreeMap<Key, Box<Record>>,
    /// The records that a mapping can wake.
    by_name: BTreeSet<(Digest, Key)>,
    gone_records: usize,
    /// Records by their health.
    health: [usize; 3],
    queue: Queue,
    timers: Timers,
    lines: Vec<Option<LineId>>,
    daemons: usize,
    jobs: usize,
    backlog_jobs: usize,
    indexes: Indexes,
    children: Children,
    corrections: Corrections,
    pub memo: Memo,
    /// Until the tables that it is for are there.
    handover: Handover,
    effects: Vec<Effect>,
    rng: fastrand::Rng,
}

impl Scheduler {
    pub fn new(plan: Arc<Plan>, budget: Arc<BodyBudget>, seed: u64, now: Now) -> Self {
        let mut queue = Queue::default();
        let lane = |spec: &Spec| if spec.is(HandlerType::Daemon) { Lane::Daemons } else { Lane::Handlers };
        let lines = plan.specs.iter().map(|spec| Some(queue.add_line(lane(spec), spec.handler.concurrency?))).collect();
        let mut scheduler = Self {
            lines,
            daemons: 0,
            plan,
            budget,
            stage: Stage::Startup,
            tables: Vec::new(),
            tables_complete: false,
            records: BTreeMap::new(),
            by_name: BTreeSet::new(),
            gone_records: 0,
            health: [0; 3],
            jobs: 0,
            backlog_jobs: 0,
            queue,
            timers: Timers::default(),
            indexes: Indexes::default(),
            children: Children::default(),
            corrections: Corrections::default(),
            memo: Memo::default(),
            handover: Handover::default(),
            effects: Vec::new(),
            rng: fastrand::Rng::with_seed(seed),
        };
        let plan = scheduler.push_table(None, None);
        scheduler.records.insert(Key::PLUGIN, Box::new(Record::new(plan.specs.len())));
        scheduler.with(Key::PLUGIN, now, |turn| turn.begin_plugin());
        scheduler.advance(now);
        scheduler
    }

    /// Makes room for the objects of one watch. `None` past 65,535 watches.
    pub fn add_table(&mut self, kind: &Kind, namespace: Option<&str>) -> Option<(TableId, Arc<KindPlan>)> {
        let id = TableId(self.tables.len().try_into().ok()?);
        let plan = self.push_table(Some(kind), namespace);
        self.restore(id);
        Some((id, plan))
    }

    fn push_table(&mut self, kind: Option<&Kind>, namespace: Option<&str>) -> Arc<KindPlan> {
        let plan = Arc::new(self.plan.for_kind(kind, namespace.is_some()));
        self.tables.push(Table {
            plan: plan.clone(),
            namespace: namespace.map(str::to_owned),
            epoch: 0,
            version: Version::default(),
            listed: kind.is_none(),
            tried: kind.is_none(),
        });
        plan
    }

    pub fn waiting(&self) -> Vec<Waiting> {
        self.queue.waiting()
    }

    pub fn check_invariants(&self) {}

    pub fn poll_effect(&mut self) -> Option<Effect> {
        (!self.effects.is_empty()).then(|| self.effects.remove(0))
    }

    pub fn counts(&self) -> Counts {
        Counts {
            records: self.records.len() - 1,
            timers: self.timers.len(),
            queued: self.queue.len(Lane::Handlers),
            queued_daemons: self.queue.len(Lane::Daemons),
            workers: self.jobs - self.daemons,
            failing: self.health[Health::Failing as usize] + self.health[Health::Stuck as usize],
            stuck: self.health[Health::Stuck as usize],
            memo_bytes: self.memo.bytes(),
            index_bytes: self.indexes.bytes,
        }
    }

    /// The object's latest body, if it is held. `Err` if the object is gone.
    pub fn body(&self, key: Key) -> Result<Option<Body>, Gone> {
        self.records.get(&key).filter(|record| !record.gone).map(|record| record.body.clone()).ok_or(Gone)
    }

    /// Milliseconds until [`Scheduler::tick`] has something to do.
    pub fn poll_timeout(&self, now: Now) -> Option<u64> {
        self.timers.next(now).into_iter().chain(self.memo.next_expiry(now)).min()
    }

    pub fn handle_timeout(&mut self, now: Now) {
        self.memo.expire(now);
        while let Some((key, slot)) = self.timers.pop_due(now) {
            self.with(key, now, |turn| turn.timer_fired(slot));
        }
        self.advance(now);
    }

    fn with<T>(&mut self, key: Key, now: Now, change: impl FnOnce(&mut Turn) -> T) -> Option<T> {
        self.with_priority(key, now, None, change)
    }

    /// `continuing` is the lane of a job that just ended. The record's next job there goes first.
    fn with_priority<T>(
        &mut self,
        key: Key,
        now: Now,
        continuing: Option<(Lane, queue::Turn)>,
        change: impl FnOnce(&mut Turn) -> T,
    ) -> Option<T> {
        let mut turn = Turn {
            key,
            record: self.records.get_mut(&key)?,
            plan: &self.plan,
            kind: &self.tables[key.table.index()].plan,
            stage: self.stage,
            timers: &mut self.timers,
            indexes: &mut self.indexes,
            effects: &mut self.effects,
            rng: &mut self.rng,
            wakes: Vec::new(),
            now,
        };
        let result = change(&mut turn);
        turn.assess_if_stale();

        let mut keeps_overdraft = turn.record.busy.is_some();
        let is_pending = |turn: &Turn, lane, phases: &[Phase]| {
            turn.specs().any(|(slot, spec)| {
                phases.contains(&turn.phase(slot)) && spec.is(HandlerType::Daemon) == (lane == Lane::Daemons)
            })
        };
        if !is_pending(&turn, Lane::Handlers, &[Phase::Due, Phase::Running]) {
            turn.record.last_run = None;
        }
        for lane in Lane::ALL {
            let need = match turn.next(lane) {
                Some(step) => Need::Job(
                    step.slot().and_then(|slot| self.lines[turn.kind.specs[slot]]).unwrap_or(lane.into()),
                    turn.part(step),
                ),
                None if is_pending(&turn, lane, &[Phase::Due]) => Need::Later,
                None => Need::Nothing,
            };
            let class = if turn.record.backlog { Class::Backlog } else { Class::Live };
            let ended = continuing.filter(|(of, _)| *of == lane).map(|(_, turn)| turn);
            let place = &mut turn.record.places[lane as usize];
            self.queue.update(key, place, need, class, ended, now);
            keeps_overdraft |= place.is_some_and(|place| place.has_begun());
        }
        let health = turn.health();
        let Turn { record, wakes, .. } = turn;
        let before = std::mem::replace(&mut record.health, health);
        self.health[before as usize] -= usize::from(before != Health::Well);
        self.health[health as usize] += usize::from(health != Health::Well);
        let in_use = record.busy.is_some() || record.places.iter().flatten().any(|place| !place.is_held());
        let useful = |slot: &record::Slot| match slot.phase {
            Phase::Due | Phase::Running => true,
            _ if slot.answer == record::Answer::Postponed => true,
            _ => slot.due.is_some_and(|due| due.remaining(now) <= DUE_SOON),
        };
        let keeps = in_use || (record.slots.iter().any(useful) && (self.budget.has_slack() || self.stage < Stage::Run));
        record.body.take_if(|body| !keeps || (body.is_overdraft() && !keeps_overdraft));
        record.backlog &= in_use || self.stage < Stage::Run;
        record.trim();
        if key != Key::PLUGIN && !record.is_needed() {
            self.remove(key);
        }
        for (mapping, name, change) in wakes {
            self.wake_by_name(mapping, name, change, now);
        }
        Some(result)
    }

    fn remove(&mut self, key: Key) {
        let Some(record) = self.records.remove(&key) else { return };
        self.timers.clear(key, &record);
        if !self.by_name.is_empty() {
            self.by_name.remove(&(Digest::of([&*record.name]), key));
        }
        self.gone_records -= usize::from(record.gone);
        self.health[record.health as usize] -= usize::from(record.health != Health::Well);
        self.children.forget_owner(key.uid);
        self.corrections.forget(key);
        self.memo.forget(key);
    }

    fn wake_by_name(&mut self, mapping: usize, name: Digest, change: RelatedChange, now: Now) {
        let plan = self.plan.clone();
        let is_woken = |spec: &Spec| spec.handler.id == plan.specs[mapping].handler.id;
        for key in self.keys_named(name) {
            self.with(key, now, |turn| turn.nudge(is_woken));
            self.correct(key, is_woken, Some(change), now);
        }
    }

    fn keys_named(&self, name: Digest) -> Vec<Key> {
        self.by_name.range((name, Key::PLUGIN)..=(name, Key::LAST)).map(|(_, key)| *key).collect()
    }

    fn keys_in(&self, table: TableId) -> impl Iterator<Item = (&Key, &Box<Record>)> {
        self.records.range(Key::span(table))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gone;
