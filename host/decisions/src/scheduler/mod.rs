//! The scheduler of one plugin. It routes each input to the components, which decide, and carries their answers
//! from one record to another.

#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use wopf_contract::{CallError, Kind};
use wopf_object::{Now, Object, Uid, WatchEvent, guard_is_off};

use crate::{
    Body, Budget, Effect, Handover, Job, Key, Memo, Report, ShardSet, TableId, Ticket, Verdict, backpressure,
    cache::{Cache, Name},
    call_scope::{CallScope, interest_in},
    children::{Children, OwnerWake},
    corrections::{AfterRun, Corrections, Remedy},
    dependencies::{Dependencies, Reader},
    holding::{self, Holding},
    index::{self, Among, Indexes, Scan},
    job::Effects,
    key::{FullName, RelatedChange},
    plan::{HandlerId, HandlerPlan, KindPlan, Plan, Stage, Trigger, covers},
    queue::{Lane, Queue, Turn, Waiting},
    record::{
        Filtering, Hold, MappedWake, Phase, Record, RecordUpdate, RecordView, Records, Slot, assess, finish,
        invariants, moves, observe, requeue, start, transitions, when,
    },
    report::{Owners, Standing, Survey, explain, survey},
    stages,
    tables::Tables,
    timers::Timers,
};

/// Decides which handler runs for which object, and when. It does no I/O: its owner feeds it and carries out its jobs.
///
/// # Calling protocol
///
/// 1. Make it with [`new`](Self::new), call [`add_table`](Self::add_table) for each watch, and then
///    [`tables_complete`](Self::tables_complete).
/// 2. Give it inputs as they come: [`handle_watch`](Self::handle_watch), [`handle_result`](Self::handle_result) and
///    [`handle_timeout`](Self::handle_timeout).
/// 3. After each input, take all effects from [`poll_effect`](Self::poll_effect), and set the one timer to
///    [`poll_timeout`](Self::poll_timeout). While [`has_work`](Self::has_work) is true and a worker is free, take a job
///    from [`poll_job`](Self::poll_job). Each job's ticket must come back through `handle_result`.
/// 4. Call [`stop`](Self::stop), go on until the [`stage`](Self::stage) is `Stopped`, and pass
///    [`into_handover`](Self::into_handover) to the plugin's next version.
///
/// The other methods answer a running call, or the debug endpoints. They may be called at any time.
#[derive(Debug)]
pub struct Scheduler {
    plan: Arc<Plan>,
    budget: Arc<Budget>,
    stage: Stage,
    tables: Tables,
    records: Records,
    holding: Holding,
    queue: Queue,
    timers: Timers,
    indexes: Indexes,
    children: Children,
    cache: Cache,
    dependencies: Dependencies,
    corrections: Corrections,
    memo: Memo,
    /// What the plugin's previous version left, until the tables that it is for are there.
    handover: Handover,
    effects: Effects,
    rng: fastrand::Rng,
}

/// The figures for the metrics.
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

/// The object has been deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gone;

/// Starting and stopping.
impl Scheduler {
    /// `seed` is for the jitter of backoffs.
    pub fn new(plan: Arc<Plan>, budget: Arc<Budget>, handover: Handover, seed: u64, now: Now) -> Self {
        let mut scheduler = Self {
            stage: Stage::Startup,
            tables: Tables::new(&plan),
            records: Records::default(),
            holding: Holding::default(),
            queue: Queue::new(&plan),
            timers: Timers::default(),
            indexes: Indexes::new(budget.clone()),
            children: Children::default(),
            cache: Cache::new(budget.clone()),
            dependencies: Dependencies::new(budget.clone()),
            corrections: Corrections::default(),
            memo: Memo::new(budget.clone()),
            handover,
            effects: Effects::new(),
            rng: fastrand::Rng::with_seed(seed),
            budget,
            plan,
        };
        let slots = vec![Slot::default(); scheduler.tables.plan(TableId::PLUGIN).slots().len()];
        scheduler.records.insert(Key::PLUGIN, Record::from_parts(FullName::default(), slots), false);
        scheduler.update(Key::PLUGIN, now, transitions::start_plugin);
        scheduler.advance_stage(now);
        scheduler
    }

