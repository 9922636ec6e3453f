//! Taking in a version of an object, or its deletion, from a watch or from a request.

use wopf_object::Object;

use super::{
    Phase, RecordUpdate, assess::assess, data::Notice, life::Assessment, matching::Match, transitions::turn_off,
};
use crate::{
    Body, DaemonId, Effect,
    plan::{KindPlan, Plan, SlotId, Stage},
    queue::{Class, Lane},
    timers::Retried,
};

/// The bound on objects that are gone and still wait for an event handler or an optional delete handler.
pub(crate) const MAX_GONE_RECORDS: usize = 100_000;

/// Only an object that a handler may match, or that has the plugin's finalizer, gets a record.
pub(crate) fn needs_record(plan: &Plan, kind: &KindPlan, object: &Object, is_held: bool) -> bool {
    let has_finalizer = is_held && kind.has_run_handlers && object.meta.finalizers.contains(&plan.finalizer);
    let mut handlers = kind.slots().map(|(_, handler)| handler).filter(|handler| is_held || handler.is_query());
    has_finalizer || handlers.any(|handler| kind.matches(handler, object) != Some(false))
}

/// The watch has reported the object, as an item of the list with this number or as an event since that list began.
pub(crate) fn watched(update: &mut RecordUpdate, object: &Object, body: Body, list: u32, is_list_item: bool) {
    let (record, version) = (&mut *update.record, object.version());
    for lane in Lane::ALL {
        if is_list_item && !record.has_work_for(lane) {
            record.set_class(lane, Class::Backlog);
        } else if !is_list_item && update.stage >= Stage::Run && version != record.version() {
            record.set_class(lane, Class::Live);
        }
    }
    // An event that overtakes a list stands in for the object's item in it.
    let is_first_news = is_list_item || record.list() != list;
    record.set_watched(version, list);
    record.note_propagation(object);

    if record.is_gone() {
        record.revive();
        take_version(update, object, body);
    } else if !version.is_before(record.version()) {
        take_version(update, object, body);
    } else if is_first_news {
        // Either the list began before the host's last write, or versions went backwards. A read tells which.
        record.set_assessment(Assessment::Stale);
        record.set_body(None);
    }
}

/// A handler has read or written its own object. No other handler should then run on anything older.
pub(crate) fn seen_by_handler(update: &mut RecordUpdate, object: &Object, body: Body) {
    if !update.record.is_gone() && !object.version().is_before(update.record.version()) {
        take_version(update, object, body);
    }
}

/// Makes this the record's version and body, and assesses it.
pub(super) fn take_version(update: &mut RecordUpdate, object: &Object, body: Body) {
    let version = object.version();
    update.record.note_propagation(object);
    if version != update.record.version() {
        update.end_backoff(Retried::Api);
        update.record.set_version(version);
        for (slot, handler) in update.kind.slots() {
            if handler.is_daemon() && update.phase(slot).is_running() {
                update.effects.push_back(Effect::Changed(DaemonId(update.key, slot), version));
            }
        }
    } else if !object.whole && update.record.body().is_some() {
        return;
    }
    update.record.set_body(Some(body));
    if update.record.is_stale() {
        assess(update, object);
    }
}

/// Gives a record the body of its version back, which the cache has kept for it.
pub(crate) fn restore_body(update: &mut RecordUpdate, body: Body) {
    update.record.set_body(Some(body));
}

/// Before the object is dropped without having been deleted, so that no handler hears of a deletion.
pub(crate) fn forget_matches(update: &mut RecordUpdate) {
    for (slot, _) in update.kind.slots() {
        update.slot_mut(slot).set_match(Match::NotMatched);
    }
}

/// The object is gone. `last` is its last version, unless only a list has shown that it is missing.
///
/// `is_over_limit` says that [`MAX_GONE_RECORDS`] wait already, so that no handler can be run for this one.
pub(crate) fn gone(update: &mut RecordUpdate, last: Option<(&Object, Body)>, is_over_limit: bool) {
    update.forget_failures(Retried::Api);
    update.forget_failures(Retried::When);
    update.record.set_gone();
    let (last, body) = last.unzip();
    if body.as_ref().is_some_and(|body| body.is_whole() || update.record.body().is_none()) {
        update.record.set_body(body);
    }
    for (slot, handler) in update.kind.slots() {
        let by_last =
            last.filter(|_| handler.filter.when().is_none()).and_then(|last| update.kind.matches(handler, last));
        let is_matched = by_last.unwrap_or(update.slot(slot).is_matched());
        if !is_matched || !handler.rules.runs_when_gone || !update.record.admits(handler) {
            turn_off(update, slot);
        } else if is_over_limit {
            turn_off(update, slot);
            let message = format!("its deletion is not handled: {MAX_GONE_RECORDS} deleted objects wait already");
            update.notice_once(Notice::Api, "DeletionDropped", message);
        } else {
            update.set_targets(slot, Vec::new(), update.record.version());
            run_for_deletion(update, slot);
        }
    }
}

fn run_for_deletion(update: &mut RecordUpdate, slot: SlotId) {
    match update.phase(slot) {
        // No change can come any more, so one that waits for a change runs now.
        Phase::Off | Phase::Idle | Phase::AwaitingChange => update.start_over(slot),
        // An optional delete handler has begun on this deletion already.
        _ if !update.kind.handler(slot).rules.observes => {}
        Phase::Running { .. } => update.enter(slot, Phase::Running { rerun: true }),
        Phase::Cancelling => {}
        _ => update.start_over(slot),
    }
}
