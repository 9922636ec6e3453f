//! Charges each `HostCall` of one guest to its account, and routes it to its capability.

use std::time::Duration;

use wopf_contract::{CallError, Cause};
use wopf_decisions::Call;
use wopf_object::Version;
use wopf_sandbox::{Answer, Host, HostCall, HostReply, HostResult, Several, system};

use super::{
    absences::Absences,
    caller::{Caller, parse},
    charges,
    children::Children,
    connections::Connections,
    deletes::Deletes,
    events, fetch,
    indexes::{self, Scans},
    memo,
    own_object::OwnObject,
    pods,
    prune::Pruning,
    reads, requests,
    status::{Ending, Status},
    store::{self, Steps},
    waits::{Until, Waits},
};
use crate::{
    account::{Part, Permit},
    recording::Recorder,
    trace,
};

/// The host of one call.
pub struct Session {
    permit: Permit,
    capabilities: Capabilities,
    pub recorder: Option<Recorder>,
}

/// The state of one call's capabilities.
struct Capabilities {
    caller: Caller,
    cause: Cause,
    own: OwnObject,
    status: Status,
    steps: Steps,
    children: Children,
    pruning: Pruning,
    deletes: Deletes,
    scans: Scans,
    connections: Connections,
    /// Only a daemon can wait.
    waits: Option<Waits>,
}

impl Host for Session {
    fn call(&mut self, call: HostCall) -> Answer<'_> {
        let (tab, capabilities) = (&*self.permit.tab, &mut self.capabilities);
        // These come between the guest's own calls, also while it takes a reply.
        if matches!(call, HostCall::Grow(_) | HostCall::Occupies(_) | HostCall::Log { .. }) {
            return capabilities.answer(call);
        }
        let (call, entry) = match &self.recorder {
            Some(recorder) => recorder.begin(call),
            None => (call, None),
        };
        let answer = match charges::begin(tab, &call) {
            None => capabilities.answer_in_span(call),
            Some(owed) => Answer::later(async move {
                tab.add(Part::Arguments, owed).await?;
                let account = capabilities.caller.plugin.account.clone();
                let answer = Box::pin(async move {
                    match capabilities.answer_in_span(call) {
                        Answer::Ready(reply) => reply,
                        Answer::Pending(reply) => reply.await,
                    }
                });
                if owed > charges::SLOW_TO_PARSE { account.cpu.run_aside(answer).await } else { answer.await }
            }),
        };
        let answer = charges::with_reply(tab, answer);
        match entry {
            Some(entry) => answer.map(|reply| entry.end(reply)),
            None => answer,
        }
    }
}

impl Capabilities {
    fn answer_in_span(&mut self, call: HostCall) -> Answer<'_> {
        match self
            .caller
            .trace
            .as_ref()
            .and_then(|trace| trace.begin_call(&call, |subject| self.caller.hide_secrets(subject)))
        {
            Some(span) => span.around_call(|| self.answer(call)),
            None => self.answer(call),
        }
    }

    fn answer(&mut self, call: HostCall) -> Answer<'_> {
        let Self { caller, cause, own, status, steps, children, pruning, deletes, scans, connections, waits } = self;
        let (caller, plugin) = (&*caller, &caller.plugin);
        if let Err(refusal) =
            caller.access.check(&call).and_then(|()| caller.gap.as_ref().map_or(Ok(()), |gap| gap.check(&call)))
        {
            return Answer::Ready(Err(refusal));
        }
        match call {
            HostCall::Grow(bytes) => Answer::later(caller.tab.add(Part::Instance, bytes)),
            HostCall::Occupies(bytes) => Answer::now(charges::for_pages(&caller.tab, bytes, waits.is_some())),
            HostCall::Log { level, line } => {
                caller.log(level, &line);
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
            HostCall::Http { request, timeout } => Answer::with(connections.send(caller, *request, timeout)),
            HostCall::LookUp(name) => Answer::with(connections.look_up(caller, &name)),
            HostCall::Connect(address) => Answer::now(connections.connect(caller, address)),

            HostCall::Request { request, body } => later(caller, requests::send(caller, own, deletes, request, body)),
            HostCall::EmitEvent(event) => Answer::now(events::emit(caller, &event)),
            HostCall::ReadCached(all) => later_each(caller, reads::read_all(caller, cause.attempt, all)),
            HostCall::ReportStatus(report) => Answer::now(status.report(caller, &report)),
            HostCall::Latest => later(caller, latest(caller, own, waits.is_some())),
            HostCall::UpdateStatus(update) => later(caller, status.update(caller, own, update)),
            HostCall::ApplyOwned { child, options } => later(caller, Children::apply(caller, pruning, child, options)),
            HostCall::EnsureOwned { children: all, options } => {
                later_each(caller, children.ensure(caller, pruning, all, options))
            }
            HostCall::CreateOwned(child) => later(caller, children.create(caller, child)),
            HostCall::ListOwned(kind) => later(caller, children.list(caller, kind)),
            HostCall::PruneOwned => Answer::now(pruning.ask(caller)),
            HostCall::Leftovers => later(caller, pruning.leftovers(caller)),
            HostCall::PruneNow => later(caller, pruning.prune(caller, deletes)),
            HostCall::DetachOwned { child, heir } => later(caller, pruning.detach(caller, child, heir)),
            HostCall::Sleep(duration) => {
                let wait = wait(caller, connections, own, status, deletes, waits, (Some(duration), Until::Stop));
                Answer::later(async { wait.await.map(drop) })
            }
            HostCall::WaitForChange(timeout) => {
                Answer::later(wait(caller, connections, own, status, deletes, waits, (timeout, Until::StopOrChange)))
            }
            HostCall::MemoGet { scope, key } => later(caller, memo::get(caller, scope, key)),
            HostCall::MemoSet { scope, key, expect, value, expiry } => {
                later(caller, memo::set(caller, scope, key, expect, value, expiry))
            }
            HostCall::IndexGet { index, key } => later(caller, indexes::get(caller, index, key)),
            HostCall::IndexPage { index, next } => later(caller, scans.page(caller, index, next)),
            HostCall::StoreGet(key) => later(caller, store::get(caller, own, key)),
            HostCall::StoreSet { key, value } => later(caller, store::set(caller, own, key, value)),
            HostCall::StepGet(name) => later(caller, steps.get(caller, own, name)),
            HostCall::StepSet { name, value } => later(caller, steps.set(caller, own, name, value)),
            HostCall::StartTls { connection, options } => {
                later(caller, Connections::start_tls(caller, connection, options))
            }
            HostCall::SetTls { server, options } => later(caller, connections.set_tls(caller, server, options)),
            HostCall::Fetch { request, body } => later(caller, fetch::fetch(caller, connections, request, body)),
            HostCall::Exec { command, stdin } => later(caller, pods::exec(caller, command, stdin)),
            HostCall::Logs(query) => later(caller, pods::logs(caller, query)),
            HostCall::Token(audience) => {
                later(
                    caller,
                    async move { plugin.tokens.get(&audience).await.inspect(|token| caller.note_secret(token)) },
                )
            }
        }
    }
}