    /// Makes room for the objects of one watch. `None` past 65,535 watches.
    pub fn add_table(&mut self, kind: &Kind, namespace: Option<&str>) -> Option<(TableId, Arc<KindPlan>)> {
        let id =
            self.tables.add(self.plan.for_kind(Some(kind), namespace.is_some()), namespace, self.holding.held())?;
        self.handover.restore(id, self.tables.get(id), self.holding.held(), &mut self.records);
        Some((id, self.tables.plan(id).clone()))
    }

    /// Says that every kind known at start has its table.
    pub fn tables_complete(&mut self, now: Now) {
        self.tables.set_complete();
        self.handover = Handover::default();
        self.advance_stage(now);
    }

    /// Drops a table's objects: as deleted, or because another table now has them in another API version.
    pub fn empty_table(&mut self, table: TableId, as_deleted: bool, now: Now) {
        if !as_deleted {
            for key in self.records.in_table(table).map(|(key, _)| key).collect::<Vec<_>>() {
                self.update(key, now, observe::forget_matches);
            }
        }
        self.handle_watch(table, &WatchEvent::ListBegan, now);
        self.handle_watch(table, &WatchEvent::ListEnded, now);
    }

    /// Starts no more handlers, stops the daemons, writes what is unsaved, and then runs the cleanup handlers.
    pub fn stop(&mut self, now: Now) {
        let has_started = self.stage > Stage::Startup;
        self.stage = self.stage.max(Stage::Stopping);
        for key in self.records.keys() {
            self.update(key, now, |update| transitions::stop_plugin(update, has_started));
        }
        self.advance_stage(now);
    }

    pub fn into_handover(self) -> Handover {
        self.handover.with(&self.tables, &self.records)
    }
}

/// Inputs.
impl Scheduler {
    pub fn handle_watch(&mut self, table: TableId, event: &WatchEvent, now: Now) {
        match event {
            WatchEvent::Alive => self.tables.get_mut(table).set_available(),
            WatchEvent::Unavailable(why) => self.tables.get_mut(table).set_unavailable(why, self.holding.held()),
            WatchEvent::ListBegan => self.tables.get_mut(table).begin_list(self.holding.held()),
            WatchEvent::Listed(object) => self.route_present(table, object, event, now),
            WatchEvent::ListedAt(version) => self.tables.get_mut(table).set_version(*version),
            WatchEvent::ListEnded => self.route_list_end(table, now),
            WatchEvent::Added(object) | WatchEvent::Changed(object) => {
                self.tables.get_mut(table).set_version(object.version());
                self.route_present(table, object, event, now);
                self.wake_plugin(table, now);
            }
            WatchEvent::Deleted(object) => {
                self.tables.get_mut(table).set_version(object.version());
                let wakes = self.children.handle_gone(Key::of(table, object));
                self.wake_owners(wakes, table, now);
                self.uncache(table, object, now);
                self.route_gone(Key::of(table, object), Some(object), now);
                self.wake_plugin(table, now);
            }
        }
        if matches!(event, WatchEvent::ListEnded | WatchEvent::Unavailable(_)) {
            self.open_listed_shards(now);
        }
        self.advance_stage(now);
    }

    /// Returns a verdict for a call into the guest, and none for the host's own reads and writes.
    pub fn handle_result(&mut self, ticket: Ticket, report: Report, now: Now) -> Option<Verdict> {
        let (key, turn, ran) = (ticket.key, ticket.turn, ticket.running());
        self.queue.finish(turn);
        let body = report.object().map(|object| Body::charge(&self.budget, object));
        let ended = Some(turn).filter(|turn| !turn.is_running_daemon());
        let verdict =
            self.update_after(key, ended, now, |update| finish::finish_job(update, ticket, report, body)).flatten();
        if let (Some(handler), Some(verdict)) = (ran, &verdict) {
            self.dependencies.finish_run((key, handler), matches!(verdict, Verdict::Done | Verdict::Again));
            self.correct_after_run(key, handler, verdict, now);
        }
        self.advance_stage(now);
        verdict
    }

