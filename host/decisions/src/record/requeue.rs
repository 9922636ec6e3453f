//! The end of every update: the record's places in the queue, its health and its body follow from what it needs now.

use super::{Filtering, Health, Phase, RecordUpdate, Slot, rotation};
use crate::{
    Body, Budget, Fraction, Reach,
    plan::Stage,
    queue::{Class, Lane, Place, Turn},
};

/// A body is kept for a timer that is due within this many milliseconds.
const DUE_SOON: u64 = 30_000;

/// `ended` is the turn of the job that this update has finished, if any. It may go on with the record's next job.
/// Returns the body, if the record drops it now.
pub(crate) fn requeue(update: &mut RecordUpdate, ended: Option<Turn>, budget: &Budget) -> Option<Body> {
    rotation::end_if_idle(update);
    for lane in Lane::ALL {
        let (need, class) = (update.view().need(lane), update.record.class(lane));
        let ended = ended.filter(|turn| turn.lane == lane);
        update.queue.update(update.key, lane, update.record.place_mut(lane), need, class, ended, update.now);
    }
    update.record.set_health(health(update));
    let mut dropped = None;
    if !keeps_body(update, budget) {
        dropped = update.record.body().cloned();
        update.record.set_body(None);
    }
    // Before the handlers run, a listed object stays in the backlog although it has no work yet.
    for lane in Lane::ALL {
        if !update.record.has_work_for(lane) && update.stage >= Stage::Run {
            update.record.set_class(lane, Class::Live);
        }
    }
    update.record.shrink();
    dropped
}

fn keeps_body(update: &RecordUpdate, budget: &Budget) -> bool {
    let record = &*update.record;
    let Some(body) = record.body() else { return false };
    if body.is_overdraft() {
        // It did not fit the budget, so it is kept only for the turn that is in progress.
        let has_begun = Lane::ALL.into_iter().any(|lane| record.place(lane).is_some_and(Place::has_begun));
        return record.job().is_some() || has_begun;
    }
    let needs_it_soon = |slot: &Slot| {
        slot.phase().is_due_or_running()
            || slot.filtering() == Filtering::WhenPostponed
            || slot.phase().deadline().is_some_and(|until| until.remaining(update.now) <= DUE_SOON)
    };
    // Bodies that are merely convenient leave half of the budget to queued runs.
    let has_room = || budget.bodies.available(Reach::up_to(Fraction::HALF)) > 0 || update.stage < Stage::Run;
    record.has_job_or_waits_for_one() || (record.slots().iter().any(needs_it_soon) && has_room())
}

fn health(update: &RecordUpdate) -> Health {
    let record = &*update.record;
    let is_held_up = |slot| record.error(slot).is_some() || update.phase(slot).is_waiting();
    let cleanup_is_held_up =
        || update.kind.slots().any(|(slot, handler)| handler.rules.holds_finalizer && is_held_up(slot));
    if record.is_deleting() && !record.is_gone() && (cleanup_is_held_up() || record.host_error().is_some()) {
        Health::Stuck
    } else if record.has_error() || record.slots().iter().any(|slot| slot.phase() == Phase::Failed) {
        Health::Failing
    } else {
        Health::Well
    }
}
