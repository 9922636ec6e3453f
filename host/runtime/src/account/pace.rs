//! Shares the API server between plugins.
//!
//! The server slows down for all its clients when one sends many requests at once. So while its neighbours send
//! requests too, a plugin has only a few seats. A request that the server takes long over gives up its seat, since it
//! probably waits for a webhook, and keeps the server idle.
//!
//! Large replies cost the server far more. They are asked for one at a time, and with rests between them.

use std::{
    pin::pin,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use tokio::{
    sync::Semaphore,
    time::{sleep_until, timeout},
};
use wopf_object::lock;

use super::{
    balance::{Balance, Waiters},
    tab::Tab,
};

const SEATS: usize = 4;
const LONGEST_STAY: Duration = Duration::from_millis(100);
/// A request for a large reply lets the next one go after this long, since it may wait for a server that is down.
const LONGEST_TURN: Duration = Duration::from_secs(2);
/// Beside busy neighbours, a large reply is followed by a rest of this many times its duration.
const REST_PER_REPLY: u32 = 2;
pub const LARGE_REPLY: usize = 512 * 1024;
/// A plugin counts as a sender for this long after its last request.
const RECENT: Duration = Duration::from_secs(10);

/// The last two plugins that sent a request.
#[derive(Default)]
pub(super) struct Senders {
    next_number: AtomicU64,
    /// The latest first.
    latest: Mutex<[Option<(u64, Instant)>; 2]>,
}

impl Senders {
    fn note(&self, plugin: u64) {
        let mut latest = lock(&self.latest);
        let other = latest.iter().flatten().find(|(sender, _)| *sender != plugin).copied();
        *latest = [Some((plugin, Instant::now())), other];
    }

    fn has_recent_other_than(&self, plugin: u64) -> bool {
        lock(&self.latest).iter().flatten().any(|(sender, at)| *sender != plugin && at.elapsed() < RECENT)
    }
}

pub struct Pace {
    senders: Arc<Senders>,
    number: u64,
    seats: Semaphore,
    /// The turn to ask for a large reply. It holds the end of the rest after the last one.
    turn: tokio::sync::Mutex<Option<Instant>>,
    waiters: Waiters,
}

impl Pace {
    pub(super) fn new(senders: &Arc<Senders>) -> Self {
        Self::numbered(senders, senders.next_number.fetch_add(1, Relaxed))
    }

    /// With seats of its own. The two do not count as each other's neighbours.
    pub(super) fn sibling(&self) -> Self {
        Self::numbered(&self.senders, self.number)
    }

    fn numbered(senders: &Arc<Senders>, number: u64) -> Self {
        Self {
            senders: senders.clone(),
            number,
            seats: Semaphore::new(SEATS),
            turn: tokio::sync::Mutex::default(),
            waiters: Waiters::default(),
        }
    }

    /// Whether another plugin has sent a request recently.
    pub fn is_crowded(&self) -> bool {
        self.senders.has_recent_other_than(self.number)
    }

    /// Runs a request when its turn has come.
    pub async fn run<T>(&self, request: impl Future<Output = T> + Unpin) -> T {
        let mut request = pin!(request);
        self.senders.note(self.number);
        if self.is_crowded() {
            let waiter = self.waiters.join();
            let _seat = self.seats.acquire().await;
            drop(waiter);
            if let Ok(answer) = timeout(LONGEST_STAY, &mut request).await {
                return answer;
            }
        }
        request.await
    }

    /// Runs work that makes one request, whose reply may be large and is charged to `tab`.
    pub async fn one_at_a_time<T>(&self, tab: &Tab, mut work: impl Future<Output = T> + Unpin) -> T {
        let waiter = self.waiters.join();
        let mut turn = self.turn.lock().await;
        if let Some(end_of_rest) = *turn {
            sleep_until(end_of_rest.into()).await;
        }
        drop(waiter);
        let began = Instant::now();
        let Ok(answer) = timeout(LONGEST_TURN, &mut work).await else {
            drop(turn);
            return work.await;
        };
        let needs_rest = tab.bytes_received() >= LARGE_REPLY && self.is_crowded();
        *turn = needs_rest.then(|| Instant::now() + began.elapsed() * REST_PER_REPLY);
        answer
    }

    pub(super) fn balance(&self) -> Balance {
        let (available, waiting) = (self.seats.available_permits(), self.waiters.count());
        Balance { resource: "requests".to_owned(), used: SEATS - available, reserve: SEATS, available, waiting }
    }
}
