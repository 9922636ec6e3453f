//! Requests about objects. A reply counts only if it shows that the API server, and no proxy, has given it.

use std::sync::Arc;

use kube::client::Body;
use serde_json::Value;
use wopf_contract::{CallError, Request, Verb};
use wopf_object::{Object, Splitter};

use crate::{
    ReplyMeter,
    client::Client,
    discovery::Discovery,
    error::{NO_SUCH_PATH, unreadable},
    list::{Page, Stream, decode},
    wire::Wire,
};

#[derive(Clone)]
pub(crate) struct Api {
    client: Client,
    discovery: Discovery,
}

impl Api {
    pub fn new(client: Client) -> Self {
        Self { discovery: Discovery::new(client.clone()), client }
    }

    /// Sends through another client, and shares what discovery has found with this one.
    pub fn with_client(&self, client: Client) -> Self {
        Self { discovery: self.discovery.with_client(client.clone()), client }
    }

    /// Discovery is left out. Other callers may be waiting for its answer, so it must not wait for this one's memory.
    pub fn with_meter(&self, meter: Arc<dyn ReplyMeter>) -> Self {
        Self { client: self.client.with_meter(meter), discovery: self.discovery.clone() }
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    pub fn discovery(&self) -> &Discovery {
        &self.discovery
    }

    pub async fn request(&self, request: &Request, body: Option<String>) -> Result<String, CallError> {
        let reply = self.open(request, body).await?;
        let reply = self.client.read(reply).await?;
        if request.verb == Verb::Delete && !confirms_delete(request, &reply) {
            return Err(unreadable("it does not confirm the deletion"));
        }
        Ok(reply)
    }

    pub async fn page<'a>(&'a self, list: &'a Request) -> Result<Page<'a>, CallError> {
        Ok(Page::new(&self.client, list, self.open(list, None).await?))
    }

    /// Opens a watch of the objects that `list` would return. The server is asked to end it after `seconds`.
    pub async fn watch(&self, list: &Request, from: &str, seconds: u64) -> Result<Stream, CallError> {
        let resource = self.discovery.resolve(&list.kind).await?;
        let body = self.send(list, &Wire::watch(&resource, list, from, seconds)?).await?;
        Ok(Stream::new(body, Splitter::documents()))
    }

    async fn open(&self, request: &Request, body: Option<String>) -> Result<Body, CallError> {
        let resource = self.discovery.resolve(&request.kind).await?;
        self.send(request, &Wire::of(&resource, request, body)?).await
    }

    /// Callers delete things on the strength of `NOT_FOUND` and `UNKNOWN_KIND`, so any other 404 is `UNREACHABLE`.
    async fn send(&self, request: &Request, wire: &Wire) -> Result<Body, CallError> {
        let mut error = match self.client.open(wire).await {
            Ok(body) => return Ok(body),
            Err(error) => error,
        };
        if error.is(NO_SUCH_PATH) || (error.is(CallError::NOT_FOUND) && !is_about(request, &error)) {
            self.discovery.forget(&request.kind);
            let resource = self.discovery.resolve(&request.kind).await?;
            if let Some(name) = request.subresource.as_ref().filter(|name| !resource.subresources.contains(name)) {
                error.reason = CallError::NOT_FOUND.to_owned();
                error.message = format!("{} has no subresource {name}", request.kind);
            } else {
                error.reason = CallError::UNREACHABLE.to_owned();
            }
        }
        Err(error)
    }
}

/// Reads a reply that is the object.
pub(crate) fn object_in(request: &Request, reply: &str) -> Result<Object, CallError> {
    let object = decode(request, reply)?;
    // A create names no object, and a review of access or of a token comes back without a name.
    if request.name.as_ref().is_some_and(|name| *name != object.meta.name) {
        return Err(unreadable("it is not the object that was asked for"));
    }
    Ok(object)
}

/// The server answers a delete with a Status or with the object. A gateway's empty 200 is neither.
fn confirms_delete(request: &Request, reply: &str) -> bool {
    let reply: Value = reply.parse().unwrap_or_default();
    reply["status"] == "Success" || reply["metadata"]["name"].as_str() == request.name.as_deref()
}

/// Whether a NotFound Status can be the API server's answer to this request. A gateway such as Rancher's sends one that
/// names the cluster. A write may also fail for want of another object, such as its namespace.
fn is_about(request: &Request, error: &CallError) -> bool {
    let status: Value = error.status.as_deref().and_then(|status| status.parse().ok()).unwrap_or_default();
    // Some aggregated APIs put the namespace before the name.
    let named = status["details"]["name"].as_str().and_then(|name| name.rsplit('/').next());
    let is_namespace = status["details"]["kind"] == "namespaces" && named == request.namespace.as_deref();
    match request.verb {
        Verb::Get | Verb::Delete => named == request.name.as_deref() || is_namespace,
        Verb::List => false,
        _ => true,
    }
}
