//! The life of one WasmOperator in this host: prepare what its spec asks for, run that while the host is active, and
//! report. A slow pull or a plugin that is slow to stop holds up no other operator.

use std::{
    pin::Pin,
    sync::Arc,
    time::{Duration, SystemTime},
};

use tokio::{
    sync::watch,
    task::JoinHandle,
    time::{Instant, sleep_until},
};
use wopf_cluster::Role;
use wopf_contract::{Condition, Event};
use wopf_object::{Object, guard_is_off, lock};
use wopf_runtime::{Health, Readiness, Seat, Spread, Tally, Trouble};
use wopf_webhooks::Scope;

use super::{
    first_loads::FirstLoad,
    prepare::{MODULE_UNAVAILABLE, Prepared, Preparer, Refusal, SERVER_UNAVAILABLE, refusal, spec_of},
    resource::Status,
    spread, status,
};
use crate::{Replica, replica::RUNNING, supervisor::Supervisor};

/// For the counts in the status, and for a file:// module that was replaced.
const PERIOD: Duration = Duration::from_secs(30);
/// The same after shards have moved, when their objects have usually been listed.
const AFTER_MOVE: Duration = Duration::from_secs(3);
/// The backoff after a refusal.
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(120);
const STATUS_RETRY: Duration = Duration::from_secs(2);

/// What the controller tells a task.
pub struct Order {
    pub operator: Arc<Object>,
    /// Counts changes to the Secrets and the ServiceAccount that it may use.
    pub input_changes: u64,
    /// It was deleted.
    pub is_retired: bool,
}

/// When these differ from those of the last try, the operator is prepared again.
#[derive(Clone, Copy, PartialEq)]
struct Inputs {
    generation: Option<i64>,
    input_changes: u64,
    file_stamp: Option<(u64, SystemTime)>,
}

/// How far the latest inputs have come.
enum Preparation {
    /// They are prepared, or need not be.
    Done,
    /// `last_delay` is the backoff that led to this try, if it is not the first for these inputs.
    Running {
        outcome: Pin<Box<dyn Future<Output = Outcome> + Send>>,
        last_delay: Option<Duration>,
    },
    Refused {
        retry_at: Instant,
        delay: Duration,
    },
}

enum Outcome {
    Prepared(Prepared),
    /// The version before keeps running.
    Refused(Refusal),
    /// The version before has lost its ServiceAccount, and must stop.
    Revoked(Refusal),
    /// This host had no version before, and has prepared the last good one of the status.
    Restored(Prepared, Refusal),
    /// The last good version of the status, if it loads, for a newer one whose startup failed for this reason.
    FallBack(Option<Prepared>, String),
}

struct Task {
    replica: Replica,
    preparer: Arc<Preparer>,
    operator: Arc<Object>,
    tried: Option<Inputs>,
    preparation: Preparation,
    /// Why the latest spec does not run.
    refusal: Option<Refusal>,
    /// The version to run.
    wanted: Option<Prepared>,
    /// The last version that became ready. It runs again if the startup handlers of a newer one fail.
    last_good: Option<Prepared>,
    /// Whether the status's last good version was tried since the wanted one was prepared.
    has_tried_recorded: bool,
    /// While no version is wanted, the one that goes on converting.
    converting: Option<Prepared>,
    first_load: Option<Arc<FirstLoad>>,
    supervisor: Supervisor,
    /// That of the version that runs.
    health: Option<watch::Receiver<Health>>,
    /// The counts for the status, which are taken only now and then.
    counts: Status,
    next_count: Instant,
    /// The number of shards at the last count.
    counted_shards: usize,
}