    pub fn handle_timeout(&mut self, now: Now) {
        self.memo.expire(now);
        self.cache.handle_timeout(self.stage < Stage::Run || self.queue.has_backlog(), now);
        while let Some((key, timer)) = self.timers.pop_due(now) {
            self.update(key, now, |update| transitions::timer_fired(update, timer));
        }
        self.advance_stage(now);
    }

    /// Takes in a handler's own object, as its call read or wrote it. Returns the body, charged to the budget.
    pub fn handle_own_object(&mut self, key: Key, object: &Object, now: Now) -> Body {
        let body = Body::charge(&self.budget, object);
        self.update(key, now, |update| observe::seen_by_handler(update, object, body.clone()));
        body
    }
}

/// Shards. A scheduler that is never told of any holds all objects.
impl Scheduler {
    /// Works on these shards from now on. If it has gained any, it returns true, and the caller must begin a new list of
    /// each table that [follows shards](KindPlan::follows_shards), and pass on nothing more of the watch before.
    pub fn hold(&mut self, shards: ShardSet, now: Now) -> bool {
        let before = self.holding.held();
        if shards == before {
            return false;
        }
        self.holding.set_held(shards);
        self.tables.keep_shards(shards);
        for key in self.holding.take_returned() {
            self.records.modify(key, |record| record.set_hold(Hold::Held));
            self.update(key, now, moves::stay);
        }
        let kept = before.intersection(shards);
        let stays = self.holding.in_use().intersection(shards);
        // No other replica will hear of an object that is gone, so its last handlers run here.
        let lost = self
            .records
            .iter()
            .filter(|(key, record)| record.hold() == Hold::Held && !record.is_gone() && !holding::is_in(stays, *key));
        let lost: Vec<_> = lost.map(|(key, _)| key).collect();
        lost.iter().for_each(|key| self.holding.add_leaving(*key));
        for key in lost {
            self.update(key, now, moves::begin_leaving);
        }
        self.release_drained_shards();
        if shards.has(0) && self.records.get(Key::PLUGIN).is_some_and(|record| record.hold() == Hold::Foreign) {
            self.update(Key::PLUGIN, now, |update| moves::take_on(update, true));
        }
        self.open_listed_shards(now);
        self.advance_stage(now);
        kept != shards
    }

    /// The shards that it holds, and those on which it has not finished its work. Another replica may have the others.
    pub fn shards_in_use(&self) -> ShardSet {
        self.holding.in_use()
    }

    fn stage_of(&self, key: Key) -> Stage {
        if self.holding.is_settled() {
            return self.stage;
        }
        match self.records.get_present(key).map(Record::hold) {
            Some(Hold::Held) => self.holding.stage_of(key, self.stage),
            Some(Hold::Leaving) => self.stage.max(Stage::Stopping),
            Some(Hold::Foreign) | None => self.stage,
        }
    }

    fn open_listed_shards(&mut self, now: Now) {
        let opened = self.holding.open_listed(&self.tables);
        if opened.is_empty() || self.stage != Stage::Run {
            return;
        }
        for key in self.records.keys().into_iter().filter(|key| holding::is_in(opened, *key)) {
            self.update(key, now, |update| when::ask_again(update, Filtering::WhenPostponed));
        }
    }

    /// The record has no more work in progress.
    fn finish_leaving(&mut self, key: Key, now: Now) {
        self.forget_cached_body(key);
        self.forget_runs(key);
        self.records.modify(key, |record| record.set_hold(Hold::Foreign));
        self.update(key, now, moves::let_go);
        self.end_leaving(key);
    }

    fn end_leaving(&mut self, key: Key) {
        if self.holding.remove_leaving(key) {
            self.release_drained_shards();
        }
    }

    fn release_drained_shards(&mut self) {
        if !self.holding.release_drained() {
            return;
        }
        for (table, name) in self.children.keep_shards(self.holding.in_use()) {
            if !self.tables.plan(table).is_read {
                self.cache.unfollow(Name::new(table, &name));
            }
        }
    }
}

