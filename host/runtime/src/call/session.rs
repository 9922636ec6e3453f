//! Routes each `HostCall` of one guest to its capability.

use std::time::Duration;

use wopf_contract::{CallError, Cause};
use wopf_decisions::Call;
use wopf_object::Version;
use wopf_sandbox::{Answer, Host, HostCall, HostReply, HostResult, PendingResponse, system};

use super::{
    caller::{Caller, parse},
    children,
    deletes::Deletes,
    events, memory,
    own_object::OwnObject,
    prune::Pruning,
    requests,
    status::Status,
    store::{self, Steps},
    waits::{Until, Waits},
};
use crate::capacity::Permit;

/// The state of one call's capabilities.
pub struct Session {
    caller: Caller,
    permit: Permit,
    cause: Cause,
    own: OwnObject,
    status: Status,
    steps: Steps,
    pruning: Pruning,
    deletes: Deletes,
    /// Only a daemon can wait.
    waits: Option<Waits>,
}

impl Host for Session {
    fn call(&mut self, call: HostCall) -> Answer<'_> {
        let Self { caller, permit, cause, own, status, steps, pruning, deletes, waits } = self;
        let (caller, plugin) = (&*caller, &caller.plugin);
        match call {
            HostCall::Grow(bytes) => Answer::now(permit.grow(bytes)),
            HostCall::Log { level, line } => {
                plugin.log.write(&caller.handler().name, caller.object(), level, &line);
                Answer::with(())
            }
            HostCall::Config => Answer::with(plugin.config.to_string()),
            HostCall::TakeObject => Answer::with(own.take_input()),
            HostCall::Cause => Answer::with(serde_json::json!(cause).to_string()),
            HostCall::Measure(sample) => {
                Answer::now(parse("sample", &sample).and_then(|sample| plugin.stats.own.measure(sample)))
            }
            HostCall::WallClock => Answer::with(system::wall_clock()),
            HostCall::MonotonicClock => Answer::with(system::monotonic_clock()),
            HostCall::Timer(duration) => Answer::with(duration),
            HostCall::Random(length) => Answer::now(system::random(length)),
            HostCall::Http { request, timeout } => {
                Answer::with(PendingResponse::new(plugin.egress.clone().send(*request, timeout)))
            }

            HostCall::Request { request, body } => later(caller, requests::send(caller, own, deletes, request, body)),
            HostCall::EmitEvent(event) => Answer::now(events::emit(caller, &event)),
            HostCall::Latest => later(caller, latest(caller, own, waits.is_some())),
            HostCall::UpdateStatus(update) => later(caller, status.update(caller, own, update)),
            HostCall::ApplyOwned { child, options } => later(caller, children::apply(caller, pruning, child, options)),
            HostCall::PruneOwned => Answer::now(pruning.ask(caller)),
            HostCall::Leftovers => later(caller, pruning.leftovers(caller)),
            HostCall::PruneNow => later(caller, pruning.prune(caller, deletes)),
            HostCall::DetachOwned { child, heir } => later(caller, pruning.detach(caller, child, heir)),
            HostCall::Sleep(duration) => {
                let wait = wait(caller, permit, own, deletes, waits, Some(duration), Until::Stop);
                Answer::later(async { wait.await.map(drop) })
            }
            HostCall::WaitForChange(timeout) => {
                Answer::later(wait(caller, permit, own, deletes, waits, timeout, Until::StopOrChange))
            }
            HostCall::MemoGet { scope, key } => later(caller, memory::memo_get(caller, scope, key)),
            HostCall::MemoSet { scope, key, expect, value, expiry } => {
                later(caller, memory::memo_set(caller, scope, key, expect, value, expiry))
            }
            HostCall::IndexGet { index, key } => later(caller, memory::index_get(caller, index, key)),
            HostCall::StoreGet(key) => later(caller, store::get(caller, own, key)),
            HostCall::StoreSet { key, value } => later(caller, store::set(caller, own, key, value)),
            HostCall::StepGet(name) => later(caller, steps.get(caller, own, name)),
            HostCall::StepSet { name, value } => later(caller, steps.set(caller, own, name, value)),
        }
    }
}

impl Session {
    pub fn new(caller: Caller, call: Call, permit: Permit, waits: Option<Waits>) -> Self {
        Self {
            own: OwnObject::new(call.input, call.body),
            status: Status::default(),
            steps: Steps::new(&caller, &call.cause, call.begin),
            pruning: Pruning::default(),
            deletes: Deletes::default(),
            cause: call.cause,
            caller,
            permit,
            waits,
        }
    }

    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    /// The version of its object that the guest has accounted for.
    pub fn seen(&self) -> Version {
        self.own.seen()
    }

    /// After a successful run. A daemon that was asked to stop may have returned before it applied everything.
    pub async fn prune_if_asked(&mut self) -> HostResult<()> {
        if !self.pruning.is_asked() || self.waits.as_ref().is_some_and(Waits::is_stopping) {
            return Ok(());
        }
        Box::pin(self.pruning.prune(&self.caller, &mut self.deletes)).await
    }
}

/// Guests put errors into statuses and logs, so the values of Secrets are hidden before a guest sees one.
fn later<'a>(
    caller: &'a Caller,
    result: impl Future<Output = HostResult<impl Into<HostReply>>> + Send + 'a,
) -> Answer<'a> {
    let result = Box::pin(result);
    Answer::later(async { result.await.map_err(|error| caller.hide_secrets_in_error(error)) })
}

/// A daemon accounts for what it reads. Other handlers were given one version, and run again for a later one whether
/// they have read it or not.
async fn latest(caller: &Caller, own: &mut OwnObject, is_daemon: bool) -> HostResult<String> {
    let (json, version) = own.latest(caller).await?;
    if is_daemon {
        own.mark_seen(version);
    }
    Ok(json)
}

async fn wait(
    caller: &Caller,
    permit: &Permit,
    own: &mut OwnObject,
    deletes: &mut Deletes,
    waits: &mut Option<Waits>,
    timeout: Option<Duration>,
    until: Until,
) -> HostResult<bool> {
    let refusal = || CallError::bad_call("only a daemon can wait; other handlers return, and ask to run again");
    let waits = waits.as_mut().ok_or_else(refusal)?;
    waits.weigh(caller, permit.bytes());
    deletes.end_round();
    waits.wait(own, timeout, until).await
}
