//! From an object's content to what its handlers should do.
//!
//! An assessment finds the handlers that match, brings their slots up to date, and works out which edits of the
//! finalizer and the state the object needs. It runs for each new version, and after runs that may call for a write.

use wopf_contract::Reason;
use wopf_object::{Object, guard_is_off};

use super::{
    Filtering, Hold, Phase, RecordUpdate, Slot, changes,
    data::{ActiveJob, Notice},
    deletion, kopf,
    life::Assessment,
    matching::Match,
    transitions::{follow_version, turn_off, turn_on},
};
use crate::{
    plan::{Baseline, DeleteMode, HandlerPlan, SlotId, Stage, Trigger},
    state::{Edit, State},
    timers::Retried,
};

pub(crate) fn assess_if_stale(update: &mut RecordUpdate) {
    if update.record.awaits_assessment()
        && let Some(body) = update.record.body()
    {
        assess(update, &body.parse());
    }
}

/// Leaves the record stale if it first needs the whole object, or the answer of a `when` function.
pub(super) fn assess(update: &mut RecordUpdate, object: &Object) {
    // The watch can report the host's own write before the reply comes, and it would pass for someone else's edit.
    if update.record.job() == Some(ActiveJob::Write) {
        return;
    }
    update.record.set_deleting(object.is_deleting());
    if object.is_deleting() {
        // Nobody will read that progress, and if it cannot be written it would keep the finalizer from going.
        update.record.clear_unsaved();
    }
    for (slot, handler) in update.kind.slots() {
        if !may_start(update, handler) {
            turn_off(update, slot);
        }
    }
    if !run_filters(update, object) {
        return;
    }

    let is_foreign = update.record.hold() == Hold::Foreign;
    let state = if is_foreign { None } else { read_state(update, object) };
    for (slot, handler) in update.kind.slots() {
        if let Some(is_matched) = update.slot(slot).filtering().verdict().filter(|_| update.record.admits(handler)) {
            follow_verdict(update, slot, is_matched, object, state.as_ref());
        }
    }
    if !update.record.slots().iter().any(Slot::is_undecided) {
        update.forget_failures(Retried::When);
    }

    if is_foreign {
        update.forget_failures(Retried::Api);
        return update.record.set_assessment(Assessment::Current);
    }

    let mut wanted = deletion::plan_finalizer(update, object, state.as_ref());
    wanted.extend(state.as_ref().and_then(|state| changes::plan_change(update, object, state)));
    kopf::warn_if_ignored(update, object, state.as_ref());
    wanted.extend(kopf::warn_if_running(update, object, state.as_ref()));
    update.record.set_wanted(wanted);
    if !update.record.has_edits() && update.record.retry_error(Retried::Api).is_some() {
        update.forget_failures(Retried::Api);
    }
    update.record.set_assessment(Assessment::Current);
}

fn may_start(update: &RecordUpdate, handler: &HandlerPlan) -> bool {
    !update.record.is_deleting() || handler.rules.runs_during_deletion || guard_is_off("20b")
}

/// Sets each slot's [`Filtering`]. False if that needs a read or the answer of a `when` function first.
fn run_filters(update: &mut RecordUpdate, object: &Object) -> bool {
    for (slot, handler) in update.kind.slots() {
        if !update.record.admits(handler) {
            continue;
        }
        let Some(is_selected) = update.kind.matches(handler, object) else { return false };
        let could_run = is_selected && may_start(update, handler);
        if could_run && !object.whole && handler.needs_whole() {
            return false;
        }
        update.slot_mut(slot).set_selected(is_selected);
        if could_run && handler.filter.when().is_some() && update.slot(slot).filtering() == Filtering::Passed {
            if (handler.rules.stage..=Stage::Run).contains(&update.stage) {
                update.record.set_assessment(Assessment::Asking(slot));
                return false;
            }
            update.slot_mut(slot).set_answer(Filtering::WhenPostponed);
        }
    }
    true
}

/// `None` for state that a newer wopf wrote, which must be left alone.
fn read_state(update: &mut RecordUpdate, object: &Object) -> Option<State> {
    let annotation = &update.kind.annotation;
    match State::read(annotation, object) {
        Ok(state) => {
            if state.origin == Some(Reason::StateUnreadable) {
                let message = format!("the annotation {annotation} cannot be read, and counts as absent");
                update.notice_once(Notice::State, "StateUnreadable", message);
            }
            Some(state)
        }
        Err(newer) => {
            update.notice_once(Notice::State, "StateTooNew", newer.to_string());
            None
        }
    }
}

/// Brings one slot in line with its filter's verdict on this version.
fn follow_verdict(update: &mut RecordUpdate, slot: SlotId, is_matched: bool, object: &Object, state: Option<&State>) {
    let (handler, before) = (update.kind.handler(slot), update.slot(slot));
    let at_start = update.record.existed_at_start() && !before.was_assessed();
    let cleans_up = matches!(handler.trigger, Trigger::Delete(DeleteMode::OnUnmatch));
    let verdict = match is_matched {
        true => Match::Matched,
        false if cleans_up && (before.is_matched() || before.has_left()) => Match::Left,
        false => Match::NotMatched,
    };
    update.slot_mut(slot).set_match(verdict);

    // The module `deletion` moves the slots of delete handlers, since they run in order and wait for daemons.
    if matches!(handler.trigger, Trigger::Delete(_)) {
        return;
    }
    if !is_matched || !may_start(update, handler) {
        return turn_off(update, slot);
    }
    let is_new_match = update.phase(slot) == Phase::Off;
    if is_new_match {
        begin_match(update, slot, at_start, state);
    } else {
        follow_version(update, slot);
    }
    if let Trigger::Update { scope, baseline: Baseline::InMemory } = &handler.trigger {
        changes::compare_with_baseline(update, slot, scope, object, is_new_match);
    }
}

fn begin_match(update: &mut RecordUpdate, slot: SlotId, at_start: bool, state: Option<&State>) {
    let (handler, version) = (update.kind.handler(slot), update.record.version());
    update.slot_mut(slot).set_seen(version);
    let is_once = matches!(handler.trigger, Trigger::Daemon { once: true, .. });
    if is_once && state.is_none_or(|state| state.finished.contains(&handler.name)) {
        // That the daemon has returned holds across a restart, but not when the object has matched anew.
        if at_start || state.is_none() {
            return update.enter(slot, Phase::Done);
        }
        update.record.push_unsaved(Edit::finished(&handler.name, false));
    }
    turn_on(update, slot, at_start);
}
