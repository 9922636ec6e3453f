//! Writing the status of the handler's object.

use serde_json::{Value, json};
use wopf_contract::{Path, StatusUpdate, conditions::Touched};
use wopf_decisions::writes;
use wopf_object::{Object, guard_is_off};
use wopf_sandbox::HostResult;

use super::{
    caller::{Caller, parse},
    own_object::{Need, OwnObject, check_may_patch},
};
use crate::clock;

#[derive(Default)]
pub struct Status {
    /// The conditions that this call has set or removed.
    touched: Touched,
}

impl Status {
    /// Writes nothing if the status already is so.
    pub async fn update(&mut self, caller: &Caller, own: &mut OwnObject, update: String) -> HostResult<()> {
        let mut update: StatusUpdate = parse("status update", &update)?;
        hide_secrets(caller, &mut update);
        check_may_patch(caller, Some("status"))?;
        // Without the subresource the status is part of the object. With it, the object's endpoint ignores it.
        let resource = caller.plugin.api.cluster.resolve(&caller.subject()?.kind.kind).await?;
        let subresource = (resource.has_status() || guard_is_off("15")).then_some("status");

        let generation = own.generation();
        let mut touched = self.touched.clone();
        let derive = |base: &Object| {
            let status = writes::status_patch(base, &update, &mut touched, generation, clock::now())?;
            let metadata =
                if guard_is_off("13") { json!({}) } else { json!({"resourceVersion": base.meta.resource_version}) };
            Ok(status.map(|status| json!({"metadata": metadata, "status": status})))
        };
        if let Some((sent, stored)) = own.patch(caller, subresource, Need::Whole, derive).await? {
            report_dropped(caller, &resource.kind.kind, writes::dropped_fields(&sent["status"], &stored.parse()));
        }
        self.touched = touched;
        Ok(())
    }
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
