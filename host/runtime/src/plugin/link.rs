//! The way from a call to the scheduler, which the reconciler's task owns.

use std::sync::Mutex;

use tokio::sync::{mpsc, oneshot};
use wopf_contract::CallError;
use wopf_decisions::Scheduler;
use wopf_object::{Now, lock};

/// Each job has at most one question open, so this only saves them some waiting.
const QUEUE_LEN: usize = 64;

/// A function for the reconciler to run on its scheduler.
pub type Ask = Box<dyn FnOnce(&mut Scheduler, Now) + Send>;

/// It leads nowhere while the plugin has no reconciler, as on a standby.
#[derive(Default)]
pub struct SchedulerLink(Mutex<Option<mpsc::Sender<Ask>>>);

impl SchedulerLink {
    /// For a new reconciler. The link lasts until the receiver is dropped.
    pub fn connect(&self) -> mpsc::Receiver<Ask> {
        let (sender, receiver) = mpsc::channel(QUEUE_LEN);
        *lock(&self.0) = Some(sender);
        receiver
    }

    /// Runs a function on the scheduler, and returns its result.
    pub async fn ask<T: Send + 'static>(
        &self,
        ask: impl FnOnce(&mut Scheduler, Now) -> T + Send + 'static,
    ) -> Result<T, CallError> {
        let stopped = || CallError::new(CallError::STOPPING, "this host does not run the plugin's handlers now");
        let sender = lock(&self.0).clone().ok_or_else(stopped)?;
        let (answer, answered) = oneshot::channel();
        _ = sender.send(Box::new(move |scheduler, now| _ = answer.send(ask(scheduler, now)))).await;
        answered.await.map_err(|_| stopped())
    }
}
