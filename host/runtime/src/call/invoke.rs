//! Runs one handler or one function in a fresh instance.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{oneshot, watch},
    time::{Instant, sleep, timeout},
};
use wopf_contract::{Again, CallError, Due, Millis, Outcome};
use wopf_decisions::Call;
use wopf_object::{Object, Version, guard_is_off, text};
use wopf_sandbox::{Entry, Fault, Reply};

use super::{
    Signal, Subject,
    access::Access,
    caller::Caller,
    session::Session,
    status::{self, Ending},
    sweep,
    waits::Waits,
};
use crate::{
    Plugin,
    account::Permit,
    clock,
    metrics::Stats,
    recording::{Recorder, Start},
    trace::Trace,
};

/// For the error of a run.
pub const MAX_MESSAGE: usize = 2048;
/// A daemon that is busy for this long without waiting stops counting as one that is starting.
const STARTING: Duration = Duration::from_secs(1);

/// A call that is about to be made. It is passed in a box, so that a daemon's task does not keep room for copies of it.
pub struct Invocation {
    pub plugin: Arc<Plugin>,
    pub call: Call,
    pub subject: Option<Subject>,
    pub permit: Permit,
    /// For a daemon.
    pub signal: Option<watch::Receiver<Signal>>,
    /// True once the plugin is asked to stop. A daemon is told by its signal instead.
    pub stopping: watch::Receiver<bool>,
    /// Its time in the queue.
    pub waited: Duration,
}

/// How a handler's run ended.
pub struct Ran {
    pub outcome: Outcome,
    /// The version of its object that the handler has accounted for.
    pub seen: Version,
    /// The instance was ended by force, or crashed.
    pub faulted: bool,
    /// Why a plan has not followed it to its end.
    pub gap: Option<String>,
    pub trace_id: Option<String>,
}

impl Invocation {
    pub async fn run_handler(self: Box<Self>) -> Ran {
        if self.plugin.plan.handler(self.call.handler).is_sweep {
            return Box::pin(self.run_sweep()).await;
        }
        let (reply, mut session) = self.enter(None, &[]).await;
        if gap_of(&session).is_some() {
            return ran(&session, Outcome::retry(""), false);
        }
        let reply = reply.and_then(Reply::into_outcome);
        let (faulted, was_stopped) = (reply.is_err(), matches!(reply, Err(Fault::Grace(_))));
        let mut outcome = reply.unwrap_or_else(|fault| Outcome::retry(fault.to_string()));
        let own_failure = failure_of(&outcome).map(str::to_owned);
        if let Outcome::Done | Outcome::Again(_) = outcome {
            match session.prune_if_asked().await {
                Ok(None) => {}
                Ok(Some(delay)) => outcome = again_within(outcome, delay),
                Err(error) => outcome = Outcome::retry(format!("cannot prune its children: {error}")),
            }
        }
        if let Outcome::Retry { message, .. } | Outcome::Failed(message) = &mut outcome {
            *message = presentable(&session, std::mem::take(message));
        }
        let ending = match (faulted, was_stopped || gap_of(&session).is_some()) {
            (_, true) => Ending::Undecided,
            (true, false) => Ending::Crashed(&outcome),
            (false, false) => Ending::Returned(&outcome),
        };
        if let Err(error) = session.write_report(ending).await
            && !error.is(CallError::OBJECT_GONE)
        {
            // Even a failure that is permanent is retried, or the status would never tell of it.
            let failure = failure_of(&outcome).map(|message| format!("{message}; ")).unwrap_or_default();
            outcome = Outcome::retry(presentable(&session, failure + &status::not_written(&error)));
        }
        if let Some(failure) = failure_of(&outcome).filter(|_| !was_stopped && !session.is_stopping()) {
            note_failure(&mut session, failure, own_failure).await;
        }
        ran(&session, outcome, faulted)
    }

    /// The host does this handler's work itself, and needs no instance for it.
    async fn run_sweep(self: Box<Self>) -> Ran {
        let Self { plugin, call, subject, permit, .. } = *self;
        let caller = Caller::new(plugin, permit.tab.clone(), call.handler, subject, Access::ReadWrite);
        let outcome = match sweep::sweep(&caller).await.map_err(|error| caller.pass_on(error)) {
            Ok(()) => Outcome::Done,
            Err(error) => Outcome::retry(text::shorten(&format!("cannot delete its children: {error}"), MAX_MESSAGE)),
        };
        let gap = caller.gap.as_ref().and_then(|gap| gap.why()).map(str::to_owned);
        Ran {
            outcome,
            seen: call.body.map(|body| body.version()).unwrap_or_default(),
            faulted: false,
            gap,
            trace_id: None,
        }
    }

    /// Calls an index, mapping or `when` function. Returns its JSON, or its error.
    pub async fn run_query(self: Box<Self>, function: &str) -> Result<String, String> {
        self.run_webhook(function, &[]).await
    }

    /// The same for a webhook. `shown` are the objects in its input.
    pub async fn run_webhook(self: Box<Self>, function: &str, shown: &[&Object]) -> Result<String, String> {
        let (reply, mut session) = self.enter(Some(function), shown).await;
        let answer = reply.and_then(Reply::into_json).unwrap_or_else(|fault| Err(fault.to_string()));
        let Err(message) = answer else { return answer };
        let shown = presentable(&session, message.clone());
        note_failure(&mut session, &shown, Some(message)).await;
        Err(shown)
    }

