//! One pass over the objects, for a plan. It drives the real scheduler as the driver does, with three differences: each
//! watch ends with its first list, no timer fires, and a handler runs at most once for an object.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use tokio::{sync::watch, task::JoinSet};
use wopf_contract::{Again, CallError, ObjectRef, Outcome};
use wopf_decisions::{
    Body, Effect, Handover, Key, Lane, Report, Scheduler, TableId, Task,
    plan::{HandlerId, Stage},
};
use wopf_object::WatchEvent;

use super::{
    discovery,
    jobs::{self, Finished},
    permit_wait::PermitWait,
    watches::Watches,
};
use crate::{Findings, Plugin, Topic, account::Permit, call::Signal, clock};

struct Pass<'a> {
    plugin: &'a Arc<Plugin>,
    findings: &'a Findings,
    scheduler: Scheduler,
    watches: Watches,
    listed: BTreeSet<TableId>,
    /// How each handler's one run for an object has ended, without its message.
    ended: BTreeMap<(Key, HandlerId), Outcome>,
    /// Each with the object that it is for.
    jobs: JoinSet<(Finished, Option<ObjectRef>)>,
}

pub async fn run(plugin: &Arc<Plugin>, findings: &Findings) {
    let budget = plugin.account.budget.clone();
    let mut scheduler = Scheduler::new(plugin.plan.clone(), budget, Handover::default(), 0, clock::now());
    let (watches, mut events) = Watches::new(plugin.clone(), &mut scheduler);
    let mut asks = plugin.scheduler.connect();
    let mut pass = Pass {
        plugin,
        findings,
        scheduler,
        watches,
        listed: BTreeSet::new(),
        ended: BTreeMap::new(),
        jobs: JoinSet::new(),
    };
    pass.discover().await;

    let mut worker = PermitWait::new(plugin, Lane::Handlers);
    let mut daemon = PermitWait::new(plugin, Lane::Daemons);
    while pass.goes_on() {
        tokio::select! {
            Some((table, event)) = events.recv() => pass.handle_watch(TableId(table), &event).await,
            Some(Ok((finished, object))) = pass.jobs.join_next() => {
                // What the job has told without waiting belongs to its run.
                while let Ok(ask) = asks.try_recv() {
                    ask(&mut pass.scheduler, clock::now());
                }
                pass.handle_result(finished, object.as_ref());
            }
            Some(ask) = asks.recv() => ask(&mut pass.scheduler, clock::now()),
            permit = worker.next(pass.scheduler.has_work(Lane::Handlers)) => pass.start_job(Lane::Handlers, permit),
            permit = daemon.next(pass.scheduler.has_work(Lane::Daemons)) => pass.start_job(Lane::Daemons, permit),
        }
    }
    if pass.scheduler.stage() < Stage::Run {
        pass.note_gap("the handlers of objects did not run, since the plugin did not finish starting");
    }
}

