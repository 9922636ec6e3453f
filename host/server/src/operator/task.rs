//! The life of one WasmOperator in this host: prepare what its spec asks for, run that while the host is active, and
//! report. A slow pull or a plugin that is slow to stop holds up no other operator.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::watch,
    task::JoinHandle,
    time::{Instant, sleep_until},
};
use wopf_cluster::Role;
use wopf_contract::{Condition, Event};
use wopf_object::{Object, guard_is_off, lock};
use wopf_runtime::{Health, Readiness, Seat, ShardCount, Spread, Tally, Trouble};

use super::{
    first_loads::FirstLoad,
    prepare::{Preparer, Refusal, spec_of},
    resource::Status,
    spread, status,
    versions::{Outcome, Versions, is_suspended},
};
use crate::{
    Replica,
    replica::RUNNING,
    supervisor::{Supervisor, Wanted},
};

/// For the counts in the status, and for a file:// module that was replaced.
const PERIOD: Duration = Duration::from_secs(30);
/// The same after shards have moved, when their objects have usually been listed.
const AFTER_MOVE: Duration = Duration::from_secs(3);
const STATUS_RETRY: Duration = Duration::from_secs(2);

/// What the controller tells a task.
pub struct Order {
    pub operator: Arc<Object>,
    /// Counts changes to the Secrets and the ServiceAccount that it may use.
    pub input_changes: u64,
    /// It was deleted.
    pub is_retired: bool,
}

struct Task {
    replica: Replica,
    operator: Arc<Object>,
    versions: Versions,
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
        task.take_order(&orders.borrow_and_update());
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
            outcome = task.versions.outcome() => task.take_outcome(outcome).await,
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

impl Task {
    fn new(
        replica: Replica,
        preparer: Arc<Preparer>,
        operator: Arc<Object>,
        first_load: Option<Arc<FirstLoad>>,
    ) -> Self {
        Self {
            supervisor: Supervisor::new(&replica),
            versions: Versions::new(preparer, replica.webhooks.is_some()),
            replica,
            operator,
            first_load,
            health: None,
            counts: Status::default(),
            next_count: Instant::now(),
            counted_shards: 0,
        }
    }

    fn take_order(&mut self, order: &Order) {
        self.operator = order.operator.clone();
        self.versions.prepare_if_needed(&self.operator, order.input_changes);
    }

    async fn take_outcome(&mut self, outcome: Outcome) {
        // Only what another replica runs is lost when a rollout goes on without it.
        let is_awaited = outcome.is_outage() && Status::of(&self.operator).digest.is_some();
        let refusal = self.versions.take_outcome(outcome, &self.operator);
        self.serve_webhooks();
        self.first_load.take_if(|_| !is_awaited);
        self.announce_refusal(refusal).await;
    }

    async fn fall_back_if_needed(&mut self) {
        let Some(running) = self.supervisor.reconciler() else { return };
        let refusal = self.versions.fall_back_if_needed(running.plugin(), &self.operator);
        self.announce_refusal(refusal).await;
    }

    /// A new version answers reviews at once, while the handlers of the old one are still stopping.
    fn serve_webhooks(&self) {
        if let Some(webhooks) = &self.replica.webhooks {
            webhooks.serve(&self.operator.meta.name, self.versions.for_webhooks());
        }
    }

    fn webhook_problem(&self) -> Option<String> {
        self.replica.webhooks.as_ref()?.problem_of(&self.operator.meta.name)
    }

    async fn withdraw_webhooks(&mut self) {
        if let Some(webhooks) = &self.replica.webhooks {
            webhooks.serve(&self.operator.meta.name, None);
        }
        if self.versions.for_webhooks().is_some_and(|(last, _)| !last.plan.webhooks.is_empty()) {
            let message = format!(
                "the API server still calls its webhooks, which nothing answers now; `wopf release {}` removes them",
                self.operator.meta.name
            );
            self.announce(Event::warning("WebhooksRemain", message)).await;
        }
    }

    /// Brings what runs in line with what is wanted.
    async fn switch(&mut self, role: &Role) {
        // A watch may need the plugin's own conversion.
        let converts =
            self.versions.wanted().is_some_and(|wanted| !wanted.plugin.plan.webhooks.converted_crds.is_empty());
        if let Some(webhooks) = self.replica.webhooks.as_ref().filter(|_| converts && self.health.is_none()) {
            webhooks.published().await;
        }
        let wanted = match (self.versions.wanted(), self.shards_of_spec()) {
            (Some(version), _) if self.is_behind() && !guard_is_off("40") => Wanted::Outdated(&version.plugin),
            (Some(version), _) => Wanted::Version(&version.plugin),
            (None, Some(shards)) => Wanted::OnlyElsewhere { plugin: &self.operator.meta.name, shards },
            (None, None) => Wanted::Nothing,
        };
        if !self.supervisor.follow(wanted, role).await {
            return;
        }
        self.next_count = Instant::now();
        self.health = self.supervisor.reconciler().map(|running| running.plugin().health());
        if let (Some(started), Some(_)) = (self.versions.wanted(), &self.health) {
            let event = Event::normal("Started", format!("started the module {}", started.digest));
            self.announce(event).await;
        }
    }

