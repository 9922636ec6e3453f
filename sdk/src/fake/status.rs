//! Writes to the status of the handler's object.

use json_patch::merge;
use serde_json::{Map, Value, json};
use wopf_contract::{CallError, Outcome, Request, StatusReport, StatusUpdate, Verb, status_replacement};

use super::world::World;

impl World {
    pub fn update_status(&mut self, update: StatusUpdate) -> Result<(), CallError> {
        self.status_request()?;
        if let Some(call) = &mut self.call {
            let mut types =
                update.conditions.iter().map(|condition| &condition.r#type).chain(&update.remove_conditions);
            call.has_set_condition |= types.any(|r#type| call.handler.condition.as_ref() == Some(r#type));
        }
        self.write_status(&update)
    }

    /// A `Test` does not see a call end, and so writes the fields at once.
    pub fn report_status(&mut self, report: StatusReport) -> Result<(), CallError> {
        if report.fields.is_some() {
            self.status_request()?;
        }
        match &mut self.call {
            Some(call) => call.report.update(report),
            None if report.fields.is_some() => self.write_report(report.fields, StatusUpdate::default())?,
            None => {}
        }
        Ok(())
    }

    /// Writes what the handler has reported. The outcome is `None` when a daemon waits.
    pub fn flush_report(&mut self, outcome: Option<&Outcome>) -> Result<(), CallError> {
        let Some(call) = &mut self.call else { return Ok(()) };
        let mut update = StatusUpdate::default();
        if let (Some(r#type), Some(outcome)) = (&call.handler.condition, outcome) {
            let has_succeeded = matches!(outcome, Outcome::Done | Outcome::Again(_));
            if !(has_succeeded && call.has_set_condition) {
                update.conditions.push(call.report.condition(r#type, outcome));
            }
        }
        let fields = call.report.fields.take();
        let has_nothing_to_write = fields.is_none() && update.conditions.is_empty();
        if has_nothing_to_write || self.own().is_err() {
            return Ok(());
        }
        self.write_report(fields, update)
    }

    fn write_report(&mut self, fields: Option<Map<String, Value>>, mut update: StatusUpdate) -> Result<(), CallError> {
        let Some(fields) = fields else { return self.write_status(&update) };
        let own = self.own()?.clone();
        let writer = (own.uid().to_owned(), self.handler_id().to_owned());
        let owned = self.status_fields.get(&writer).unwrap_or(&Value::Null);
        update.patch = status_replacement(&own["status"], &fields, owned);
        self.write_status(&update)?;
        self.status_fields.insert(writer, as_managed_fields(&fields));
        Ok(())
    }

    fn write_status(&mut self, update: &StatusUpdate) -> Result<(), CallError> {
        let own = self.own()?.clone();
        if self.call.is_none() {
            self.write()?;
        }
        let generation = own["metadata"]["generation"].as_i64();
        let patch = json!({"status": self.conditions.patch(&own["status"], update, generation, &self.now.to_string())});
        let mut patched = own.clone();
        merge(&mut patched, &patch);
        if self.call.is_none() {
            *self.own()? = patched;
        } else if patched != own {
            let request = self.status_request()?;
            self.send(request, patch)?;
        }
        Ok(())
    }

    /// The request that patches the status, if the plugin may send it.
    fn status_request(&mut self) -> Result<Request, CallError> {
        let mut request = Request::about(Verb::Patch, &self.own()?.reference());
        request.subresource = Some("status".to_owned());
        if let Some(call) = &self.call {
            call.permissions.check(&request)?;
        }
        Ok(request)
    }
}

/// These fields as `managedFields` spell them.
fn as_managed_fields(fields: &Map<String, Value>) -> Value {
    let present = fields.iter().filter(|(_, value)| !value.is_null());
    let spell = |value: &Value| value.as_object().map_or(json!({}), as_managed_fields);
    Value::Object(present.map(|(name, value)| (format!("f:{name}"), spell(value))).collect())
}
