//! Handles a plugin's objects. It exists only while this replica is the active one, or holds some of its shards.
//!
//! One task, the `driver`, owns the scheduler and never waits on anything but its inputs. Each job that the scheduler
//! hands out is a task of its own, which reaches the scheduler by messages.

mod announce;
mod discovery;
mod driver;
mod jobs;
pub(crate) mod pass;
mod permit_wait;
mod watches;

use std::sync::Arc;

use tokio::{sync::watch, task::JoinHandle};
use wopf_decisions::{Counts, Handover};
use wopf_object::lock;

pub use self::announce::RUNS;
use self::driver::Driver;
use crate::{Grant, Plugin, registry::Registry};

/// The handle of a running reconciler. Dropping it asks the reconciler to stop.
pub struct Reconciler {
    plugin: Arc<Plugin>,
    stop: watch::Sender<bool>,
    driver: JoinHandle<Handover>,
}

impl Reconciler {
    pub(crate) fn start(
        plugin: Arc<Plugin>,
        handover: Handover,
        grant: Option<Grant>,
        registry: &Arc<Registry>,
    ) -> Self {
        let (stop, stopping) = watch::channel(false);
        let driver = Driver::new(plugin.clone(), handover, grant, stopping);
        let registration = registry.register(&plugin);
        let account = plugin.account.clone();
        let driver = tokio::spawn(async move {
            let _registration = registration;
            account.cpu.driver.run(Box::pin(driver.run())).await
        });
        Self { plugin, stop, driver }
    }

    pub fn plugin(&self) -> &Arc<Plugin> {
        &self.plugin
    }

    pub fn counts(&self) -> Counts {
        *lock(&self.plugin.stats.counts)
    }

    pub fn live_instances(&self) -> usize {
        self.plugin.stats.instances.get() as usize
    }

    /// Asks it to stop, and waits until its cleanup handlers have run. If the wait is cancelled, it can be begun again.
    /// Once it has returned, the reconciler must be dropped.
    pub async fn stop(&mut self) -> Handover {
        self.stop.send_replace(true);
        (&mut self.driver).await.unwrap_or_default()
    }
}
