//! The WIT's imports, each as a [`HostCall`].

use std::time::Duration;

use wopf_contract::{Again, CallError, Due, Expect, MemoScope, Millis, Outcome};

use self::{
    exports::wopf::plugin::handlers,
    wopf::plugin::{connections, context, identity, kubernetes, memory, object, pods, types, waits},
};
use crate::{ExecOutput, Fault, Fetched, HostCall, Level, Several, guest::Guest};

wasmtime::component::bindgen!({
    path: "wit",
    world: "plugin",
    imports: {
        "wopf:plugin/context.config": trappable,
        "wopf:plugin/context.take-object": trappable,
        "wopf:plugin/context.cause": trappable,
        "wopf:plugin/context.log": trappable,
        "wopf:plugin/context.abort": trappable,
        "wopf:plugin/kubernetes": async,
        "wopf:plugin/object": async,
        "wopf:plugin/waits": async,
        "wopf:plugin/memory": async,
        "wopf:plugin/connections": async,
        "wopf:plugin/pods": async,
        "wopf:plugin/identity": async,
    },
    exports: { default: async },
});

type WitResult<T> = Result<T, types::Error>;

impl From<CallError> for types::Error {
    fn from(error: CallError) -> Self {
        Self { reason: error.reason, message: error.message, status: error.status }
    }
}

impl From<context::Level> for Level {
    fn from(level: context::Level) -> Self {
        match level {
            context::Level::Trace => Self::Trace,
            context::Level::Debug => Self::Debug,
            context::Level::Info => Self::Info,
            context::Level::Warn => Self::Warn,
            context::Level::Error => Self::Error,
        }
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
    fn config(&mut self) -> wasmtime::Result<String> {
        Ok(self.door.ask_now(HostCall::Config)?)
    }

    fn take_object(&mut self) -> wasmtime::Result<Option<String>> {
        Ok(self.door.ask_now(HostCall::TakeObject)?)
    }

    fn cause(&mut self) -> wasmtime::Result<String> {
        Ok(self.door.ask_now(HostCall::Cause)?)
    }

    fn log(&mut self, level: context::Level, message: String) -> wasmtime::Result<()> {
        self.meter.add_log(message.len())?;
        Ok(self.door.ask_now(HostCall::Log { level: level.into(), line: message })?)
    }

    fn abort(&mut self, message: String) -> wasmtime::Result<()> {
        Err(Fault::Aborted(message).into())
    }

    fn measure(&mut self, sample: String) -> WitResult<()> {
        Ok(self.door.ask_now(HostCall::Measure(sample))?)
    }
}

impl kubernetes::Host for Guest {
    async fn request(&mut self, request: String, body: Option<String>) -> WitResult<String> {
        Ok(self.door.ask(HostCall::Request { request, body }).await?)
    }

    async fn emit_event(&mut self, event: String) -> WitResult<()> {
        Ok(self.door.ask(HostCall::EmitEvent(event)).await?)
    }

    async fn read_cached(&mut self, reads: Vec<String>) -> WitResult<Vec<WitResult<Option<String>>>> {
        let Several(results) = self.door.ask(HostCall::ReadCached(reads)).await?;
        Ok(results.into_iter().map(|result| Ok(result?)).collect())
    }
}

impl object::Host for Guest {
    async fn latest(&mut self) -> WitResult<String> {
        Ok(self.door.ask(HostCall::Latest).await?)
    }

    async fn update_status(&mut self, update: String) -> WitResult<()> {
        Ok(self.door.ask(HostCall::UpdateStatus(update)).await?)
    }

    async fn apply_owned(&mut self, child: String, options: String) -> WitResult<()> {
        Ok(self.door.ask(HostCall::ApplyOwned { child, options }).await?)
    }

    async fn prune_owned(&mut self) -> WitResult<()> {
        Ok(self.door.ask(HostCall::PruneOwned).await?)
    }

    async fn leftovers(&mut self) -> WitResult<String> {
        Ok(self.door.ask(HostCall::Leftovers).await?)
    }

    async fn prune_now(&mut self) -> WitResult<()> {
        Ok(self.door.ask(HostCall::PruneNow).await?)
    }

    async fn detach_owned(&mut self, child: String, heir: Option<String>) -> WitResult<()> {
        Ok(self.door.ask(HostCall::DetachOwned { child, heir }).await?)
    }

    async fn ensure_owned(&mut self, children: Vec<String>, options: String) -> WitResult<Vec<WitResult<String>>> {
        let Several(results) = self.door.ask(HostCall::EnsureOwned { children, options }).await?;
        Ok(results.into_iter().map(|result| Ok(result?.unwrap_or_default())).collect())
    }