/// Ends when the operator is retired or the sender is dropped, once its plugin has stopped.
pub async fn run(
    replica: Replica,
    preparer: Arc<Preparer>,
    mut orders: watch::Receiver<Order>,
    predecessor: Option<JoinHandle<()>>,
    first_load: Option<Arc<FirstLoad>>,
) {
    if let Some(predecessor) = predecessor {
        _ = predecessor.await;
    }
    let mut role = replica.role.clone();
    let mut task = Task::new(replica, preparer, orders.borrow().operator.clone(), first_load);
    while orders.has_changed().is_ok() && !orders.borrow().is_retired {
        task.prepare_if_needed(&orders.borrow_and_update());
        let current_role = role.borrow_and_update().clone();
        task.fall_back_if_needed().await;
        task.serve_webhooks();
        task.switch(&current_role).await;
        task.count_if_due();
        task.tell_other_replicas();
        let mut wake = task.next_wake();
        let webhook_problem = task.webhook_problem();
        if matches!(current_role, Role::Active(_)) {
            // The status write may hang, and a lost Lease must not wait for it.
            tokio::select! {
                is_written = task.report(webhook_problem.as_deref()) => if !is_written {
                    wake = wake.min(Instant::now() + STATUS_RETRY);
                },
                Ok(()) = role.changed() => continue,
            }
        }
        tokio::select! {
            _ = orders.changed() => {}
            Ok(()) = role.changed() => {}
            Some(()) = async { task.health.as_mut()?.changed().await.ok() } => task.next_count = Instant::now(),
            Some(()) = async {
                task.replica.webhooks.as_ref()?.problem_changed(&task.operator.meta.name, webhook_problem.as_ref()).await;
                Some(())
            } => {}
            () = task.supervisor.changed() => {}
            outcome = task.preparation.outcome() => task.take_outcome(outcome).await,
            () = sleep_until(wake) => {}
        }
    }
    task.supervisor.stop().await;
    lock(&task.replica.operator_reasons).remove(&task.operator.meta.name);
    if orders.borrow().is_retired {
        task.warn_of_finalizers().await;
        task.withdraw_webhooks().await;
    }
}

impl Preparation {
    /// Never returns unless a preparation is running.
    async fn outcome(&mut self) -> Outcome {
        match self {
            Self::Running { outcome, .. } => outcome.await,
            Self::Done | Self::Refused { .. } => std::future::pending().await,
        }
    }
}

impl Task {
    fn new(
        replica: Replica,
        preparer: Arc<Preparer>,
        operator: Arc<Object>,
        first_load: Option<Arc<FirstLoad>>,
    ) -> Self {
        Self {
            supervisor: Supervisor::new(&replica),
            replica,
            preparer,
            operator,
            tried: None,
            preparation: Preparation::Done,
            refusal: None,
            wanted: None,
            last_good: None,
            has_tried_recorded: false,
            converting: None,
            first_load,
            health: None,
            counts: Status::default(),
            next_count: Instant::now(),
            counted_shards: 0,
        }
    }

    /// Begins to prepare if the inputs have changed, or if a refusal's backoff is over.
    fn prepare_if_needed(&mut self, order: &Order) {
        self.operator = order.operator.clone();
        let inputs = Inputs {
            generation: self.operator.meta.generation,
            input_changes: order.input_changes,
            file_stamp: self.preparer.file_stamp(&self.operator),
        };
        let last_delay = match self.preparation {
            _ if self.tried != Some(inputs) => None,
            Preparation::Refused { retry_at, delay } if retry_at <= Instant::now() => Some(delay),
            _ => return,
        };
        self.tried = Some(inputs);
        if self.is_suspended() {
            self.preparation = Preparation::Done;
            self.refusal = None;
            self.forget_versions();
            // Only the module can tell whether it converts.
            if self.replica.webhooks.is_none() {
                return;
            }
        }
        let current = self.wanted.clone().or_else(|| self.converting.clone());
        let outcome = Box::pin(prepare(self.preparer.clone(), self.operator.clone(), current));
        self.preparation = Preparation::Running { outcome, last_delay };
    }

