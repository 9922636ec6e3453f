//! Sends a plugin's Events, one at a time. No handler waits for that, and no failure here holds one up.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::sync::Notify;
use wopf_contract::{CallError, Event, ObjectRef};
use wopf_decisions::writes::{EventQueue, PendingEvent};

use crate::{
    clock,
    plugin::{Plugin, lock},
};

/// At most fifty a second.
const PAUSE: Duration = Duration::from_millis(20);
const ATTEMPTS: u32 = 3;

#[derive(Default)]
pub struct Events {
    queue: Mutex<EventQueue>,
    pushed: Notify,
}

impl Events {
    pub fn bytes(&self) -> usize {
        lock(&self.queue).bytes()
    }
}

impl Plugin {
    pub fn emit(&self, object: ObjectRef, event: Event) -> Result<(), CallError> {
        if !lock(&self.events.queue).push(object, event, clock::now()) {
            self.stats.events_dropped.inc();
            return Err(CallError::new(CallError::QUOTA, "too many Events wait to be sent"));
        }
        self.events.pushed.notify_one();
        Ok(())
    }

    /// Records what the host did to an object, such as deleting it. The log has it in any case.
    pub fn emit_record(&self, object: ObjectRef, event: Event) {
        if !lock(&self.events.queue).push_record(object, event, clock::now()) {
            self.stats.events_dropped.inc();
        }
        self.events.pushed.notify_one();
    }

    /// Ends when the queue is empty and `last_call` has come.
    pub async fn send_events(self: Arc<Self>, mut last_call: tokio::sync::oneshot::Receiver<()>) {
        let mut last_error = None;
        loop {
            let next = lock(&self.events.queue).pop();
            let Some(event) = next else {
                tokio::select! {
                    biased;
                    () = self.events.pushed.notified() => continue,
                    _ = &mut last_call => return,
                }
            };
            if let Err(error) = self.deliver(&event).await {
                self.stats.events_dropped.inc();
                let expected = error.is(CallError::NAMESPACE_TERMINATING) || error.is(CallError::NOT_FOUND);
                if !expected && last_error.replace(error.reason.clone()).is_none_or(|last| last != error.reason) {
                    tracing::warn!(plugin = self.plan.name, object = %event.object, "cannot send Events: {error}");
                }
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    async fn deliver(&self, event: &PendingEvent) -> Result<(), CallError> {
        let (request, body) = event.request(&self.plan.name);
        let mut attempt = 1;
        loop {
            let sent = self.cluster.request(&request, Some(body.clone())).await;
            // The plugin did not ask for the host's records, and is not unready for want of the right to send it.
            if !event.is_record {
                self.note_answer(&request, sent.as_ref().err());
            }
            match sent {
                Err(error) if error.is(CallError::UNREACHABLE) && attempt < ATTEMPTS => attempt += 1,
                sent => return sent.map(drop),
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}
