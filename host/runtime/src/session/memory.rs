//! The memo, the store and named steps.

use serde_json::Value;
use wopf_contract::{CallError, MemoScope};
use wopf_decisions::{
    scheduler::Key,
    state::{self, Edit, State},
};
use wopf_sandbox::HostResult;

use super::Session;

impl Session {
    pub(super) fn memo_owner(&self, scope: MemoScope) -> HostResult<Key> {
        match scope {
            MemoScope::Object => self.own().map(|_| self.key),
            MemoScope::Plugin => Ok(Key::PLUGIN),
        }
    }

    pub(super) async fn state(&mut self) -> HostResult<State> {
        let object = self.current(false).await?.parse();
        State::read(&self.kind.annotation, &object).map_err(|newer| CallError::bad_call(newer.to_string()))
    }

    /// The write is made at once, so that what a guest was told is stored survives a crash.
    pub(super) async fn edit_state(&mut self, edits: Vec<Edit>) -> HostResult<()> {
        if !self.kind.marked {
            self.may_patch(None)?;
        }
        let (plan, kind) = (self.plugin.plan.clone(), self.kind.clone());
        let mut sent = None;
        let make = |object: &_| {
            sent = state::patch(&plan, &kind.annotation, object, &edits)?;
            Ok(sent.as_ref().map(Value::to_string))
        };
        let stored = self.patch_own(None, false, make).await?;
        sent.zip(stored).map_or(Ok(()), |(sent, stored)| state::check_stored(&sent, &stored.parse()))
    }

    fn change_id(&self) -> HostResult<String> {
        let change = self.cause.change.as_ref().filter(|_| !self.handler().stateless && !self.handler().optional);
        let refusal = "steps are for create, update and delete handlers that are neither stateless nor optional";
        change.map(|change| change.id.clone()).ok_or_else(|| CallError::bad_call(refusal))
    }

    pub(super) async fn step_result(&mut self, name: &str) -> HostResult<Option<String>> {
        let change = self.change_id()?;
        Ok(self.state().await?.step(&self.handler().id, &change, name).map(ToString::to_string))
    }

    pub(super) async fn finish_step(&mut self, name: String, result: Value) -> HostResult<()> {
        let step = Edit::step(&self.handler().id, &self.change_id()?, name, result);
        self.edit_state(self.begin.iter().cloned().chain([step]).collect()).await
    }
}