    async fn take_outcome(&mut self, outcome: Outcome) {
        let refusal = match outcome {
            Outcome::Prepared(prepared) => {
                self.preparation = Preparation::Done;
                self.refusal = None;
                self.converting = None;
                self.has_tried_recorded = false;
                self.wanted = Some(prepared);
                if self.is_suspended() {
                    self.forget_versions();
                }
                self.serve_webhooks();
                self.first_load = None;
                return;
            }
            Outcome::FallBack(recorded, why) => {
                self.preparation = Preparation::Done;
                if let Some(good) = recorded.filter(|good| self.differs_from_wanted(good)) {
                    self.wanted = Some(good);
                    self.refuse(refusal("StartupFailed")(why)).await;
                }
                return;
            }
            Outcome::Restored(good, refusal) => {
                self.wanted = Some(good);
                self.serve_webhooks();
                self.first_load = None;
                refusal
            }
            Outcome::Refused(refusal) => refusal,
            Outcome::Revoked(refusal) => {
                self.forget_versions();
                refusal
            }
        };
        let delay = match self.preparation {
            Preparation::Running { last_delay: Some(last), .. } => (2 * last).min(LONGEST_RETRY),
            _ => FIRST_RETRY,
        };
        self.preparation = Preparation::Refused { retry_at: Instant::now() + delay, delay };
        // Only what another replica runs is lost when a rollout goes on without it.
        let runs_elsewhere = Status::of(&self.operator).digest.is_some();
        let is_awaited = runs_elsewhere && [MODULE_UNAVAILABLE, SERVER_UNAVAILABLE].contains(&refusal.reason);
        self.first_load.take_if(|_| !is_awaited);
        if !self.is_suspended() {
            self.refuse(refusal).await;
        }
    }

    fn is_suspended(&self) -> bool {
        is_suspended(&self.operator)
    }

    fn differs_from_wanted(&self, version: &Prepared) -> bool {
        self.wanted.as_ref().is_none_or(|wanted| wanted.fingerprint != version.fingerprint)
    }

    fn forget_versions(&mut self) {
        if let Some(last) = self.wanted.take() {
            self.converting = Some(last).filter(|last| !last.plugin.plan.webhooks.converted_crds.is_empty());
        }
        self.last_good = None;
    }

    /// A new version answers reviews at once, while the handlers of the old one are still stopping.
    fn serve_webhooks(&self) {
        let wanted = self.wanted.as_ref().map(|version| (&version.plugin, Scope::All));
        let converting = self.converting.as_ref().map(|version| (&version.plugin, Scope::ConversionOnly));
        if let Some(webhooks) = &self.replica.webhooks {
            webhooks.serve(&self.operator.meta.name, wanted.or(converting));
        }
    }

    fn webhook_problem(&self) -> Option<String> {
        self.replica.webhooks.as_ref()?.problem_of(&self.operator.meta.name)
    }

    async fn withdraw_webhooks(&mut self) {
        let last = self.wanted.take().or(self.converting.take());
        self.serve_webhooks();
        if last.is_some_and(|last| !last.plugin.plan.webhooks.is_empty()) {
            let message = format!(
                "the API server still calls its webhooks, which nothing answers now; `wopf release {}` removes them",
                self.operator.meta.name
            );
            self.announce(Event::warning("WebhooksRemain", message)).await;
        }
    }

    async fn refuse(&mut self, refusal: Refusal) {
        if self.refusal.replace(refusal.clone()).is_none_or(|before| before != refusal) {
            self.announce(Event::warning(refusal.reason, refusal.message)).await;
        }
    }

    /// Notes that the wanted version is good once it is ready, and goes back to the last good one if it fails to start.
    async fn fall_back_if_needed(&mut self) {
        let (Some(wanted), Some(running)) = (&self.wanted, self.supervisor.reconciler()) else { return };
        if !Arc::ptr_eq(&wanted.plugin, running.plugin()) {
            return;
        }
        let has_other_good = self.last_good.as_ref().is_some_and(|good| self.differs_from_wanted(good));
        let readiness = wanted.plugin.health().borrow().readiness.clone();
        match readiness {
            Readiness::Ready => self.last_good = self.wanted.clone(),
            Readiness::StartFailed(why) if has_other_good => {
                self.wanted = self.last_good.take();
                self.refuse(refusal("StartupFailed")(why)).await;
            }
            Readiness::StartFailed(why)
                if !self.has_tried_recorded && matches!(self.preparation, Preparation::Done) =>
            {
                self.has_tried_recorded = true;
                let (preparer, operator) = (self.preparer.clone(), self.operator.clone());
                let outcome = Box::pin(async move { Outcome::FallBack(preparer.restore(&operator).await, why) });
                self.preparation = Preparation::Running { outcome, last_delay: None };
            }
            Readiness::StartFailed(_) | Readiness::Waiting(_) => {}
        }
    }

