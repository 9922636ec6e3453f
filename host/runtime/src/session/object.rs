//! Reading and writing the handler's own object.

use std::time::Duration;

use serde_json::json;
use wopf_contract::{CallError, Request, StatusUpdate, Verb};
use wopf_decisions::{Body, Object, Version, plan::is_secret, writes};
use wopf_sandbox::HostResult;

use super::Session;
use crate::{clock, plugin::lock};

/// Conflicts in a row before the handler hears of one.
const ATTEMPTS: u64 = 8;

impl Session {
    fn gone(&self) -> CallError {
        let object = self.own().map(ToString::to_string).unwrap_or_default();
        CallError::new(CallError::OBJECT_GONE, format!("{object} was deleted"))
    }

    /// The newest body at hand, from this call, from the record, or else from the server.
    pub(super) async fn current(&mut self, whole: bool) -> HostResult<Body> {
        self.own()?;
        let usable = |body: &Body| body.is_whole() || !whole;
        if self.body.is_none() {
            let key = self.key;
            self.body = self.plugin.ask(move |scheduler, _| scheduler.body(key)).await?.map_err(|_| self.gone())?;
        }
        match self.body.clone().filter(usable) {
            Some(body) => Ok(body),
            None => self.read(whole).await,
        }
    }

    pub(super) async fn read(&mut self, whole: bool) -> HostResult<Body> {
        let object = self.plugin.read(self.own()?, whole || self.kind.fetch_whole).await?.ok_or_else(|| self.gone())?;
        self.learn(object).await
    }

    async fn learn(&mut self, object: Object) -> HostResult<Body> {
        let key = self.key;
        let body = self.plugin.ask(move |scheduler, now| scheduler.handle_own_object(key, &object, now)).await?;
        Ok(self.body.insert(body).clone())
    }

    /// Takes in the result of a write that was made on `base`. The handler has accounted for the result only if it
    /// had for the base.
    pub(super) async fn wrote(&mut self, base: Version, written: Object) -> HostResult<Body> {
        if base == self.seen {
            self.seen = written.version();
        }
        self.learn(written).await
    }

    pub(super) async fn read_latest(&mut self) -> HostResult<String> {
        self.body = None;
        let metadata_only = self.handler().metadata_only;
        let body = self.current(!metadata_only).await?;
        self.generation = body.generation();
        if is_secret(&self.kind.kind) {
            lock(&self.secrets).note(body.text());
        }
        // Other handlers were given one version, and are run again for a later one whether they peeked or not.
        if self.waits.is_some() {
            self.seen = body.version();
        }
        Ok(String::from(&*body.text_for(&self.kind.kind, metadata_only)))
    }

    /// After a failed write on `base`: returns if the object has moved on and the write should be made anew.
    pub(super) async fn recover(&mut self, error: CallError, base: Version, attempt: u64) -> HostResult<()> {
        let may_have_moved =
            [CallError::CONFLICT, CallError::NOT_FOUND, CallError::INVALID].contains(&error.reason.as_str());
        if !may_have_moved || attempt == ATTEMPTS {
            return Err(error);
        }
        if attempt > 1 {
            tokio::time::sleep(Duration::from_millis(fastrand::u64(..20 * attempt))).await;
        }
        if self.read(false).await?.version() == base { Err(error) } else { Ok(()) }
    }

    /// Sends the merge patch that `make` derives from the object, if any, and derives it anew after a conflict.
    pub(super) async fn patch_own(
        &mut self,
        subresource: Option<&str>,
        whole: bool,
        mut make: impl FnMut(&Object) -> HostResult<Option<String>> + Send,
    ) -> HostResult<Option<Body>> {
        self.may_write()?;
        let mut request = Request::about(Verb::Patch, self.own()?);
        (request.subresource, request.field_manager) = (subresource.map(str::to_owned), Some(self.field_manager()));
        request.metadata_only = !whole && !self.kind.fetch_whole;
        let mut attempt = 0;
        loop {
            attempt += 1;
            let base = self.current(whole).await?;
            let Some(patch) = make(&base.parse())? else { return Ok(None) };
            match self.object(&request, Some(patch)).await {
                Ok(written) => return self.wrote(base.version(), written).await.map(Some),
                Err(error) => self.recover(error, base.version(), attempt).await?,
            }
        }
    }

    pub(super) fn may_patch(&self, subresource: Option<&str>) -> HostResult<()> {
        let mut request = Request::about(Verb::Patch, self.own()?);
        request.subresource = subresource.map(str::to_owned);
        self.plugin.plan.permissions.check(&request)
    }

    pub(super) async fn write_status(&mut self, update: StatusUpdate) -> HostResult<()> {
        let object = self.own()?.clone();
        self.may_patch(Some("status"))?;
        // Without the subresource the status is part of the object. With it, the object's endpoint ignores it.
        let subresource = self.plugin.cluster.resolve(&self.kind.kind).await?.has_status().then_some("status");
        let (generation, mut sent) = (self.generation, None);
        let mut touched = self.conditions.clone();
        let make = |base: &Object| {
            sent = writes::status_patch(base, &update, &mut touched, generation, clock::now())?;
            Ok(sent.as_ref().map(|status| {
                json!({"metadata": {"resourceVersion": base.meta.resource_version}, "status": status}).to_string()
            }))
        };
        if let (Some(stored), Some(sent)) = (self.patch_own(subresource, true, make).await?, sent) {
            self.plugin.report_dropped(&object, writes::dropped_fields(&sent, &stored.parse()));
        }
        self.conditions = touched;
        Ok(())
    }
}
