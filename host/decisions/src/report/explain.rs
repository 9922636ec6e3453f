//! Why each handler does or does not run for one object.

use wopf_contract::{Kind, Millis};
use wopf_object::{Now, Object};

use super::Standing;
use crate::{
    deadline::Deadline,
    plan::{HandlerPlan, KindPlan, Plan, SlotId, Stage, Trigger, covers},
    record::{Filtering, LastRun, Phase, Record, Records},
    tables::Tables,
    timers::Retried,
};

/// `object` must be whole.
pub(crate) fn explain(
    plan: &Plan,
    tables: &Tables,
    records: &Records,
    stage: Stage,
    kind: &Kind,
    object: &Object,
    now: Now,
) -> Vec<Standing> {
    let key = tables.key_of(kind, object);
    let watched = key.map(|key| &**tables.plan(key.table));
    let record = key.and_then(|key| records.get(key));
    let mut standings = Vec::new();
    for handler in plan.handlers().filter(|handler| !handler.is_mapping() && !handler.kinds.is_empty()) {
        let known = record.zip(watched.and_then(|kind| kind.slot_of(handler.id)));
        let mismatch = match known {
            Some((record, slot)) if record.slot(slot).filtering() == Filtering::WhenRejected => {
                Some("its `when` function said no".to_owned())
            }
            _ => mismatch(handler, kind, watched, object),
        };
        standings.push(Standing {
            handler: handler.name.clone(),
            r#type: handler.type_name.clone(),
            last: known.and_then(|(record, slot)| last_run(record, slot)),
            next: mismatch.is_none().then(|| match known {
                Some((record, slot)) => next_run(record, slot, handler, stage, now),
                None => "once the watch has reported the object".to_owned(),
            }),
            mismatch,
        });
    }
    standings
}

/// `watched` is the plan of the table that covers the object, if one does.
fn mismatch(handler: &HandlerPlan, kind: &Kind, watched: Option<&KindPlan>, object: &Object) -> Option<String> {
    let why = match (covers(&handler.kinds, kind), watched) {
        (false, _) if covers(&handler.related, kind) => {
            "it is not for this kind, but a mapping may wake it for a change here"
        }
        (false, _) if covers(&handler.owns, kind) => "it is not for this kind, but may own this object",
        (false, _) if covers(&handler.reads, kind) => {
            "it is not for this kind, but runs again if it has read this object"
        }
        (false, _) => "it is not for this kind",
        (true, None) => "the host does not watch this namespace",
        (true, Some(plan)) if !plan.reaches(handler, object) => {
            "it is cluster-scoped, and the plugin is limited to namespaces"
        }
        (true, Some(_)) => return handler.filter.explain(object),
    };
    Some(why.to_owned())
}

fn last_run(record: &Record, slot: SlotId) -> Option<String> {
    let error = record.error(slot).map(|error| format!(": {error}")).unwrap_or_default();
    Some(match record.slot(slot).last_run()? {
        LastRun::Done => "done".to_owned(),
        LastRun::Again => "asked to run again".to_owned(),
        LastRun::Retry => format!("attempt {} failed{error}", record.slot(slot).failures().max(1)),
        LastRun::Failed => format!("failed for good{error}"),
        LastRun::Stopped => "stopped".to_owned(),
    })
}

fn next_run(record: &Record, slot: SlotId, handler: &HandlerPlan, stage: Stage, now: Now) -> String {
    let (phase, filtering) = (record.slot(slot).phase(), record.slot(slot).filtering());
    if let Some(error) = record.retry_error(Retried::When).filter(|_| filtering == Filtering::WhenFailed) {
        return format!("once it is known whether it matches: {error}");
    }
    if let Some(deadline) = phase.deadline() {
        return describe_deadline(deadline, now);
    }
    if let Some(error) = record.retry_error(Retried::Api).filter(|_| !phase.is_running()) {
        return format!("after the host's own retry: {error}");
    }
    let when = match (phase, &handler.trigger) {
        (Phase::Cancelling, _) => "it is running now, and was asked to stop",
        (Phase::Running { .. }, _) => "it is running now",
        _ if stage < Stage::Run => "once the plugin is ready",
        (Phase::Due, _) if record.awaits_finalizer() => "once the finalizer is on",
        _ if record.is_stale() => "its latest version waits for its turn to be read",
        (Phase::Due, _) => "it waits for its turn",
        (Phase::Failed, _) if !handler.related.is_empty() => {
            "when the object, a related one, the module or the config changes"
        }
        (Phase::Failed, _) => "when the object, the module or the config changes",
        (Phase::Off, Trigger::Delete(_)) => "when the object is deleted",
        (Phase::Off, _) if record.is_deleting() => "never: the object is being deleted",
        (Phase::Done, Trigger::Daemon { .. }) => "when the object matches anew",
        (Phase::Done, _) => "never: it has finished",
        (Phase::Idle, Trigger::Create) => "if the object loses its state",
        _ => "on a change",
    };
    when.to_owned()
}

fn describe_deadline(deadline: Deadline, now: Now) -> String {
    let remaining = deadline.remaining(now);
    let time = jiff::Timestamp::from_second(now.wall.saturating_add_unsigned(remaining) / 1000);
    let time = time.map(|time| format!(", at {time}")).unwrap_or_default();
    format!("in {}{time}", Millis(remaining.div_ceil(1000).saturating_mul(1000)))
}
