//! What the active host writes about a WasmOperator.

use std::collections::BTreeSet;

use serde_json::json;
use wopf_contract::{CallError, Condition, Event, Request, StatusUpdate, Verb};
use wopf_decisions::{Object, text, writes};
use wopf_runtime::{Health, Readiness};

use super::{Host, kind, prepare::Refusal, resource::Status};

const MAX_MESSAGE: usize = 2048;

/// `refusal` is why the latest spec does not run, and `health` that of the plugin that does.
pub fn ready(refusal: Option<&Refusal>, health: Option<&Health>) -> Condition {
    let condition = |holds: bool, reason, message: &str| {
        Condition::new("Ready", holds, reason, text::shorten(message, MAX_MESSAGE))
    };
    let health = match (refusal, health) {
        (Some(Refusal { reason, message }), Some(_)) => {
            return condition(false, reason, &format!("{message}; the last good version keeps running"));
        }
        (Some(Refusal { reason, message }), None) => return condition(false, reason, message),
        (None, None) => return condition(false, "Suspended", "spec.suspend is set"),
        (None, Some(health)) => health,
    };
    let list = |chosen: &dyn Fn(&wopf_runtime::Problem) -> bool| {
        let messages: BTreeSet<_> =
            health.problems().filter(|problem| chosen(problem)).map(|problem| problem.message.as_str()).collect();
        Some(messages.into_iter().collect::<Vec<_>>().join("; ")).filter(|all| !all.is_empty())
    };
    match (
        &health.readiness,
        list(&|problem| problem.is_missing_right && !problem.is_minor),
        list(&|problem| !problem.is_minor),
    ) {
        (_, Some(rights), _) => condition(false, "MissingRights", &format!("its ServiceAccount {rights}")),
        (Readiness::StartFailed(why), ..) => condition(false, "StartupFailed", why),
        (Readiness::Waiting(what), ..) => condition(false, "Starting", what),
        (_, _, Some(problems)) => condition(false, "WatchFailing", &problems),
        _ => condition(
            true,
            "Running",
            &list(&|_| true).map_or("its handlers run".to_owned(), |minor| format!("some kinds are left out: {minor}")),
        ),
    }
}

impl Host {
    pub(super) async fn write_status(
        &self,
        operator: &Object,
        status: Status,
        ready: Condition,
    ) -> Result<(), CallError> {
        let mut update = StatusUpdate::default();
        (update.patch, update.conditions) = (json!(status).as_object().cloned().unwrap_or_default(), vec![ready]);
        let Some(patch) = writes::status_patch(
            operator,
            &update,
            &mut Default::default(),
            operator.meta.generation,
            wopf_runtime::now(),
        )?
        else {
            return Ok(());
        };
        let mut request = Request::about(Verb::Patch, &operator.reference(&kind()));
        (request.subresource, request.field_manager) = (Some("status".to_owned()), Some("wopf".to_owned()));
        let body = json!({"metadata": {"resourceVersion": operator.meta.resource_version}, "status": patch});
        match self.cluster.request(&request, Some(body.to_string())).await {
            // The newer version is on its way, and brings another turn.
            Err(error) if error.is(CallError::CONFLICT) || error.is(CallError::NOT_FOUND) => Ok(()),
            written => written.map(drop),
        }
    }

    pub(super) async fn announce(&self, operator: &Object, event: Event) {
        let plugin = &operator.meta.name;
        if event.warning {
            tracing::warn!(plugin, reason = event.reason, "{}", event.message);
        } else {
            tracing::info!(plugin, reason = event.reason, "{}", event.message);
        }
        let mut queue = writes::EventQueue::default();
        queue.push(operator.reference(&kind()), event, wopf_runtime::now());
        if let Some((request, body)) = queue.pop().map(|event| event.request("host")) {
            _ = self.cluster.request(&request, Some(body)).await;
        }
    }
}