/// Outputs.
impl Scheduler {
    pub fn has_work(&self, lane: Lane) -> bool {
        self.queue.has_work(lane)
    }

    /// It can be `None` although [`Scheduler::has_work`] was true, if the work turns out to be needless.
    pub fn poll_job(&mut self, lane: Lane, now: Now) -> Option<Job> {
        let mut job = None;
        while job.is_none()
            && let Some(key) = self.queue.next(lane)
        {
            let kind = self.tables.plan(key.table).clone();
            let cached = self.cached_body(key);
            job = self.update(key, now, |update| {
                if let Some(body) = cached {
                    observe::restore_body(update, body);
                }
                start::start_job(update, lane, &kind)
            })?;
        }
        self.advance_stage(now);
        job
    }

    pub fn poll_effect(&mut self) -> Option<Effect> {
        let effect = self.effects.pop_front();
        if effect.is_none() {
            self.effects.shrink_to_fit();
        }
        effect
    }

    /// The milliseconds until [`Scheduler::handle_timeout`] has something to do.
    pub fn poll_timeout(&self, now: Now) -> Option<u64> {
        [self.timers.next(now), self.memo.next_expiry(now), self.cache.next_timeout(now)].into_iter().flatten().min()
    }

    /// Backpressure for a list: true while more of its objects would only wait, and take memory while they do.
    pub fn should_pause_list(&self) -> bool {
        backpressure::should_pause_list(self.stage, &self.queue, &self.budget, self.cache.body_bytes())
    }
}

/// What a running call asks or tells. `key` is that of the call's object.
impl Scheduler {
    /// For all that concerns other objects.
    pub fn scope(&mut self, key: Key, now: Now) -> CallScope<'_> {
        let Self { plan, tables, records, children, cache, dependencies, corrections, .. } = self;
        CallScope { key, now, plan, tables, records, children, cache, dependencies, corrections }
    }

    /// The object's latest body, if it is held.
    pub fn body(&mut self, key: Key) -> Result<Option<Body>, Gone> {
        let held = self.records.get_present(key).ok_or(Gone)?.body().cloned();
        Ok(held.or_else(|| self.cached_body(key)))
    }

    pub fn check_present(&self, key: Key) -> Result<(), Gone> {
        self.records.get_present(key).map(drop).ok_or(Gone)
    }

    /// Whether one of the plugin's objects has this UID. `None` if only another replica can know.
    pub fn has_object(&self, uid: Uid) -> Option<bool> {
        let is_here = self.tables.possible_keys(uid).any(|key| self.records.get_present(key).is_some());
        (is_here || self.holding.held().contains(uid)).then_some(is_here)
    }

    pub fn memo(&mut self) -> &mut Memo {
        &mut self.memo
    }

    /// Finds entries of an index. One that has not seen every object gives an error.
    pub fn look_up(&self, name: &str, among: &Among) -> Result<Scan, CallError> {
        let index =
            self.plan.handlers().find(|handler| matches!(handler.trigger, Trigger::Index) && handler.name == name);
        let index = index.ok_or_else(|| CallError::bad_call(format!("the plugin has no index {name:?}")))?;
        index::check_complete(index, self.stage, &self.tables)?;
        Ok(self.indexes.scan(index.id, among))
    }

    /// The next entries of a lookup as JSON, with commas between them.
    pub fn next_page(&self, scan: &mut Scan) -> Result<String, CallError> {
        scan.next_page(|key| Some(self.records.get(key)?.reference(key, &self.tables.plan(key.table).kind)))
    }
}

/// Readiness, metrics and debugging.
impl Scheduler {
    pub fn stage(&self) -> Stage {
        self.stage
    }

    /// The error of a startup handler that has failed permanently, or several times.
    pub fn startup_failure(&self) -> Option<&str> {
        stages::startup_failure(&self.tables, &self.records).filter(|_| self.stage == Stage::Startup)
    }

    /// Whether the plugin has the table's first list, or can do without it.
    pub fn is_loaded(&self, table: TableId) -> bool {
        self.tables.get(table).is_loaded()
    }