    /// Brings what runs in line with what is wanted.
    async fn switch(&mut self, role: &Role) {
        // A watch may need the plugin's own conversion.
        let converts =
            self.wanted.as_ref().is_some_and(|wanted| !wanted.plugin.plan.webhooks.converted_crds.is_empty());
        if let Some(webhooks) = self.replica.webhooks.as_ref().filter(|_| converts && self.health.is_none()) {
            webhooks.published().await;
        }
        let spec = spec_of(&self.operator).ok().filter(|spec| !spec.suspend);
        let shards = spec.and_then(|spec| spec.shard_count().ok()?);
        self.supervisor.shards_of_spec = shards.map(|count| (self.operator.meta.name.clone(), count));
        self.supervisor.is_behind = self.is_behind();
        if !self.supervisor.follow(self.wanted.as_ref().map(|wanted| &wanted.plugin), role).await {
            return;
        }
        self.next_count = Instant::now();
        self.health = self.supervisor.reconciler().map(|running| running.plugin().health());
        if let (Some(started), Some(_)) = (&self.wanted, &self.health) {
            let event = Event::normal("Started", format!("started the module {}", started.digest));
            self.announce(event).await;
        }
    }

    fn is_behind(&self) -> bool {
        let (Some(own), Some(Ok(Some(spread)))) = (&self.wanted, self.spread()) else { return false };
        self.refusal.is_some() && spread.sound_versions.iter().any(|version| version != own.short_fingerprint())
    }

    fn count_if_due(&mut self) {
        let shards = self.supervisor.seat().map_or(0, Seat::held);
        let has_moved = std::mem::replace(&mut self.counted_shards, shards) != shards;
        if self.next_count > Instant::now() && !has_moved {
            return;
        }
        self.next_count = Instant::now() + if has_moved { AFTER_MOVE } else { PERIOD };
        self.counts = Status::default();
        if let Some(running) = self.supervisor.reconciler() {
            let counts = running.counts();
            self.counts.objects = counts.records as i64;
            self.counts.failing = counts.failing as i64;
            self.counts.timers = counts.timers as i64;
            self.counts.instances = running.live_instances() as i64;
        }
    }

    fn tell_other_replicas(&self) {
        let Some(seat) = self.supervisor.seat() else { return };
        seat.set_tally(self.wanted.as_ref().filter(|wanted| wanted.plugin.shards.is_some()).map(|version| {
            let mut idle = Health::default();
            // Until it holds a shard, nothing is known against it.
            if seat.held() == 0 {
                idle.readiness = Readiness::Ready;
            }
            let health = self.health.as_ref().map_or(idle, |health| health.borrow().clone());
            let ready = status::ready(self.refusal.as_ref(), Some(&health), None);
            let Status { objects, failing, timers, instances, .. } = self.counts;
            Tally {
                version: version.short_fingerprint().to_owned(),
                counts: [objects, failing, timers, instances].map(|count| count as usize),
                trouble: (ready.reason != RUNNING).then(|| Trouble::new(&ready.reason, &ready.message)),
            }
        }));
    }

    /// `None` unless the wanted version has shards, or there is none and the spec has.
    fn spread(&self) -> Option<Result<Option<Spread>, String>> {
        let of_spec = self.supervisor.shards_of_spec.as_ref().map(|(_, count)| *count);
        self.wanted.as_ref().map_or(of_spec, |wanted| wanted.plugin.shards)?;
        self.supervisor.seat().map(Seat::spread)
    }

    /// `has_holders` says that some replica holds shards of it.
    fn ready(&self, has_holders: bool, webhook_problem: Option<&str>) -> Condition {
        let mut health = self.health.as_ref().map(|health| health.borrow().clone());
        if let Some(Refusal { reason, message }) =
            self.refusal.as_ref().filter(|_| self.is_behind() || (self.wanted.is_none() && has_holders))
        {
            let message = format!("on the leader: {message}; other replicas hold its shards");
            return status::ready(Some(&Refusal { reason, message }), None, None);
        }
        if let Some((spread, version)) = self.spread().zip(self.wanted.as_ref()) {
            if self.refusal.is_none() && webhook_problem.is_none() {
                return spread::ready(&spread, version.short_fingerprint());
            }
            // It runs, although perhaps not here.
            health.get_or_insert_default();
        }
        if let Some(why) = self.supervisor.held_up_by() {
            health.insert(Health::default()).readiness = Readiness::Waiting(why.to_owned());
        }
        status::ready(self.refusal.as_ref(), health.as_ref(), webhook_problem)
    }

