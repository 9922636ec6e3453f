//! Reading and writing the handler's own object.

use std::{sync::Arc, time::Duration};

use serde_json::Value;
use wopf_contract::{CallError, PatchType, Request, Verb};
use wopf_decisions::{
    Body,
    writes::{self, Precondition},
};
use wopf_object::{Object, Version, guard_is_off};
use wopf_sandbox::HostResult;

use super::{caller::Caller, exchange};

/// Conflicts in a row before the handler hears of one.
const MAX_CONFLICTS: u32 = 8;
/// From the second conflict on, a write waits up to this long for each conflict so far.
const JITTER: Duration = Duration::from_millis(20);

/// How much of the object is needed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Metadata,
    Whole,
}

/// What one call knows of its object.
pub struct OwnObject {
    /// The JSON that the guest is given, until it takes it.
    input: Option<Arc<str>>,
    /// The newest body that this call has had.
    body: Option<Body>,
    /// The version that the guest has accounted for. A later one runs the handler again.
    seen: Version,
    /// That of the object as the guest last read it.
    generation: Option<i64>,
}

impl OwnObject {
    pub fn new(input: Option<Arc<str>>, body: Option<Body>) -> Self {
        Self {
            input,
            seen: body.as_ref().map(Body::version).unwrap_or_default(),
            generation: body.as_ref().and_then(Body::generation),
            body,
        }
    }

    pub fn take_input(&mut self) -> Option<String> {
        self.input.take().map(|text| String::from(&*text))
    }

    pub fn body(&self) -> Option<&Body> {
        self.body.as_ref()
    }

    pub fn generation(&self) -> Option<i64> {
        self.generation
    }

    pub fn seen(&self) -> Version {
        self.seen
    }

    /// For a daemon, which has read this version or has been told of it.
    pub fn mark_seen(&mut self, version: Version) {
        self.seen = version;
    }

    /// For a daemon that is about to wait, perhaps for hours.
    pub fn release_bodies(&mut self) {
        self.input = None;
        self.body = None;
    }

    /// The newest body at hand: from this call, from the record, or else from the server.
    pub async fn current(&mut self, caller: &Caller, need: Need) -> HostResult<Body> {
        caller.subject()?;
        if self.body.is_none() {
            self.body = caller.ask(|scheduler, key, _| scheduler.body(key)).await?.map_err(|_| gone(caller))?;
        }
        match self.body.clone().filter(|body| body.is_whole() || need == Need::Metadata) {
            Some(body) => Ok(body),
            None => self.fetch(caller, need).await,
        }
    }

    /// The newest body that the host knows, as JSON for the guest, and its version.
    pub async fn latest(&mut self, caller: &Caller) -> HostResult<(String, Version)> {
        let kind = &caller.subject()?.kind.kind;
        let metadata_only = caller.handler().metadata_only;
        self.body = None;
        let body = self.current(caller, if metadata_only { Need::Metadata } else { Need::Whole }).await?;
        self.generation = body.generation();
        caller.note_content(kind, body.text());
        Ok((String::from(&*body.text_for(kind, metadata_only)), body.version()))
    }

    /// Sends the merge patch that `derive` makes from the object, and derives it anew after a conflict. The patch must
    /// name the object's resourceVersion. Returns the last patch and its result, or `None` if there is nothing to write.
    pub async fn patch(
        &mut self,
        caller: &Caller,
        subresource: Option<&str>,
        need: Need,
        mut derive: impl FnMut(&Object) -> HostResult<Option<Value>> + Send,
    ) -> HostResult<Option<(Value, Body)>> {
        caller.check_may_write()?;
        let subject = caller.subject()?;
        let mut request = Request::about(Verb::Patch, &subject.reference);
        request.subresource = subresource.map(str::to_owned);
        request.field_manager = Some(caller.field_manager());
        request.metadata_only = need == Need::Metadata && !subject.kind.fetch_whole;
        let mut conflicts = 0;
        loop {
            let base = self.current(caller, need).await?;
            let Some(patch) = derive(&base.parse())? else { return Ok(None) };
            let (text, made_on) = match Precondition::after_conflicts(conflicts) {
                Precondition::Version => (patch.to_string(), Some(base.version())),
                Precondition::Identity => {
                    request.patch_type = PatchType::Json;
                    (writes::conditional_patch(&base.parse(), &patch), None)
                }
            };
            match exchange::object(caller, &request, Some(text)).await {
                Ok(written) => return Ok(Some((patch, self.take_in_write(caller, made_on, written).await?))),
                Err(error) => self.recover(caller, error, base.version(), &mut conflicts, need).await?,
            }
        }
    }

    /// Takes in the result of a write. `made_on` is the version that the write was tied to, if any. The handler has
    /// accounted for the result only if it had for that version.
    pub async fn take_in_write(
        &mut self,
        caller: &Caller,
        made_on: Option<Version>,
        written: Object,
    ) -> HostResult<Body> {
        if (made_on == Some(self.seen) || guard_is_off("11")) && !guard_is_off("16") {
            self.seen = written.version();
        }
        self.take_in(caller, written).await
    }

    /// After a failed write on `base`: if the object has moved on, counts a conflict and returns, so that the write is
    /// made anew. Otherwise the error stands.
    pub async fn recover(
        &mut self,
        caller: &Caller,
        error: CallError,
        base: Version,
        conflicts: &mut u32,
        need: Need,
    ) -> HostResult<()> {
        *conflicts += 1;
        let may_have_moved =
            [CallError::CONFLICT, CallError::NOT_FOUND, CallError::INVALID].contains(&error.reason.as_str());
        if !may_have_moved || *conflicts == MAX_CONFLICTS {
            return Err(error);
        }
        if *conflicts > 1 {
            tokio::time::sleep((JITTER * *conflicts).mul_f64(fastrand::f64())).await;
        }
        if self.fetch(caller, need).await?.version() == base { Err(error) } else { Ok(()) }
    }

    async fn fetch(&mut self, caller: &Caller, need: Need) -> HostResult<Body> {
        let subject = caller.subject()?;
        let found = caller
            .plugin
            .api
            .read(&caller.tab, &subject.reference, need == Need::Whole || subject.kind.fetch_whole)
            .await?;
        self.take_in(caller, found.ok_or_else(|| gone(caller))?).await
    }

    /// The scheduler learns of the object too, and charges its body to the budget.
    async fn take_in(&mut self, caller: &Caller, object: Object) -> HostResult<Body> {
        let body = caller.ask(move |scheduler, key, now| scheduler.handle_own_object(key, &object, now)).await?;
        Ok(self.body.insert(body).clone())
    }
}

/// Checks that the manifest lets the plugin patch the handler's object.
pub fn check_may_patch(caller: &Caller, subresource: Option<&str>) -> HostResult<()> {
    let mut request = Request::about(Verb::Patch, &caller.subject()?.reference);
    request.subresource = subresource.map(str::to_owned);
    caller.plugin.plan.permissions.check(&request)
}

pub fn gone(caller: &Caller) -> CallError {
    let object = caller.object().map(ToString::to_string).unwrap_or_default();
    CallError::new(CallError::OBJECT_GONE, format!("{object} was deleted"))
}
