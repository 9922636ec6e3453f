//! Which of one object's due slots goes next, so that none starves another.
//!
//! Index and mapping functions go first, since they prepare the runs. The handlers follow in their order, and one that
//! is due again waits until the later ones have run.

use super::Record;
use crate::plan::{HandlerPlan, SlotId};

/// An object may be edited faster than its index function runs. That function then goes first only this often in a row.
pub(super) const MAX_TIMES_FIRST: u8 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Precedence {
    Query,
    HandlerYetToRun,
    HandlerThatHasRun,
    QueryThatHasRunOften,
}

pub(super) fn of(record: &Record, slot: SlotId, handler: &HandlerPlan) -> Precedence {
    match handler.is_query() {
        true if record.slot(slot).times_first() < MAX_TIMES_FIRST => Precedence::Query,
        true => Precedence::QueryThatHasRunOften,
        false if record.last_slot_run().is_some_and(|last| slot <= last) => Precedence::HandlerThatHasRun,
        false => Precedence::HandlerYetToRun,
    }
}
