//! The statuses and Events that the host writes in its own name, such as those of a WasmOperator.

use serde_json::json;
use wopf_cluster::Cluster;
use wopf_contract::{CallError, Event, Kind, ObjectRef, Request, StatusUpdate, Verb};
use wopf_decisions::writes::{self, EventQueue};
use wopf_object::Object;

use crate::clock;

/// Writes nothing if the status already is so, and fails with a conflict if the object has changed.
pub async fn update_status(
    cluster: &Cluster,
    kind: &Kind,
    object: &Object,
    update: &StatusUpdate,
) -> Result<(), CallError> {
    let patch = writes::status_patch(object, update, &mut Default::default(), object.meta.generation, clock::now())?;
    let Some(patch) = patch else { return Ok(()) };
    let mut request = Request::about(Verb::Patch, &object.reference(kind));
    request.subresource = Some("status".to_owned());
    request.field_manager = Some("wopf".to_owned());
    let body = json!({"metadata": {"resourceVersion": object.meta.resource_version}, "status": patch});
    cluster.request(&request, Some(body.to_string())).await.map(drop)
}

pub async fn send_event(cluster: &Cluster, object: ObjectRef, event: Event) -> Result<(), CallError> {
    let mut queue = EventQueue::default();
    queue.push(object, event, clock::now());
    let Some((request, body)) = queue.pop().map(|event| event.request("host")) else { return Ok(()) };
    cluster.request(&request, Some(body)).await.map(drop)
}
