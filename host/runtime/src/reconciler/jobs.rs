//! Carrying out one job.

use std::{sync::Arc, time::Duration};

use tokio::sync::watch;
use wopf_contract::{CallError, ObjectRef, PatchType, Request, Verb};
use wopf_decisions::{HostPatch, Job, Report, Task, Ticket, names, state};
use wopf_object::text;

use super::announce::Run;
use crate::{
    Plugin,
    account::{Permit, Tab},
    call::{Invocation, MAX_MESSAGE, Signal, Subject},
};

pub struct Finished {
    pub ticket: Ticket,
    pub report: Report,
    /// For a call into the guest.
    pub run: Option<Run>,
}

/// `signal` is for a daemon.
pub async fn run(
    plugin: Arc<Plugin>,
    Job { ticket, task }: Job,
    permit: Permit,
    signal: Option<watch::Receiver<Signal>>,
    stopping: watch::Receiver<bool>,
) -> Finished {
    let whole = ticket.kind.fetch_whole;
    let failed = |error: CallError| Report::Failed(text::shorten(&error.message, MAX_MESSAGE).into_owned());
    let (function, call) = match task {
        Task::Fetch(object) => {
            let report = Box::pin(plugin.api.read(&permit.tab, &object, whole)).await.map_or_else(failed, Report::Read);
            return Finished { ticket, report, run: None };
        }
        Task::Write(object, patch) => {
            let report = Box::pin(write(&plugin, &permit.tab, &object, patch, whole)).await.unwrap_or_else(failed);
            return Finished { ticket, report, run: None };
        }
        Task::Handle(call) => (None, call),
        Task::Query(function, call) => (Some(function), call),
    };
    let mut run = Run::of(&plugin, &call, function.as_deref());
    let subject =
        call.cause.object.clone().map(|reference| Subject { reference, key: ticket.key, kind: ticket.kind.clone() });
    let waited = Duration::from_millis(ticket.waited.into());
    let invocation = Box::new(Invocation { plugin, call: *call, subject, permit, signal, stopping, waited });
    let report = match function {
        Some(function) => Report::Answered(invocation.run_query(&function).await),
        None => {
            let ran = invocation.run_handler().await;
            run.faulted = ran.faulted;
            run.gap = ran.gap;
            run.trace_id = ran.trace_id;
            Report::Ran { outcome: ran.outcome, seen: ran.seen }
        }
    };
    Finished { ticket, report, run: Some(run) }
}

/// The host's own patch of an object's finalizers and state.
async fn write(
    plugin: &Plugin,
    tab: &Arc<Tab>,
    object: &ObjectRef,
    patch: HostPatch,
    whole: bool,
) -> Result<Report, CallError> {
    let HostPatch { merge: patch, conditional } = patch;
    let mut request = Request::about(Verb::Patch, object);
    request.field_manager = Some(format!("wopf/{}", plugin.name()));
    request.metadata_only = !whole;
    request.patch_type = if conditional.is_some() { PatchType::Json } else { PatchType::Merge };
    let written = match plugin.api.object(tab, &request, Some(conditional.unwrap_or_else(|| patch.to_string()))).await {
        Err(error) if error.is(CallError::CONFLICT) => {
            return plugin.api.read(tab, object, whole).await.map(Report::Read);
        }
        Err(error) if error.is(CallError::NOT_FOUND) => return Ok(Report::Read(None)),
        // A failed `test` is answered as invalid content is. It can have failed only if the object has changed.
        Err(error) if error.is(CallError::INVALID) && request.patch_type == PatchType::Json => {
            return match plugin.api.read(tab, object, whole).await? {
                Some(live) if patch["metadata"]["resourceVersion"] == live.meta.resource_version => Err(error),
                live => Ok(Report::Read(live)),
            };
        }
        written => written?,
    };
    state::check_stored(&patch, &written)?;
    let finalizer = names::finalizer(plugin.name());
    if patch["metadata"]["finalizers"].as_array().is_some_and(|kept| kept.iter().all(|name| *name != finalizer)) {
        let why = if written.is_deleting() { "no cleanup is left to do" } else { "no matching handler needs it" };
        tracing::info!(plugin = plugin.name(), %object, "removed the finalizer, since {why}");
    }
    Ok(Report::Written(written))
}
