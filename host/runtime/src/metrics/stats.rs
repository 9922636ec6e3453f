//! What the host counts for one plugin.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use prometheus_client::metrics::{counter::Counter, gauge::Gauge, histogram::Histogram};
use wopf_contract::{CallError, Verb};
use wopf_decisions::{Counts, Verdict, plan::Plan};
use wopf_object::lock;

use super::{
    families::{Sink, Value},
    own::Own,
    reviews::Reviews,
    watches::Watches,
};
use crate::account::Account;

const OUTCOMES: [&str; 5] = ["done", "again", "retry", "failed", "stopped"];
const SECONDS: [f64; 10] = [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0, 60.0, 600.0, 3600.0];
/// Answers that a handler expects, and that say nothing of the server's health or the plugin's rights.
const ORDINARY: [&str; 3] = [CallError::NOT_FOUND, CallError::ALREADY_EXISTS, CallError::CONFLICT];

pub struct Stats {
    account: Arc<Account>,
    pub ready: Gauge,
    pub instances: Gauge,
    pub growing_daemons: Gauge,
    /// Under one lock, so that a scrape never sees an object between the queue and a worker.
    pub counts: Mutex<Counts>,
    pub watches: Watches,
    pub queue_wait: Histogram,
    pub events_dropped: Counter,
    pub log_lines_dropped: Counter,
    pub writes_slowed: Counter,
    pub own: Own,
    pub reviews: Reviews,
    /// By handler.
    runs: BTreeMap<String, Runs>,
    requests: Mutex<BTreeMap<Verb, Requests>>,
}

struct Runs {
    by_outcome: [Counter; OUTCOMES.len()],
    durations: Histogram,
}

#[derive(Default)]
struct Requests {
    all: u64,
    failed: u64,
}

impl Stats {
    pub fn new(plan: &Plan, account: Arc<Account>) -> Self {
        let ids = plan.handler_names().map(str::to_owned);
        Self {
            account,
            ready: Gauge::default(),
            instances: Gauge::default(),
            growing_daemons: Gauge::default(),
            counts: Mutex::default(),
            watches: Watches::default(),
            queue_wait: Histogram::new(SECONDS),
            events_dropped: Counter::default(),
            log_lines_dropped: Counter::default(),
            writes_slowed: Counter::default(),
            own: Own::default(),
            reviews: Reviews::new(&plan.webhooks),
            runs: ids
                .map(|id| (id, Runs { by_outcome: Default::default(), durations: Histogram::new(SECONDS) }))
                .collect(),
            requests: Mutex::default(),
        }
    }

    /// Resets the gauges that describe a reconciler. The counters go on.
    pub fn reset_gauges(&self) {
        self.ready.set(0);
        self.watches.clear();
        *lock(&self.counts) = Counts::default();
    }

    pub fn count_run(&self, handler: &str, verdict: &Verdict) {
        let outcome = match verdict {
            Verdict::Done => 0,
            Verdict::Again => 1,
            Verdict::Retry { .. } => 2,
            Verdict::Failed(_) => 3,
            Verdict::Stopped(_) => 4,
        };
        if let Some(runs) = self.runs.get(handler) {
            runs.by_outcome[outcome].inc();
        }
    }

    pub fn count_duration(&self, handler: &str, duration: Duration) {
        if let Some(runs) = self.runs.get(handler) {
            runs.durations.observe(duration.as_secs_f64());
        }
    }

    pub fn count_request(&self, verb: Verb) {
        lock(&self.requests).entry(verb).or_default().all += 1;
    }

    pub fn count_error(&self, verb: Verb, error: &CallError) {
        lock(&self.requests).entry(verb).or_default().failed += u64::from(!ORDINARY.contains(&error.reason.as_str()));
    }

    /// Of all handlers together.
    pub fn runs_by_outcome(&self) -> BTreeMap<String, u64> {
        let total = |outcome: usize| self.runs.values().map(|runs| runs.by_outcome[outcome].get()).sum();
        OUTCOMES.iter().enumerate().map(|(outcome, name)| ((*name).to_owned(), total(outcome))).collect()
    }

