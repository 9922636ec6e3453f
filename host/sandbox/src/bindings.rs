//! The WIT's imports, passed on to a [`Host`](crate::Host).

use std::time::Duration;

use wopf_contract::{Again, CallError, Due, Expect, MemoScope, Millis, Outcome};

use self::{
    exports::wopf::plugin::handlers,
    wopf::plugin::{context, kubernetes, memory, object, types, waits},
};
use crate::{Fault, host::Guest};

wasmtime::component::bindgen!({
    path: "wit",
    world: "plugin",
    imports: {
        "wopf:plugin/context.log": trappable,
        "wopf:plugin/context.abort": trappable,
        "wopf:plugin/kubernetes": async,
        "wopf:plugin/object": async,
        "wopf:plugin/waits": async,
        "wopf:plugin/memory": async,
    },
    exports: { default: async },
});

type Answer<T> = Result<T, types::Error>;

impl From<CallError> for types::Error {
    fn from(error: CallError) -> Self {
        Self { reason: error.reason, message: error.message, status: error.status }
    }
}

impl From<memory::MemoScope> for MemoScope {
    fn from(scope: memory::MemoScope) -> Self {
        match scope {
            memory::MemoScope::Object => Self::Object,
            memory::MemoScope::Plugin => Self::Plugin,
        }
    }
}

impl From<handlers::Outcome> for Outcome {
    fn from(outcome: handlers::Outcome) -> Self {
        let due = |due| match due {
            handlers::Due::AfterMilliseconds(millis) => Due::After(Millis(millis)),
            handlers::Due::AtUnixMilliseconds(wall) => Due::At(wall),
        };
        match outcome {
            handlers::Outcome::Done => Self::Done,
            handlers::Outcome::Again(again) => {
                Self::Again(Again { due: again.due.map(due), on_change: again.on_change })
            }
            handlers::Outcome::Retry(retry) => {
                Self::Retry { message: retry.message, after: retry.after_milliseconds.map(Millis) }
            }
            handlers::Outcome::Failed(message) => Self::Failed(message),
        }
    }
}

impl types::Host for Guest {}

impl context::Host for Guest {
    fn config(&mut self) -> String {
        self.host.config()
    }

    fn take_object(&mut self) -> Option<String> {
        self.host.take_object()
    }

    fn cause(&mut self) -> String {
        self.host.cause()
    }

    fn log(&mut self, level: context::Level, message: String) -> wasmtime::Result<()> {
        self.meter.add_log(message.len())?;
        (self.log)(level, &message);
        Ok(())
    }

    fn abort(&mut self, message: String) -> wasmtime::Result<()> {
        Err(Fault::Aborted(message).into())
    }

    fn measure(&mut self, sample: String) -> Answer<()> {
        Ok(self.host.measure(sample)?)
    }
}

impl kubernetes::Host for Guest {
    async fn request(&mut self, request: String, body: Option<String>) -> Answer<String> {
        Ok(self.host.request(request, body).await?)
    }

    async fn emit_event(&mut self, event: String) -> Answer<()> {
        Ok(self.host.emit_event(event).await?)
    }
}

impl object::Host for Guest {
    async fn latest(&mut self) -> Answer<String> {
        Ok(self.host.latest().await?)
    }

    async fn update_status(&mut self, update: String) -> Answer<()> {
        Ok(self.host.update_status(update).await?)
    }

    async fn apply_owned(&mut self, child: String, options: String) -> Answer<()> {
        Ok(self.host.apply_owned(child, options).await?)
    }

    async fn prune_owned(&mut self) -> Answer<()> {
        Ok(self.host.prune_owned().await?)
    }

    async fn leftovers(&mut self) -> Answer<String> {
        Ok(self.host.leftovers().await?)
    }

    async fn prune_now(&mut self) -> Answer<()> {
        Ok(self.host.prune_now().await?)
    }

    async fn detach_owned(&mut self, child: String, heir: Option<String>) -> Answer<()> {
        Ok(self.host.detach_owned(child, heir).await?)
    }
}

/// A wait that fails did not wait, and so renews nothing.
impl waits::Host for Guest {
    async fn sleep(&mut self, milliseconds: u64) -> Answer<()> {
        let duration = Duration::from_millis(milliseconds);
        crate::stack::before_wait(Some(duration));
        Ok(self.host.sleep(duration).await.inspect(|()| self.meter.reset())?)
    }

    async fn wait_for_change(&mut self, timeout: Option<u64>) -> Answer<bool> {
        let timeout = timeout.map(Duration::from_millis);
        crate::stack::before_wait(timeout);
        Ok(self.host.wait_for_change(timeout).await.inspect(|_| self.meter.reset())?)
    }
}

impl memory::Host for Guest {
    async fn memo_get(&mut self, scope: memory::MemoScope, key: String) -> Answer<Option<String>> {
        Ok(self.host.memo_get(scope.into(), key).await?)
    }

    async fn memo_set(
        &mut self,
        scope: memory::MemoScope,
        key: String,
        expect: memory::Expect,
        value: Option<String>,
        expiry: Option<u64>,
    ) -> Answer<bool> {
        let expect = match expect {
            memory::Expect::Anything => Expect::Anything,
            memory::Expect::Absent => Expect::Absent,
            memory::Expect::Value(value) => Expect::Value(value),
        };
        Ok(self.host.memo_set(scope.into(), key, expect, value, expiry.map(Duration::from_millis)).await?)
    }

    async fn store_get(&mut self, key: String) -> Answer<Option<String>> {
        Ok(self.host.store_get(key).await?)
    }

    async fn store_set(&mut self, key: String, value: Option<String>) -> Answer<()> {
        Ok(self.host.store_set(key, value).await?)
    }

    async fn step_get(&mut self, name: String) -> Answer<Option<String>> {
        Ok(self.host.step_get(name).await?)
    }

    async fn step_set(&mut self, name: String, value: String) -> Answer<()> {
        Ok(self.host.step_set(name, value).await?)
    }

    async fn index_get(&mut self, index: String, key: Option<String>) -> Answer<String> {
        Ok(self.host.index_get(index, key).await?)
    }
}
