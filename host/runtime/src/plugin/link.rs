//! The way from a call to the scheduler, which the reconciler's task owns.

use std::sync::Mutex;

use tokio::sync::{mpsc, oneshot};
use wopf_contract::CallError;
use wopf_decisions::Scheduler;
use wopf_object::{Now, lock};

/// A function for the reconciler to run on its scheduler.
pub type Ask = Box<dyn FnOnce(&mut Scheduler, Now) + Send>;

/// It leads nowhere while the plugin has no reconciler, as on a standby.
///
/// The jobs bound its queue: each has one question open for each request that it may have under way, and tells at most
/// once for each write.
#[derive(Default)]
pub struct SchedulerLink(Mutex<Option<mpsc::UnboundedSender<Ask>>>);

impl SchedulerLink {
    /// For a new reconciler. The link lasts until the receiver is dropped.
    pub fn connect(&self) -> mpsc::UnboundedReceiver<Ask> {
        let (sender, receiver) = mpsc::unbounded_channel();
        *lock(&self.0) = Some(sender);
        receiver
    }

    /// Has a function run on the scheduler, before any that is asked later.
    pub fn tell(&self, tell: impl FnOnce(&mut Scheduler, Now) + Send + 'static) {
        if let Some(sender) = &*lock(&self.0) {
            _ = sender.send(Box::new(tell));
        }
    }

    /// Runs a function on the scheduler, and returns its result.
    pub async fn ask<T: Send + 'static>(
        &self,
        ask: impl FnOnce(&mut Scheduler, Now) -> T + Send + 'static,
    ) -> Result<T, CallError> {
        let stopped = || CallError::new(CallError::STOPPING, "this host does not run the plugin's handlers now");
        let (answer, answered) = oneshot::channel();
        self.tell(move |scheduler, now| _ = answer.send(ask(scheduler, now)));
        answered.await.map_err(|_| stopped())
    }
}
