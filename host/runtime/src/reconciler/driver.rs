//! The task that owns one plugin's scheduler: it feeds it, and carries out what it decides.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
    time::{Instant, sleep, sleep_until, timeout},
};
use wopf_cluster::Tagged;
use wopf_decisions::{Body, DaemonId, Effect, Handover, Job, Lane, Scheduler, ShardSet, TableId, Task, plan::Stage};
use wopf_object::{WatchEvent, lock};

use super::{
    discovery::{self, Discovered},
    jobs::{self, Finished},
    permit_wait::PermitWait,
    watches::Watches,
};
use crate::{Grant, Plugin, Readiness, account::Permit, call::Signal, clock, plugin::Ask};

/// tokio's timers do not reach as far as the scheduler's.
const LONGEST_SLEEP: Duration = Duration::from_secs(3600);
/// How often watches that did not fit the account are tried again.
const RETRY_WATCHES: Duration = Duration::from_secs(1);
const FLUSH_EVENTS: Duration = Duration::from_secs(2);
/// A stop takes one grace period each for the guests, for writing their results, and for cleanup.
const GRACE_PERIODS: u32 = 3;

pub struct Driver {
    plugin: Arc<Plugin>,
    scheduler: Scheduler,
    watches: Watches,
    /// The signal of each live daemon.
    daemons: BTreeMap<DaemonId, watch::Sender<Signal>>,

    // The inputs.
    events: mpsc::Receiver<Tagged>,
    /// Those of the watches that were renewed when the last shards came.
    renewed_events: Option<mpsc::Receiver<Tagged>>,
    grant: Option<Grant>,
    asks: mpsc::UnboundedReceiver<Ask>,
    jobs: JoinSet<Finished>,
    stopping: watch::Receiver<bool>,
}

impl Driver {
    pub fn new(
        plugin: Arc<Plugin>,
        handover: Handover,
        mut grant: Option<Grant>,
        stopping: watch::Receiver<bool>,
    ) -> Self {
        plugin.health.reset();
        plugin.stats.reset_gauges();
        let budget = plugin.account.budget.clone();
        let mut scheduler = Scheduler::new(plugin.plan.clone(), budget, handover, fastrand::u64(..), clock::now());
        if let Some(grant) = &mut grant {
            scheduler.hold(grant.take().unwrap_or_default(), clock::now());
        }
        let (watches, events) = Watches::new(plugin.clone(), &mut scheduler);
        let asks = plugin.scheduler.connect();
        Self {
            plugin,
            scheduler,
            watches,
            daemons: BTreeMap::new(),
            events,
            renewed_events: None,
            grant,
            asks,
            jobs: JoinSet::new(),
            stopping,
        }
    }

    /// Returns when the plugin has stopped.
    pub async fn run(mut self) -> Handover {
        let (found, discovered) = mpsc::channel(1);
        let mut discovery = JoinSet::new();
        if self.plugin.plan.watched_kinds().iter().any(|kind| kind.is_all()) {
            discovery.spawn(discovery::follow_kinds(self.plugin.clone(), found));
        } else {
            self.scheduler.tables_complete(clock::now());
        }
        self.watches.open_more(&mut self.scheduler);
        self.publish();
        self.drive(discovered).await;

        drop(self.asks);
        self.jobs.shutdown().await;
        drop(self.grant);
        discovery.shutdown().await;
        _ = timeout(FLUSH_EVENTS, self.plugin.events.flush()).await;
        self.scheduler.into_handover()
    }

    /// Each turn of the loop gives the scheduler one input, or takes one job from it.
    async fn drive(&mut self, mut discovered: mpsc::Receiver<Discovered>) {
        let mut worker = PermitWait::new(&self.plugin, Lane::Handlers);
        let mut daemon = PermitWait::new(&self.plugin, Lane::Daemons);
        let mut stop_deadline = None;
        while self.scheduler.stage() != Stage::Stopped {
            let timer = self.scheduler.poll_timeout(clock::now());
            let timer = timer.map(|millis| Duration::from_millis(millis).min(LONGEST_SLEEP));
            let is_running = stop_deadline.is_none();
            tokio::select! {
                Some((table, event)) = self.events.recv(), if is_running => {
                    if !self.watches.is_renewed(TableId(table)) {
                        self.handle_watch(TableId(table), &event);
                    }
                }
                Some((table, event)) = async { self.renewed_events.as_mut()?.recv().await }, if is_running => {
                    self.handle_watch(TableId(table), &event);
                }
                Some(shards) = async { Some(self.grant.as_mut()?.changed().await) } => match shards {
                    Some(shards) => self.hold(shards, is_running),
                    None => return tracing::warn!(plugin = self.plugin.name(), "its hold has lapsed, so its calls are ended"),
                },
                Some(Ok(finished)) = self.jobs.join_next() => self.handle_result(finished),
                () = async { sleep(timer.unwrap_or_default()).await }, if timer.is_some() => {
                    self.scheduler.handle_timeout(clock::now());
                }
                Some(ask) = self.asks.recv() => {
                    ask(&mut self.scheduler, clock::now());
                    self.answer_asks();
                }
                Some(kinds) = discovered.recv(), if is_running => {
                    self.watches.follow(kinds, &mut self.scheduler, clock::now());
                }
                permit = worker.next(self.scheduler.has_work(Lane::Handlers)) => self.start_job(Lane::Handlers, permit),
                permit = daemon.next(self.scheduler.has_work(Lane::Daemons)) => self.start_job(Lane::Daemons, permit),
                () = async { sleep(RETRY_WATCHES).await }, if self.watches.lacks_room() => {}
                _ = self.stopping.changed(), if is_running => stop_deadline = Some(self.begin_stop()),
                () = async { sleep_until(stop_deadline.unwrap_or_else(Instant::now)).await }, if !is_running => {
                    let plugin = self.plugin.name();
                    return tracing::warn!(plugin, "stopping with work unfinished; it is done again at the next start");
                }
            }
            self.watches.open_more(&mut self.scheduler);
            self.carry_out_effects();
            self.publish();
        }
    }

