//! What the jobs of one running plugin share.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use tokio::sync::{mpsc, oneshot, watch};
use wopf_cluster::Cluster;
use wopf_contract::{CallError, Event, ObjectRef};
use wopf_decisions::{
    Now,
    plan::Plan,
    scheduler::{Key, Scheduler},
};
use wopf_sandbox::{Http, Module};

use crate::{Health, Settings, api::Api, events::Events, log::LogRate, metrics::Stats};

pub type Ask = Box<dyn FnOnce(&mut Scheduler, Now) + Send>;

pub struct Plugin {
    pub cluster: Cluster,
    pub settings: Settings,
    pub plan: Arc<Plan>,
    pub module: Arc<Module>,
    pub config: Arc<str>,
    pub api: Api,
    pub events: Events,
    pub http: Arc<dyn Http>,
    pub log_rate: LogRate,
    pub stats: Arc<Stats>,
    /// The memory of each daemon at its last wait, by object and spec.
    pub daemon_bytes: Mutex<BTreeMap<(Key, usize), usize>>,
    pub health: watch::Sender<Health>,
    pub asks: mpsc::Sender<Ask>,
    pub stopping: watch::Receiver<bool>,
}

impl Plugin {
    /// Runs a function on the scheduler, in the driver that owns it.
    pub async fn ask<T: Send + 'static>(
        &self,
        ask: impl FnOnce(&mut Scheduler, Now) -> T + Send + 'static,
    ) -> Result<T, CallError> {
        let (answer, answered) = oneshot::channel();
        _ = self.asks.send(Box::new(move |scheduler, now| _ = answer.send(ask(scheduler, now)))).await;
        answered.await.map_err(|_| CallError::new(CallError::STOPPING, "the plugin has stopped"))
    }

    /// Tells users of a problem with an object, in the log and in an Event.
    pub fn notice(&self, object: ObjectRef, reason: &str, message: &str) {
        tracing::warn!(plugin = self.plan.name, %object, reason, "{message}");
        _ = self.emit(object, Event::warning(reason, message));
    }
}

/// A panic ends the process, so a poisoned lock is never seen.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
