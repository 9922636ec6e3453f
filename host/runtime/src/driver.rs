//! The task that owns one plugin's scheduler: it feeds it, and carries out what it decides.

use std::{collections::BTreeMap, pin::Pin, sync::Arc, time::Duration};

use tokio::{
    sync::{mpsc, oneshot, watch},
    task::JoinSet,
    time::{Instant, sleep, sleep_until, timeout},
};
use wopf_decisions::{
    Seen,
    plan::Stage,
    scheduler::{DaemonId, Effect, Handover, Lane, Scheduler, TableId, Task},
};

use crate::{
    Deployment, Loaded, Readiness, Running, Runtime,
    admission::{Admission, Admitted},
    clock,
    http::Outbound,
    jobs::{self, Finished},
    metrics::Stats,
    plugin::{Ask, Plugin, lock},
    session::Signal,
    watches::{self, Discovered, Watches},
};

/// Each job has at most one question open, so this only saves them some waiting.
const ASKS: usize = 64;
/// tokio's timers do not reach as far as the scheduler's.
const LONGEST_SLEEP: Duration = Duration::from_secs(3600);
const FLUSH_EVENTS: Duration = Duration::from_secs(2);

pub fn start(
    runtime: &Runtime,
    Loaded { module, plan, config }: Loaded,
    deployment: Deployment,
    handover: Handover,
) -> Running {
    let admission = Admission::new(&runtime.shares, &deployment.settings);
    let (stop, stopping) = watch::channel(false);
    let (asks, asked) = mpsc::channel(ASKS);
    let plugin = Arc::new(Plugin {
        cluster: deployment.cluster.clone(),
        health: Default::default(),
        settings: deployment.settings,
        daemon_bytes: Default::default(),
        http: Arc::new(Outbound::new(&plan.name, deployment.allowed_hosts, deployment.cluster.clone())),
        stats: Arc::new(Stats::new(&plan, admission.clone())),
        plan: plan.clone(),
        module,
        config,
        api: Default::default(),
        events: Default::default(),
        log_rate: Default::default(),
        asks,
        stopping,
    });
    runtime.register(&plugin);
    let mut scheduler = Scheduler::new(plan.clone(), runtime.bodies.for_plugin(), fastrand::u64(..), clock::now());
    scheduler.inherit(handover);
    let (watches, seen) = Watches::new(&plugin, deployment.namespaces, &mut scheduler);
    let (name, health, stats) = (plan.name.clone(), plugin.health.subscribe(), plugin.stats.clone());
    let driver = Driver { plugin, scheduler, watches, admission, jobs: JoinSet::new(), daemons: BTreeMap::new() };
    Running { name, health, stats, stop, driver: tokio::spawn(driver.run(seen, asked)) }
}

struct Driver {
    plugin: Arc<Plugin>,
    scheduler: Scheduler,
    watches: Watches,
    admission: Arc<Admission>,
    jobs: JoinSet<Finished>,
    daemons: BTreeMap<DaemonId, watch::Sender<Signal>>,
}

/// A wait for an instance. It is kept across turns of the loop, so that it keeps its place in line.
struct Admitting {
    lane: Lane,
    wait: Option<Pin<Box<dyn Future<Output = Admitted> + Send>>>,
}

impl Admitting {
    async fn next(&mut self, admission: &Arc<Admission>, has_work: bool) -> (Lane, Admitted) {
        if !has_work {
            self.wait = None;
            return std::future::pending().await;
        }
        let admitted = self.wait.get_or_insert_with(|| Box::pin(admission.clone().admit(self.lane))).await;
        self.wait = None;
        (self.lane, admitted)
    }
}

impl Driver {
    async fn run(mut self, seen: mpsc::Receiver<(TableId, Seen)>, asked: mpsc::Receiver<Ask>) -> Handover {
        let plugin = self.plugin.clone();
        let mut helpers = JoinSet::new();
        helpers.spawn(plugin.clone().sweep_limiter());
        let (found, discovered) = mpsc::channel(1);
        if plugin.plan.watched_kinds().iter().any(|kind| kind.is_all()) {
            helpers.spawn(watches::discover(plugin.clone(), self.watches.is_confined(), found));
        } else {
            self.scheduler.tables_complete(clock::now());
        }
        let (last_call, last_called) = oneshot::channel();
        let mut events = JoinSet::new();
        events.spawn(plugin.clone().send_events(last_called));

        self.publish();
        self.drive(seen, asked, discovered).await;
        self.jobs.shutdown().await;
        drop(last_call);
        _ = timeout(FLUSH_EVENTS, events.join_next()).await;
        tokio::join!(events.shutdown(), helpers.shutdown());
        self.scheduler.into_handover()
    }