    pub fn kinds(&self) -> BTreeSet<Kind> {
        self.tables.iter().map(|(_, table)| table.plan().kind.clone()).collect()
    }

    pub fn counts(&self) -> Counts {
        let (running, tally) = (self.queue.running(), self.records.tally());
        Counts {
            records: self.records.objects(),
            timers: self.timers.len(),
            queued: self.queue.len(Lane::Handlers),
            queued_daemons: self.queue.len(Lane::Daemons),
            workers: running.jobs - running.daemons,
            memo_bytes: self.memo.bytes(),
            index_bytes: self.indexes.bytes(),
            failing: tally.failing,
            stuck: tally.stuck,
        }
    }

    /// Each handler's standing with this object, which must be whole. `None` if its shard is not held here.
    pub fn explain(&self, kind: &Kind, object: &Object, now: Now) -> Option<Vec<Standing>> {
        if !self.holding.in_use().contains(object.uid()) {
            return None;
        }
        let mut standings = explain::explain(&self.plan, &self.tables, &self.records, self.stage, kind, object, now);
        if !self.holding.held().contains(object.uid()) {
            let moved = "on another replica, once all calls for its shard have ended here";
            standings.iter_mut().filter(|one| one.mismatch.is_none()).for_each(|one| one.next = Some(moved.to_owned()));
        }
        Some(standings)
    }

    /// Reads every record. `instances` has the memory of each object's live daemons.
    pub fn survey(&self, instances: &BTreeMap<Key, usize>) -> Survey {
        let shares =
            survey::Shares { memo: self.memo.bytes_by_owner(), indexes: self.indexes.bytes_by_object(), instances };
        let totals = Owners {
            records: self.children.bytes()
                + self.records.name_bytes()
                + self.cache.version_bytes()
                + self.dependencies.bytes(),
            bodies: self.budget.bodies.used(),
            memo: self.memo.bytes(),
            indexes: self.indexes.bytes(),
            timers: self.timers.bytes(),
            queue: self.queue.bytes(),
            instances: instances.values().sum(),
        };
        survey::survey(&self.tables, &self.records, &shares, totals)
    }

    /// The objects that wait for a run, for checks of fairness.
    pub fn waiting(&self) -> Vec<Waiting> {
        self.queue.waiting()
    }

    /// Panics unless the components agree with each other. It reads every record, so it is for tests.
    pub fn check_invariants(&self) {
        self.records.check_invariants();
        self.children.check_invariants();
        self.cache.check_invariants();
        let (mut places, mut timers) = (0, 0);
        for (key, record) in self.records.iter() {
            let view = RecordView { key, record, kind: self.tables.plan(key.table), stage: self.stage_of(key) };
            places += invariants::check(view, &self.queue);
            for (timer, deadline) in view.timers() {
                assert!(self.timers.contains(key, timer, deadline), "{key:?} waits for a timer that is not set");
                timers += 1;
            }
        }
        assert_eq!(places, self.queue.entries(), "the queue has an entry that no record knows");
        assert_eq!(timers, self.timers.len(), "a timer is set that no record waits for");
    }
}

/// Routing. Every change to a record goes through [`Scheduler::update`].
impl Scheduler {
    /// Applies a change to one record. `None` if there is no such record.
    fn update<T>(&mut self, key: Key, now: Now, change: impl FnOnce(&mut RecordUpdate) -> T) -> Option<T> {
        self.update_after(key, None, now, change)
    }

