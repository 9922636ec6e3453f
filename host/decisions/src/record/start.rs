//! Making a record's next step a job, and what that job is given.

use std::sync::Arc;

use serde_json::{Value, json};
use wopf_contract::{Cause, ObjectRef, Reason};
use wopf_object::{Digest, Object};

use super::{
    Phase, Progress, RecordUpdate, changes,
    data::{ActiveJob, Notice},
    next_step::Step,
    rotation,
};
use crate::{
    Body, Call, DaemonId, HostPatch, Job, Key, Task, Ticket,
    job::{Purpose, Subject},
    plan::{Baseline, KindPlan, SlotId, Trigger},
    queue::Lane,
    state::{self, State},
    timers::Retried,
    writes::{Precondition, conditional_patch},
};

/// Starts the record's next job in this lane. `None` if it turns out to need none; the record has then moved on.
pub(crate) fn start_job(update: &mut RecordUpdate, lane: Lane, kind: &Arc<KindPlan>) -> Option<Job> {
    let step = update.view().next_step(lane)?;
    let part = update.view().part_of(step);
    let object = update.record.reference(update.key, &kind.kind);
    let (task, purpose) = match step {
        Step::Fetch { .. } => (Task::Fetch(object), Purpose::Fetch),
        Step::Write => begin_write(update, object)?,
        Step::Ask(slot) => {
            let function = kind.handler(slot).filter.when().unwrap_or_default().to_owned();
            (Task::Query(function, call_for(update, slot, object)), Purpose::Ask(slot))
        }
        Step::Run(slot) => begin_run(update, slot, object)?,
    };
    match step {
        Step::Run(_) if lane == Lane::Daemons => {}
        Step::Fetch { .. } if lane == Lane::Daemons => update.record.set_job(Some(ActiveJob::ReadForDaemon)),
        Step::Write => update.record.set_job(Some(ActiveJob::Write)),
        Step::Fetch { .. } | Step::Ask(_) | Step::Run(_) => update.record.set_job(Some(ActiveJob::ReadOrCall)),
    }
    let (turn, waited) = update.queue.start(update.record.place_mut(lane), part, update.now)?;
    let ticket = Ticket {
        key: update.key,
        kind: kind.clone(),
        waited,
        turn,
        version: update.record.version(),
        started: update.now.monotonic,
        purpose,
    };
    Some(Job { ticket, task })
}

/// `None` if the edits change nothing, or cannot be made.
fn begin_write(update: &mut RecordUpdate, reference: ObjectRef) -> Option<(Task, Purpose)> {
    let object = update.record.body()?.parse();
    if update.record.is_stale() {
        // They were worked out for an earlier version.
        update.record.set_wanted(Vec::new());
    }
    let (unsaved, wanted, annotation) = (update.record.unsaved(), update.record.wanted(), &update.kind.annotation);
    match state::patch(update.plan, annotation, &object, unsaved.iter().chain(wanted)) {
        Ok(Some(patch)) => return Some(write(update, reference, &object, patch, unsaved.len())),
        Ok(None) => {
            if !unsaved.is_empty() {
                update.record.mark_stale();
            }
            update.record.clear_unsaved();
            update.record.set_wanted(Vec::new());
            update.forget_failures(Retried::Api);
        }
        Err(error) => {
            // State that does not fit must not keep the finalizer from being added or removed.
            let finalizer = wanted.iter().filter(|edit| edit.is_finalizer());
            if let Ok(Some(patch)) = state::patch(update.plan, annotation, &object, finalizer) {
                return Some(write(update, reference, &object, patch, 0));
            }
            update.notice_once(Notice::Api, "StateNotWritten", error.message);
            update.back_off(Retried::Api);
        }
    }
    None
}

/// A finalizer is removed only from the very version that was judged, however many tries that takes.
fn write(update: &RecordUpdate, reference: ObjectRef, base: &Object, merge: Value, saves: usize) -> (Task, Purpose) {
    let kept = merge["metadata"]["finalizers"].as_array();
    let removes_finalizer =
        kept.is_some_and(|kept| base.meta.finalizers.iter().any(|name| !kept.contains(&json!(name))));
    let precondition = if removes_finalizer {
        Precondition::Version
    } else {
        Precondition::after_conflicts(update.record.write_conflicts())
    };
    let conditional = (precondition == Precondition::Identity).then(|| conditional_patch(base, &merge));
    (Task::Write(reference, HostPatch { merge, conditional }), Purpose::Write { saves, precondition })
}

/// What every call is given, whatever its trigger.
fn call_for(update: &RecordUpdate, slot: SlotId, object: ObjectRef) -> Box<Call> {
    let handler = update.kind.handler(slot);
    let body = update.record.body().cloned();
    let mut cause = Cause::default();
    cause.plugin = update.plan.name.clone();
    cause.attempt = update.slot(slot).failures().saturating_add(1);
    let mut input = None;
    if update.key != Key::PLUGIN {
        input = Some(match &body {
            Some(body) => body.text_for(&update.kind.kind, handler.metadata_only),
            None => identity_of(&object),
        });
        cause.identity_only = !handler.metadata_only && !body.as_ref().is_some_and(Body::is_whole);
        cause.object = Some(object);
    }
    Box::new(Call { handler: handler.id, cause, input, body, begin: None, daemon: None })
}