    async fn enter(self: Box<Self>, function: Option<&str>, shown: &[&Object]) -> (Result<Reply, Fault>, Box<Session>) {
        let Self { plugin, call, subject, mut permit, signal, mut stopping, waited } = *self;
        let (settings, handler) = (&plugin.settings, plugin.plan.handler(call.handler));
        let (entry, access) = match function {
            Some(function) if handler.is_converter() => (Entry::Query(function), Access::Conversion),
            Some(function) if handler.is_webhook() => (Entry::Query(function), Access::Admission),
            Some(function) => (Entry::Query(function), Access::ReadOnly),
            None => (Entry::Handle(&handler.name), Access::ReadWrite),
        };
        let own_timeout = handler.timeout.map(Duration::from);
        // A plan must end, also if a daemon never waits.
        let limits = if signal.is_some() && plugin.findings.is_none() {
            settings.daemon_limits(own_timeout)
        } else {
            settings.call_limits(own_timeout)
        };

        let mut caller = Caller::new(plugin.clone(), permit.tab.clone(), call.handler, subject, access);
        caller.trace = Trace::begin(handler, function, &call.cause, waited);
        let gap = caller.gap.clone();
        let recorder = plugin.recordings.as_ref().map(|recordings| {
            let start = Start {
                plan: &plugin.plan,
                module: &plugin.module.digest,
                config: &plugin.config,
                call: &call,
                function,
                limits,
            };
            Recorder::new(start, recordings.clone(), permit.tab.clone())
        });
        if let (Ok(subject), Some(body), false) = (caller.subject(), &call.body, guard_is_off("27")) {
            caller.note_content(&subject.kind.kind, body.text());
        }
        for (reference, object) in call.cause.object.iter().cycle().zip(shown) {
            caller.note_content(&reference.to_kind(), &object.text);
        }
        let starting_seat = permit.take_starting_seat();
        let (waited, first_wait) = oneshot::channel();
        let waits = signal.clone().map(|signal| Waits::new(signal, waited));
        let mut session = Box::new(Session::new(caller, call, permit, waits));
        session.recorder = recorder;

        let interrupt = async {
            if let Some(gap) = gap {
                gap.opened().await;
                return Fault::Grace(Duration::ZERO);
            }
            if let Some(_seat) = starting_seat {
                _ = timeout(STARTING, first_wait).await;
            }
            match signal {
                Some(mut signal) => drop(signal.wait_for(|signal| signal.stop).await),
                None => drop(stopping.wait_for(|stopping| *stopping).await),
            }
            sleep(settings.grace).await;
            Fault::Grace(settings.grace)
        };
        let _counted = LiveInstance::count(&plugin.stats);
        let began = Instant::now();
        let ended = plugin.module.call(entry, session, limits, interrupt).await;
        // An index is called by its handler's name. A `when` or a mapping is no run of the handler.
        if function.is_none_or(|function| function == handler.name) {
            plugin.stats.count_duration(&handler.name, began.elapsed());
        }
        ended
    }
}

fn failure_of(outcome: &Outcome) -> Option<&str> {
    match outcome {
        Outcome::Retry { message, .. } | Outcome::Failed(message) => Some(message),
        Outcome::Done | Outcome::Again(_) => None,
    }
}

fn gap_of(session: &Session) -> Option<&str> {
    session.caller().gap.as_ref()?.why()
}

fn ran(session: &Session, outcome: Outcome, faulted: bool) -> Ran {
    let gap = gap_of(session).map(|why| presentable(session, why.to_owned()));
    Ran { outcome, seen: session.seen(), faulted, gap, trace_id: session.caller().trace_id().map(str::to_owned) }
}

/// Marks the call's span, and saves its recording. `own` is the guest's very message, unless the guest has succeeded.
async fn note_failure(session: &mut Session, shown: &str, own: Option<String>) {
    if let Some(trace) = &session.caller().trace {
        trace.fail(shown);
    }
    if let Some(recorder) = session.recorder.take() {
        let (secrets, failed_afterwards) = (session.caller().secrets().clone(), own.is_none());
        Box::pin(recorder.save(own.as_deref().unwrap_or(shown), failed_afterwards, secrets)).await;
    }
}

/// For a reconcile that has succeeded. If it has asked for a later run, it asks for that again in the next.
fn again_within(outcome: Outcome, delay: Duration) -> Outcome {
    let delay = Millis::from(delay);
    let is_sooner = |due: Due| match due {
        Due::After(asked) => asked.0 <= delay.0,
        Due::At(time) => time <= clock::now().wall.saturating_add_unsigned(delay.0),
    };
    match outcome {
        Outcome::Again(again) if again.due.is_some_and(is_sooner) => Outcome::Again(again),
        _ => Outcome::Again(Again { due: Some(Due::After(delay)), on_change: true }),
    }
}

fn presentable(session: &Session, message: String) -> String {
    text::shorten(&session.caller().hide_secrets(message), MAX_MESSAGE).into_owned()
}

/// Counts an instance until it is dropped, which also happens when its task is aborted.
struct LiveInstance<'a>(&'a Stats);

impl<'a> LiveInstance<'a> {
    fn count(stats: &'a Stats) -> Self {
        stats.instances.inc();
        Self(stats)
    }
}

impl Drop for LiveInstance<'_> {
    fn drop(&mut self) {
        self.0.instances.dec();
    }
}
