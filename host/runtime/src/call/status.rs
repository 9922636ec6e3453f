//! Writing the status of the handler's object.

use serde_json::{Map, Value, json};
use wopf_contract::{CallError, Outcome, Path, StatusReport, StatusUpdate, conditions::Touched};
use wopf_decisions::writes;
use wopf_object::{Object, guard_is_off, lock};
use wopf_sandbox::HostResult;

use super::{
    caller::{Caller, parse},
    own_object::{Need, OwnObject, check_may_patch},
};
use crate::{account::Part, clock};

/// A report is held as a tree of JSON, which is about this many times its text.
const REPORT_GROWTH: usize = 4;
/// The reason of the handler's condition when its instance was ended by force.
const CRASHED: &str = "Crashed";

#[derive(Default)]
pub struct Status {
    /// The conditions that this call has set or removed.
    touched: Touched,
    /// What is to be written when the call ends.
    report: StatusReport,
    /// The handler has itself set or removed the condition that would stand for its result.
    has_own_condition: bool,
}

/// How a run has ended.
#[derive(Clone, Copy)]
pub enum Ending<'a> {
    Returned(&'a Outcome),
    Crashed(&'a Outcome),
    /// It says nothing of the object: a daemon waits, or the host stops.
    Undecided,
}

impl Status {
    /// Writes nothing if the status already is so.
    pub async fn update(&mut self, caller: &Caller, own: &mut OwnObject, update: String) -> HostResult<()> {
        let update: StatusUpdate = parse("status update", &update)?;
        let mut types = update.conditions.iter().map(|condition| &condition.r#type).chain(&update.remove_conditions);
        let is_own_condition = types.any(|r#type| Some(r#type) == caller.handler().condition.as_ref());
        self.write(caller, own, update, None).await?;
        self.has_own_condition |= is_own_condition;
        Ok(())
    }

    /// Takes in what is to be written when the call ends.
    pub fn report(&mut self, caller: &Caller, json: &str) -> HostResult<()> {
        let report: StatusReport = parse("status report", json)?;
        if report.not_ready.is_some() && caller.handler().condition.is_none() {
            let handler = &caller.handler().name;
            return Err(CallError::bad_call(format!(r#"to be not ready, {handler} needs condition = "Ready""#)));
        }
        if report.fields.is_some() {
            caller.check_may_write()?;
            check_may_patch(caller, Some("status"))?;
        }
        caller.tab.set(Part::Report, caller.tab.bytes_of(Part::Report).max(REPORT_GROWTH * json.len()))?;
        self.report.update(report);
        Ok(())
    }

    pub fn has_work(&self, caller: &Caller) -> bool {
        self.report.fields.is_some() || caller.handler().condition.is_some()
    }

    /// Writes the reported fields and the handler's condition together.
    pub async fn write_report(&mut self, caller: &Caller, own: &mut OwnObject, ending: Ending<'_>) -> HostResult<()> {
        let fields = self.report.fields.take();
        let update = self.condition_for(caller, ending);
        if fields.is_none() && update.conditions.is_empty() {
            return Ok(());
        }
        let written = match self.write(caller, own, update, fields.as_ref()).await {
            // Fields that the schema refuses must not keep the condition from saying so.
            Err(error) if error.is(CallError::INVALID) && fields.is_some() && caller.handler().condition.is_some() => {
                self.report.failure_reason = Some(error.reason.clone());
                let failure = Outcome::retry(not_written(&error));
                let update = self.condition_for(caller, Ending::Returned(&failure));
                self.write(caller, own, update, None).await.and(Err(error))
            }
            written => written,
        };
        caller.tab.release(Part::Report);
        written
    }

    fn condition_for(&mut self, caller: &Caller, ending: Ending<'_>) -> StatusUpdate {
        let outcome = match ending {
            Ending::Returned(Outcome::Done | Outcome::Again(_)) if self.has_own_condition => None,
            Ending::Returned(outcome) => Some(outcome),
            Ending::Crashed(outcome) => {
                self.report.failure_reason = Some(CRASHED.to_owned());
                Some(outcome)
            }
            Ending::Undecided => None,
        };
        let mut update = StatusUpdate::default();
        let condition = caller.handler().condition.as_ref().zip(outcome);
        update.conditions.extend(condition.map(|(r#type, outcome)| self.report.condition(r#type, outcome)));
        update
    }

    /// `fields` replace those that the handler has set before.
    async fn write(
        &mut self,
        caller: &Caller,
        own: &mut OwnObject,
        mut update: StatusUpdate,
        fields: Option<&Map<String, Value>>,
    ) -> HostResult<()> {
        hide_secrets(caller, &mut update);
        check_may_patch(caller, Some("status"))?;
        // Without the subresource the status is part of the object. With it, the object's endpoint ignores it.
        let resource = caller.plugin.api.cluster.resolve(&caller.subject()?.kind.kind).await?;
        let subresource = (resource.has_status() || guard_is_off("15")).then_some("status");

        let generation = own.generation();
        let mut touched = self.touched.clone();
        let derive = |base: &Object| {
            if let Some(fields) = fields {
                let (manager, defaults) = (caller.field_manager(), lock(&caller.plugin.status_defaults));
                update.patch = writes::own_status_patch(&resource.kind, base, fields, &manager, &defaults)?;
            }
            let status = writes::status_patch(base, &update, &mut touched, generation, clock::now())?;
            let metadata =
                if guard_is_off("13") { json!({}) } else { json!({"resourceVersion": base.meta.resource_version}) };
            Ok(status.map(|status| json!({"metadata": metadata, "status": status})))
        };
        if let Some((sent, stored)) = own.patch(caller, subresource, Need::Whole, derive).await? {
            let stored = stored.parse();
            report_dropped(caller, &resource.kind.kind, writes::dropped_fields(&sent["status"], &stored));
            if let (Some(patch), Some(_)) = (sent["status"].as_object(), fields) {
                lock(&caller.plugin.status_defaults).learn(&resource.kind, patch, &writes::status_of(&stored)?);
            }
        }
        self.touched = touched;
        Ok(())
    }
}

pub fn not_written(error: &CallError) -> String {
    format!("cannot write its status: {error}")
}

/// A condition mostly tells what is not well by quoting an error, which may quote a Secret.
fn hide_secrets(caller: &Caller, update: &mut StatusUpdate) {
    for condition in &mut update.conditions {
        let is_well = condition.status == Some(true) && condition.r#type == "Ready";
        if !is_well {
            condition.message = caller.hide_secrets(std::mem::take(&mut condition.message));
        }
    }
    let patched = update.patch.get_mut("conditions").and_then(Value::as_array_mut);
    for condition in patched.into_iter().flatten() {
        let is_well = condition["status"] == "True" && condition["type"] == "Ready";
        if !is_well && let Some(Value::String(message)) = condition.get_mut("message") {
            *message = caller.hide_secrets(std::mem::take(message));
        }
    }
}

/// Says once for each kind and field that the server does not store it.
fn report_dropped(caller: &Caller, kind: &str, fields: Vec<Path>) {
    let mut fields: Vec<_> = fields.iter().map(Path::to_string).collect();
    fields.retain(|field| caller.plugin.events.is_news(["FieldsDropped", kind, field]));
    if !fields.is_empty() {
        let message = format!("the server did not store {}; the schema of {kind} must allow it", fields.join(", "));
        caller.warn("FieldsDropped", &message);
    }
}
