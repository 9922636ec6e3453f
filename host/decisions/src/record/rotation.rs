//! Notes which of an object's slots have run. `precedence` picks the next one by these notes.

use super::{Phase, RecordUpdate, precedence::MAX_TIMES_FIRST};
use crate::{
    plan::{CallKind, SlotId},
    queue::Lane,
};

pub(super) fn note_run(update: &mut RecordUpdate, slot: SlotId) {
    let handler = update.kind.handler(slot);
    if handler.rules.call == CallKind::Handler {
        update.record.set_last_slot_run(Some(slot));
        renew_queries(update);
    } else if handler.is_query() {
        if update.slot(slot).times_first() >= MAX_TIMES_FIRST {
            renew_queries(update);
        }
        let times = update.slot(slot).times_first() + 1;
        update.slot_mut(slot).set_times_first(times);
    }
}

/// Once nothing is due, the next change starts from the first slot again.
pub(super) fn end_if_idle(update: &mut RecordUpdate) {
    if !update.view().phases_in(Lane::Handlers).any(Phase::is_due_or_running) {
        update.record.set_last_slot_run(None);
        renew_queries(update);
    }
}

fn renew_queries(update: &mut RecordUpdate) {
    for (slot, _) in update.kind.slots() {
        update.slot_mut(slot).set_times_first(0);
    }
}
