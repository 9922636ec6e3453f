//! The store and named steps, which live in the state annotation of the handler's object.

use wopf_contract::{CallError, Cause};
use wopf_decisions::state::{self, Edit, State};
use wopf_sandbox::HostResult;

use super::{
    caller::{Caller, parse},
    own_object::{Need, OwnObject, check_may_patch},
};

pub async fn get(caller: &Caller, own: &mut OwnObject, key: String) -> HostResult<Option<String>> {
    Ok(read_state(caller, own).await?.store.get(&key).map(ToString::to_string))
}

pub async fn set(caller: &Caller, own: &mut OwnObject, key: String, value: Option<String>) -> HostResult<()> {
    let value = value.map(|value| parse("value", &value)).transpose()?;
    edit_state(caller, own, vec![Edit::store(key, value)]).await
}

/// The named steps of the change or the deletion that a call handles.
pub struct Steps {
    /// `None` for a call that can have no steps.
    change_id: Option<String>,
    /// The edit that stores the change itself. It is written with each step, so that a crash keeps the change's id.
    begin: Option<Edit>,
}

impl Steps {
    pub fn new(caller: &Caller, cause: &Cause, begin: Option<Edit>) -> Self {
        let change = cause.change.as_ref().filter(|_| caller.handler().has_steps());
        Self { change_id: change.map(|change| change.id.clone()), begin }
    }

    /// The result of a step that has already succeeded.
    pub async fn get(&self, caller: &Caller, own: &mut OwnObject, name: String) -> HostResult<Option<String>> {
        let change = self.change_id()?;
        Ok(read_state(caller, own).await?.step(&caller.handler().name, change, &name).map(ToString::to_string))
    }

    pub async fn set(&self, caller: &Caller, own: &mut OwnObject, name: String, result: String) -> HostResult<()> {
        let step = Edit::step(&caller.handler().name, self.change_id()?, name, parse("step's result", &result)?);
        edit_state(caller, own, self.begin.iter().cloned().chain([step]).collect()).await
    }

    fn change_id(&self) -> HostResult<&str> {
        let refusal = "steps are for create, update and delete handlers that are neither stateless nor optional";
        self.change_id.as_deref().ok_or_else(|| CallError::bad_call(refusal))
    }
}

async fn read_state(caller: &Caller, own: &mut OwnObject) -> HostResult<State> {
    let object = own.current(caller, Need::Metadata).await?.parse();
    State::read(&caller.subject()?.kind.annotation, &object).map_err(|newer| CallError::bad_call(newer.to_string()))
}

/// The write is made at once, so that what a guest was told is stored survives a crash.
async fn edit_state(caller: &Caller, own: &mut OwnObject, edits: Vec<Edit>) -> HostResult<()> {
    let kind = &caller.subject()?.kind;
    if !kind.writes_metadata {
        check_may_patch(caller, None)?;
    }
    let derive = |object: &_| state::patch(&caller.plugin.plan, &kind.annotation, object, &edits);
    match own.patch(caller, None, Need::Metadata, derive).await? {
        Some((sent, stored)) => state::check_stored(&sent, &stored.parse()),
        None => Ok(()),
    }
}
