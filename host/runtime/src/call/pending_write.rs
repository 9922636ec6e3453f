//! Tells the scheduler what each write has done, so that the plugin's later reads show it.

use serde::Deserialize;
use wopf_contract::{CallError, ObjectRef, Request};
use wopf_decisions::Written;
use wopf_object::Object;

use super::caller::Caller;

/// These refusals come before the server has stored anything.
const REFUSALS: [&str; 10] = [
    CallError::ALREADY_EXISTS,
    CallError::BAD_CALL,
    CallError::CONFLICT,
    CallError::FORBIDDEN,
    CallError::INVALID,
    CallError::NAMESPACE_TERMINATING,
    CallError::NOT_FOUND,
    CallError::UNKNOWN_KIND,
    "BadRequest",
    "TooManyRequests",
];

/// A write that has been sent. If it is dropped without a result, as when the call is ended, its effect is unknown.
pub struct PendingWrite<'a> {
    caller: &'a Caller,
    /// `None` for a request that the scheduler need not hear of, or has heard of.
    target: Option<ObjectRef>,
}

impl<'a> PendingWrite<'a> {
    pub async fn begin(caller: &'a Caller, request: &Request, body: Option<&str>) -> Result<Self, CallError> {
        if request.verb.reads() || request.dry_run || !caller.plugin.plan.follows_writes_to(&request.kind) {
            return Ok(Self { caller, target: None });
        }
        let namespaced = caller.plugin.api.cluster.resolve(&request.kind).await?.namespaced;
        let name = request.name.clone().or_else(|| name_in(body?)).unwrap_or_default();
        let target = ObjectRef::new(&request.kind, request.namespace.as_deref().filter(|_| namespaced), &name, "");
        Ok(Self { caller, target: Some(target) })
    }

    pub fn answered(&mut self, request: &Request, object: &Object) {
        if self.target.take().is_some() {
            let written = Written::Object { object: object.clone(), is_servable: !request.managed_fields };
            note_write(self.caller, object.reference(&request.kind), written);
        }
    }

    pub fn failed(&mut self, error: &CallError) {
        self.target.take_if(|_| !may_have_taken_effect(error));
    }

    /// For a delete, whose sender reads the reply.
    pub fn leave_to_sender(&mut self) {
        self.target = None;
    }
}

impl Drop for PendingWrite<'_> {
    fn drop(&mut self) {
        if let Some(target) = self.target.take().filter(|target| !target.name.is_empty()) {
            note_write(self.caller, target, Written::Unknown);
        }
    }
}

pub fn note_write(caller: &Caller, object: ObjectRef, written: Written) {
    if caller.plugin.plan.follows_writes_to(&object.to_kind()) {
        let handler = caller.handler().id;
        caller.tell(move |scheduler, key, now| scheduler.scope(key, now).note_write(handler, &object, &written));
    }
}

pub fn may_have_taken_effect(error: &CallError) -> bool {
    !REFUSALS.contains(&error.reason.as_str())
}

fn name_in(body: &str) -> Option<String> {
    #[derive(Deserialize)]
    struct Named {
        metadata: Metadata,
    }
    #[derive(Deserialize)]
    struct Metadata {
        name: String,
    }
    serde_json::from_str::<Named>(body).ok().map(|named| named.metadata.name)
}
