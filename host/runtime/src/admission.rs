//! Who may have an instance now.
//!
//! Semaphores serve in order, and a plugin waits for one place at a time, so busy plugins take turns.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use wopf_decisions::scheduler::Lane;

use crate::Settings;

const HOST_WORKERS: usize = 64;
const PLUGIN_WORKERS: usize = 32;
/// A plugin has these beside the host's, so that others which hang cannot stop it.
const RESERVED_WORKERS: usize = 4;
/// Daemons that have not waited yet. A backlog of short-lived daemons thus takes a few instances, not thousands.
const STARTING_DAEMONS: usize = 32;
/// When all places are taken, the next starts wait a moment for several to be free. Together they find the CPU's caches
/// warm, and so do their replies.
const BATCH: u32 = 16;
const BATCH_WAIT: Duration = Duration::from_millis(25);
/// Charged for each instance before it grows: its stack, tables and store.
const INSTANCE_BYTES: usize = 64 * 1024;

/// The workers, daemons and memory of the host, or of one plugin.
pub struct Shares {
    whose: &'static str,
    workers: Arc<Semaphore>,
    daemons: Arc<Semaphore>,
    max_bytes: usize,
    bytes: AtomicUsize,
    freed: Notify,
}

impl Shares {
    pub fn of_host(settings: &Settings) -> Arc<Self> {
        Self::new("host", HOST_WORKERS, settings.host_daemons, settings.host_memory)
    }

    fn new(whose: &'static str, workers: usize, daemons: usize, max_bytes: usize) -> Arc<Self> {
        let [workers, daemons] =
            [workers, daemons].map(|permits| Arc::new(Semaphore::new(permits.min(Semaphore::MAX_PERMITS))));
        Arc::new(Self { whose, workers, daemons, max_bytes, bytes: AtomicUsize::new(0), freed: Notify::new() })
    }

    /// A quarter is kept from daemons, for short handlers.
    fn limit(&self, lane: Lane) -> usize {
        if lane == Lane::Daemons { self.max_bytes / 4 * 3 } else { self.max_bytes }
    }

    /// Starts stop short of the limit, which leaves those that run some room to grow.
    async fn has_room(&self, lane: Lane) {
        loop {
            let freed = self.freed.notified();
            if self.bytes.load(Relaxed) <= self.limit(lane) / 8 * 7 {
                return;
            }
            freed.await;
        }
    }
}

pub struct Admission {
    shares: [Arc<Shares>; 2],
    reserved: Arc<Semaphore>,
    starting: Arc<Semaphore>,
}

/// The right to one job and its instance, given back when dropped.
pub struct Admitted {
    shares: [Arc<Shares>; 2],
    lane: Lane,
    bytes: usize,
    _places: [Option<OwnedSemaphorePermit>; 2],
    pub starting: Option<OwnedSemaphorePermit>,
}

/// The semaphores are never closed, so this is always `Some`.
async fn take(semaphore: &Arc<Semaphore>) -> Option<OwnedSemaphorePermit> {
    semaphore.clone().acquire_owned().await.ok()
}

impl Admission {
    pub fn new(host: &Arc<Shares>, settings: &Settings) -> Arc<Self> {
        Arc::new(Self {
            shares: [
                Shares::new("plugin", PLUGIN_WORKERS, settings.plugin_daemons, settings.plugin_memory),
                host.clone(),
            ],
            reserved: Arc::new(Semaphore::new(RESERVED_WORKERS)),
            starting: Arc::new(Semaphore::new(STARTING_DAEMONS)),
        })
    }

    pub async fn admit(self: Arc<Self>, lane: Lane) -> Admitted {
        let [plugin, host] = &self.shares;
        let gate = if lane == Lane::Daemons { &self.starting } else { &plugin.workers };
        if gate.available_permits() == 0 {
            _ = tokio::time::timeout(BATCH_WAIT, gate.acquire_many(BATCH)).await;
        }
        let (starting, places) = match lane {
            Lane::Daemons => (take(&self.starting).await, [take(&plugin.daemons).await, take(&host.daemons).await]),
            Lane::Handlers => {
                let own = take(&plugin.workers).await;
                (
                    None,
                    [
                        own,
                        tokio::select! { biased; place = take(&self.reserved) => place, place = take(&host.workers) => place },
                    ],
                )
            }
        };
        plugin.has_room(lane).await;
        host.has_room(lane).await;
        let mut admitted = Admitted { shares: self.shares.clone(), lane, bytes: 0, _places: places, starting };
        admitted.charge(INSTANCE_BYTES);
        admitted
    }

    pub fn bytes(&self) -> usize {
        self.shares[0].bytes.load(Relaxed)
    }
}

impl Admitted {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    fn charge(&mut self, bytes: usize) {
        self.bytes += bytes;
        self.shares.iter().for_each(|shares| _ = shares.bytes.fetch_add(bytes, Relaxed));
    }

    pub fn grow(&mut self, bytes: usize) -> Result<(), String> {
        let passed = |shares: &&Arc<Shares>| {
            bytes > 0 && shares.bytes.load(Relaxed).saturating_add(bytes) > shares.limit(self.lane)
        };
        if let Some(shares) = self.shares.iter().find(passed) {
            let which = if self.lane == Lane::Daemons { "daemons" } else { "instances" };
            let limit = shares.limit(self.lane) >> 20;
            return Err(format!("it passed the memory limit of {limit} MiB for all {which} of the {}", shares.whose));
        }
        self.charge(bytes);
        Ok(())
    }
}

impl Drop for Admitted {
    fn drop(&mut self) {
        for shares in &self.shares {
            shares.bytes.fetch_sub(self.bytes, Relaxed);
            shares.freed.notify_waiters();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{
        pin::pin,
        task::{Context, Poll, Waker},
    };

    use super::*;

    fn settings(plugin_memory: usize) -> Settings {
        Settings { plugin_memory, host_memory: 1 << 30, plugin_daemons: 10, host_daemons: 10, ..Settings::default() }
    }

    fn try_admit(admission: &Arc<Admission>, lane: Lane) -> Option<Admitted> {
        match pin!(tokio::task::coop::unconstrained(admission.clone().admit(lane)))
            .poll(&mut Context::from_waker(Waker::noop()))
        {
            Poll::Ready(admitted) => Some(admitted),
            Poll::Pending => None,
        }
    }

    #[tokio::test]
    async fn plugins_that_hang_leave_another_its_reserve() {
        let settings = settings(1 << 30);
        let host = Shares::of_host(&settings);
        let take_all = |admission| std::iter::from_fn(|| try_admit(&admission, Lane::Handlers)).collect::<Vec<_>>();
        let held: Vec<_> = (0..4).map(|_| take_all(Admission::new(&host, &settings))).collect();
        assert_eq!(held.iter().map(Vec::len).collect::<Vec<_>>(), [32, 32, 12, RESERVED_WORKERS]);
    }

    #[test]
    fn daemons_cannot_take_the_memory_that_short_handlers_need() {
        let settings = settings(16 << 20);
        let admission = Admission::new(&Shares::of_host(&settings), &settings);
        let mut daemon = try_admit(&admission, Lane::Daemons).unwrap();
        daemon.grow(11 << 20).unwrap();
        assert!(daemon.grow(2 << 20).unwrap_err().contains("12 MiB for all daemons of the plugin"));
        assert!(try_admit(&admission, Lane::Daemons).is_none());
        try_admit(&admission, Lane::Handlers).unwrap().grow(4 << 20).unwrap();
        drop(daemon);
        assert_eq!(admission.bytes(), 0);
    }
}
