//! Tells the metrics, the log and the object's Events how a call ended.

use wopf_contract::{Event, ObjectRef};
use wopf_decisions::{Call, DaemonId, Verdict, plan::HandlerId};

use crate::Plugin;

/// The log target of runs that went well.
pub const RUNS: &str = "wopf::runs";

/// What is kept of a call until the scheduler has given its verdict.
pub struct Run {
    pub daemon: Option<DaemonId>,
    /// The instance was ended by force, or crashed.
    pub faulted: bool,
    /// Why a plan has not followed it to its end.
    pub gap: Option<String>,
    pub trace_id: Option<String>,
    pub handler: HandlerId,
    object: Option<ObjectRef>,
    attempt: u32,
    /// A `when` or mapping function, whose success is not a run of the handler.
    auxiliary: bool,
}

impl Run {
    /// `function` is that of a query.
    pub fn of(plugin: &Plugin, call: &Call, function: Option<&str>) -> Self {
        Self {
            daemon: call.daemon,
            faulted: false,
            gap: None,
            trace_id: None,
            handler: call.handler,
            object: call.cause.object.clone(),
            attempt: call.cause.attempt,
            auxiliary: function.is_some_and(|function| function != plugin.plan.handler(call.handler).name),
        }
    }

    pub fn announce(self, of: &Plugin, verdict: &Verdict) {
        if self.auxiliary && *verdict == Verdict::Done {
            return;
        }
        let (plugin, handler, attempt) = (of.name(), &of.plan.handler(self.handler).name, self.attempt);
        of.stats.count_run(handler, verdict);
        let object = self.object.as_ref().map(tracing::field::display);
        let trace_id = self.trace_id.as_deref();
        let event = match verdict {
            Verdict::Retry { message, after } => {
                if of.log.may_report() {
                    tracing::warn!(plugin, handler, object, trace_id, attempt, retry_in = %after, "failed: {message}");
                }
                Event::warning("HandlerError", format!("{handler} failed, and is retried: {message}"))
            }
            Verdict::Failed(message) => {
                if of.log.may_report() {
                    tracing::error!(plugin, handler, object, trace_id, attempt, "failed for good: {message}");
                }
                Event::warning("HandlerFailed", format!("{handler} failed for good: {message}"))
            }
            Verdict::Stopped(message) if self.faulted && of.log.may_report() => {
                return tracing::warn!(plugin, handler, object, trace_id, "dropped: {message}");
            }
            Verdict::Done => return tracing::debug!(target: RUNS, plugin, handler, object, trace_id, "done"),
            Verdict::Again => {
                return tracing::debug!(target: RUNS, plugin, handler, object, trace_id, "asked to run again");
            }
            Verdict::Stopped(_) => return tracing::debug!(target: RUNS, plugin, handler, object, trace_id, "stopped"),
        };
        if let Some(object) = self.object {
            _ = of.events.emit(object, event);
        }
    }
}
