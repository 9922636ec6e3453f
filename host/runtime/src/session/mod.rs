//! The host's side of one call into a guest. Each file here is one capability.

mod children;
mod deletes;
mod exchange;
mod growth;
mod memory;
mod object;
mod prune;
mod requests;
mod waits;

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::{oneshot, watch};
use wopf_contract::{
    CallError, Cause, Event, Expect, Handler, MemoScope, ObjectRef, StatusUpdate, conditions::Touched,
};
use wopf_decisions::{
    Body, Digest, Secrets, Version, names,
    plan::KindPlan,
    scheduler::{Call, Key, Ticket},
    state::Edit,
};
use wopf_sandbox::{Host, HostResult};

pub use self::waits::Signal;
use self::{growth::Growth, prune::Pruning, waits::Waits};
use crate::{
    admission::Admitted,
    plugin::{Plugin, lock},
};

pub struct Session {
    plugin: Arc<Plugin>,
    admitted: Admitted,
    key: Key,
    kind: Arc<KindPlan>,
    spec: usize,
    cause: Cause,
    /// Index, `when` and mapping functions answer, and do not write.
    read_only: bool,
    input: Option<Arc<str>>,
    /// The newest body that this call has had. A daemon lets go of it when it waits.
    body: Option<Body>,
    /// The version that the guest has accounted for, and the generation of what it last read.
    seen: Version,
    generation: Option<i64>,
    begin: Option<Edit>,
    waits: Option<Waits>,
    growth: Growth,
    pruning: Pruning,
    /// The lineages of which it has deleted an object since it began or last waited.
    deleted_from: BTreeSet<Digest>,
    conditions: Touched,
    secrets: Arc<Mutex<Secrets>>,
}

impl Session {
    /// A daemon comes with its signal, and a sender to drop at its first wait.
    pub fn new(
        plugin: Arc<Plugin>,
        ticket: &Ticket,
        call: Call,
        admitted: Admitted,
        secrets: Arc<Mutex<Secrets>>,
        read_only: bool,
        daemon: Option<(watch::Receiver<Signal>, oneshot::Sender<()>)>,
    ) -> Self {
        Self {
            plugin,
            admitted,
            key: ticket.key,
            kind: ticket.kind.clone(),
            spec: call.spec,
            cause: call.cause,
            read_only,
            input: call.input,
            seen: call.body.as_ref().map(Body::version).unwrap_or_default(),
            generation: call.body.as_ref().and_then(Body::generation),
            body: call.body,
            begin: call.begin,
            waits: daemon.map(|(signal, first_wait)| Waits::new(signal, first_wait)),
            growth: Growth::default(),
            pruning: Pruning::default(),
            deleted_from: BTreeSet::new(),
            conditions: Touched::default(),
            secrets,
        }
    }

    pub fn seen(&self) -> Version {
        self.seen
    }

    fn handler(&self) -> &Handler {
        &self.plugin.plan.specs[self.spec].handler
    }

    fn field_manager(&self) -> String {
        names::field_manager(&self.plugin.plan.name, &self.handler().id)
    }

    fn own(&self) -> HostResult<&ObjectRef> {
        self.cause
            .object
            .as_ref()
            .ok_or_else(|| CallError::bad_call("a handler of the plugin as a whole has no object"))
    }

    fn hide(&self, message: String) -> String {
        lock(&self.secrets).hide(message)
    }

    /// Guests put errors into statuses and logs, so the values of Secrets are hidden before a guest sees one.
    fn presentable<T>(&self, result: HostResult<T>) -> HostResult<T> {
        result.map_err(|error| lock(&self.secrets).hide_in_error(error))
    }

    fn may_write(&self) -> HostResult<()> {
        if self.read_only {
            Err(CallError::bad_call("index, `when` and mapping functions cannot write"))
        } else {
            Ok(())
        }
    }
}

fn parse<T: DeserializeOwned>(what: &str, json: &str) -> HostResult<T> {
    serde_json::from_str(json).map_err(|error| CallError::bad_call(format!("the {what} cannot be read: {error}")))
}

#[async_trait]
impl Host for Session {
    fn grow(&mut self, bytes: usize) -> Result<(), String> {
        self.admitted.grow(bytes)
    }

    fn config(&mut self) -> String {
        self.plugin.config.to_string()
    }

    fn take_object(&mut self) -> Option<String> {
        self.input.take().map(|text| String::from(&*text))
    }