    fn shards_of_spec(&self) -> Option<ShardCount> {
        spec_of(&self.operator).ok().filter(|spec| !spec.suspend)?.shard_count().ok()?
    }

    /// Other replicas run a later version than this one can load.
    fn is_behind(&self) -> bool {
        let (Some(own), Some(Ok(Some(spread)))) = (self.versions.wanted(), self.spread()) else { return false };
        self.versions.refusal().is_some()
            && spread.sound_versions.iter().any(|version| version != own.short_fingerprint())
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
        seat.set_tally(self.versions.wanted().filter(|wanted| wanted.plugin.shards.is_some()).map(|version| {
            let mut idle = Health::default();
            // Until it holds a shard, nothing is known against it.
            if seat.held() == 0 {
                idle.readiness = Readiness::Ready;
            }
            let health = self.health.as_ref().map_or(idle, |health| health.borrow().clone());
            let ready = status::ready(self.versions.refusal(), Some(&health), None);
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
        self.versions.wanted().map_or_else(|| self.shards_of_spec(), |wanted| wanted.plugin.shards)?;
        self.supervisor.seat().map(Seat::spread)
    }

    /// `has_holders` says that some replica holds shards of it.
    fn ready(&self, has_holders: bool, webhook_problem: Option<&str>) -> Condition {
        let mut health = self.health.as_ref().map(|health| health.borrow().clone());
        if let Some(Refusal { reason, message }) =
            self.versions.refusal().filter(|_| self.is_behind() || (self.versions.wanted().is_none() && has_holders))
        {
            let message = format!("on the leader: {message}; other replicas hold its shards");
            return status::ready(Some(&Refusal { reason, message }), None, None);
        }
        if let Some((spread, version)) = self.spread().zip(self.versions.wanted()) {
            if self.versions.refusal().is_none() && webhook_problem.is_none() {
                return spread::ready(&spread, version.short_fingerprint());
            }
            // It runs, although perhaps not here.
            health.get_or_insert_default();
        }
        if let Some(why) = self.supervisor.held_up_by() {
            health.insert(Health::default()).readiness = Readiness::Waiting(why.to_owned());
        }
        status::ready(self.versions.refusal(), health.as_ref(), webhook_problem)
    }

    fn next_wake(&self) -> Instant {
        self.versions.retry_at().map_or(self.next_count, |retry_at| retry_at.min(self.next_count))
    }

    /// Writes the status. False if that should be tried again soon.
    async fn report(&mut self, webhook_problem: Option<&str>) -> bool {
        // Until the outcome is known, the condition keeps the generation that it was true of.
        if self.versions.is_undecided() && !is_suspended(&self.operator) {
            return true;
        }
        let spread = self.spread().and_then(Result::ok).flatten();
        let has_holders = spread.as_ref().is_some_and(|spread| !spread.holders.is_empty());
        let ready = self.ready(has_holders, webhook_problem);
        // The leader may hold no shard, and so never see the version become ready itself.
        if spread.is_some() && ready.reason == RUNNING {
            self.versions.mark_wanted_good();
        }
        let version = self.versions.wanted();
        let of_others = if has_holders { Status::of(&self.operator) } else { Status::default() };
        let status = Status {
            digest: version.map(|version| version.digest.clone()).or(of_others.digest),
            running_generation: version.and_then(|version| version.generation).or(of_others.running_generation),
            version: version.map(|version| format!("{:.64}", version.plugin.plan.manifest.version)),
            last_good: match self.versions.last_good() {
                Some(good) => good.record(),
                None => Status::of(&self.operator).last_good.filter(|_| !is_suspended(&self.operator)),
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
        if self.versions.wanted().is_none_or(|last| last.plugin.plan.writes_metadata()) {
            let message = format!(
                "the plugin is stopped, and any finalizers and state stay on their objects; one with the finalizer cannot \
                 be deleted until the WasmOperator is back or you run `wopf release {}`",
                self.operator.meta.name
            );
            self.announce(Event::warning("FinalizersRemain", message)).await;
        }
    }

    async fn announce_refusal(&mut self, refusal: Option<Refusal>) {
        if let Some(Refusal { reason, message }) = refusal {
            self.announce(Event::warning(reason, message)).await;
        }
    }

    /// Only the active replica speaks of an operator, but one that should hold shards logs why it cannot.
    async fn announce(&mut self, event: Event) {
        let is_active = matches!(*self.replica.role.borrow(), Role::Active(_));
        if is_active {
            status::announce(&self.replica.cluster, &self.operator, event).await;
        } else if event.warning && self.shards_of_spec().is_some() {
            tracing::warn!(plugin = self.operator.meta.name, reason = event.reason, "{}", event.message);
        }
    }
}
