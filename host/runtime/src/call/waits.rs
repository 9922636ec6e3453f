//! A daemon's sleeps, and its waits for a change.

use std::time::Duration;

use tokio::sync::{oneshot, watch};
use wopf_contract::CallError;
use wopf_object::Version;
use wopf_sandbox::HostResult;

use super::{caller::Caller, growth::Growth, own_object::OwnObject};

/// A wait renews the CPU limit, so a loop of empty waits must not be a busy one.
const SHORTEST_WAIT: Duration = Duration::from_millis(10);

/// What the reconciler tells a live daemon.
#[derive(Clone, Copy, Debug)]
pub struct Signal {
    /// That of its object.
    pub version: Version,
    /// Counts the changes to its children and related objects.
    pub wakes: u64,
    pub stop: bool,
}

impl Signal {
    pub fn new(version: Version) -> Self {
        Self { version, wakes: 0, stop: false }
    }
}

/// What ends a wait, beside its timeout.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Until {
    Stop,
    StopOrChange,
}

pub struct Waits {
    signal: watch::Receiver<Signal>,
    wakes_seen: u64,
    /// It is dropped at the first wait, which lets another daemon start.
    first_wait: Option<oneshot::Sender<()>>,
    growth: Option<Growth>,
}

impl Waits {
    pub fn new(signal: watch::Receiver<Signal>, first_wait: oneshot::Sender<()>) -> Self {
        Self { signal, wakes_seen: 0, first_wait: Some(first_wait), growth: None }
    }

    pub fn is_stopping(&self) -> bool {
        self.signal.borrow().stop
    }

    /// `bytes` is the instance's memory now.
    pub fn weigh(&mut self, caller: &Caller, bytes: usize) {
        self.growth.get_or_insert_with(|| Growth::new(caller, bytes)).weigh(caller, bytes);
    }

    /// Returns whether a change ended the wait.
    pub async fn wait(&mut self, own: &mut OwnObject, timeout: Option<Duration>, until: Until) -> HostResult<bool> {
        self.first_wait = None;
        own.release_bodies();
        let (seen, wakes_seen) = (own.seen(), self.wakes_seen);
        // The signal may still lag behind the daemon's own last write.
        let has_changed =
            |signal: &Signal| (signal.version != seen && !signal.version.is_before(seen)) || signal.wakes != wakes_seen;
        let ends_wait = |signal: &Signal| signal.stop || (until == Until::StopOrChange && has_changed(signal));
        let woken = async { self.signal.wait_for(ends_wait).await.map(|signal| *signal) };
        let woken = match timeout {
            Some(timeout) => tokio::time::timeout(timeout.max(SHORTEST_WAIT), woken).await.ok(),
            None => Some(woken.await),
        };
        match woken {
            None => Ok(false),
            Some(Ok(signal)) if !signal.stop => {
                self.wakes_seen = signal.wakes;
                if !signal.version.is_before(seen) {
                    own.mark_seen(signal.version);
                }
                Ok(true)
            }
            Some(_) => Err(CallError::new(CallError::STOPPING, "the daemon is asked to stop")),
        }
    }
}