    fn handle_watch(&mut self, table: TableId, event: &WatchEvent) {
        if self.watches.is_retired(table) {
            return;
        }
        self.plugin.account.estimate.note_object(event.object().map_or(0, |object| object.text.len()));
        self.scheduler.handle_watch(table, event, clock::now());
        // Whoever sees the new version in the metrics also sees the work that came of it.
        *lock(&self.plugin.stats.counts) = self.scheduler.counts();
        self.watches.note(table, event);
    }

    fn hold(&mut self, shards: ShardSet, is_running: bool) {
        // A plugin that is stopping takes on no more.
        let shards = if is_running { shards } else { shards.intersection(self.scheduler.shards_in_use()) };
        if self.scheduler.hold(shards, clock::now()) && is_running {
            self.renewed_events = Some(self.watches.renew(&mut self.scheduler));
        }
    }

    /// Answers those that wait now.
    fn answer_asks(&mut self) {
        for _ in 0..self.asks.len() {
            if let Ok(ask) = self.asks.try_recv() {
                ask(&mut self.scheduler, clock::now());
            }
        }
    }

    fn start_job(&mut self, lane: Lane, permit: Permit) {
        // After a freeze, the clock shows the lapse before the grant does.
        if let Some(grant) = self.grant.as_mut().filter(|_| self.plugin.api.cluster.may_write().is_err()) {
            return grant.lapse();
        }
        let Some(job) = self.scheduler.poll_job(lane, clock::now()) else { return };
        self.plugin.stats.queue_wait.observe(f64::from(job.ticket.waited) / 1000.0);
        if let Task::Handle(call) | Task::Query(_, call) = &job.task {
            self.plugin.account.estimate.note_object(call.input.as_deref().map_or(0, str::len));
        }
        // Effects from before this daemon's start are not meant for it.
        self.carry_out_effects();
        let signal = self.add_daemon(&job);
        let work = Box::pin(jobs::run(self.plugin.clone(), job, permit, signal, self.stopping.clone()));
        let account = self.plugin.account.clone();
        self.jobs.spawn(async move { account.cpu.jobs.run(work).await });
    }

    /// If the job starts a daemon, returns that daemon's signal.
    fn add_daemon(&mut self, job: &Job) -> Option<watch::Receiver<Signal>> {
        let Task::Handle(call) = &job.task else { return None };
        let id = call.daemon?;
        let (sender, receiver) = watch::channel(Signal::new(call.body.as_ref().map(Body::version).unwrap_or_default()));
        self.daemons.insert(id, sender);
        Some(receiver)
    }

    fn handle_result(&mut self, Finished { ticket, report, run }: Finished) {
        // What the job has told without waiting belongs to its run.
        self.answer_asks();
        if let Some(id) = run.as_ref().and_then(|run| run.daemon) {
            self.daemons.remove(&id);
        }
        if let (Some(verdict), Some(run)) = (self.scheduler.handle_result(ticket, report, clock::now()), run) {
            run.announce(&self.plugin, &verdict);
        }
    }

    /// Returns the time by which the plugin must have stopped.
    fn begin_stop(&mut self) -> Instant {
        self.watches.unsubscribe();
        self.events.close();
        self.scheduler.stop(clock::now());
        Instant::now() + GRACE_PERIODS * self.plugin.settings.grace
    }

    fn carry_out_effects(&mut self) {
        while let Some(effect) = self.scheduler.poll_effect() {
            match effect {
                Effect::Stop(id) => self.signal(id, |signal| signal.stop = true),
                Effect::Changed(id, version) => self.signal(id, |signal| signal.version = version),
                Effect::Woken(id) => self.signal(id, |signal| signal.wakes += 1),
                Effect::Notice { object, reason, message } => self.plugin.events.warn(object, reason, &message),
            }
        }
    }

    fn signal(&self, id: DaemonId, change: impl FnOnce(&mut Signal)) {
        if let Some(signal) = self.daemons.get(&id) {
            signal.send_modify(change);
        }
    }

    /// Brings the metrics, the backpressure on lists and the readiness up to date. A ready plugin stays ready.
    fn publish(&self) {
        let (stats, counts) = (&self.plugin.stats, self.scheduler.counts());
        *lock(&stats.counts) = counts;
        if let Some(grant) = &self.grant {
            grant.report(self.scheduler.shards_in_use());
        }
        self.watches.set_busy(self.scheduler.should_pause_list());
        if stats.ready.get() == 0 && self.scheduler.stage() <= Stage::Run {
            let readiness = self.watches.readiness(&self.scheduler);
            if readiness == Readiness::Ready {
                stats.ready.set(1);
                tracing::info!(plugin = self.plugin.name(), objects = counts.records, "ready");
            }
            self.plugin.health.set_readiness(readiness);
        }
    }
}
