//! What the host notes of each request that it sends for a call: the values of Secrets, the server's warnings, and
//! writes to related objects.

use wopf_contract::{CallError, Event, Kind, ObjectRef, Request, Verb};
use wopf_decisions::{
    Object, Uid, Version,
    plan::{covers, is_secret},
};
use wopf_sandbox::HostResult;

use super::Session;
use crate::plugin::lock;

impl Session {
    /// For requests whose reply is the object.
    pub(super) async fn object(&self, request: &Request, body: Option<String>) -> HostResult<Object> {
        let (cluster, warnings) = self.plugin.cluster.collecting_warnings();
        self.note_secret(request, body.as_deref());
        let reply = self.plugin.object_through(&cluster, request, body).await;
        self.note_secret(request, reply.as_ref().ok().map(|object| &*object.text));
        self.report_warnings(request, warnings.take());
        let object = reply?;
        if !request.verb.reads() && !request.dry_run {
            self.note_write(&request.kind, object.uid(), Some(object.version())).await;
        }
        Ok(object)
    }

    /// For lists, deletes and subresources.
    pub(super) async fn text(&self, request: &Request, body: Option<String>) -> HostResult<String> {
        let (cluster, warnings) = self.plugin.cluster.collecting_warnings();
        let reply = match request.verb {
            Verb::List => self.plugin.send(request, cluster.page_text(request)).await,
            _ => self.plugin.send(request, cluster.request(request, body)).await,
        };
        self.note_secret(request, reply.as_deref().ok());
        self.report_warnings(request, warnings.take());
        reply
    }

    /// Another object as it is now, with its `managedFields`. `None` if there is none of that name.
    pub(super) async fn inspect(&self, object: &ObjectRef, whole: bool) -> HostResult<Option<Object>> {
        let mut request = Request::about(Verb::Get, object);
        request.metadata_only = !whole;
        request.managed_fields = true;
        match self.object(&request, None).await {
            Err(error) if error.is(CallError::NOT_FOUND) => Ok(None),
            found => found.map(Some),
        }
    }

    fn note_secret(&self, request: &Request, json: Option<&str>) {
        if let Some(json) = json.filter(|_| is_secret(&request.kind)) {
            lock(&self.secrets).note(json);
        }
    }

    /// So that the handler's own write, or with no version its own delete, does not end its backoff.
    pub(super) async fn note_write(&self, kind: &Kind, uid: Uid, version: Option<Version>) {
        if self.handler().related.iter().any(|related| covers(&related.kinds, kind)) {
            let (key, spec) = (self.key, self.spec);
            _ = self.plugin.ask(move |scheduler, _| scheduler.wrote_related(key, spec, uid, version)).await;
        }
    }

    /// Each warning is logged once, and shown once in each namespace, as an Event on the handler's object.
    fn report_warnings(&self, request: &Request, warnings: Vec<String>) {
        let (plugin, own, kind) = (&self.plugin, self.cause.object.as_ref(), &request.kind.kind);
        let mut unseen = Vec::new();
        for warning in warnings.into_iter().map(|warning| self.hide(warning)) {
            if plugin.is_news(["ServerWarning", kind, &warning]) {
                tracing::warn!(
                    plugin = plugin.plan.name,
                    handler = self.handler().id,
                    object = own.map(tracing::field::display),
                    "the API server warns, on a request to {} {}: {warning}",
                    request.verb,
                    request.kind,
                );
            }
            let namespace = own.and_then(|own| own.namespace.as_deref()).unwrap_or_default();
            if plugin.is_news(["ServerWarning", kind, &warning, namespace]) {
                unseen.push(warning);
            }
        }
        if let Some(own) = own.filter(|_| !unseen.is_empty()) {
            let name = request.name.as_ref().map(|name| format!(" {name}")).unwrap_or_default();
            let message = format!("the API server warns about {kind}{name}: {}", unseen.join("; "));
            _ = plugin.emit(own.clone(), Event::warning("ServerWarning", message).once(""));
        }
    }
}
