//! Which job a record needs next, and what that job is given.

use serde_json::json;
use wopf_contract::{Cause, Change, HandlerType, ObjectRef, Reason};

use super::{
    Call, DaemonId, Job, Key, Lane, Scheduler, Task, Ticket,
    job::Purpose,
    queue::Part,
    record::{Busy, Notice, Phase},
    turn::Turn,
};
use crate::{
    Body, Digest, Now, Object,
    plan::{Role, Spec, Stage},
    state::{self, Open, Progress, State},
};

#[derive(Clone, Copy)]
pub(super) enum Step {
    /// With the slot whose run needs the body.
    Fetch(Option<usize>),
    Ask(usize),
    Write,
    Run(usize),
}

impl Scheduler {
    pub fn has_work(&self, lane: Lane) -> bool {
        self.queue.has_work(lane)
    }

    /// Whether more objects of a list would only wait, and take memory while they do.
    pub fn has_enough_to_do(&self) -> bool {
        self.stage == Stage::Run
            && self.queue.len(Lane::Handlers) + self.queue.len(Lane::Daemons) > 64
            && self.budget.used_here() > 512 * 1024
    }

    pub fn poll_job(&mut self, lane: Lane, now: Now) -> Option<Job> {
        let job = loop {
            let Some(key) = self.queue.next(lane) else { break None };
            if let Some(job) = self.start_on(key, lane, now) {
                break Some(job);
            }
        };
        self.advance(now);
        job
    }

    /// Either starts a job or moves the record on, so that the caller's loop ends.
    fn start_on(&mut self, key: Key, lane: Lane, now: Now) -> Option<Job> {
        let kind = self.tables[key.table.index()].plan.clone();
        let mut turn = Turn {
            key,
            record: self.records.get_mut(&key)?,
            plan: &self.plan,
            kind: &kind,
            stage: self.stage,
            timers: &mut self.timers,
            indexes: &mut self.indexes,
            effects: &mut self.effects,
            rng: &mut self.rng,
            wakes: Vec::new(),
            now,
        };
        let begun = turn.next(lane).and_then(|step| Some((turn.part(step), turn.begin(step)?)));
        let job = begun.and_then(|(part, (task, purpose))| {
            let version = turn.record.version;
            let (turn, waited) = self.queue.start(&mut turn.record.places[lane as usize], part, now)?;
            self.jobs += 1;
            self.backlog_jobs += usize::from(turn.class == super::Class::Backlog);
            self.daemons += usize::from(lane == Lane::Daemons && part == Part::Run);
            Some(Job {
                task,
                ticket: Ticket {
                    key,
                    kind: kind.clone(),
                    waited,
                    lane,
                    turn,
                    version,
                    started: now.monotonic,
                    purpose,
                },
            })
        });
        self.with(key, now, |_| ());
        job
    }
}

impl Step {
    pub fn slot(self) -> Option<usize> {
        match self {
            Self::Run(slot) | Self::Fetch(Some(slot)) => Some(slot),
            _ => None,
        }
    }
}

