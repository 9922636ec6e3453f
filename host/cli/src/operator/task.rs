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
use wopf_contract::Event;
use wopf_decisions::{Object, scheduler::Handover};
use wopf_runtime::{Readiness, Running};

use super::{
    Host,
    prepare::{ACCOUNT_REFUSED, Prepared, Refusal, refusal, spec_of},
    resource::Status,
    status,
};

/// For the counts in the status, and for a file:// module that was replaced.
const PERIOD: Duration = Duration::from_secs(30);
const RETRY: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(120));

pub struct Order {
    pub operator: Arc<Object>,
    /// Counts changes to the Secrets and the ServiceAccount that it may use.
    pub pokes: u64,
    /// It was deleted.
    pub retired: bool,
}

/// When this differs from that of the last try, the operator is prepared again.
type Inputs = (Option<i64>, u64, Option<(u64, SystemTime)>);

/// What was prepared, and whether the account of the version before still stands.
type Outcome = (Result<Prepared, Refusal>, bool);

struct Task {
    host: Arc<Host>,
    operator: Arc<Object>,
    tried: Option<Inputs>,
    preparing: Option<Pin<Box<dyn Future<Output = Outcome> + Send>>>,
    refusal: Option<Refusal>,
    /// When to prepare again after a refusal, and the delay after that.
    retry: Option<(Instant, Duration)>,
    /// The version to run, and the one to go back to until that has started.
    wanted: Option<Prepared>,
    fallback: Option<Prepared>,
    /// With its fingerprint, and the term in which it was started.
    running: Option<(Running, String, u64)>,
    counts: Status,
}

/// Ends when the operator is retired or the sender is dropped, once its plugin has stopped.
pub async fn run(
    host: Arc<Host>,
    mut orders: watch::Receiver<Order>,
    mut role: watch::Receiver<Role>,
    predecessor: Option<JoinHandle<()>>,
) {
    if let Some(predecessor) = predecessor {
        _ = predecessor.await;
    }
    let operator = orders.borrow().operator.clone();
    let mut task = Task {
        host,
        operator,
        tried: None,
        preparing: None,
        refusal: None,
        retry: None,
        wanted: None,
        fallback: None,
        running: None,
        counts: Status::default(),
    };
    let mut next_count = Instant::now();
    while orders.has_changed().is_ok() && !orders.borrow().retired {
        task.follow(&orders.borrow_and_update());
        let term = match *role.borrow_and_update() {
            Role::Active(term) => Some(term),
            _ => None,
        };
        let switched = task.switch(term).await;
        let counting = switched || next_count <= Instant::now();
        if counting {
            next_count = Instant::now() + PERIOD;
        }
        let mut wake = task.retry.filter(|_| task.preparing.is_none()).map_or(next_count, |(at, _)| at.min(next_count));
        // The status write may hang, and a lost Lease must not wait for it.
        let report = async {
            if term.is_some() && !task.report(counting).await {
                wake = wake.min(Instant::now() + 2 * RETRY.0);
            }
        };
        tokio::select! { () = report => {}, _ = role.changed() => continue }
        let health_changed = async {
            match &mut task.running {
                Some((running, ..)) => running.health.changed().await.is_ok(),
                None => false,
            }
        };
        tokio::select! {
            _ = orders.changed() => {}
            Ok(()) = role.changed() => {}
            true = health_changed => next_count = Instant::now(),
            Some(outcome) = async { Some(task.preparing.as_mut()?.await) } => task.prepared(outcome, term.is_some()).await,
            () = sleep_until(wake) => {}
        }
    }
    task.stop().await;
    let (retired, active) = (orders.borrow().retired, matches!(*role.borrow(), Role::Active(_)));
    // Of one that is suspended or does not load, nobody can tell.
    if retired && active && task.wanted.is_none_or(|last| last.loaded.plan.marks_objects()) {
        let message = format!(
            "the plugin is stopped, and any finalizers and state stay on their objects; one with the finalizer cannot \
             be deleted until the WasmOperator is back or you run `wopf release {}`",
            task.operator.meta.name
        );
        task.host.announce(&task.operator, Event::warning("FinalizersRemain", message)).await;
    }
}

