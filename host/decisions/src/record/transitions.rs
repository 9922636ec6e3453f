//! The moves of a slot that come from outside its own runs: it begins or ceases to apply, or something wakes it.

use super::{Filtering, Phase, Progress, RecordUpdate, matching::Match, periods, when};
use crate::{
    Body, DaemonId, Effect, Key,
    plan::{HandlerPlan, SlotId, Stage, TimerPlan, Trigger},
    queue::{Class, Lane},
    timers::{Retried, TimerId},
};

/// The handlers of the plugin as a whole have no filter, and apply from the start.
pub(crate) fn start_plugin(update: &mut RecordUpdate) {
    for (slot, _) in update.kind.slots() {
        update.slot_mut(slot).set_match(Match::Matched);
        turn_on(update, slot, false);
    }
}

/// Asks the daemons to stop. A plugin that never got past its startup has nothing to clean up.
pub(crate) fn stop_plugin(update: &mut RecordUpdate, has_started: bool) {
    for (slot, handler) in update.kind.slots() {
        // A daemon that has returned stays `Done`, or it would count as matching anew.
        let is_unfinished_daemon = handler.is_daemon() && update.phase(slot) != Phase::Done;
        if is_unfinished_daemon || (handler.rules.stage == Stage::Cleanup && !has_started) {
            turn_off(update, slot);
        }
    }
}

/// The handler has begun to apply. With `at_start`, the object matched as it was when the plugin started.
pub(super) fn turn_on(update: &mut RecordUpdate, slot: SlotId, at_start: bool) {
    let trigger = &update.kind.handler(slot).trigger;
    if !matches!(trigger, Trigger::Create | Trigger::Update { .. }) {
        update.slot_mut(slot).set_progress(Progress::None);
    }
    match trigger {
        Trigger::Timer(timer) => periods::await_first_run(update, slot, timer),
        Trigger::Resume if !at_start => update.enter(slot, Phase::Done),
        // The module `changes` makes these due.
        Trigger::Create | Trigger::Update { .. } => update.enter(slot, Phase::Idle),
        Trigger::Reconcile { .. }
        | Trigger::Daemon { .. }
        | Trigger::Delete(_)
        | Trigger::Resume
        | Trigger::Event
        | Trigger::Index
        | Trigger::Mapping { .. }
        | Trigger::Startup
        | Trigger::Cleanup => update.start_over(slot),
        Trigger::Admission | Trigger::Conversion => {}
    }
}

/// The handler no longer applies. A run in progress goes on, and its slot is turned off when it ends.
pub(super) fn turn_off(update: &mut RecordUpdate, slot: SlotId) {
    let handler = update.kind.handler(slot);
    if handler.is_query() {
        update.indexes.remove(handler.id, update.key);
        update.set_targets(slot, Vec::new(), update.record.version());
    }
    match update.phase(slot) {
        Phase::Cancelling => {}
        Phase::Running { .. } => {
            update.enter(slot, Phase::Cancelling);
            if handler.is_daemon() {
                update.effects.push_back(Effect::Stop(DaemonId(update.key, slot)));
            }
        }
        _ => {
            update.slot_mut(slot).reset_attempts();
            update.record.set_error(slot, None);
            update.enter(slot, Phase::Off);
        }
    }
}

pub(crate) fn timer_fired(update: &mut RecordUpdate, timer: TimerId) {
    match timer {
        TimerId::Slot(slot) => {
            if update.stage >= Stage::Run {
                update.record.set_class(Lane::of(update.kind.handler(slot)), Class::Live);
            }
            update.enter(slot, Phase::Due);
        }
        TimerId::Retry(Retried::Api) => update.end_backoff(Retried::Api),
        TimerId::Retry(Retried::When) => {
            update.end_backoff(Retried::When);
            when::ask_again(update, Filtering::WhenFailed);
        }
    }
}

/// Reacts if the object has a version that the handler has not accounted for.
pub(super) fn follow_version(update: &mut RecordUpdate, slot: SlotId) {
    let (handler, phase, version) = (update.kind.handler(slot), update.phase(slot), update.record.version());
    if phase.is_running() || update.slot(slot).seen() == version {
        return;
    }
    update.slot_mut(slot).set_seen(version);
    let generation = update.record.body().filter(|body| body.version() == version).and_then(Body::generation);
    if generation.is_some_and(|generation| update.slot(slot).progress() == Progress::Generation(generation)) {
        return;
    }
    update.slot_mut(slot).reset_attempts();
    if matches!(phase, Phase::Off | Phase::Done) {
        return;
    }
    let has_failed = matches!(phase, Phase::Backoff { .. } | Phase::Failed);
    if let Trigger::Timer(TimerPlan { idle: Some(idle), .. }) = handler.trigger {
        periods::await_idleness(update, slot, idle);
    } else if handler.rules.runs_on_every_change || has_failed || phase.wakes_on_change() {
        update.enter(slot, Phase::Due);
    }
}

/// Tells the chosen handlers that another object has changed: a child, a related object, or one of a watched kind.
///
/// That alone does not end a backoff, or a handler that writes a child and then fails would never rest. The module
/// `corrections` decides which changes do.
pub(crate) fn wake(update: &mut RecordUpdate, is_chosen: impl Fn(&HandlerPlan) -> bool) {
    for (slot, handler) in update.kind.slots() {
        if handler.rules.stage != Stage::Run || !is_chosen(handler) {
            continue;
        }
        if handler.is_daemon() && update.phase(slot).is_running() {
            update.effects.push_back(Effect::Woken(DaemonId(update.key, slot)));
        }
        wake_slot(update, slot);
    }
}

pub(super) fn wake_slot(update: &mut RecordUpdate, slot: SlotId) {
    let phase = update.phase(slot);
    let is_resting = phase == Phase::Idle || phase.is_waiting();
    if matches!(phase, Phase::Running { .. }) {
        update.enter(slot, Phase::Running { rerun: true });
    } else if update.key == Key::PLUGIN {
        // Without an object of its own, such changes are all that can give a failed handler another try.
        if is_resting || phase == Phase::Failed {
            update.slot_mut(slot).reset_attempts();
            periods::await_debounce(update, slot);
        }
    } else if phase.wakes_on_change() || (is_resting && update.kind.handler(slot).rules.runs_on_every_change) {
        update.enter(slot, Phase::Due);
    }
}
