//! Sends a plugin's Events, one at a time. No handler waits for that, and no failure here holds one up.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use backon::{ConstantBuilder, Retryable};
use tokio::sync::watch;
use wopf_cluster::Cluster;
use wopf_contract::{CallError, Event, ObjectRef};
use wopf_decisions::writes::{EventQueue, PendingEvent};
use wopf_object::{Digest, Reported, lock};

use super::log::Log;
use crate::{Findings, Topic, clock, health::HealthMonitor, metrics::Stats};

/// At most fifty a second.
const PAUSE: Duration = Duration::from_millis(20);
const RETRIES: ConstantBuilder = ConstantBuilder::new().with_delay(Duration::from_secs(1)).with_max_times(2);
/// The object or its namespace is being deleted, or this host has lost the Lease.
const EXPECTED_ERRORS: [&str; 3] = [CallError::NAMESPACE_TERMINATING, CallError::NOT_FOUND, CallError::STOPPING];

pub struct Events {
    plugin: String,
    cluster: Cluster,
    log: Arc<Log>,
    stats: Arc<Stats>,
    health: HealthMonitor,
    /// A plan sends no Events, and reports the host's warnings.
    findings: Option<Arc<Findings>>,
    queue: Mutex<EventQueue>,
    /// True from a push until the last Event has been sent. It changes only under the queue's lock.
    is_busy: watch::Sender<bool>,
    reported: Mutex<Reported>,
}

impl Events {
    pub fn new(
        plugin: &str,
        cluster: Cluster,
        log: Arc<Log>,
        stats: Arc<Stats>,
        health: HealthMonitor,
        findings: Option<Arc<Findings>>,
    ) -> Self {
        Self {
            plugin: plugin.to_owned(),
            cluster,
            log,
            stats,
            health,
            findings,
            queue: Mutex::default(),
            is_busy: watch::Sender::new(false),
            reported: Mutex::default(),
        }
    }

    pub fn emit(&self, object: ObjectRef, event: Event) -> Result<(), CallError> {
        if !self.push(|queue| queue.push(object, event, clock::now())) {
            return Err(CallError::new(CallError::QUOTA, "too many Events wait to be sent"));
        }
        Ok(())
    }

    /// Records what the host did to an object, such as deleting it. The caller logs it too.
    pub fn record(&self, object: ObjectRef, event: Event) {
        self.push(|queue| queue.push_record(object, event, clock::now()));
    }

    /// Tells users of a problem with an object, in the log and in an Event.
    pub fn warn(&self, object: ObjectRef, reason: &str, message: &str) {
        if let Some(findings) = &self.findings {
            return findings.add(Topic::Warning, reason, Some(&object), message);
        }
        if self.log.may_report() {
            tracing::warn!(plugin = self.plugin, %object, reason, "{message}");
        }
        _ = self.emit(object, Event::warning(reason, message));
    }

    /// True the first time that it is asked about this matter, so that users are told of it once.
    pub fn is_news<const N: usize>(&self, matter: [&str; N]) -> bool {
        lock(&self.reported).is_new(Digest::of(matter))
    }

    /// The memory of the queue.
    pub fn bytes(&self) -> usize {
        lock(&self.queue).bytes()
    }

    /// Waits until every Event has been sent or given up.
    pub async fn flush(&self) {
        _ = self.is_busy.subscribe().wait_for(|is_busy| !is_busy).await;
    }

    pub async fn send_for_ever(self: Arc<Self>) {
        let mut is_busy = self.is_busy.subscribe();
        let mut logged_reason = None;
        while is_busy.wait_for(|is_busy| *is_busy).await.is_ok() {
            let Some(event) = self.pop() else { continue };
            if let Err(error) = Box::pin(self.deliver(&event)).await {
                self.stats.events_dropped.inc();
                if !EXPECTED_ERRORS.contains(&error.reason.as_str()) && logged_reason.as_ref() != Some(&error.reason) {
                    tracing::warn!(plugin = self.plugin, object = %event.object, "cannot send Events: {error}");
                    logged_reason = Some(error.reason);
                }
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    /// Returns whether the queue took the Event.
    fn push(&self, push: impl FnOnce(&mut EventQueue) -> bool) -> bool {
        if self.findings.is_some() {
            return true;
        }
        let mut queue = lock(&self.queue);
        let is_taken = push(&mut queue);
        self.stats.events_dropped.inc_by(u64::from(!is_taken));
        self.is_busy.send_replace(true);
        is_taken
    }

    fn pop(&self) -> Option<PendingEvent> {
        let mut queue = lock(&self.queue);
        let event = queue.pop();
        self.is_busy.send_replace(event.is_some());
        event
    }

    async fn deliver(&self, event: &PendingEvent) -> Result<(), CallError> {
        let (request, body) = event.request(&self.plugin);
        let send = || self.cluster.request(&request, Some(body.clone()));
        let sent = send.retry(RETRIES).when(|error| error.is(CallError::UNREACHABLE)).await;
        // The plugin did not ask for the host's records, and is not unready for want of the right to send them.
        if !event.is_record {
            self.health.note_answer(&request, sent.as_ref().err());
        }
        sent.map(drop)
    }
}