    async fn create_owned(&mut self, child: String) -> WitResult<String> {
        Ok(self.door.ask(HostCall::CreateOwned(child)).await?)
    }

    async fn list_owned(&mut self, kind: String) -> WitResult<Vec<String>> {
        let Several(results) = self.door.ask(HostCall::ListOwned(kind)).await?;
        results.into_iter().map(|result| Ok(result?.unwrap_or_default())).collect()
    }

    async fn report_status(&mut self, report: String) -> WitResult<()> {
        Ok(self.door.ask(HostCall::ReportStatus(report)).await?)
    }
}

/// A wait renews the limits on CPU time and on the log. One that fails did not wait, and so renews nothing.
impl waits::Host for Guest {
    async fn sleep(&mut self, milliseconds: u64) -> WitResult<()> {
        let duration = Duration::from_millis(milliseconds);
        Ok(self.door.ask(HostCall::Sleep(duration)).await.inspect(|()| self.meter.reset())?)
    }

    async fn wait_for_change(&mut self, timeout: Option<u64>) -> WitResult<bool> {
        let timeout = timeout.map(Duration::from_millis);
        Ok(self.door.ask(HostCall::WaitForChange(timeout)).await.inspect(|_| self.meter.reset())?)
    }
}

impl memory::Host for Guest {
    async fn memo_get(&mut self, scope: memory::MemoScope, key: String) -> WitResult<Option<String>> {
        Ok(self.door.ask(HostCall::MemoGet { scope: scope.into(), key }).await?)
    }

    async fn memo_set(
        &mut self,
        scope: memory::MemoScope,
        key: String,
        expect: memory::Expect,
        value: Option<String>,
        expiry: Option<u64>,
    ) -> WitResult<bool> {
        let expect = match expect {
            memory::Expect::Anything => Expect::Anything,
            memory::Expect::Absent => Expect::Absent,
            memory::Expect::Value(value) => Expect::Value(value),
        };
        let expiry = expiry.map(Duration::from_millis);
        Ok(self.door.ask(HostCall::MemoSet { scope: scope.into(), key, expect, value, expiry }).await?)
    }

    async fn store_get(&mut self, key: String) -> WitResult<Option<String>> {
        Ok(self.door.ask(HostCall::StoreGet(key)).await?)
    }

    async fn store_set(&mut self, key: String, value: Option<String>) -> WitResult<()> {
        Ok(self.door.ask(HostCall::StoreSet { key, value }).await?)
    }

    async fn step_get(&mut self, name: String) -> WitResult<Option<String>> {
        Ok(self.door.ask(HostCall::StepGet(name)).await?)
    }

    async fn step_set(&mut self, name: String, value: String) -> WitResult<()> {
        Ok(self.door.ask(HostCall::StepSet { name, value }).await?)
    }

    async fn index_page(&mut self, index: String, next: Option<u64>) -> WitResult<String> {
        Ok(self.door.ask(HostCall::IndexPage { index, next }).await?)
    }

    async fn index_get(&mut self, index: String, key: Option<String>) -> WitResult<String> {
        Ok(self.door.ask(HostCall::IndexGet { index, key }).await?)
    }
}

impl connections::Host for Guest {
    async fn start_tls(&mut self, local_port: u16, options: String) -> WitResult<()> {
        Ok(self.network().start_tls(local_port, options).await?)
    }

    async fn set_tls(&mut self, server: String, options: Option<String>) -> WitResult<()> {
        Ok(self.door.ask(HostCall::SetTls { server, options }).await?)
    }

    async fn fetch(&mut self, request: String, body: Vec<u8>) -> WitResult<connections::Response> {
        let Fetched { status, headers, body } = self.door.ask(HostCall::Fetch { request, body }).await?;
        Ok(connections::Response { status, headers, body })
    }

    async fn take_failure(&mut self) -> Option<types::Error> {
        self.sockets.take_failure().map(Into::into)
    }
}

impl pods::Host for Guest {
    async fn exec(&mut self, command: String, stdin: Option<Vec<u8>>) -> WitResult<pods::Output> {
        let ExecOutput { exit_code, stdout, stderr, truncated } =
            self.door.ask(HostCall::Exec { command, stdin }).await?;
        Ok(pods::Output { exit_code, stdout, stderr, truncated })
    }

    async fn logs(&mut self, query: String) -> WitResult<Vec<u8>> {
        Ok(self.door.ask(HostCall::Logs(query)).await?)
    }
}

impl identity::Host for Guest {
    async fn token(&mut self, audience: String) -> WitResult<String> {
        Ok(self.door.ask(HostCall::Token(audience)).await?)
    }
}
