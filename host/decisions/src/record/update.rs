//! Mutable access to one record while one input is applied.

use wopf_object::{Digest, Now, Version, backoff, guard_is_off};

use super::{
    data::{Notice, Record},
    next_step::RecordView,
    phase::Phase,
    slot::Slot,
};
use crate::{
    Effect, Key,
    deadline::Deadline,
    index::Indexes,
    job::Effects,
    key::RelatedChange,
    plan::{HandlerId, KindPlan, Plan, SlotId, Stage},
    queue::Queue,
    timers::{Retried, TimerId, Timers},
};

/// No timer is shorter, in milliseconds, so that no handler can ask for a busy loop.
pub(super) const SHORTEST_DELAY: u64 = 50;
/// The first and the longest delay, in milliseconds, after a request of the host or a `when` function has failed.
const FIRST_RETRY: u64 = 500;
const LONGEST_RETRY: u64 = 60_000;

/// One record, with the components that a change to it must keep in step.
///
/// The scheduler makes one for each input. Afterwards it requeues the record, drops its body or removes it. The methods
/// here are the only ones that set timers, so a timer and the deadline that the record holds cannot disagree.
pub(crate) struct RecordUpdate<'a> {
    pub key: Key,
    pub record: &'a mut Record,
    pub plan: &'a Plan,
    pub kind: &'a KindPlan,
    pub stage: Stage,
    pub now: Now,
    pub queue: &'a mut Queue,
    pub timers: &'a mut Timers,
    pub indexes: &'a mut Indexes,
    pub effects: &'a mut Effects,
    pub rng: &'a mut fastrand::Rng,
    /// An update reaches no other record, so it leaves these for the scheduler.
    pub wakes: &'a mut Vec<MappedWake>,
}

/// A mapping has named an object, whose handler must be woken.
pub(crate) struct MappedWake {
    pub mapping: HandlerId,
    /// The digest of the object's name.
    pub target: Digest,
    pub change: RelatedChange,
}

impl RecordUpdate<'_> {
    pub(super) fn view(&self) -> RecordView<'_> {
        RecordView { key: self.key, record: self.record, kind: self.kind, stage: self.stage }
    }

    pub(super) fn slot(&self, slot: SlotId) -> &Slot {
        self.record.slot(slot)
    }

    pub(super) fn slot_mut(&mut self, slot: SlotId) -> &mut Slot {
        self.record.slot_mut(slot)
    }

    pub(super) fn phase(&self, slot: SlotId) -> Phase {
        self.slot(slot).phase()
    }

    /// Moves a slot to a phase, and sets or clears its timer to match.
    pub(super) fn enter(&mut self, slot: SlotId, phase: Phase) {
        let before = self.slot_mut(slot).replace_phase(phase);
        self.timers.replace(self.key, TimerId::Slot(slot), before.deadline(), phase.deadline());
    }

    /// Makes a slot due, with its attempts starting over.
    pub fn start_over(&mut self, slot: SlotId) {
        self.slot_mut(slot).reset_attempts();
        self.enter(slot, Phase::Due);
    }

    pub(super) fn sleep_until(&mut self, slot: SlotId, until: Deadline) {
        self.enter(slot, Phase::Sleeping { until, wake_on_change: false });
    }

    /// The deadline for a delay that a handler or its manifest has chosen.
    pub(super) fn after(&self, millis: u64) -> Deadline {
        Deadline::after(self.now, if guard_is_off("32") { millis } else { millis.max(SHORTEST_DELAY) })
    }

    /// Delays the next try after one has failed. Returns the delay in milliseconds.
    pub(super) fn back_off(&mut self, retried: Retried) -> u64 {
        let retry = self.record.retry_mut(retried);
        retry.failures = retry.failures.saturating_add(1);
        let delay = backoff::delay(FIRST_RETRY, LONGEST_RETRY, retry.failures, self.rng);
        let before = retry.until.replace(Deadline::after(self.now, delay));
        self.timers.replace(self.key, TimerId::Retry(retried), before, retry.until);
        delay
    }

    /// Lets the next try start at once. The count of failures stays.
    pub(super) fn end_backoff(&mut self, retried: Retried) {
        if let Some(until) = self.record.retry_deadline(retried) {
            self.record.retry_mut(retried).until = None;
            self.timers.replace(self.key, TimerId::Retry(retried), Some(until), None);
        }
    }

    /// For when a try has succeeded, or is no longer needed.
    pub(super) fn forget_failures(&mut self, retried: Retried) {
        if !self.record.is_retrying(retried) {
            return;
        }
        self.end_backoff(retried);
        *self.record.retry_mut(retried) = Default::default();
        if retried == Retried::Api {
            self.record.renew_notice(Notice::Api);
        }
    }

    /// Before the record is removed. Its slots are at rest by then, so only its retries can have timers.
    pub fn clear_timers(&mut self) {
        self.end_backoff(Retried::When);
        self.end_backoff(Retried::Api);
    }

    /// Warns users, unless they have had a notice on this subject for this object.
    pub(super) fn notice_once(&mut self, notice: Notice, reason: &'static str, message: String) {
        if notice == Notice::Api {
            self.record.set_retry_error(Retried::Api, &message);
        }
        if self.record.take_notice(notice) {
            let object = self.record.reference(self.key, &self.kind.kind);
            self.effects.push_back(Effect::Notice { object, reason, message });
        }
    }

    /// Stores the names that a mapping returned for this version of the object, and wakes them and its former ones.
    pub(super) fn set_targets(&mut self, slot: SlotId, targets: Vec<Digest>, version: Version) {
        let mapping = self.kind.handler(slot).id;
        let change = RelatedChange { uid: self.key.uid, version: (!self.record.is_gone()).then_some(version) };
        let wake = |target| MappedWake { mapping, target, change };
        self.wakes.extend(targets.iter().copied().map(wake));
        self.wakes.extend(self.record.replace_targets(slot, targets).into_iter().map(wake));
    }
}
