//! A daemon's sleeps, and its waits for a change.

use std::time::Duration;

use tokio::sync::{oneshot, watch};
use wopf_contract::CallError;
use wopf_decisions::Version;
use wopf_sandbox::HostResult;

use super::Session;

/// A wait renews the CPU limit, so a loop of empty waits must not be a busy one.
const SHORTEST_WAIT: Duration = Duration::from_millis(10);

/// What the driver tells a live daemon.
#[derive(Clone, Copy, Debug)]
pub struct Signal {
    pub version: Version,
    /// Counts changes to owned and mapped objects.
    pub nudges: u64,
    pub stop: bool,
}

impl Signal {
    pub fn new(version: Version) -> Self {
        Self { version, nudges: 0, stop: false }
    }
}

pub(super) struct Waits {
    signal: watch::Receiver<Signal>,
    nudges_seen: u64,
    first_wait: Option<oneshot::Sender<()>>,
}

impl Waits {
    pub fn new(signal: watch::Receiver<Signal>, first_wait: oneshot::Sender<()>) -> Self {
        Self { signal, nudges_seen: 0, first_wait: Some(first_wait) }
    }

    pub fn is_stopping(&self) -> bool {
        self.signal.borrow().stop
    }
}

impl Session {
    /// Returns whether a change ended the wait.
    pub(super) async fn wait(&mut self, timeout: Option<Duration>, for_change: bool) -> HostResult<bool> {
        if self.waits.is_some() {
            self.weigh();
        }
        let Some(waits) = &mut self.waits else {
            return Err(CallError::bad_call("only a daemon can wait; other handlers return, and ask to run again"));
        };
        (waits.first_wait, self.body, self.input) = (None, None, None);
        self.deleted_from.clear();
        let (seen, nudges_seen) = (self.seen, waits.nudges_seen);
        // The signal may still lag behind the daemon's own last write.
        let changed = |signal: &Signal| {
            (signal.version != seen && !signal.version.is_before(seen)) || signal.nudges != nudges_seen
        };
        let woken = async {
            waits.signal.wait_for(|signal| signal.stop || (for_change && changed(signal))).await.map(|signal| *signal)
        };
        let woken = match timeout {
            Some(timeout) => tokio::time::timeout(timeout.max(SHORTEST_WAIT), woken).await.ok(),
            None => Some(woken.await),
        };
        match woken {
            None => Ok(false),
            Some(Ok(signal)) if !signal.stop => {
                waits.nudges_seen = signal.nudges;
                if !signal.version.is_before(seen) {
                    self.seen = signal.version;
                }
                Ok(true)
            }
            Some(_) => Err(CallError::new(CallError::STOPPING, "the daemon is asked to stop")),
        }
    }
}