impl Pass<'_> {
    async fn discover(&mut self) {
        if self.plugin.plan.watched_kinds().iter().any(|kind| kind.is_all()) {
            match discovery::discover(self.plugin).await {
                Ok((kinds, errors)) => {
                    for error in errors {
                        self.note_gap(&format!("some kinds are left out: {error}"));
                    }
                    self.watches.follow(kinds, &mut self.scheduler, clock::now());
                }
                Err(error) => self.note_gap(&format!("the cluster's kinds are not known: {error}")),
            }
        }
        self.scheduler.tables_complete(clock::now());
    }

    /// Carries out what the last input has led to, and says whether more can follow.
    fn goes_on(&mut self) -> bool {
        self.watches.open_more(&mut self.scheduler);
        self.watches.set_busy(self.scheduler.should_pause_list());
        while let Some(effect) = self.scheduler.poll_effect() {
            if let Effect::Notice { object, reason, message } = effect {
                self.plugin.events.warn(object, reason, &message);
            }
        }
        let counts = self.scheduler.counts();
        self.findings.so_far().waiting = counts.queued + counts.queued_daemons + self.jobs.len();
        if self.watches.lacks_room() {
            self.note_gap("there is no room for all watches; plan fewer namespaces at once");
            return false;
        }
        let has_work = [Lane::Handlers, Lane::Daemons].into_iter().any(|lane| self.scheduler.has_work(lane));
        let awaits_lists = self.listed.len() < self.watches.len() && self.scheduler.stage() > Stage::Startup;
        has_work || awaits_lists || !self.jobs.is_empty()
    }

    async fn handle_watch(&mut self, table: TableId, event: &WatchEvent) {
        if self.listed.contains(&table) {
            return;
        }
        self.watches.note(table, event);
        let WatchEvent::Unavailable(why) = event else {
            self.listed.extend(matches!(event, WatchEvent::ListEnded).then_some(table));
            return self.scheduler.handle_watch(table, event, clock::now());
        };
        self.listed.insert(table);
        self.scheduler.empty_table(table, false, clock::now());
        // Before the plugin's own CRD is installed, there are no such objects.
        let Some(kind) = self.watches.kind_of(table) else { return };
        let is_unknown = |error: CallError| error.is(CallError::UNKNOWN_KIND);
        if self.plugin.plan.manifest.crd_of(kind).is_none() || !self.plugin.api.cluster.is_gone(kind).await {
            let is_unserved = self.plugin.api.cluster.resolve(kind).await.is_err_and(is_unknown);
            let advice = if is_unserved { "; apply its CRD first" } else { "" };
            self.note_gap(&format!("cannot list {kind}: {why}{advice}"));
        }
    }

    fn start_job(&mut self, lane: Lane, permit: Permit) {
        let Some(job) = self.scheduler.poll_job(lane, clock::now()) else { return };
        let (object, version) = match &job.task {
            Task::Fetch(object) | Task::Write(object, _) => (Some(object.clone()), None),
            Task::Handle(call) | Task::Query(_, call) => {
                (call.cause.object.clone(), call.body.as_ref().map(Body::version))
            }
        };
        let seen = version.unwrap_or_default();
        if let Task::Handle(call) = &job.task
            && let Some(outcome) = self.ended.get(&(job.ticket.key, call.handler)).cloned()
        {
            self.findings.so_far().unfinished += usize::from(outcome == Outcome::Done);
            self.scheduler.handle_result(job.ticket, Report::Ran { outcome, seen }, clock::now());
            return;
        }
        let plugin = self.plugin.clone();
        self.jobs.spawn(async move {
            // Nothing asks a job to stop. A daemon is ended at its first wait.
            let ((_stop, stopping), (_signal, signal)) = (watch::channel(false), watch::channel(Signal::new(seen)));
            let is_daemon = matches!(&job.task, Task::Handle(call) if call.daemon.is_some());
            (Box::pin(jobs::run(plugin, job, permit, is_daemon.then_some(signal), stopping)).await, object)
        });
    }

    fn handle_result(&mut self, Finished { ticket, mut report, run }: Finished, object: Option<&ObjectRef>) {
        let handler = run.as_ref().map(|run| self.plugin.plan.handler(run.handler));
        let add = |topic, message: &str| {
            self.findings.add(topic, handler.map_or("", |handler| &handler.name), object, message)
        };
        match (run.as_ref().and_then(|run| run.gap.as_deref()), &mut report) {
            (Some(gap), Report::Ran { outcome, .. }) => {
                add(Topic::Incomplete, gap);
                // The other handlers can be followed all the same.
                if self.scheduler.stage() == Stage::Startup {
                    *outcome = Outcome::Done;
                }
            }
            (_, Report::Ran { outcome: Outcome::Retry { message, .. } | Outcome::Failed(message), .. }) => {
                add(Topic::Failure, message)
            }
            (_, Report::Answered(Err(message))) => add(Topic::Failure, message),
            (_, Report::Failed(message)) => {
                add(Topic::Incomplete, &format!("the host cannot read or mark the object: {message}"))
            }
            _ => {}
        }
        if let (Some(handler), Report::Ran { outcome, .. }) = (handler, &report) {
            let mut found = self.findings.so_far();
            found.runs += 1;
            found.unfinished += usize::from(matches!(outcome, Outcome::Again(_)));
            let again = match outcome {
                Outcome::Done => Outcome::Done,
                Outcome::Again(_) => Outcome::Again(Again { due: None, on_change: true }),
                Outcome::Retry { .. } => Outcome::retry(""),
                Outcome::Failed(_) => Outcome::Failed(String::new()),
            };
            self.ended.insert((ticket.key, handler.id), again);
        }
        self.scheduler.handle_result(ticket, report, clock::now());
    }

    fn note_gap(&self, why: &str) {
        self.findings.add(Topic::Incomplete, "", None, why);
    }
}