    pub(super) fn collect(&self, sink: &mut Sink) {
        self.watches.collect(sink);
        let counts = *lock(&self.counts);
        for (name, help, value) in [
            ("wopf_ready", "Whether the first lists are done and handlers run.", self.ready.get() as usize),
            ("wopf_instances", "Live instances.", self.instances.get() as usize),
            (
                "wopf_instance_bytes",
                "Memory charged for live instances, with their arguments and replies.",
                self.account.memory.bytes(),
            ),
            ("wopf_growing_daemons", "Live daemons whose memory keeps growing.", self.growing_daemons.get() as usize),
            ("wopf_objects", "Records.", counts.records),
            ("wopf_failing_objects", "Objects on which the last run or write failed.", counts.failing),
            (
                "wopf_stuck_deletions",
                "Objects that the finalizer holds while their cleanup does not finish.",
                counts.stuck,
            ),
            ("wopf_timers", "Timers.", counts.timers),
            ("wopf_workers", "Handlers, reads and writes in progress, daemons apart.", counts.workers),
            ("wopf_queued_objects", "Objects that wait for a worker.", counts.queued),
            ("wopf_queued_daemons", "Daemons that wait for an instance.", counts.queued_daemons),
            ("wopf_memo_bytes", "Memory in the memo.", counts.memo_bytes),
            ("wopf_index_bytes", "Memory in indexes.", counts.index_bytes),
        ] {
            sink.add(name, help, &[], Value::Gauge(value as f64));
        }
        let count = |count: u64| Value::Counter(count as f64);
        for (name, help, counter) in [
            ("wopf_events_dropped", "Events that were not sent.", &self.events_dropped),
            ("wopf_log_lines_dropped", "Log lines past the rate limit.", &self.log_lines_dropped),
            (
                "wopf_writes_slowed",
                "Writes held back because their object is rewritten, or deleted and made again, without end.",
                &self.writes_slowed,
            ),
        ] {
            sink.add(name, help, &[], count(counter.get()));
        }
        sink.add("wopf_queue_wait_seconds", "From due to started.", &[], Value::Histogram(self.queue_wait.clone()));
        for (handler, Runs { by_outcome, durations }) in &self.runs {
            let handler = ("handler", handler.as_str());
            sink.add(
                "wopf_handler_duration_seconds",
                "Wall time of runs.",
                &[handler],
                Value::Histogram(durations.clone()),
            );
            for (outcome, counter) in OUTCOMES.iter().zip(by_outcome) {
                sink.add(
                    "wopf_handler_runs",
                    "Runs that ended.",
                    &[handler, ("outcome", outcome)],
                    count(counter.get()),
                );
            }
        }
        for (verb, Requests { all, failed }) in lock(&self.requests).iter() {
            let labels = [("verb", &*verb.to_string())];
            sink.add(
                "wopf_api_requests",
                "Requests to the API server, watches and Events apart.",
                &labels,
                count(*all),
            );
            sink.add("wopf_api_errors", "Those that failed, not found and conflicts apart.", &labels, count(*failed));
        }
        self.collect_shared(sink);
    }

    /// The series that a standby has too, if it serves the plugin's webhooks.
    pub(super) fn collect_shared(&self, sink: &mut Sink) {
        self.collect_account(sink);
        self.reviews.collect(sink);
        self.own.collect(sink);
    }

    fn collect_account(&self, sink: &mut Sink) {
        for balance in self.account.statement() {
            for (name, help, value) in [
                ("wopf_account_used", "What the plugin holds of a resource.", balance.used),
                ("wopf_account_reserve", "What no other plugin can take from it.", balance.reserve),
                ("wopf_account_available", "How much more it could have now.", balance.available),
                ("wopf_account_waiting", "Starts, calls and watches that wait for more.", balance.waiting),
            ] {
                sink.add(name, help, &[("resource", &balance.resource)], Value::Gauge(value as f64));
            }
        }
        let busy = Value::Counter(self.account.cpu.busy().as_secs_f64());
        sink.add("wopf_busy_seconds", "Time for which the plugin's calls and scheduler held a thread.", &[], busy);
    }
}
