//! Carrying out one job.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use tokio::{sync::watch, time::sleep};
use wopf_contract::{CallError, Event, ObjectRef, Outcome, Request, Verb};
use wopf_decisions::{
    Secrets, names,
    plan::is_secret,
    scheduler::{Call, DaemonId, Job, Report, Task, Ticket, Verdict},
    state, text,
};
use wopf_sandbox::{Entry, Fault, Limits, Reply, Setting};

use crate::{
    admission::Admitted,
    plugin::{Plugin, lock},
    session::{Session, Signal},
};

/// The log target of runs that went well.
pub const RUNS: &str = "wopf::runs";
const MAX_MESSAGE: usize = 2048;
/// A daemon that is busy for this long without waiting stops counting as one that is starting.
const STARTING: Duration = Duration::from_secs(1);

pub struct Finished {
    pub ticket: Ticket,
    pub report: Report,
    pub run: Option<Run>,
}

/// A call into the guest, for the log and the metrics.
pub struct Run {
    pub daemon: Option<DaemonId>,
    spec: usize,
    object: Option<ObjectRef>,
    attempt: u32,
    /// A `when` or mapping function, whose success is not a run of the handler.
    auxiliary: bool,
    /// It was ended by force.
    faulted: bool,
}

pub async fn run(
    plugin: Arc<Plugin>,
    Job { ticket, task }: Job,
    admitted: Admitted,
    signal: Option<watch::Receiver<Signal>>,
) -> Finished {
    let whole = ticket.kind.fetch_whole;
    let failed = |error: CallError| Report::Failed(text::shorten(&error.message, MAX_MESSAGE).into_owned());
    let (report, run) = match task {
        Task::Fetch(object) => (Box::pin(plugin.read(&object, whole)).await.map_or_else(failed, Report::Read), None),
        Task::Write(object, patch) => {
            (Box::pin(write(&plugin, &object, &patch, whole)).await.unwrap_or_else(failed), None)
        }
        Task::Handle(call) => call_guest(&plugin, &ticket, None, *call, admitted, signal).await,
        Task::Query(function, call) => call_guest(&plugin, &ticket, Some(&function), *call, admitted, None).await,
    };
    Finished { ticket, report, run }
}

async fn write(
    plugin: &Plugin,
    object: &ObjectRef,
    patch: &serde_json::Value,
    whole: bool,
) -> Result<Report, CallError> {
    let mut request = Request::about(Verb::Patch, object);
    (request.field_manager, request.metadata_only) = (Some(format!("wopf/{}", plugin.plan.name)), !whole);
    match plugin.object(&request, Some(patch.to_string())).await {
        Err(error) if error.is(CallError::CONFLICT) => plugin.read(object, whole).await.map(Report::Read),
        Err(error) if error.is(CallError::NOT_FOUND) => Ok(Report::Read(None)),
        written => {
            let written = written?;
            state::check_stored(patch, &written)?;
            let (finalizers, own) = (patch["metadata"]["finalizers"].as_array(), names::finalizer(&plugin.plan.name));
            if finalizers.is_some_and(|kept| kept.iter().all(|name| *name != own)) {
                let why =
                    if written.is_deleting() { "no cleanup is left to do" } else { "no matching handler needs it" };
                tracing::info!(plugin = plugin.plan.name, %object, "removed the finalizer, since {why}");
            }
            Ok(Report::Written(written))
        }
    }
}