    /// Applies the change, assesses the object if it is stale, requeues or removes the record, and wakes the objects
    /// that its mappings named. `ended` is the turn of a job that has just ended on this record.
    fn update_after<T>(
        &mut self,
        key: Key,
        ended: Option<Turn>,
        now: Now,
        change: impl FnOnce(&mut RecordUpdate) -> T,
    ) -> Option<T> {
        let mut wakes = Vec::new();
        let mut dropped = None;
        let stage = self.stage_of(key);
        let (result, is_removed, hold, has_drained) = self.records.modify(key, |record| {
            let mut update = RecordUpdate {
                key,
                record,
                plan: &self.plan,
                kind: self.tables.plan(key.table),
                stage,
                now,
                queue: &mut self.queue,
                timers: &mut self.timers,
                indexes: &mut self.indexes,
                effects: &mut self.effects,
                rng: &mut self.rng,
                wakes: &mut wakes,
            };
            let result = change(&mut update);
            assess::assess_if_stale(&mut update);
            dropped = requeue::requeue(&mut update, ended, &self.budget);
            let is_removed = key != Key::PLUGIN && !update.record.is_needed();
            if is_removed {
                update.clear_timers();
            }
            (result, is_removed, update.record.hold(), moves::has_drained(&update))
        })?;
        if is_removed {
            self.forget_cached_body(key);
            self.records.remove(key);
            self.forget_runs(key);
            if hold == Hold::Leaving {
                self.end_leaving(key);
            }
        } else if has_drained {
            self.finish_leaving(key, now);
        } else if let Some(body) = dropped {
            self.cache_body(key, &body, now);
        }
        for wake in wakes {
            self.wake_mapped(wake, now);
        }
        Some(result)
    }

    /// Drops what the object's handlers have left in the other components.
    fn forget_runs(&mut self, key: Key) {
        self.dependencies.forget(key);
        self.corrections.forget(key);
        if key != Key::PLUGIN {
            self.children.forget_owner(key.uid);
            self.memo.forget(key);
        }
    }

    fn route_present(&mut self, id: TableId, object: &Object, event: &WatchEvent, now: Now) {
        let key = Key::of(id, object);
        let is_list_item = matches!(event, WatchEvent::Listed(_));
        if self.tables.plan(id).is_owned {
            let (table, followed) = (self.tables.get(id), self.holding.in_use());
            let wakes = self.children.handle_present(key, object, is_list_item, table, &self.plan, followed);
            self.wake_owners(wakes, id, now);
        }
        if self.tables.plan(id).is_cached() {
            self.cache_present(key, object, now);
        }
        let table = self.tables.get(id);
        let is_held = table.shards().contains(key.uid);
        let existed_at_start = !table.is_listed_for(key.uid) && !matches!(event, WatchEvent::Added(_));
        let mut arrives = false;
        match self.records.get(key) {
            None if !observe::needs_record(&self.plan, table.plan(), object, is_held) => return,
            None => {
                let mut record = Record::new(object, table.plan().slots().len(), existed_at_start);
                record.set_hold(if is_held { Hold::Held } else { Hold::Foreign });
                self.records.insert(key, record, table.plan().is_mapped_to());
            }
            // Only a restore of etcd brings an object back. It is met anew once its last handlers have run.
            Some(record) if record.is_gone() && record.hold() == Hold::Held && !is_held => return,
            Some(record) => arrives = is_held && record.hold() == Hold::Foreign,
        }
        self.cache.make_room(Body::size_of(object));
        let (body, list) = (Body::charge(&self.budget, object), table.list());
        if arrives {
            self.records.modify(key, |record| record.set_hold(Hold::Held));
        }
        self.update(key, now, |update| {
            if arrives {
                moves::take_on(update, existed_at_start);
            }
            observe::watched(update, object, body, list, is_list_item);
        });
    }

    fn route_gone(&mut self, key: Key, last: Option<&Object>, now: Now) {
        if self.records.get_present(key).is_none() || guard_is_off("22") {
            return;
        }
        if self.records.get(key).is_some_and(|record| record.hold() == Hold::Leaving) {
            self.records.modify(key, |record| record.set_hold(Hold::Held));
            self.end_leaving(key);
        }
        let last = last.map(|last| (last, Body::charge(&self.budget, last)));
        let is_over_limit = self.records.tally().gone >= observe::MAX_GONE_RECORDS;
        let stage = self.stage;
        self.update(key, now, |update| {
            update.stage = stage;
            observe::gone(update, last, is_over_limit);
        });
    }