    fn cause(&mut self) -> String {
        serde_json::json!(self.cause).to_string()
    }

    fn measure(&mut self, sample: String) -> HostResult<()> {
        self.plugin.stats.own.measure(parse("sample", &sample)?)
    }

    async fn request(&mut self, request: String, body: Option<String>) -> HostResult<String> {
        let reply = self.send_request(parse("request", &request)?, body).await;
        self.presentable(reply)
    }

    async fn emit_event(&mut self, event: String) -> HostResult<()> {
        self.may_write()?;
        let mut event: Event = parse("Event", &event)?;
        let object = event.regarding.take().map_or_else(|| self.own().cloned(), Ok)?;
        if serde_json::json!(object).to_string().len() > 1024 {
            return Err(CallError::bad_call("the object of an Event has an identity longer than any object's"));
        }
        if event.warning {
            event.message = self.hide(event.message);
        }
        self.plugin.emit(object, event)
    }

    async fn latest(&mut self) -> HostResult<String> {
        self.read_latest().await
    }

    async fn update_status(&mut self, update: String) -> HostResult<()> {
        let mut update: StatusUpdate = parse("status update", &update)?;
        for condition in &mut update.conditions {
            // What is not well is mostly told by quoting an error.
            if condition.status != Some(true) || condition.r#type != "Ready" {
                condition.message = self.hide(std::mem::take(&mut condition.message));
            }
        }
        let patched = update.patch.get_mut("conditions").and_then(Value::as_array_mut);
        for condition in patched.into_iter().flatten() {
            let is_well = condition["status"] == "True" && condition["type"] == "Ready";
            if !is_well && let Some(Value::String(message)) = condition.get_mut("message") {
                *message = self.hide(std::mem::take(message));
            }
        }
        self.write_status(update).await
    }

    async fn apply_owned(&mut self, child: String, options: String) -> HostResult<()> {
        let applied = self.apply_child(&child, parse("options", &options)?).await;
        self.presentable(applied)
    }

    async fn prune_owned(&mut self) -> HostResult<()> {
        self.may_write().and(self.own())?;
        self.pruning.is_asked = true;
        Ok(())
    }

    async fn leftovers(&mut self) -> HostResult<String> {
        self.describe_leftovers().await
    }

    async fn prune_now(&mut self) -> HostResult<()> {
        let pruned = self.prune().await;
        self.presentable(pruned)
    }

    async fn detach_owned(&mut self, child: String, heir: Option<String>) -> HostResult<()> {
        self.detach(parse("child", &child)?, heir.map(|heir| parse("heir", &heir)).transpose()?).await
    }

    async fn sleep(&mut self, duration: Duration) -> HostResult<()> {
        self.wait(Some(duration), false).await.map(drop)
    }

    async fn wait_for_change(&mut self, timeout: Option<Duration>) -> HostResult<bool> {
        self.wait(timeout, true).await
    }

    async fn memo_get(&mut self, scope: MemoScope, key: String) -> HostResult<Option<String>> {
        let owner = self.memo_owner(scope)?;
        self.plugin.ask(move |scheduler, now| scheduler.memo.get(owner, key, now)).await
    }

    async fn memo_set(
        &mut self,
        scope: MemoScope,
        key: String,
        expect: Expect,
        value: Option<String>,
        expiry: Option<Duration>,
    ) -> HostResult<bool> {
        let (owner, value) = (self.memo_owner(scope)?, value.map(|value| (value, expiry.map(Into::into))));
        self.plugin.ask(move |scheduler, now| scheduler.memo.set(owner, key, &expect, value, now)).await?
    }

    async fn store_get(&mut self, key: String) -> HostResult<Option<String>> {
        Ok(self.state().await?.store.get(&key).map(ToString::to_string))
    }

    async fn store_set(&mut self, key: String, value: Option<String>) -> HostResult<()> {
        self.edit_state(vec![Edit::store(key, value.map(|value| parse("value", &value)).transpose()?)]).await
    }

    async fn step_get(&mut self, name: String) -> HostResult<Option<String>> {
        self.step_result(&name).await
    }

    async fn step_set(&mut self, name: String, value: String) -> HostResult<()> {
        self.finish_step(name, parse("step's result", &value)?).await
    }

    async fn index_get(&mut self, index: String, key: Option<String>) -> HostResult<String> {
        self.plugin.ask(move |scheduler, _| scheduler.look_up(&index, key.as_deref())).await?
    }
}
