//! Sends the requests of a call, and notes what each shows: the values of Secrets, the server's warnings, and what a
//! write has done, which the cache must know.

use wopf_cluster::Cluster;
use wopf_contract::{CallError, Event, ObjectRef, PatchType, Request, Verb};
use wopf_object::Object;
use wopf_sandbox::HostResult;

use super::{caller::Caller, pending_write::PendingWrite};

/// Sends a request whose reply is the object.
pub async fn object(caller: &Caller, request: &Request, body: Option<String>) -> HostResult<Object> {
    let (cluster, warnings) = caller.plugin.api.cluster.collecting_warnings();
    caller.note_content(&request.kind, body.as_deref().unwrap_or_default());
    if let (Some(findings), Some(body)) = (&caller.plugin.findings, &body)
        && !caller.secrets().is_empty()
    {
        findings.note_secrets_in(&body.parse().unwrap_or_default(), &caller.secrets());
    }
    let mut pending = PendingWrite::begin(caller, request, body.as_deref()).await?;
    let reply = caller.plugin.api.object_through(&caller.tab, &cluster, request, body).await;
    caller.note_content(&request.kind, reply.as_ref().map_or("", |object| &object.text));
    report_warnings(caller, request, warnings.take());
    match &reply {
        Ok(object) => pending.answered(request, object),
        Err(error) => pending.failed(error),
    }
    if let (Ok(created), Verb::Create, None) = (&reply, request.verb, &request.subresource) {
        caller.absences().confirm(&created.reference(&request.kind));
    }
    reply
}

/// Sends a list, a delete or a request to a subresource.
pub async fn text(caller: &Caller, request: &Request, body: Option<String>) -> HostResult<String> {
    let (cluster, warnings) = caller.plugin.api.cluster.collecting_warnings();
    let (api, tab) = (&caller.plugin.api, &caller.tab);
    let mut pending = PendingWrite::begin(caller, request, body.as_deref()).await?;
    let reply = match request.verb {
        Verb::List => Box::pin(api.page(tab, &cluster, request)).await,
        _ => api.send(tab, &cluster, request, |cluster| async move { cluster.request(request, body).await }).await,
    };
    caller.note_content(&request.kind, reply.as_deref().unwrap_or_default());
    report_warnings(caller, request, warnings.take());
    match &reply {
        Ok(_) if is_delete(request) => pending.leave_to_sender(),
        // The reply of a subresource is no version of the object.
        Ok(_) => {}
        Err(error) => pending.failed(error),
    }
    reply
}

/// Whether it deletes or evicts an object.
pub fn is_delete(request: &Request) -> bool {
    let evicts = request.verb == Verb::Create && request.subresource.as_deref() == Some("eviction");
    (request.verb == Verb::Delete || evicts) && !request.dry_run
}

/// One page of a list, and the token for the next.
pub async fn page(caller: &Caller, request: &Request) -> HostResult<(Vec<Object>, Option<String>)> {
    let api = &caller.plugin.api;
    let read = |cluster: Cluster| async move {
        let mut page = cluster.page(request).await?;
        let mut objects = Vec::new();
        while let Some(object) = page.next().await? {
            objects.push(object);
        }
        Ok((objects, Some(page.end()?.r#continue).filter(|token| !token.is_empty())))
    };
    api.send(&caller.tab, &api.cluster, request, read).await
}

/// Another object as it is now, with its `managedFields`. `None` if there is none of that name.
pub async fn inspect(caller: &Caller, object: &ObjectRef, whole: bool) -> HostResult<Option<Object>> {
    let mut request = Request::about(Verb::Get, object);
    request.metadata_only = !whole;
    request.managed_fields = true;
    match self::object(caller, &request, None).await {
        Err(error) if error.is(CallError::NOT_FOUND) => Ok(None),
        found => found.map(Some),
    }
}

/// A patch of another object's metadata, in the handler's name.
pub fn patch_of(caller: &Caller, object: &ObjectRef, patch_type: PatchType) -> Request {
    let mut request = Request::about(Verb::Patch, object);
    request.patch_type = patch_type;
    request.field_manager = Some(caller.field_manager());
    request.metadata_only = true;
    request
}

/// Each warning is logged once, and shown once in each namespace, as an Event on the handler's object.
fn report_warnings(caller: &Caller, request: &Request, warnings: Vec<String>) {
    let (plugin, own, kind) = (&caller.plugin, caller.object(), &request.kind.kind);
    let mut unseen = Vec::new();
    for warning in warnings.into_iter().map(|warning| caller.hide_secrets(warning)) {
        if plugin.events.is_news(["ServerWarning", kind, &warning]) && plugin.log.may_report() {
            tracing::warn!(
                plugin = plugin.name(),
                handler = caller.handler().name,
                object = own.map(tracing::field::display),
                "the API server warns, on a request to {} {}: {warning}",
                request.verb,
                request.kind,
            );
        }
        let namespace = own.and_then(|own| own.namespace.as_deref()).unwrap_or_default();
        if plugin.events.is_news(["ServerWarning", kind, &warning, namespace]) {
            unseen.push(warning);
        }
    }
    if let Some(own) = own.filter(|_| !unseen.is_empty()) {
        let name = request.name.as_ref().map(|name| format!(" {name}")).unwrap_or_default();
        let message = format!("the API server warns about {kind}{name}: {}", unseen.join("; "));
        _ = plugin.events.emit(own.clone(), Event::warning("ServerWarning", message).once(""));
    }
}
