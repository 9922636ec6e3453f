//! Delete handlers, and the finalizer that holds the object for them.

use std::collections::BTreeMap;

use wopf_object::{Object, guard_is_off};

use super::{
    Phase, RecordUpdate, Slot,
    matching::Match,
    transitions::{follow_version, turn_off, turn_on},
};
use crate::{
    plan::{DeleteMode, HandlerPlan, SlotId, Trigger},
    state::{Edit, State},
};

fn any_slot(update: &RecordUpdate, holds: impl Fn(&Slot, &HandlerPlan) -> bool) -> bool {
    update.kind.slots().any(|(slot, handler)| holds(update.slot(slot), handler))
}

/// Makes the next delete handler due, and returns the edits that the finalizer and its bookkeeping need.
pub(super) fn plan_finalizer(update: &mut RecordUpdate, object: &Object, state: Option<&State>) -> Vec<Edit> {
    if !update.kind.has_run_handlers {
        return Vec::new();
    }
    let finalizers = &object.meta.finalizers;
    let has_own = finalizers.contains(&update.plan.finalizer);

    // Until it is known whether the finalizer is needed, it is neither added nor removed.
    if any_slot(update, |slot, handler| handler.rules.holds_finalizer && slot.is_undecided()) {
        update.record.set_awaits_finalizer(!has_own);
        return Vec::new();
    }

    // The finalizer of an operator that the plugin replaces counts as its own, on objects that the plugin acts on.
    let takes_over = any_slot(update, |slot, handler| !handler.rules.observes && slot.is_matched());
    let has_former = takes_over && finalizers.iter().any(|name| update.plan.manifest.takes_over.contains(name));
    let is_held = has_own || has_former;
    let is_wanted = !update.record.is_deleting()
        && any_slot(update, |slot, handler| handler.rules.holds_finalizer && slot.is_matched());

    let mut edits = Vec::new();
    let is_in_use = plan_cleanup(update, object, state, is_held, &mut edits);
    update.record.set_awaits_finalizer(is_wanted && !has_own && !guard_is_off("20a"));
    if is_wanted && (!has_own || has_former) {
        edits.push(Edit::finalizer(true, takes_over));
    } else if !is_wanted && !is_in_use && is_held {
        edits.push(Edit::finalizer(false, takes_over));
    }
    edits
}

/// Moves the slots of the delete handlers, which run one after another. Returns whether a delete handler or a stopping
/// daemon still needs the finalizer.
fn plan_cleanup(
    update: &mut RecordUpdate,
    object: &Object,
    state: Option<&State>,
    is_held: bool,
    edits: &mut Vec<Edit>,
) -> bool {
    let is_deleting = update.record.is_deleting();
    let is_stopping_daemon =
        |slot: &Slot, handler: &HandlerPlan| handler.is_daemon() && slot.phase() == Phase::Cancelling;
    let mut is_in_use =
        any_slot(update, |slot, handler| is_stopping_daemon(slot, handler) && handler.rules.holds_finalizer);
    // Cleaning up beside a daemon that still works would race with it.
    let mut must_wait = any_slot(update, is_stopping_daemon);
    let mut held_filters = BTreeMap::new();

    for (slot, handler) in update.kind.slots() {
        let Trigger::Delete(mode) = handler.trigger else { continue };
        if update.slot(slot).is_undecided() {
            continue;
        }
        let is_matched = update.slot(slot).is_matched();
        if mode == DeleteMode::OnUnmatch && !is_matched && is_held && has_left_unseen(update, handler, object, state) {
            update.slot_mut(slot).set_match(Match::Left);
        }
        let applies = match is_matched {
            true => {
                is_deleting && (mode == DeleteMode::Optional || is_held) && !was_done_by_kopf(update, handler, object)
            }
            false => update.slot(slot).has_left(),
        };
        follow(update, slot, applies, must_wait);

        let is_pending = applies && mode != DeleteMode::Optional && update.phase(slot) != Phase::Done;
        is_in_use |= is_pending;
        must_wait |= is_pending;
        if mode == DeleteMode::OnUnmatch && (is_matched || is_pending) {
            held_filters.insert(handler.name.clone(), handler.filter_digest);
        }
        if !is_pending && !is_deleting && state.is_some_and(|state| state.steps.contains_key(&handler.name)) {
            edits.push(Edit::forget_steps(&handler.name));
        }
    }
    if !is_deleting && state.is_some_and(|state| state.held != held_filters) {
        edits.push(Edit::held(held_filters));
    }
    is_in_use
}

/// Kopf's record counts only while the finalizer is still Kopf's, which shows that the deletion began under Kopf.
fn was_done_by_kopf(update: &RecordUpdate, handler: &HandlerPlan, object: &Object) -> bool {
    let kopf = update.plan.kopf.as_ref().filter(|_| !object.meta.finalizers.contains(&update.plan.finalizer));
    kopf.is_some_and(|kopf| kopf.has_succeeded(object, &handler.name, "delete"))
}

/// Whether the object left the filter while no host ran. The stored digest shows that it matched this very filter, so
/// it is the object that changed, and not the config.
fn has_left_unseen(update: &RecordUpdate, handler: &HandlerPlan, object: &Object, state: Option<&State>) -> bool {
    let is_same_filter = state.and_then(|state| state.held.get(&handler.name)) == Some(&handler.filter_digest);
    let is_in_place = update.kind.reaches(handler, object) && handler.filter.admits_namespace(object);
    (is_same_filter || guard_is_off("21")) && is_in_place
}

fn follow(update: &mut RecordUpdate, slot: SlotId, applies: bool, must_wait: bool) {
    if !applies {
        turn_off(update, slot);
    } else if update.phase(slot) != Phase::Off {
        follow_version(update, slot);
    } else if !must_wait {
        let version = update.record.version();
        update.slot_mut(slot).set_seen(version);
        turn_on(update, slot, false);
    }
}
