//! The driver's wait for the right to start a job.

use std::{
    pin::{Pin, pin},
    sync::Arc,
    time::Duration,
};

use tokio::time::timeout;
use wopf_decisions::Lane;

use crate::{Plugin, account::Permit};

/// A start that waits for memory says so in the log this often.
const LONG_WAIT: Duration = Duration::from_secs(30);

/// A wait for a permit. It is kept across turns of the loop, so that it keeps its place in line.
pub struct PermitWait {
    plugin: Arc<Plugin>,
    lane: Lane,
    wait: Option<Pin<Box<dyn Future<Output = Permit> + Send>>>,
}

impl PermitWait {
    pub fn new(plugin: &Arc<Plugin>, lane: Lane) -> Self {
        Self { plugin: plugin.clone(), lane, wait: None }
    }

    /// Never returns while there is no work.
    pub async fn next(&mut self, has_work: bool) -> Permit {
        if !has_work {
            self.wait = None;
            return std::future::pending().await;
        }
        let permit = self.wait.get_or_insert_with(|| Box::pin(admit(self.plugin.clone(), self.lane))).await;
        self.wait = None;
        permit
    }
}

async fn admit(plugin: Arc<Plugin>, lane: Lane) -> Permit {
    let mut admission = pin!(plugin.admit(lane));
    loop {
        if let Ok(permit) = timeout(LONG_WAIT, &mut admission).await {
            return permit;
        }
        let memory = plugin.account.memory.balance();
        if memory.waiting > 0 {
            let (plugin, held_mebibytes) = (plugin.name(), memory.used >> 20);
            tracing::warn!(plugin, held_mebibytes, "its work waits for memory; `wopf top` shows who holds it");
        }
    }
}
