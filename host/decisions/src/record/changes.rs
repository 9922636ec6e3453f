//! Create and update handlers.
//!
//! The stateful ones work on one stored *change* together, one after another, and each result is written before the
//! next handler starts. A stateless update handler only compares the object with a digest in its slot.

use wopf_contract::Reason;
use wopf_object::{Digest, Object, Version};

use super::{Phase, Progress, RecordUpdate, data::Notice};
use crate::{
    Body, Verdict,
    plan::{HandlerPlan, KindPlan, Scope, SlotId},
    state::{self, ChangeStatus, Edit, OpenChange, State},
};

fn stateful_slots(kind: &KindPlan) -> impl Iterator<Item = (SlotId, &HandlerPlan)> {
    kind.slots().filter(|(_, handler)| handler.rules.is_stateful)
}

fn status_of(update: &RecordUpdate, state: &State, object: &Object) -> Result<ChangeStatus, String> {
    ChangeStatus::of(update.plan, update.kind, state, object, update.record.existed_at_start(), update.now)
}

/// Makes the next stateful handler due, or returns the write that must come first.
pub(super) fn plan_change(update: &mut RecordUpdate, object: &Object, state: &State) -> Option<Edit> {
    let chain: Vec<_> = stateful_slots(update.kind).filter(|(slot, _)| update.phase(*slot) != Phase::Off).collect();
    let is_unsettled = |(slot, _)| update.slot(slot).is_undecided() || update.phase(slot).is_running();
    if chain.is_empty() || !update.record.unsaved().is_empty() || stateful_slots(update.kind).any(is_unsettled) {
        return None;
    }
    let (open, edit) = match status_of(update, state, object) {
        Ok(ChangeStatus::Open(open)) => (Some(open), None),
        Ok(ChangeStatus::Write(edit)) => (None, Some(edit)),
        Ok(ChangeStatus::Settled) => (None, None),
        Err(error) => {
            update.notice_once(Notice::Content, "ContentUnreadable", error);
            (None, None)
        }
    };
    let mut has_found_next = false;
    for (slot, handler) in chain {
        match open.as_ref().filter(|open| open.awaits(handler)) {
            Some(open) if open.has_failed(handler) => update.enter(slot, Phase::Failed),
            Some(open) if !has_found_next => {
                has_found_next = true;
                make_next(update, slot, open);
            }
            Some(_) => update.enter(slot, Phase::Idle),
            None => {
                update.record.set_error(slot, None);
                update.enter(slot, Phase::Idle);
            }
        }
    }
    open.filter(|open| is_finished(update, open)).map(|open| open.edit(true)).or(edit)
}

/// A handler that is already backing off or sleeping within this change goes on doing so.
fn make_next(update: &mut RecordUpdate, slot: SlotId, open: &OpenChange) {
    let change = Progress::Change(open.stored.id);
    if update.slot(slot).progress() != change || matches!(update.phase(slot), Phase::Idle | Phase::Failed) {
        update.slot_mut(slot).set_progress(change);
        update.start_over(slot);
    }
}

/// Whether no handler that matches, or may yet match, still has a part in the change.
fn is_finished(update: &RecordUpdate, open: &OpenChange) -> bool {
    let takes_part = |slot| update.slot(slot).is_matched() || update.slot(slot).is_undecided();
    !stateful_slots(update.kind).any(|(slot, handler)| takes_part(slot) && open.awaits(handler))
}

/// The change that this handler is about to run for. `None` if the object no longer awaits it.
pub(super) fn open_change(update: &RecordUpdate, handler: &HandlerPlan, object: &Object) -> Option<Box<OpenChange>> {
    let state = State::read(&update.kind.annotation, object).ok()?;
    match status_of(update, &state, object).ok()? {
        ChangeStatus::Open(open) if open.awaits(handler) => Some(open),
        _ => None,
    }
}

/// What the guest is told of a change, beside its fields.
pub(super) fn describe(id: Digest, started_at: i64, reason: Reason, cause: &mut wopf_contract::Cause) {
    let change = cause.change.insert(Default::default());
    change.id = id.to_string();
    change.started_at = started_at;
    cause.reason = Some(reason);
}

/// After a stateful handler's run on `started_on`: queues the write that keeps it from running again for this change.
pub(super) fn save_result(
    update: &mut RecordUpdate,
    slot: SlotId,
    mut open: OpenChange,
    started_on: Version,
    verdict: &Verdict,
) {
    let (name, kind) = (&update.kind.handler(slot).name, update.kind);
    let authored = authored(update, slot, started_on);
    open.ran(name);
    match verdict {
        Verdict::Done => {
            open.succeeded(name, authored.and_then(|object| state::essence_digest(kind, &kind.scope, &object).ok()));
        }
        Verdict::Failed(_) => {
            open.failed(name, authored.and_then(|object| state::circumstances(update.plan, kind, &object).ok()));
        }
        Verdict::Again | Verdict::Retry { .. } | Verdict::Stopped(_) => {}
    }
    // If the object has left the filter meanwhile, the handlers after this one get their turn when it is back.
    let finishes = *verdict == Verdict::Done && update.slot(slot).is_matched() && is_finished(update, &open);
    update.record.push_unsaved(open.edit(finishes));
}

/// Makes an idle stateless handler due if the object differs from what it last handled.
pub(super) fn compare_with_baseline(
    update: &mut RecordUpdate,
    slot: SlotId,
    scope: &Scope,
    object: &Object,
    is_new_match: bool,
) {
    if update.phase(slot) != Phase::Idle {
        return;
    }
    match state::essence_digest(update.kind, scope, object).map(Progress::Baseline) {
        Ok(baseline) if is_new_match => update.slot_mut(slot).set_progress(baseline),
        Ok(baseline) if baseline != update.slot(slot).progress() => update.start_over(slot),
        Ok(_) => {}
        Err(error) => update.notice_once(Notice::Content, "ContentUnreadable", error),
    }
}

/// After a stateless handler has handled `essence`. Its own edits are taken into the baseline.
pub(super) fn move_baseline(
    update: &mut RecordUpdate,
    slot: SlotId,
    scope: &Scope,
    essence: Digest,
    started_on: Version,
) {
    let authored = authored(update, slot, started_on);
    let authored = authored.and_then(|object| state::essence_digest(update.kind, scope, &object).ok());
    update.slot_mut(slot).set_progress(Progress::Baseline(authored.unwrap_or(essence)));
}

/// The object as the handler's own writes left it, if it wrote and nobody else has since it started.
fn authored(update: &RecordUpdate, slot: SlotId, started_on: Version) -> Option<Object> {
    let seen = update.slot(slot).seen();
    let is_authored = |body: &&Body| seen != started_on && body.version() == seen && body.is_whole();
    update.record.body().filter(is_authored).map(Body::parse)
}
