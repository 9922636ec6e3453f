//! `when` functions. One that has not answered leaves its own handler as it stands, and holds up no other.

use wopf_contract::Millis;
use wopf_object::Version;

use super::{Filtering, RecordUpdate, life::Assessment};
use crate::{Verdict, plan::SlotId, timers::Retried};

/// Takes in the answer about `version`. An answer about a version that is no longer the newest is dropped.
pub(super) fn answered(
    update: &mut RecordUpdate,
    slot: SlotId,
    version: Version,
    answer: Result<bool, String>,
) -> Verdict {
    if version == update.record.version() {
        // If its shard went and came back meanwhile, an assessment has postponed the question that is answered here.
        let is_awaited = update.record.is_stale() || update.slot(slot).filtering() == Filtering::WhenPostponed;
        update.slot_mut(slot).set_answer(match answer {
            Ok(true) => Filtering::WhenAccepted,
            Ok(false) => Filtering::WhenRejected,
            Err(_) => Filtering::WhenFailed,
        });
        if is_awaited {
            update.record.set_assessment(Assessment::Stale);
        }
    }
    let Err(message) = answer else { return Verdict::Done };
    let message = format!("its `when` function failed: {message}");
    update.record.set_retry_error(Retried::When, &format!("{}: {message}", update.kind.handler(slot).name));
    Verdict::Retry { message, after: Millis(update.back_off(Retried::When)) }
}

/// Has the functions asked again that were postponed, or those that failed.
pub(crate) fn ask_again(update: &mut RecordUpdate, undecided: Filtering) {
    for (slot, _) in update.kind.slots() {
        if update.slot(slot).filtering() == undecided && !update.record.is_gone() {
            update.slot_mut(slot).forget_answer();
            update.record.mark_stale();
        }
    }
}