    async fn drive(
        &mut self,
        mut seen: mpsc::Receiver<(TableId, Seen)>,
        mut asked: mpsc::Receiver<Ask>,
        mut discovered: mpsc::Receiver<Discovered>,
    ) {
        let [mut workers, mut daemons] = [Lane::Handlers, Lane::Daemons].map(|lane| Admitting { lane, wait: None });
        let mut stopping = self.plugin.stopping.clone();
        let mut deadline = None;
        while self.scheduler.stage() != Stage::Stopped {
            let tick = self
                .scheduler
                .poll_timeout(clock::now())
                .map(|millis| Duration::from_millis(millis).min(LONGEST_SLEEP));
            let running = deadline.is_none();
            tokio::select! {
                Some(Ok(finished)) = self.jobs.join_next() => self.finish(finished),
                Some(ask) = asked.recv() => ask(&mut self.scheduler, clock::now()),
                Some((table, seen)) = seen.recv(), if running => self.observe(table, &seen),
                Some(kinds) = discovered.recv(), if running => self.watches.update(kinds, &mut self.scheduler, clock::now()),
                (lane, admitted) = workers.next(&self.admission, self.scheduler.has_work(Lane::Handlers)) => self.start(lane, admitted),
                (lane, admitted) = daemons.next(&self.admission, self.scheduler.has_work(Lane::Daemons)) => self.start(lane, admitted),
                () = async { sleep(tick.unwrap_or_default()).await }, if tick.is_some() => self.scheduler.handle_timeout(clock::now()),
                _ = stopping.changed(), if running => {
                    self.watches.unsubscribe();
                    seen.close();
                    self.scheduler.stop(clock::now());
                    // One grace period each for the guests, for writing their results, and for cleanup.
                    deadline = Some(Instant::now() + 3 * self.plugin.settings.grace);
                }
                () = async { sleep_until(deadline.unwrap_or_else(Instant::now)).await }, if !running => {
                    return tracing::warn!(plugin = self.plugin.plan.name, "stopping with work unfinished; it is done again at the next start");
                }
            }
            self.carry_out_effects();
            self.publish();
        }
    }

    fn observe(&mut self, table: TableId, seen: &Seen) {
        if self.watches.is_retired(table) {
            return;
        }
        self.scheduler.handle_watch(table, seen, clock::now());
        // Whoever sees the new version in the metrics also sees the work that came of it.
        *lock(&self.plugin.stats.counts) = self.scheduler.counts();
        self.watches.note(table, seen);
    }

    fn start(&mut self, lane: Lane, admitted: Admitted) {
        let Some(job) = self.scheduler.poll_job(lane, clock::now()) else { return };
        self.plugin.stats.queue_wait.observe(f64::from(job.ticket.waited) / 1000.0);
        // Effects from before this daemon's start are not meant for it.
        self.carry_out_effects();
        let signal = match &job.task {
            Task::Handle(call) => call.daemon.map(|id| {
                let (sender, receiver) =
                    watch::channel(Signal::new(call.body.as_ref().map(|body| body.version()).unwrap_or_default()));
                self.daemons.insert(id, sender);
                receiver
            }),
            _ => None,
        };
        self.jobs.spawn(jobs::run(self.plugin.clone(), job, admitted, signal));
    }

    fn finish(&mut self, Finished { ticket, report, run }: Finished) {
        if let Some(id) = run.as_ref().and_then(|run| run.daemon) {
            self.daemons.remove(&id);
        }
        if let (Some(verdict), Some(run)) = (self.scheduler.handle_result(ticket, report, clock::now()), run) {
            run.announce(&self.plugin, &verdict);
        }
    }

    fn carry_out_effects(&mut self) {
        while let Some(effect) = self.scheduler.poll_effect() {
            let signal = |id, change: &dyn Fn(&mut Signal)| {
                self.daemons.get(&id).into_iter().for_each(|daemon| daemon.send_modify(change))
            };
            match effect {
                Effect::Stop(id) => signal(id, &|signal| signal.stop = true),
                Effect::Changed(id, version) => signal(id, &|signal| signal.version = version),
                Effect::Nudged(id) => signal(id, &|signal| signal.nudges += 1),
                Effect::Notice { object, reason, message } => self.plugin.notice(object, reason, &message),
            }
        }
    }

    fn publish(&self) {
        let (stats, counts) = (&self.plugin.stats, self.scheduler.counts());
        *lock(&stats.counts) = counts;
        self.watches.set_busy(self.scheduler.has_enough_to_do());
        if stats.ready.get() == 0 && self.scheduler.stage() <= Stage::Run {
            let readiness = self.watches.readiness(&self.scheduler);
            if readiness == Readiness::Ready {
                stats.ready.set(1);
                tracing::info!(plugin = self.plugin.plan.name, objects = counts.records, "ready");
            }
            self.plugin
                .health
                .send_if_modified(|health| std::mem::replace(&mut health.readiness, readiness.clone()) != readiness);
        }
    }
}
