//! Why each handler does or does not run for one object.

use wopf_contract::{HandlerType, Kind, Millis};

use super::{
    Key, Scheduler, TableId,
    record::{Answer, Last, Phase, Record},
    timers::{ASK, HOST},
};
use crate::{
    Now, Object,
    plan::{Role, Spec, Stage, covers},
    report::Standing,
};

impl Scheduler {
    /// The kinds that it has tables for.
    pub fn kinds(&self) -> std::collections::BTreeSet<Kind> {
        self.tables[1..].iter().map(|table| table.plan.kind.clone()).collect()
    }

    /// `object` must be whole.
    pub fn explain(&self, kind: &Kind, object: &Object, now: Now) -> Vec<Standing> {
        let watches = |table: &super::Table| {
            table.plan.kind == *kind
                && (table.namespace.is_none()
                    || object.meta.namespace.is_none()
                    || table.namespace == object.meta.namespace)
        };
        let table = self.tables.iter().position(watches);
        let record = table.and_then(|index| self.records.get(&Key { table: TableId(index as u16), uid: object.uid() }));
        let confined = table.is_some_and(|index| self.tables[index].namespace.is_some());
        let kind_plan = self.plan.for_kind(Some(kind), confined);
        let slots = &kind_plan.specs;
        let standing = |(index, spec): (usize, &Spec)| {
            let slot = slots.iter().position(|other| *other == index);
            let known = record.zip(slot);
            let mismatch = match known {
                _ if slot.is_none() && spec.handler.related.iter().any(|related| covers(&related.kinds, kind)) => {
                    Some("it is not for this kind, but a mapping may wake it for a change here".to_owned())
                }
                _ if slot.is_none() && covers(&spec.handler.owns, kind) => {
                    Some("it is not for this kind, but may own this object".to_owned())
                }
                _ if slot.is_none() => Some("it is not for this kind".to_owned()),
                _ if table.is_none() => Some("the host does not watch this namespace".to_owned()),
                _ if !kind_plan.reaches(spec, object) => {
                    Some("it is cluster-scoped, and the plugin is limited to namespaces".to_owned())
                }
                Some((record, slot)) if record.slots[slot].answer == Answer::No => {
                    Some("its `when` function said no".to_owned())
                }
                _ => spec.filter.explain(&spec.handler.filter, object),
            };
            Standing {
                handler: spec.handler.id.clone(),
                r#type: spec.handler.r#type.to_string(),
                last: known.and_then(|(record, slot)| last(record, slot)),
                next: mismatch.is_none().then(|| match known {
                    Some((record, slot)) => self.next_for(record, slot, spec, now),
                    None => "once the watch has reported the object".to_owned(),
                }),
                mismatch,
            }
        };
        let handlers = self.plan.specs.iter().enumerate();
        handlers
            .filter(|(_, spec)| spec.role == Role::Handler && !spec.handler.kinds.is_empty())
            .map(standing)
            .collect()
    }

    fn next_for(&self, record: &Record, slot: usize, spec: &Spec, now: Now) -> String {
        let (state, r#type) = (&record.slots[slot], spec.handler.r#type);
        if let Some(error) = record.error(ASK).filter(|_| state.answer == Answer::Failed) {
            return format!("once it is known whether it matches: {error}");
        }
        if let (Some(due), Phase::Backoff | Phase::Waiting { .. }) = (state.due, state.phase) {
            let time = jiff::Timestamp::from_second(now.wall.saturating_add_unsigned(due.remaining(now)) / 1000);
            let time = time.map(|time| format!(", at {time}")).unwrap_or_default();
            return format!("in {}{time}", Millis(due.remaining(now).div_ceil(1000).saturating_mul(1000)));
        }
        if let Some(error) = record.error(HOST).filter(|_| state.phase != Phase::Running) {
            return format!("after the host's own retry: {error}");
        }
        match state.phase {
            Phase::Running if state.cancelled => "it is running now, and was asked to stop",
            Phase::Running => "it is running now",
            _ if self.stage < Stage::Run => "once the plugin is ready",
            Phase::Due if record.gated => "once the finalizer is on",
            Phase::Due => "it waits for its turn",
            Phase::Failed if !spec.handler.related.is_empty() => {
                "when the object, a related one, the module or the config changes"
            }
            Phase::Failed => "when the object, the module or the config changes",
            Phase::Off if r#type == HandlerType::Delete => "when the object is deleted",
            Phase::Off if record.deleting => "never: the object is being deleted",
            Phase::Done if r#type == HandlerType::Daemon => "when the object matches anew",
            Phase::Done => "never: it has finished",
            Phase::Idle if r#type == HandlerType::Create => "if the object loses its state",
            _ => "on a change",
        }
        .to_owned()
    }
}

fn last(record: &Record, slot: usize) -> Option<String> {
    let state = &record.slots[slot];
    let error = record.error(slot).map(|error| format!(": {error}")).unwrap_or_default();
    Some(match state.last? {
        Last::Done => "done".to_owned(),
        Last::Again => "asked to run again".to_owned(),
        Last::Retry => format!("attempt {} failed{error}", state.failures.max(1)),
        Last::Failed => format!("failed for good{error}"),
        Last::Stopped => "stopped".to_owned(),
    })
}