/// Stands in for the body of an object that has gone.
fn identity_of(object: &ObjectRef) -> Arc<str> {
    let metadata = json!({"namespace": object.namespace, "name": object.name, "uid": object.uid});
    json!({"apiVersion": object.api_version, "kind": object.kind, "metadata": metadata}).to_string().into()
}

fn begin_run(update: &mut RecordUpdate, slot: SlotId, object: ObjectRef) -> Option<(Task, Purpose)> {
    let (handler, version, now) = (update.kind.handler(slot), update.record.version(), update.now);
    let mut call = call_for(update, slot, object);
    update.slot_mut(slot).set_seen(version);
    update.slot_mut(slot).begin_attempt(now);
    let subject = prepare(update, slot, &mut call)?;
    update.enter(slot, Phase::Running { rerun: false });
    rotation::note_run(update, slot);
    let task = match &handler.trigger {
        Trigger::Mapping { function } => Task::Query(function.clone(), call),
        _ if handler.is_query() => Task::Query(handler.name.clone(), call),
        _ => Task::Handle(call),
    };
    Some((task, Purpose::Run { slot, subject }))
}

/// Adds what is particular to the trigger. `None` if there is nothing to run for; the slot is then no longer due.
fn prepare(update: &mut RecordUpdate, slot: SlotId, call: &mut Call) -> Option<Subject> {
    let handler = update.kind.handler(slot);
    let object = || call.body.as_ref().map(Body::parse);
    let first_attempt = update.slot(slot).first_attempt();
    match &handler.trigger {
        Trigger::Create | Trigger::Update { baseline: Baseline::Stored { .. }, .. } => {
            let Some(open) = object().and_then(|object| changes::open_change(update, handler, &object)) else {
                update.enter(slot, Phase::Idle);
                return None;
            };
            changes::describe(open.stored.id, open.stored.started, open.reason, &mut call.cause);
            call.cause.change.as_mut()?.fields = open.fields_for(handler).cloned().collect();
            call.begin = Some(open.edit(false));
            return Some(Subject::Change(open));
        }
        Trigger::Update { baseline: Baseline::InMemory, scope } => {
            let essence = object().and_then(|object| state::essence_digest(update.kind, scope, &object).ok());
            let id = Digest::of([essence.unwrap_or_default().to_string(), first_attempt.to_string()]);
            changes::describe(id, first_attempt, Reason::Changed, &mut call.cause);
            return Some(essence.map_or(Subject::Object, Subject::Essence));
        }
        Trigger::Delete(_) if handler.is_sweep && update.record.orphans_children() => {
            update.enter(slot, Phase::Done);
            update.record.mark_stale();
            return None;
        }
        Trigger::Delete(_) => {
            let (reason, occasion) = if update.record.is_deleting() {
                (Reason::Deleted, "deleted".to_owned())
            } else {
                let state = object().and_then(|object| State::read(&update.kind.annotation, &object).ok());
                (Reason::Unmatched, state.unwrap_or_default().unmatches.to_string())
            };
            changes::describe(Digest::of([update.key.uid.text(), occasion]), first_attempt, reason, &mut call.cause);
        }
        Trigger::Event => {
            call.cause.reason = Some(match update.slot(slot).progress() {
                _ if update.record.is_gone() => Reason::Deleted,
                Progress::EventSeen => Reason::Changed,
                _ if update.record.existed_at_start() => Reason::Existing,
                _ => Reason::New,
            });
            update.slot_mut(slot).set_progress(Progress::EventSeen);
        }
        Trigger::Timer(_) => {
            if update.slot(slot).progress() == Progress::None {
                let now = update.now.monotonic;
                update.slot_mut(slot).set_progress(Progress::FirstStart(now));
            }
        }
        Trigger::Daemon { .. } => call.daemon = Some(DaemonId(update.key, slot)),
        Trigger::Index | Trigger::Mapping { .. } => {
            // These cannot read a mere identity. A mapping's former targets were woken when the object went.
            if call.cause.identity_only {
                update.enter(slot, Phase::Off);
                return None;
            }
        }
        Trigger::Reconcile { on_generation: true, .. } => {
            let generation = call.body.as_ref().and_then(Body::generation);
            update.slot_mut(slot).set_progress(generation.map_or(Progress::None, Progress::Generation));
        }
        Trigger::Reconcile { .. } | Trigger::Resume | Trigger::Startup | Trigger::Cleanup => {}
        Trigger::Admission | Trigger::Conversion => {}
    }
    Some(Subject::Object)
}
