//! Who may have an instance now.
//!
//! Semaphores serve in order, and a plugin waits for one seat at a time, so busy plugins take turns.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use wopf_contract::CallError;
use wopf_decisions::Lane;
use wopf_object::guard_is_off;

use crate::Settings;

const HOST_WORKERS: usize = 64;
const PLUGIN_WORKERS: usize = 32;
/// A plugin has these beside the host's, so that others which hang cannot stop it.
const RESERVED_WORKERS: usize = 4;
/// Daemons that have not waited yet. A backlog of short-lived daemons thus takes a few instances, not thousands.
const STARTING_DAEMONS: usize = 32;
/// When all seats are taken, the next starts wait a moment for several to be free. Together they find the CPU's caches
/// warm, and so do their replies.
const BATCH: u32 = 16;
const BATCH_WAIT: Duration = Duration::from_millis(25);
/// Charged for each instance before it grows: its stack, tables and store.
const INSTANCE_BYTES: usize = 64 * 1024;

/// The workers, daemons and memory of the host, or of one plugin.
pub struct Allowance {
    /// For messages.
    whose: &'static str,
    workers: Arc<Semaphore>,
    daemons: Arc<Semaphore>,
    max_bytes: usize,
    bytes: AtomicUsize,
    freed: Notify,
}

impl Allowance {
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

    /// Waits until an instance may start. Starts stop short of the limit, which leaves those that run some room to grow.
    async fn wait_for_room(&self, lane: Lane) {
        loop {
            let freed = self.freed.notified();
            if self.bytes.load(Relaxed) <= self.limit(lane) / 8 * 7 {
                return;
            }
            freed.await;
        }
    }
}

/// What one plugin may run at once. It draws on its own allowance and on the host's.
pub struct Capacity {
    plugin: Arc<Allowance>,
    host: Arc<Allowance>,
    reserved_workers: Arc<Semaphore>,
    starting_daemons: Arc<Semaphore>,
}

/// The right to one job and its instance, given back when dropped.
pub struct Permit {
    /// The plugin's and the host's.
    allowances: [Arc<Allowance>; 2],
    lane: Lane,
    bytes: usize,
    _seats: [Seat; 2],
    starting: Seat,
}

/// The semaphores are never closed, so a seat that was taken is always `Some`.
pub type Seat = Option<OwnedSemaphorePermit>;

async fn take(semaphore: &Arc<Semaphore>) -> Seat {
    semaphore.clone().acquire_owned().await.ok()
}

impl Capacity {
    pub fn new(host: &Arc<Allowance>, settings: &Settings) -> Arc<Self> {
        Arc::new(Self {
            plugin: Allowance::new("plugin", PLUGIN_WORKERS, settings.plugin_daemons, settings.plugin_memory),
            host: host.clone(),
            reserved_workers: Arc::new(Semaphore::new(if guard_is_off("34") { 0 } else { RESERVED_WORKERS })),
            starting_daemons: Arc::new(Semaphore::new(STARTING_DAEMONS)),
        })
    }

    /// Waits for a seat and for memory.
    pub async fn acquire(self: Arc<Self>, lane: Lane) -> Permit {
        let Self { plugin, host, reserved_workers, starting_daemons } = &*self;
        let scarcest = if lane == Lane::Daemons { starting_daemons } else { &plugin.workers };
        if scarcest.available_permits() == 0 {
            _ = tokio::time::timeout(BATCH_WAIT, scarcest.acquire_many(BATCH)).await;
        }
        let (starting, seats) = match lane {
            Lane::Daemons => (take(starting_daemons).await, [take(&plugin.daemons).await, take(&host.daemons).await]),
            Lane::Handlers => {
                let own = take(&plugin.workers).await;
                let shared = tokio::select! {
                    biased;
                    seat = take(reserved_workers) => seat,
                    seat = take(&host.workers) => seat,
                };
                (None, [own, shared])
            }
        };
        plugin.wait_for_room(lane).await;
        host.wait_for_room(lane).await;
        let mut permit = Permit { allowances: [plugin.clone(), host.clone()], lane, bytes: 0, _seats: seats, starting };
        permit.charge(INSTANCE_BYTES);
        permit
    }

    /// The memory that is charged for the plugin's live instances.
    pub fn bytes(&self) -> usize {
        self.plugin.bytes.load(Relaxed)
    }
}

impl Permit {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// A daemon's seat among those that have not waited yet.
    pub fn take_starting_seat(&mut self) -> Seat {
        self.starting.take()
    }

    /// Charges more memory. The error names the limit that this would pass.
    pub fn grow(&mut self, bytes: usize) -> Result<(), CallError> {
        for allowance in &self.allowances {
            let limit = allowance.limit(self.lane);
            if bytes > 0 && allowance.bytes.load(Relaxed).saturating_add(bytes) > limit {
                let which = if self.lane == Lane::Daemons { "daemons" } else { "instances" };
                let message = format!(
                    "it passed the memory limit of {} MiB for all {which} of the {}",
                    limit >> 20,
                    allowance.whose
                );
                return Err(CallError::new(CallError::QUOTA, message));
            }
        }
        self.charge(bytes);
        Ok(())
    }

    fn charge(&mut self, bytes: usize) {
        self.bytes += bytes;
        for allowance in &self.allowances {
            allowance.bytes.fetch_add(bytes, Relaxed);
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        for allowance in &self.allowances {
            allowance.bytes.fetch_sub(self.bytes, Relaxed);
            allowance.freed.notify_waiters();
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

    fn try_acquire(capacity: &Arc<Capacity>, lane: Lane) -> Option<Permit> {
        match pin!(tokio::task::coop::unconstrained(capacity.clone().acquire(lane)))
            .poll(&mut Context::from_waker(Waker::noop()))
        {
            Poll::Ready(permit) => Some(permit),
            Poll::Pending => None,
        }
    }

    #[tokio::test]
    async fn plugins_that_hang_leave_another_its_reserve() {
        let settings = settings(1 << 30);
        let host = Allowance::of_host(&settings);
        let take_all = |capacity| std::iter::from_fn(|| try_acquire(&capacity, Lane::Handlers)).collect::<Vec<_>>();
        let held: Vec<_> = (0..4).map(|_| take_all(Capacity::new(&host, &settings))).collect();
        assert_eq!(held.iter().map(Vec::len).collect::<Vec<_>>(), [32, 32, 12, RESERVED_WORKERS]);
    }

    #[test]
    fn daemons_cannot_take_the_memory_that_short_handlers_need() {
        let settings = settings(16 << 20);
        let capacity = Capacity::new(&Allowance::of_host(&settings), &settings);
        let mut daemon = try_acquire(&capacity, Lane::Daemons).unwrap();
        daemon.grow(11 << 20).unwrap();
        assert!(daemon.grow(2 << 20).unwrap_err().message.contains("12 MiB for all daemons of the plugin"));
        assert!(try_acquire(&capacity, Lane::Daemons).is_none());
        try_acquire(&capacity, Lane::Handlers).unwrap().grow(4 << 20).unwrap();
        drop(daemon);
        assert_eq!(capacity.bytes(), 0);
    }
}