impl Task {
    fn follow(&mut self, order: &Order) {
        self.operator = order.operator.clone();
        let inputs = (self.operator.meta.generation, order.pokes, self.host.file_stamp(&self.operator));
        if self.tried.replace(inputs) != Some(inputs) {
            self.retry = None;
        } else if self.preparing.is_some() || self.retry.is_none_or(|(at, _)| at > Instant::now()) {
            return;
        }
        if spec_of(&self.operator).is_ok_and(|spec| spec.suspend) {
            (self.preparing, self.refusal, self.wanted, self.fallback) = (None, None, None, None);
            return;
        }
        let (host, operator, current) = (self.host.clone(), self.operator.clone(), self.wanted.clone());
        self.preparing = Some(Box::pin(async move {
            let prepared = host.prepare(&operator, current.as_ref()).await;
            let revoked = match &current {
                Some(current) if prepared.is_err() => {
                    host.check_account(&current.account).await.is_err_and(|why| why.reason == ACCOUNT_REFUSED)
                }
                _ => false,
            };
            (prepared, !revoked)
        }));
    }

    async fn prepared(&mut self, (prepared, account_stands): Outcome, active: bool) {
        self.preparing = None;
        match prepared {
            Ok(prepared) => (self.wanted, self.refusal, self.retry) = (Some(prepared), None, None),
            Err(refusal) => {
                if !account_stands {
                    (self.wanted, self.fallback) = (None, None);
                }
                let delay = self.retry.map_or(RETRY.0, |(_, delay)| delay);
                self.retry = Some((Instant::now() + delay, (2 * delay).min(RETRY.1)));
                self.refuse(refusal, active).await;
            }
        }
    }

    async fn refuse(&mut self, refusal: Refusal, active: bool) {
        if self.refusal.replace(refusal.clone()).is_none_or(|before| before != refusal) && active {
            self.host.announce(&self.operator, Event::warning(refusal.reason, refusal.message)).await;
        }
    }

    /// Brings what runs in line with what is wanted, and says whether that changed anything.
    async fn switch(&mut self, term: Option<u64>) -> bool {
        let current = self
            .running
            .as_ref()
            .filter(|(_, running, _)| self.wanted.as_ref().is_some_and(|wanted| wanted.fingerprint == *running));
        match current.map(|(running, ..)| running.health.borrow().readiness.clone()) {
            Some(Readiness::Ready) => self.fallback = self.wanted.clone(),
            Some(Readiness::StartFailed(why))
                if self.fallback.as_ref().map(|good| &good.fingerprint)
                    != self.wanted.as_ref().map(|new| &new.fingerprint)
                    && self.fallback.is_some() =>
            {
                self.wanted = self.fallback.take();
                self.refuse(refusal("StartupFailed")(why), true).await;
            }
            _ => {}
        }
        let wanted = self.wanted.clone().zip(term);
        if self.running.as_ref().map(|(_, fingerprint, term)| (fingerprint, term))
            == wanted.as_ref().map(|(wanted, term)| (&wanted.fingerprint, term))
        {
            return false;
        }
        // After a lost Lease, another host may have handled what this one remembers.
        let same_term = self.running.as_ref().is_some_and(|(.., started)| Some(*started) == term);
        let handover = Some(self.stop().await).filter(|_| same_term).unwrap_or_default();
        if let Some((Prepared { loaded, deployment, fingerprint, digest, .. }, term)) = wanted {
            self.running = Some((self.host.runtime.start(loaded, deployment, handover), fingerprint, term));
            self.host.announce(&self.operator, Event::normal("Started", format!("started the module {digest}"))).await;
        }
        true
    }

    async fn stop(&mut self) -> Handover {
        match self.running.take() {
            Some((running, ..)) => running.stop().await,
            None => Handover::default(),
        }
    }

    /// False if it should be tried again soon.
    async fn report(&mut self, counting: bool) -> bool {
        // Until the outcome is known, the condition keeps the generation that it was true of.
        if self.preparing.is_some() && self.retry.is_none() {
            return true;
        }
        let running = self.running.as_ref().map(|(running, ..)| running);
        if counting {
            let (counts, instances) = running.map(Running::counts).unwrap_or_default();
            let [objects, failing, timers, instances] =
                [counts.records, counts.failing, counts.timers, instances].map(|count| count as i64);
            self.counts = Status { objects, failing, timers, instances, ..Status::default() };
        }
        let version = self.wanted.as_ref();
        let status = Status {
            digest: version.map(|version| version.digest.clone()),
            running_generation: version.and_then(|version| version.generation),
            version: version.map(|version| format!("{:.64}", version.loaded.plan.manifest.version)),
            ..self.counts.clone()
        };
        let ready =
            status::ready(self.refusal.as_ref(), running.map(|running| running.health.borrow().clone()).as_ref());
        let written = self.host.write_status(&self.operator, status, ready).await;
        written
            .inspect_err(|error| tracing::warn!(plugin = self.operator.meta.name, "cannot write its status: {error}"))
            .is_ok()
    }
}
