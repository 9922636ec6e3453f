//! What the active host writes about a WasmOperator.

use std::collections::BTreeSet;

use serde_json::json;
use wopf_cluster::Cluster;
use wopf_contract::{CallError, Condition, Event, StatusUpdate};
use wopf_object::{Object, text};
use wopf_runtime::{Health, Readiness, host_writes};

use super::{kind, prepare::Refusal, resource::Status};
use crate::replica::RUNNING;

const MAX_MESSAGE: usize = 2048;

/// `refusal` is why the latest spec does not run. `health` and `webhook_problem` are those of the plugin that does.
pub fn ready(refusal: Option<&Refusal>, health: Option<&Health>, webhook_problem: Option<&str>) -> Condition {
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
    // This comes first, since a watch of a converted kind fails for the same cause.
    if let Some(problem) = webhook_problem {
        return condition(false, "WebhooksFailing", problem);
    }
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
            RUNNING,
            &list(&|_| true).map_or("its handlers run".to_owned(), |minor| format!("some kinds are left out: {minor}")),
        ),
    }
}

pub async fn write(cluster: &Cluster, operator: &Object, status: Status, ready: Condition) -> Result<(), CallError> {
    let mut update = StatusUpdate::default();
    update.patch = json!(status).as_object().cloned().unwrap_or_default();
    update.conditions = vec![ready];
    match host_writes::update_status(cluster, &kind(), operator, &update).await {
        // The newer version is on its way, and brings another turn.
        Err(error) if error.is(CallError::CONFLICT) || error.is(CallError::NOT_FOUND) => Ok(()),
        written => written,
    }
}

/// Logs the Event and sends it.
pub async fn announce(cluster: &Cluster, operator: &Object, event: Event) {
    let plugin = &operator.meta.name;
    if event.warning {
        tracing::warn!(plugin, reason = event.reason, "{}", event.message);
    } else {
        tracing::info!(plugin, reason = event.reason, "{}", event.message);
    }
    _ = host_writes::send_event(cluster, operator.reference(&kind()), event).await;
}
