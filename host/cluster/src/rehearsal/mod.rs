//! Requests that change nothing. Each write is sent as a dry run, and later requests see its result.
//!
//! The server never holds an earlier write of the rehearsal. So a later write to the same object is applied here, and the
//! server is asked to judge the sum of both.

mod documents;
mod write;

use std::{
    hash::{BuildHasher, RandomState},
    io,
    sync::Arc,
};

use serde_json::Value;
use tokio::sync::Mutex;
use wopf_contract::{CallError, Kind, Request, Verb};

use self::write::Write;
use crate::{
    Resource,
    api::Api,
    ledger::{Ledger, Name, not_rehearsed},
};

const TURNS: usize = 256;

pub(crate) struct Rehearsal {
    pub ledger: Arc<Ledger>,
    /// Writes to one object take turns. An object's name chooses its lock.
    turns: [Mutex<()>; TURNS],
    hasher: RandomState,
}

impl Rehearsal {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            ledger: Arc::new(Ledger::new()?),
            turns: [const { Mutex::const_new(()) }; TURNS],
            hasher: RandomState::new(),
        })
    }

    pub async fn resolve(&self, api: &Api, kind: &Kind) -> Result<Arc<Resource>, CallError> {
        api.discovery().resolve(kind).await.map_err(|error| match self.ledger.has_new_kind(kind) {
            true => not_rehearsed(format!("it uses {kind}, whose CRD exists only in the plan")),
            false => error,
        })
    }

    /// Any request but a list.
    pub async fn request(&self, api: &Api, request: &Request, body: Option<String>) -> Result<String, CallError> {
        let resource = self.resolve(api, &request.kind).await?;
        let name_of =
            |name: &str| Name::new(&request.kind, request.namespace.as_deref().filter(|_| resource.namespaced), name);
        if request.verb.reads() {
            return self.read(api, request, &name_of(request.name.as_deref().unwrap_or_default())).await;
        }
        let unreadable = |error| not_rehearsed(format!("it sends a body that a plan cannot read: {error}"));
        let body: Value = serde_json::from_str(body.as_deref().unwrap_or("null")).map_err(unreadable)?;
        let name = name_of(request.name.as_deref().or(body["metadata"]["name"].as_str()).unwrap_or_default());
        let _turn = self.turns[self.hasher.hash_one(&name) as usize % TURNS].lock().await;
        let earlier = self.ledger.get(&name, &request.kind.api_version)?;
        let write = Write { api, ledger: &self.ledger, resource: &resource, request, name };
        let reply = match (request.verb, request.subresource.as_deref()) {
            (Verb::Delete, None) | (Verb::Create, Some("eviction")) => write.delete(earlier, body).await?,
            // A review of access or of a token stores nothing.
            (Verb::Create, None)
                if ["authentication.k8s.io", "authorization.k8s.io"].contains(&request.kind.group()) =>
            {
                write.send(request, Some(&body)).await?
            }
            (Verb::Create, None) if resource.supports("get") => write.create(earlier, body).await?,
            (Verb::Update | Verb::Patch, None | Some("status")) => write.edit(earlier, body).await?,
            (Verb::Update | Verb::Patch, Some("scale")) if request.kind.group() == "apps" => {
                write.scale(earlier, body).await?
            }
            // Some are commands, which may ignore a dry run.
            (verb, subresource) => {
                let subresource = subresource.map(|name| format!("/{name}")).unwrap_or_default();
                return Err(not_rehearsed(format!("it would {verb} {}{subresource}", request.kind.kind)));
            }
        };
        Ok(reply.to_string())
    }

    async fn read(&self, api: &Api, request: &Request, name: &Name) -> Result<String, CallError> {
        match (self.ledger.get(name, &request.kind.api_version)?, request.subresource.as_deref()) {
            (None, _) => api.request(request, None).await,
            (Some(change), None | Some("status")) => {
                Ok(change.after.ok_or_else(|| write::not_found(name))?.to_string())
            }
            (Some(_), Some(other)) => {
                Err(not_rehearsed(format!("it reads the {other} of a {} that has been written", name.kind)))
            }
        }
    }
}