async fn call_guest(
    plugin: &Arc<Plugin>,
    ticket: &Ticket,
    query: Option<&str>,
    call: Call,
    mut admitted: Admitted,
    signal: Option<watch::Receiver<Signal>>,
) -> (Report, Option<Run>) {
    let (settings, handler) = (&plugin.settings, &plugin.plan.specs[call.spec].handler);
    let mut run = Run {
        daemon: call.daemon,
        spec: call.spec,
        object: call.cause.object.clone(),
        attempt: call.cause.attempt,
        auxiliary: query.is_some_and(|function| function != handler.id),
        faulted: false,
    };
    let host_wall = call.daemon.is_none().then_some(settings.wall);
    let setting = Setting {
        limits: Limits {
            memory: settings.instance_memory,
            cpu: settings.cpu,
            wall: handler.timeout.map(Duration::from).into_iter().chain(host_wall).min(),
            long_lived: call.daemon.is_some(),
        },
        log: plugin.guest_log(call.spec, run.object.as_ref().map(|object| object.to_string().into())),
        http: Some(plugin.http.clone()),
    };
    // They outlive the session, which is lost with an instance that is stopped by force.
    let secrets = Arc::new(Mutex::new(Secrets::default()));
    if let Some(secret) = call.body.as_ref().filter(|_| is_secret(&ticket.kind.kind)) {
        lock(&secrets).note(secret.text());
    }
    let (starting, (waited, first_wait)) = (admitted.starting.take(), tokio::sync::oneshot::channel::<()>());
    let interrupt = async {
        if let Some(_starting) = starting {
            _ = tokio::time::timeout(STARTING, first_wait).await;
        }
        asked_to_stop(plugin, signal.clone()).await;
        sleep(settings.grace).await;
        Fault::Grace(settings.grace)
    };
    let session = Session::new(
        plugin.clone(),
        ticket,
        call,
        admitted,
        secrets.clone(),
        query.is_some(),
        signal.clone().map(|signal| (signal, waited)),
    );

    plugin.stats.instances.inc();
    let began = Instant::now();
    let ended =
        plugin.module.call(query.map_or(Entry::Handle(&handler.id), Entry::Query), session, setting, interrupt).await;
    plugin.stats.instances.dec();
    if !run.auxiliary {
        plugin.stats.count_duration(&handler.id, began.elapsed());
    }

    let (reply, mut session) = match ended {
        Ok((reply, session)) => (reply, Some(session)),
        Err((fault, session)) => {
            run.faulted = true;
            (
                if query.is_some() {
                    Reply::Json(Err(fault.to_string()))
                } else {
                    Reply::Outcome(Outcome::retry(fault.to_string()))
                },
                session,
            )
        }
    };
    let clean = |message: String| text::shorten(&lock(&secrets).hide(message), MAX_MESSAGE).into_owned();
    let report = match reply {
        Reply::Json(answer) => Report::Answered(answer.map_err(clean)),
        Reply::Outcome(mut outcome) => {
            if let (Outcome::Done | Outcome::Again(_), Some(session)) = (&outcome, &mut session)
                && let Err(error) = Box::pin(session.prune_if_asked()).await
            {
                outcome = Outcome::retry(format!("cannot prune its children: {error}"));
            }
            if let Outcome::Retry { message, .. } | Outcome::Failed(message) = &mut outcome {
                *message = clean(std::mem::take(message));
            }
            Report::Ran { outcome, seen: session.map(|session| session.seen()).unwrap_or_default() }
        }
    };
    (report, Some(run))
}

async fn asked_to_stop(plugin: &Plugin, signal: Option<watch::Receiver<Signal>>) {
    match signal {
        Some(mut signal) => drop(signal.wait_for(|signal| signal.stop).await),
        None => drop(plugin.stopping.clone().wait_for(|stopping| *stopping).await),
    }
}

impl Run {
    pub fn announce(self, shared: &Plugin, verdict: &Verdict) {
        let (plugin, handler, attempt) = (&shared.plan.name, &shared.plan.specs[self.spec].handler.id, self.attempt);
        if !(self.auxiliary && *verdict == Verdict::Done) {
            shared.stats.count_run(handler, verdict);
        }
        let object = self.object.as_ref().map(tracing::field::display);
        let event = match verdict {
            Verdict::Retry { message, after } => {
                tracing::warn!(plugin, handler, object, attempt, retry_in = %after, "failed: {message}");
                Event::warning("HandlerError", format!("{handler} failed, and is retried: {message}"))
            }
            Verdict::Failed(message) => {
                tracing::error!(plugin, handler, object, attempt, "failed for good: {message}");
                Event::warning("HandlerFailed", format!("{handler} failed for good: {message}"))
            }
            Verdict::Stopped(message) if self.faulted => {
                return tracing::warn!(plugin, handler, object, "dropped: {message}");
            }
            Verdict::Done if self.auxiliary => return,
            Verdict::Done => return tracing::debug!(target: RUNS, plugin, handler, object, "done"),
            Verdict::Again => return tracing::debug!(target: RUNS, plugin, handler, object, "asked to run again"),
            Verdict::Stopped(_) => return tracing::debug!(target: RUNS, plugin, handler, object, "stopped"),
        };
        if let Some(object) = self.object {
            _ = shared.emit(object, event);
        }
    }
}
