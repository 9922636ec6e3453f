//! Which job a record needs next. Nothing here changes it.

use super::{Phase, Record, data::ActiveJob, life::Assessment, precedence};
use crate::{
    Key,
    deadline::Deadline,
    plan::{HandlerPlan, KindPlan, SlotId, Stage},
    queue::{Lane, Need, Part},
    timers::{Retried, TimerId},
};

/// One record, with what decides its next job.
#[derive(Clone, Copy)]
pub(crate) struct RecordView<'a> {
    pub key: Key,
    pub record: &'a Record,
    pub kind: &'a KindPlan,
    pub stage: Stage,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Step {
    /// GET the object, for the run of a slot or else for an assessment or a write.
    Fetch {
        for_run: Option<SlotId>,
    },
    /// Call a slot's `when` function.
    Ask(SlotId),
    /// PATCH the state and the finalizer.
    Write,
    Run(SlotId),
}

impl RecordView<'_> {
    /// The timers that the record waits for.
    pub fn timers(self) -> impl Iterator<Item = (TimerId, Deadline)> {
        let record = self.record;
        let of_slots = self.kind.slots().map(|(slot, _)| (TimerId::Slot(slot), record.slot(slot).phase().deadline()));
        let of_retries =
            [Retried::When, Retried::Api].map(|retried| (TimerId::Retry(retried), record.retry_deadline(retried)));
        of_slots.chain(of_retries).filter_map(|(timer, deadline)| Some((timer, deadline?)))
    }

    /// What the record asks of the queue in this lane.
    pub(super) fn need(self, lane: Lane) -> Need {
        match self.next_step(lane) {
            Some(step @ (Step::Run(slot) | Step::Fetch { for_run: Some(slot) })) => {
                Need::Job(Some(self.kind.handler(slot).id), self.part_of(step))
            }
            Some(step) => Need::Job(None, self.part_of(step)),
            None if self.phases_in(lane).any(|phase| phase == Phase::Due) => Need::Later,
            None => Need::Nothing,
        }
    }

    pub(super) fn phases_in(self, lane: Lane) -> impl Iterator<Item = Phase> {
        let slots = self.kind.slots().filter(move |(_, handler)| Lane::of(handler) == lane);
        slots.map(move |(slot, _)| self.record.slot(slot).phase())
    }

    pub(super) fn part_of(self, step: Step) -> Part {
        match step {
            Step::Run(slot) if !self.kind.handler(slot).is_query() => Part::Run,
            Step::Run(_) | Step::Fetch { for_run: Some(_) } => Part::Prepare,
            Step::Write | Step::Ask(_) | Step::Fetch { for_run: None } => {
                if self.record.has_edits() {
                    Part::Save
                } else {
                    Part::Prepare
                }
            }
        }
    }

    pub(super) fn next_step(self, lane: Lane) -> Option<Step> {
        match lane {
            Lane::Handlers => self.next_of_handlers(),
            Lane::Daemons => self.next_of_daemons(),
        }
    }

    /// Pending edits come first, then the assessment, and then the handlers that are due.
    fn next_of_handlers(self) -> Option<Step> {
        if self.record.job().is_some() {
            return None;
        }
        if self.record.has_edits() && self.may_write() {
            return self.with_body(Step::Write, false);
        }
        match self.record.assessment() {
            Assessment::Current => {}
            _ if !self.may_assess() => return None,
            Assessment::Stale => return Some(Step::Fetch { for_run: None }),
            Assessment::Asking(slot) => return self.with_body(Step::Ask(slot), self.kind.handler(slot).needs_whole()),
        }
        let due = self.startable(Lane::Handlers);
        let (slot, handler) = due.min_by_key(|(slot, handler)| precedence::of(self.record, *slot, handler))?;
        self.with_body(Step::Run(slot), handler.needs_whole())
    }

    fn next_of_daemons(self) -> Option<Step> {
        if self.record.is_stale() || matches!(self.record.job(), Some(ActiveJob::Write | ActiveJob::ReadForDaemon)) {
            return None;
        }
        let (slot, handler) = self.startable(Lane::Daemons).next()?;
        self.with_body(Step::Run(slot), handler.needs_whole())
    }

    /// The step itself if the record has the body for it, and otherwise the read of that body.
    fn with_body(self, step: Step, needs_whole: bool) -> Option<Step> {
        let has_body = self.record.body().is_some_and(|body| body.is_whole() || !needs_whole);
        if has_body || self.record.is_gone() || self.key == Key::PLUGIN {
            return Some(step);
        }
        let for_run = if let Step::Run(slot) = step { Some(slot) } else { None };
        self.may_call_api().then_some(Step::Fetch { for_run })
    }

    fn may_call_api(self) -> bool {
        self.record.job().is_none() && self.record.retry_deadline(Retried::Api).is_none()
    }

    /// A stopping plugin saves its results, and adds no finalizer.
    fn may_write(self) -> bool {
        let is_time = match self.stage {
            Stage::Run => !self.record.is_stale(),
            Stage::Stopping => !self.record.awaits_finalizer(),
            Stage::Startup | Stage::Index | Stage::Mapping | Stage::Cleanup | Stage::Stopped => false,
        };
        is_time && self.may_call_api()
    }

    /// Before all handlers run, an object is read only if an index or a mapping needs it.
    fn may_assess(self) -> bool {
        let has_handler_in_stage = || self.kind.slots().any(|(_, handler)| handler.rules.stage <= self.stage);
        self.may_call_api() && (self.stage == Stage::Run || (self.stage < Stage::Run && has_handler_in_stage()))
    }

    fn startable(&self, lane: Lane) -> impl Iterator<Item = (SlotId, &HandlerPlan)> {
        self.kind.slots().filter(move |(slot, handler)| {
            self.record.slot(*slot).phase() == Phase::Due && Lane::of(handler) == lane && self.may_run(*slot, handler)
        })
    }

    fn may_run(self, slot: SlotId, handler: &HandlerPlan) -> bool {
        let (record, rules) = (self.record, handler.rules);
        match (self.stage, rules.stage) {
            (Stage::Startup, Stage::Startup) => {
                record.slots()[..slot.index()].iter().all(|earlier| earlier.phase() == Phase::Done)
            }
            (Stage::Stopping | Stage::Cleanup | Stage::Stopped, own) => own == self.stage,
            (stage, own) => {
                // A change is read from the state, so the state must be written first. And a handler that may no longer
                // match must not finish the change for those that are known not to.
                let awaits_state =
                    rules.is_stateful && (!record.unsaved().is_empty() || record.slot(slot).is_undecided());
                let awaits_finalizer = !rules.observes && record.awaits_finalizer();
                own <= stage && !awaits_state && !awaits_finalizer
            }
        }
    }
}
