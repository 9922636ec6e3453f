//! Which of one object's due slots goes next, so that none starves another.
//!
//! Index and mapping functions go first, since they prepare the runs. The handlers follow in their order, and one that
//! is due again waits until the later ones have run.

use super::{Phase, Record, RecordUpdate};
use crate::{
    plan::{CallKind, HandlerPlan, SlotId},
    queue::Lane,
};

/// An object may be edited faster than its index function runs. That function then goes first only this often in a row.
const MAX_TIMES_FIRST: u8 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Precedence {
    Query,
    HandlerYetToRun,
    HandlerThatHasRun,
    QueryThatHasRunOften,
}

pub(super) fn precedence(record: &Record, slot: SlotId, handler: &HandlerPlan) -> Precedence {
    match handler.is_query() {
        true if record.slot(slot).times_first() < MAX_TIMES_FIRST => Precedence::Query,
        true => Precedence::QueryThatHasRunOften,
        false if record.last_slot_run().is_some_and(|last| slot <= last) => Precedence::HandlerThatHasRun,
        false => Precedence::HandlerYetToRun,
    }
}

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