    /// Whatever a complete list did not have is gone.
    fn route_list_end(&mut self, id: TableId, now: Now) {
        let table = self.tables.get_mut(id);
        let (list, is_relist) = (table.list(), table.is_tried());
        table.end_list();
        let missing = self.records.in_table(id).filter(|(_, record)| record.list() != list && !guard_is_off("2"));
        for key in missing.map(|(key, _)| key).collect::<Vec<_>>() {
            self.route_gone(key, None, now);
        }
        let wakes = self.children.handle_list_end(id, self.tables.get(id));
        self.wake_owners(wakes, id, now);
        self.cache_list_end(id, now);
        if is_relist {
            self.wake_plugin(id, now);
        }
    }

    /// Wakes the handlers of the plugin as a whole that watch this table's kind.
    fn wake_plugin(&mut self, table: TableId, now: Now) {
        if self.tables.plan(TableId::PLUGIN).slots().len() > 0 {
            let changed = self.tables.plan(table).clone();
            self.wake(Key::PLUGIN, |handler| covers(&handler.watches, &changed.kind), now);
        }
    }

    fn wake_owners(&mut self, wakes: Vec<OwnerWake>, table: TableId, now: Now) {
        for wake in wakes {
            let child = self.tables.plan(table).clone();
            let owns = |handler: &HandlerPlan| covers(&handler.owns, &child.kind);
            let (owner, writer) = match wake {
                OwnerWake::ChildChanged(owner) | OwnerWake::ChildGone(owner, _) | OwnerWake::NameFreed(owner) => {
                    (owner, None)
                }
                OwnerWake::Echo(owner, writer) => (owner, Some(writer)),
            };
            let is_woken =
                |handler: &HandlerPlan| handler.rules.follows_children && owns(handler) && Some(handler.id) != writer;
            for key in self.tables.possible_keys(owner) {
                self.wake(key, is_woken, now);
                match wake {
                    OwnerWake::NameFreed(_) => self.correct(key, owns, Remedy::Certain, now),
                    OwnerWake::ChildGone(_, uid) => {
                        self.correct(key, is_woken, Remedy::Change(RelatedChange { uid, version: None }), now);
                    }
                    OwnerWake::ChildChanged(_) | OwnerWake::Echo(..) => {}
                }
            }
        }
    }

    fn wake_mapped(&mut self, MappedWake { mapping, target, change }: MappedWake, now: Now) {
        let plan = self.plan.clone();
        let is_woken = |handler: &HandlerPlan| handler.name == plan.handler(mapping).name;
        for key in self.records.keys_named(target) {
            self.wake(key, is_woken, now);
            self.correct(key, is_woken, Remedy::Change(change), now);
        }
    }

    fn wake(&mut self, key: Key, is_chosen: impl Fn(&HandlerPlan) -> bool, now: Now) {
        self.update(key, now, |update| transitions::wake(update, is_chosen));
    }

    /// Offers a remedy to the chosen handlers of one object. Those for which it is a correction start over.
    fn correct(&mut self, key: Key, is_chosen: impl Fn(&HandlerPlan) -> bool, remedy: Remedy, now: Now) {
        let kind = self.tables.plan(key.table).clone();
        for (slot, handler) in
            kind.slots().filter(|(_, handler)| handler.rules.stage == Stage::Run && is_chosen(handler))
        {
            let Some(record) = self.records.get(key) else { return };
            if self.corrections.offer(key, handler, record.slot(slot).phase(), remedy) {
                self.update(key, now, |update| update.start_over(slot));
            }
        }
    }

    fn correct_after_run(&mut self, key: Key, ran: HandlerId, verdict: &Verdict, now: Now) {
        let is_same = |handler: &HandlerPlan| handler.id == ran;
        match self.corrections.finish_run(key, ran, verdict) {
            AfterRun::Unjudged(remedies) => {
                for remedy in remedies {
                    self.correct(key, is_same, remedy, now);
                }
            }
            AfterRun::Written(changes) => {
                for change in changes {
                    for target in self.records.mapped_from(change.uid, &self.plan.handler(ran).name, &self.tables) {
                        self.correct(target, is_same, Remedy::Change(change), now);
                    }
                }
            }
        }
    }

