//! The handle that other crates hold.

use std::sync::Arc;

use wopf_contract::{CallError, Exec, Kind, LogQuery, Request};
use wopf_object::Object;

use crate::{
    Collected, ConnectError, Ledger, Page, ReplyMeter, Resource, Subscriber, Subscription, Target, WatchKey,
    api::{Api, object_in},
    client::Client,
    hub::Hub,
    pods::{self, Exited},
    rehearsal::Rehearsal,
    transport::{Layer, Transport},
    warnings::Warnings,
};

/// One identity's access to one cluster. Clones share their connections, their discovery and their watches.
#[derive(Clone)]
pub struct Cluster {
    api: Api,
    hub: Arc<Hub>,
    rehearsal: Option<Arc<Rehearsal>>,
}

impl Cluster {
    /// Reads the config. Nothing is sent yet.
    pub async fn connect(target: &Target) -> Result<Self, ConnectError> {
        let client = Client::new(Transport::connect(target).await?);
        Ok(Self { api: Api::new(client), hub: Arc::default(), rehearsal: None })
    }

    pub fn server(&self) -> &str {
        self.transport().server()
    }

    /// That of the pod, or of the kubeconfig's context.
    pub fn default_namespace(&self) -> &str {
        self.transport().default_namespace()
    }

    /// A handle whose requests are all made as this user.
    pub fn impersonating(&self, user: &str) -> Self {
        self.with_layer(Layer::Impersonate(user.into()))
    }

    /// A handle that changes nothing, and whose requests see what its earlier writes would have stored. Watches do not.
    pub fn rehearsing(&self) -> std::io::Result<(Self, Arc<Ledger>)> {
        let rehearsal = Rehearsal::new()?;
        let ledger = rehearsal.ledger.clone();
        Ok((Self { rehearsal: Some(Arc::new(rehearsal)), ..self.with_layer(Layer::DryRunsOnly) }, ledger))
    }

    /// A handle whose requests leave the server's warnings with the caller, and do not log them.
    pub fn collecting_warnings(&self) -> (Self, Collected) {
        let collected = Collected::default();
        (self.with_client(self.api.client().with_warnings(Warnings::Collected(collected.clone()))), collected)
    }

    /// A handle whose replies are read only as fast as the meter admits them.
    pub fn metered(&self, meter: Arc<dyn ReplyMeter>) -> Self {
        Self { api: self.api.with_meter(meter), hub: self.hub.clone(), rehearsal: self.rehearsal.clone() }
    }

    /// Fails while a host that contends for a Lease does not hold it.
    pub fn may_write(&self) -> Result<(), CallError> {
        self.transport().may_write()
    }

    /// Looks a kind up in discovery.
    pub async fn resolve(&self, kind: &Kind) -> Result<Arc<Resource>, CallError> {
        match &self.rehearsal {
            Some(rehearsal) => Box::pin(rehearsal.resolve(&self.api, kind)).await,
            None => self.api.discovery().resolve(kind).await,
        }
    }

    /// Whether the server surely has the kind in no version.
    pub async fn is_gone(&self, kind: &Kind) -> bool {
        self.api.discovery().is_gone(kind).await
    }

    /// Every kind that can be listed, in its preferred version, and an error for each API that did not answer.
    pub async fn all_resources(&self) -> Result<(Vec<Arc<Resource>>, Vec<CallError>), CallError> {
        self.api.discovery().all_resources().await
    }

    /// Sends any request but a list, and returns the reply as it came.
    pub async fn request(&self, request: &Request, body: Option<String>) -> Result<String, CallError> {
        match &self.rehearsal {
            Some(rehearsal) => Box::pin(rehearsal.request(&self.api, request, body)).await,
            None => self.api.request(request, body).await,
        }
    }

    /// Sends a request whose reply is the object.
    pub async fn object(&self, request: &Request, body: Option<String>) -> Result<Object, CallError> {
        object_in(request, &self.request(request, body).await?)
    }

    /// Asks for one page of a list.
    pub async fn page<'a>(&'a self, list: &'a Request) -> Result<Page<'a>, CallError> {
        let Some(rehearsal) = &self.rehearsal else { return self.api.page(list).await };
        self.resolve(&list.kind).await?;
        Ok(Box::pin(self.api.page(list)).await?.overlaid(&rehearsal.ledger))
    }

    /// Runs a command in a container, once.
    pub async fn exec(&self, exec: &Exec, stdin: Option<&[u8]>) -> Result<Exited, CallError> {
        pods::exec(self.api.client(), exec, stdin).await
    }

    /// Reads a part of a container's log.
    pub async fn logs(&self, query: &LogQuery) -> Result<Vec<u8>, CallError> {
        pods::logs(self.api.client(), query).await
    }

    /// Sends the subscriber a list and then every change. A full channel holds the watch back, so nothing piles up.
    pub fn watch(&self, key: WatchKey, subscriber: impl Into<Subscriber>) -> Subscription {
        self.hub.subscribe(&self.api, key, subscriber.into())
    }

    pub(crate) fn transport(&self) -> &Transport {
        self.api.client().transport()
    }

    pub(crate) fn with_layer(&self, layer: Layer) -> Self {
        self.with_client(self.api.client().with_layer(layer))
    }

    fn with_client(&self, client: Client) -> Self {
        Self { api: self.api.with_client(client), hub: self.hub.clone(), rehearsal: self.rehearsal.clone() }
    }
}
