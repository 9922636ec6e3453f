//! Who may start a job now.
//!
//! Semaphores serve in order, and a plugin waits for one seat at a time, so busy plugins take turns.

use std::{sync::Arc, time::Duration};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use wopf_decisions::Lane;
use wopf_object::guard_is_off;

use super::{
    allowance::{Allowance, Piece},
    balance::{Balance, Waiters},
    memory::Memory,
    tab::Tab,
};

pub(super) const HOST_WORKERS: usize = 64;
const PLUGIN_WORKERS: usize = 32;
/// A plugin has these beside the host's, so that others which hang cannot stop it.
const RESERVED_WORKERS: usize = 4;
/// Daemons that have not waited yet. A backlog of short-lived daemons thus takes a few instances, not thousands.
const STARTING_DAEMONS: usize = 32;
/// When all seats are taken, the next starts wait a moment for several to be free. Together they find the CPU's caches
/// warm, and so do their replies.
const BATCH: u32 = 16;
const BATCH_WAIT: Duration = Duration::from_millis(25);

/// The semaphores are never closed, so a seat that was taken is always `Some`.
pub type Seat = Option<OwnedSemaphorePermit>;

/// The right to one job and its instance, given back when dropped.
pub struct Permit {
    pub tab: Arc<Tab>,
    place: Place,
}

enum Place {
    /// One of the plugin's seats, and one of its reserve or of the host's.
    Worker {
        _seats: [Seat; 2],
    },
    Daemon {
        _piece: Piece,
        starting: Seat,
    },
}

impl Permit {
    /// A daemon's seat among those that have not waited yet.
    pub fn take_starting_seat(&mut self) -> Seat {
        match &mut self.place {
            Place::Worker { .. } => None,
            Place::Daemon { starting, .. } => starting.take(),
        }
    }
}

/// The seats of one plugin's jobs.
pub(super) struct Workers {
    own: Arc<Semaphore>,
    reserved: Arc<Semaphore>,
    of_host: Arc<Semaphore>,
    starting_daemons: Arc<Semaphore>,
    waiters: Waiters,
}

impl Workers {
    pub fn new(of_host: &Arc<Semaphore>) -> Self {
        Self {
            own: Arc::new(Semaphore::new(PLUGIN_WORKERS)),
            reserved: Arc::new(Semaphore::new(if guard_is_off("34") { 0 } else { RESERVED_WORKERS })),
            of_host: of_host.clone(),
            starting_daemons: Arc::new(Semaphore::new(STARTING_DAEMONS)),
            waiters: Waiters::default(),
        }
    }

    /// Waits for a place in the lane, and then for memory. The instance will probably write `expected` bytes.
    pub async fn admit(&self, lane: Lane, daemons: &Arc<Allowance>, memory: &Arc<Memory>, expected: usize) -> Permit {
        let place = match lane {
            Lane::Handlers => Place::Worker { _seats: self.take_seats().await },
            Lane::Daemons => {
                let starting = take_with_others(&self.starting_daemons).await;
                Place::Daemon { _piece: daemons.take().await, starting }
            }
        };
        Permit { tab: Tab::open(memory, lane, expected).await, place }
    }

    async fn take_seats(&self) -> [Seat; 2] {
        let _waiter = self.waiters.join();
        let own = take_with_others(&self.own).await;
        let shared = tokio::select! {
            biased;
            seat = take(&self.reserved) => seat,
            seat = take(&self.of_host) => seat,
        };
        [own, shared]
    }

    pub fn balance(&self) -> Balance {
        let [own, reserved, of_host] =
            [&self.own, &self.reserved, &self.of_host].map(|seats| seats.available_permits());
        Balance {
            resource: "workers".to_owned(),
            used: PLUGIN_WORKERS - own,
            reserve: RESERVED_WORKERS,
            available: own.min(reserved + of_host),
            waiting: self.waiters.count(),
        }
    }
}

async fn take(seats: &Arc<Semaphore>) -> Seat {
    seats.clone().acquire_owned().await.ok()
}

async fn take_with_others(seats: &Arc<Semaphore>) -> Seat {
    if seats.available_permits() == 0 {
        _ = tokio::time::timeout(BATCH_WAIT, seats.acquire_many(BATCH)).await;
    }
    take(seats).await
}