impl Turn<'_> {
    pub(super) fn next(&self, lane: Lane) -> Option<Step> {
        let record = &*self.record;
        let host_may_work = record.busy.is_none() && record.paused().is_none();
        let with_body = |step: Step, whole: bool| match &record.body {
            _ if record.gone || self.key == Key::PLUGIN => Some(step),
            Some(body) if body.is_whole() || !whole => Some(step),
            _ => host_may_work.then_some(Step::Fetch(match step {
                Step::Run(slot) => Some(slot),
                _ => None,
            })),
        };
        let run = |(slot, spec): (usize, &Spec)| with_body(Step::Run(slot), spec.needs_whole());
        let mut due = self.specs().filter(|(slot, spec)| self.phase(*slot) == Phase::Due && self.may_run(*slot, spec));
        if lane == Lane::Daemons {
            let ready = !record.stale && record.busy != Some(Busy::Writing);
            return due.find(|(_, spec)| ready && spec.is(HandlerType::Daemon)).and_then(run);
        }
        if record.busy.is_some() {
            return None;
        }
        let flushing = self.stage == Stage::Stopping && !record.gated;
        if host_may_work && record.has_edits() && (flushing || (self.stage == Stage::Run && !record.stale)) {
            return with_body(Step::Write, false);
        }
        if record.stale {
            let in_stage = self.stage <= Stage::Run && self.specs().any(|(_, spec)| spec.stage() <= self.stage);
            let step = match record.asking.map(usize::from) {
                Some(slot) => with_body(Step::Ask(slot), self.spec(slot).needs_whole()),
                None => Some(Step::Fetch(None)),
            };
            return step.filter(|_| host_may_work && (in_stage || self.stage == Stage::Run));
        }
        let has_had_its_run = |slot: usize, spec: &Spec| {
            spec.handler.r#type != HandlerType::Index && record.last_run.is_some_and(|last| slot <= last.into())
        };
        due.filter(|(_, spec)| !spec.is(HandlerType::Daemon))
            .min_by_key(|(slot, spec)| has_had_its_run(*slot, spec))
            .and_then(run)
    }

    pub(super) fn part(&self, step: Step) -> Part {
        match step {
            Step::Run(slot) if self.spec(slot).handler.r#type != HandlerType::Index => Part::Run,
            Step::Run(_) | Step::Fetch(Some(_)) => Part::Prepare,
            _ if self.record.has_edits() => Part::Save,
            _ => Part::Prepare,
        }
    }

    fn may_run(&self, slot: usize, spec: &Spec) -> bool {
        match (self.stage, spec.stage()) {
            (Stage::Startup, Stage::Startup) => (0..slot).all(|earlier| self.phase(earlier) == Phase::Done),
            (Stage::Stopping | Stage::Cleanup | Stage::Stopped, own) => own == self.stage,
            (stage, own) => {
                // A change is read from the state, so the state must be written first. And a handler that may no longer
                // match must not finish the change for those that are known not to.
                own <= stage
                    && (spec.observes() || !self.record.gated)
                    && !(spec.is_stateful() && (self.record.has_unsaved() || self.record.slots[slot].is_undecided()))
            }
        }
    }

    fn begin(&mut self, step: Step) -> Option<(Task, Purpose)> {
        let object = self.record.reference(self.key, &self.kind.kind);
        let (task, purpose) = match step {
            Step::Fetch(_) => (Task::Fetch(object), Purpose::Fetch),
            Step::Write => self.begin_write(object)?,
            Step::Ask(slot) => {
                let function = self.spec(slot).handler.filter.when.clone().unwrap_or_default();
                (Task::Query(function, self.call(slot, object)), Purpose::Ask(slot))
            }
            Step::Run(slot) => self.begin_run(slot, object)?,
        };
        match &task {
            Task::Handle(call) if call.daemon.is_some() => {}
            Task::Write(..) => self.record.busy = Some(Busy::Writing),
            _ => self.record.busy = Some(Busy::Other),
        }
        Some((task, purpose))
    }

    fn begin_write(&mut self, reference: ObjectRef) -> Option<(Task, Purpose)> {
        let object = self.record.body.as_ref()?.parse();
        let stale = self.record.stale;
        let extra = self.record.extra();
        if stale {
            extra.wanted.clear();
        }
        match state::patch(self.plan, &self.kind.annotation, &object, extra.unsaved.iter().chain(&extra.wanted)) {
            Ok(Some(patch)) => return Some((Task::Write(reference, patch), Purpose::Write(extra.unsaved.len()))),
            Ok(None) => {
                let saved = !extra.unsaved.is_empty();
                (extra.unsaved, extra.wanted) = (Vec::new(), Vec::new());
                self.record.stale |= saved;
                self.clear_setbacks();
            }
            Err(error) => {
                let finalizer = extra.wanted.iter().filter(|edit| edit.is_finalizer());
                if let Ok(Some(patch)) = state::patch(self.plan, &self.kind.annotation, &object, finalizer) {
                    return Some((Task::Write(reference, patch), Purpose::Write(0)));
                }
                self.notice_once(Notice::Setback, "StateNotWritten", error.message);
                self.set_back();
            }
        }
        None
    }

    fn call(&self, slot: usize, object: ObjectRef) -> Box<Call> {
        let spec = self.spec(slot);
        let mut cause = Cause::default();
        cause.plugin = self.plan.name.clone();
        cause.attempt = self.record.slots[slot].failures.saturating_add(1);
        let body = self.record.body.clone();
        let input = match &body {
            _ if self.key == Key::PLUGIN => None,
            Some(body) => Some(body.text_for(&self.kind.kind, spec.handler.metadata_only)),
            None => {
                let metadata = json!({"namespace": object.namespace, "name": object.name, "uid": object.uid});
                Some(
                    json!({"apiVersion": object.api_version, "kind": object.kind, "metadata": metadata})
                        .to_string()
                        .into(),
                )
            }
        };
        cause.identity_only =
            input.is_some() && !spec.handler.metadata_only && !body.as_ref().is_some_and(Body::is_whole);
        cause.object = input.is_some().then_some(object);
        Box::new(Call { spec: self.kind.specs[slot], cause, input, body, begin: None, daemon: None })
    }

    fn begin_run(&mut self, slot: usize, object: ObjectRef) -> Option<(Task, Purpose)> {
        let spec = self.spec(slot);
        let mut call = self.call(slot, object);
        let (now, version) = (self.now, self.record.version);
        let state = self.slot(slot);
        (state.seen, state.nudged, state.cancelled) = (version, false, false);
        if state.failures == 0 {
            state.since = now.wall;
        }
        let parsed = call.body.as_ref().filter(|_| spec.is_managed()).map(Body::parse);
        let (mut change, mut essence) = (None, None);
        match spec.handler.r#type {
            HandlerType::Create | HandlerType::Update if spec.is_stateful() => {
                change = parsed.and_then(|object| self.open_change(&object)).filter(|open| open.awaits(spec));
                let Some(open) = &change else {
                    self.enter(slot, Phase::Idle);
                    return None;
                };
                call.begin = Some(open.edit(false));
                let mut told = told(open.stored.id, open.stored.started);
                told.fields = open.fields_for(spec).cloned().collect();
                (call.cause.reason, call.cause.change) = (Some(open.reason), Some(told));
            }
            HandlerType::Update => {
                essence = parsed.and_then(|object| self.kind.digest(&spec.scope, &object).ok());
                let id = Digest::of([essence.unwrap_or_default().to_string(), self.slot(slot).since.to_string()]);
                (call.cause.reason, call.cause.change) = (Some(Reason::Changed), Some(told(id, self.slot(slot).since)));
            }
            HandlerType::Delete => self.describe_deletion(slot, parsed.as_ref(), &mut call.cause),
            HandlerType::Event => {
                call.cause.reason = Some(match std::mem::replace(&mut self.slot(slot).mark, 1) {
                    _ if self.record.gone => Reason::Deleted,
                    0 if self.record.existing => Reason::Existing,
                    0 => Reason::New,
                    _ => Reason::Changed,
                });
            }
            HandlerType::Timer if self.slot(slot).mark == 0 => self.slot(slot).mark = now.monotonic,
            HandlerType::Daemon => call.daemon = Some(DaemonId(self.key, slot)),
            // A mapping cannot read a mere identity. The object's former targets were woken when it went.
            HandlerType::Index if call.cause.identity_only => {
                self.enter(slot, Phase::Off);
                return None;
            }
            _ => {}
        }
        self.enter(slot, Phase::Running);
        if !matches!(spec.handler.r#type, HandlerType::Index | HandlerType::Daemon) {
            self.record.last_run = Some(slot as u8);
        }
        let task = match &spec.role {
            Role::Mapping(function) => Task::Query(function.clone(), call),
            Role::Handler if spec.is(HandlerType::Index) => Task::Query(spec.handler.id.clone(), call),
            Role::Handler => Task::Handle(call),
        };
        Some((task, Purpose::Run { slot, change, essence }))
    }

    fn open_change(&self, object: &Object) -> Option<Box<Open>> {
        let state = State::read(&self.kind.annotation, object).ok()?;
        match Progress::of(self.plan, self.kind, &state, object, self.record.existing, self.now) {
            Ok(Progress::Open(open)) => Some(open),
            _ => None,
        }
    }

    fn describe_deletion(&mut self, slot: usize, object: Option<&Object>, cause: &mut Cause) {
        let (reason, occasion) = if self.record.deleting {
            (Reason::Deleted, "deleted".to_owned())
        } else {
            let state = object.and_then(|object| State::read(&self.kind.annotation, object).ok());
            (Reason::Unmatched, state.unwrap_or_default().unmatches.to_string())
        };
        let id = Digest::of([self.key.uid.text(), occasion]);
        (cause.reason, cause.change) = (Some(reason), Some(told(id, self.slot(slot).since)));
    }
}

fn told(id: Digest, started_at: i64) -> Change {
    let mut change = Change::default();
    (change.id, change.started_at) = (id.to_string(), started_at);
    change
}
