//! What happens to a record when its shard goes to another replica, or comes to this one.

use super::{
    Hold, RecordUpdate, Slot,
    life::Assessment,
    matching::Match,
    transitions::{stop_plugin, turn_off, turn_on},
};
use crate::{Key, plan::Stage, queue::Lane, timers::Retried};

pub(crate) fn begin_leaving(update: &mut RecordUpdate) {
    update.record.set_hold(Hold::Leaving);
    update.stage = update.stage.max(Stage::Stopping);
    stop_plugin(update, true);
}

/// Its shard has come back before it was given up. An assessment starts its daemons again.
pub(crate) fn stay(update: &mut RecordUpdate) {
    if update.key != Key::PLUGIN {
        update.record.mark_stale();
    }
}

/// A write that is in its backoff is not waited for, as when the plugin stops.
pub(crate) fn has_drained(update: &RecordUpdate) -> bool {
    let record = &*update.record;
    let is_running = || record.job().is_some() || record.slots().iter().any(|slot| slot.phase().is_running());
    record.hold() == Hold::Leaving && !is_running() && update.view().next_step(Lane::Handlers).is_none()
}

/// Forgets what the handlers had to do. A shard is not a filter, so nothing is written to the object.
pub(crate) fn let_go(update: &mut RecordUpdate) {
    update.record.set_hold(Hold::Foreign);
    for (slot, _) in update.kind.slots().filter(|(_, handler)| handler.rules.stage == Stage::Run) {
        turn_off(update, slot);
        *update.slot_mut(slot) = Slot::default();
    }
    update.record.clear_unsaved();
    update.record.set_wanted(Vec::new());
    update.record.set_awaits_finalizer(false);
    update.forget_failures(Retried::Api);
    update.forget_failures(Retried::When);
    let has_queries = update.kind.slots().any(|(_, handler)| handler.is_query());
    if !has_queries {
        update.record.set_assessment(Assessment::Current);
        update.record.set_watched(update.record.version(), update.record.list());
    } else if update.record.is_stale() || update.record.slots().iter().any(Slot::is_undecided) {
        super::when::ask_again(update, super::Filtering::WhenFailed);
        update.record.set_assessment(Assessment::Stale);
    }
}

/// The handlers meet the object as they do those that are there when the plugin starts.
pub(crate) fn take_on(update: &mut RecordUpdate, existed: bool) {
    update.record.set_hold(Hold::Held);
    if update.key != Key::PLUGIN {
        update.record.set_existed_at_start(existed);
        return update.record.mark_stale();
    }
    for (slot, _) in update.kind.slots().filter(|(_, handler)| handler.rules.stage == Stage::Run) {
        update.slot_mut(slot).set_match(Match::Matched);
        turn_on(update, slot, false);
    }
}