    fn next_wake(&self) -> Instant {
        match self.preparation {
            Preparation::Refused { retry_at, .. } => retry_at.min(self.next_count),
            Preparation::Done | Preparation::Running { .. } => self.next_count,
        }
    }

    /// Writes the status. False if that should be tried again soon.
    async fn report(&mut self, webhook_problem: Option<&str>) -> bool {
        // Until the outcome is known, the condition keeps the generation that it was true of.
        if matches!(self.preparation, Preparation::Running { last_delay: None, .. }) && !self.is_suspended() {
            return true;
        }
        let spread = self.spread().and_then(Result::ok).flatten();
        let has_holders = spread.as_ref().is_some_and(|spread| !spread.holders.is_empty());
        let ready = self.ready(has_holders, webhook_problem);
        // The leader may hold no shard, and so never see the version become ready itself.
        if spread.is_some() && ready.reason == RUNNING {
            self.last_good = self.wanted.clone();
        }
        let version = self.wanted.as_ref();
        let of_others = if has_holders { Status::of(&self.operator) } else { Status::default() };
        let status = Status {
            digest: version.map(|version| version.digest.clone()).or(of_others.digest),
            running_generation: version.and_then(|version| version.generation).or(of_others.running_generation),
            version: version.map(|version| format!("{:.64}", version.plugin.plan.manifest.version)),
            last_good: match &self.last_good {
                Some(good) => good.record(),
                None => Status::of(&self.operator).last_good.filter(|_| !self.is_suspended()),
            },
            ..spread.as_ref().map_or_else(|| self.counts.clone(), spread::counts)
        };
        lock(&self.replica.operator_reasons).insert(self.operator.meta.name.clone(), ready.reason.clone());
        let written = status::write(&self.replica.cluster, &self.operator, status, ready).await;
        if let Err(error) = &written {
            tracing::warn!(plugin = self.operator.meta.name, "cannot write its status: {error}");
        }
        written.is_ok()
    }

    async fn warn_of_finalizers(&mut self) {
        // Of a plugin that is suspended or does not load, nobody can tell.
        if self.wanted.as_ref().is_none_or(|last| last.plugin.plan.writes_metadata()) {
            let message = format!(
                "the plugin is stopped, and any finalizers and state stay on their objects; one with the finalizer cannot \
                 be deleted until the WasmOperator is back or you run `wopf release {}`",
                self.operator.meta.name
            );
            self.announce(Event::warning("FinalizersRemain", message)).await;
        }
    }

    /// Only the active replica speaks of an operator, but one that should hold shards logs why it cannot.
    async fn announce(&mut self, event: Event) {
        let is_active = matches!(*self.replica.role.borrow(), Role::Active(_));
        if is_active {
            status::announce(&self.replica.cluster, &self.operator, event).await;
        } else if event.warning && self.supervisor.shards_of_spec.is_some() {
            tracing::warn!(plugin = self.operator.meta.name, reason = event.reason, "{}", event.message);
        }
    }
}

async fn prepare(preparer: Arc<Preparer>, operator: Arc<Object>, current: Option<Prepared>) -> Outcome {
    let refusal = match preparer.prepare(&operator, current.as_ref()).await {
        Ok(prepared) => return Outcome::Prepared(prepared),
        Err(refusal) => refusal,
    };
    match current {
        Some(current) if preparer.has_lost_account(&current).await || guard_is_off("35") => Outcome::Revoked(refusal),
        None if !is_suspended(&operator) => match preparer.restore(&operator).await {
            Some(good) => Outcome::Restored(good, refusal),
            None => Outcome::Refused(refusal),
        },
        _ => Outcome::Refused(refusal),
    }
}

fn is_suspended(operator: &Object) -> bool {
    spec_of(operator).is_ok_and(|spec| spec.suspend)
}