    fn advance_stage(&mut self, now: Now) {
        while let Some(next) = stages::next(self.stage, &self.tables, &self.records, &self.queue) {
            self.stage = next;
            // Objects have new work only in a stage that has handlers for them. Requeueing them all takes a while.
            let concerns_objects = next == Stage::Run
                || (next < Stage::Run && self.plan.handlers().any(|handler| handler.rules.stage == next));
            for key in if concerns_objects { self.records.keys() } else { vec![Key::PLUGIN] } {
                self.update(key, now, |update| when::ask_again(update, Filtering::WhenPostponed));
            }
        }
    }
}

/// Routing between the watches, the cache, and those who have read from it.
impl Scheduler {
    fn cache_present(&mut self, key: Key, object: &Object, now: Now) {
        let (name, table) = (Name::of(key.table, object), self.tables.get(key.table));
        if !table.plan().is_read && !self.children.is_child(key) {
            return self.cache.handle_unfollowed(name, object);
        }
        let interest = interest_in(key, name, &self.plan, &self.tables, &self.children, &self.dependencies);
        if self.cache.handle_present(name, object, interest, table, now) {
            self.wake_readers(name, RelatedChange { uid: key.uid, version: Some(object.version()) }, now);
        }
    }

    fn uncache(&mut self, table: TableId, last: &Object, now: Now) {
        if self.tables.plan(table).is_cached() {
            let name = Name::of(table, last);
            self.cache.handle_gone(name, last);
            self.wake_readers(name, RelatedChange { uid: last.uid(), version: None }, now);
        }
    }

    fn cache_list_end(&mut self, id: TableId, now: Now) {
        if !self.tables.plan(id).is_cached() {
            return;
        }
        // A live read may have shown a reader what the watch never reported, and what the list no longer has.
        let mut unsure = self.dependencies.readers_in(id);
        unsure.retain(|(name, _)| !self.cache.is_as_watched(*name));
        for (name, uid) in self.cache.handle_list_end(id, self.tables.get(id)) {
            self.wake_readers(name, RelatedChange { uid, version: None }, now);
        }
        for (_, reader) in unsure {
            self.wake_reader(reader, Remedy::Certain, now);
        }
    }

    fn wake_readers(&mut self, name: Name, change: RelatedChange, now: Now) {
        for reader in self.dependencies.readers_of(name).collect::<Vec<_>>() {
            self.wake_reader(reader, Remedy::ChangeOfRead(change), now);
        }
    }

    fn wake_reader(&mut self, (key, reader): Reader, remedy: Remedy, now: Now) {
        let is_reader = |handler: &HandlerPlan| handler.id == reader;
        self.wake(key, is_reader, now);
        self.correct(key, is_reader, remedy, now);
    }
}

/// The handlers' own objects. A record holds a body only around its runs. In between, the cache keeps the bodies of
/// those that a child or another object can wake.
impl Scheduler {
    fn cache_body(&mut self, key: Key, body: &Body, now: Now) {
        let Some(record) = self.records.get_present(key) else { return };
        let can_run = |slot: &Slot| !matches!(slot.phase(), Phase::Off | Phase::Done);
        let can_be_woken = self.children.has_any(key.uid) || self.dependencies.has_any(key);
        if can_be_woken && record.slots().iter().any(can_run) {
            self.cache.keep_own(Name::new(key.table, record.name()), body, self.tables.get(key.table), now);
        } else {
            self.forget_cached_body(key);
        }
    }

    /// The body of the record's version, if the record has dropped it and the cache has not.
    fn cached_body(&mut self, key: Key) -> Option<Body> {
        let record = self.records.get_present(key).filter(|record| record.body().is_none() && !record.is_stale())?;
        let object = self.cache.own(Name::new(key.table, record.name()), record.version())?;
        Some(Body::charge(&self.budget, &object))
    }

    fn forget_cached_body(&mut self, key: Key) {
        if let Some(record) = self.records.get(key).filter(|_| self.cache.body_bytes() > 0) {
            self.cache.forget_own(Name::new(key.table, record.name()));
        }
    }
}