impl Session {
    pub fn new(caller: Caller, call: Call, permit: Permit, waits: Option<Waits>) -> Self {
        charges::for_input(&permit.tab, call.input.as_deref());
        let capabilities = Capabilities {
            own: OwnObject::new(call.input, call.body),
            status: Status::default(),
            steps: Steps::new(&caller, &call.cause, call.begin),
            children: Children::default(),
            pruning: Pruning::default(),
            deletes: Deletes::default(),
            scans: Scans::default(),
            connections: Connections::default(),
            cause: call.cause,
            caller,
            waits,
        };
        Self { permit, capabilities, recorder: None }
    }

    pub fn caller(&self) -> &Caller {
        &self.capabilities.caller
    }

    /// Whether it is a daemon that has been asked to stop.
    pub fn is_stopping(&self) -> bool {
        self.capabilities.waits.as_ref().is_some_and(Waits::is_stopping)
    }

    /// The version of its object that the guest has accounted for.
    pub fn seen(&self) -> Version {
        self.capabilities.own.seen()
    }

    /// After a successful run. A daemon that was asked to stop may have returned before it applied everything.
    ///
    /// Returns the time after which a reconcile must run again, for a prune that is slowed.
    pub async fn prune_if_asked(&mut self) -> HostResult<Option<Duration>> {
        let Capabilities { caller, pruning, deletes, waits, .. } = &mut self.capabilities;
        if !pruning.is_asked() || waits.as_ref().is_some_and(Waits::is_stopping) {
            return Ok(None);
        }
        // The instance is gone.
        [Part::Instance, Part::Occupied].into_iter().for_each(|part| caller.tab.release(part));
        if caller.handler().is_reconcile() {
            deletes.postpone_slowed_prunes();
        }
        trace::step(caller.trace.as_deref(), "prune", Box::pin(pruning.prune(caller, deletes)))
            .await
            .map_err(|error| caller.pass_on(error))?;
        Ok(deletes.postponement())
    }

    /// After any run.
    pub async fn write_report(&mut self, ending: Ending<'_>) -> HostResult<()> {
        let Capabilities { caller, status, own, .. } = &mut self.capabilities;
        if !status.has_work(caller) {
            return Ok(());
        }
        [Part::Instance, Part::Occupied].into_iter().for_each(|part| caller.tab.release(part));
        let write = Box::pin(status.write_report(caller, own, ending));
        trace::step(caller.trace.as_deref(), "write-status", write).await.map_err(|error| caller.pass_on(error))
    }
}

/// Guests put errors into statuses and logs, so the values of Secrets are hidden before a guest sees one.
fn later<'a>(
    caller: &'a Caller,
    result: impl Future<Output = HostResult<impl Into<HostReply>>> + Send + 'a,
) -> Answer<'a> {
    let result = Box::pin(result);
    Answer::later(async { result.await.map_err(|error| caller.pass_on(error)) })
}

/// The same for a call that has a result for each of its items.
fn later_each<'a>(caller: &'a Caller, results: impl Future<Output = HostResult<Several>> + Send + 'a) -> Answer<'a> {
    let hide = |result: HostResult<_>| result.map_err(|error| caller.pass_on(error));
    later(caller, async move { Ok(Several(results.await?.0.into_iter().map(hide).collect())) })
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
    connections: &mut Connections,
    own: &mut OwnObject,
    status: &mut Status,
    deletes: &mut Deletes,
    waits: &mut Option<Waits>,
    (timeout, until): (Option<Duration>, Until),
) -> HostResult<bool> {
    let refusal = || CallError::bad_call("only a daemon can wait; other handlers return, and ask to run again");
    let waits = waits.as_mut().ok_or_else(refusal)?;
    if status.has_work(caller) {
        let written = Box::pin(status.write_report(caller, own, Ending::Undecided)).await;
        written.map_err(|error| caller.pass_on(error))?;
    }
    if let Some(gap) = &caller.gap {
        return Err(gap.open("the daemon would wait, and go on later".to_owned()));
    }
    waits.weigh(caller, caller.tab.bytes_of(Part::Instance));
    [Part::Input, Part::SetAside].into_iter().for_each(|part| caller.tab.release(part));
    connections.close_idle();
    deletes.end_round();
    *caller.absences() = Absences::default();
    waits.wait(own, timeout, until).await
}
