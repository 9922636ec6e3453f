//! Resources that are taken a piece at a time.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::sync::{Mutex, Notify};
use wopf_decisions::{Pool, Reach, Share};

use super::balance::{Balance, Waiters};

/// Reserves also change when a plugin comes or goes, and nobody is told of that.
const LOOK_AGAIN: Duration = Duration::from_secs(1);

/// A pool that can be waited for.
pub(super) struct Stock {
    pub pool: Arc<Pool>,
    pub limit: usize,
    changed: Notify,
}

impl Stock {
    pub fn new(limit: usize, max_reserve: usize) -> Arc<Self> {
        Arc::new(Self { pool: Pool::with_small_reserves(limit, max_reserve), limit, changed: Notify::new() })
    }

    /// Repeats the attempt after each change, until it has a result.
    pub async fn wait_for<T>(&self, mut attempt: impl FnMut() -> Option<T>) -> T {
        loop {
            let changed = self.changed.notified();
            if let Some(result) = attempt() {
                return result;
            }
            _ = tokio::time::timeout(LOOK_AGAIN, changed).await;
        }
    }

    pub fn announce_change(&self) {
        self.changed.notify_waiters();
    }
}

/// One plugin's part of a stock.
pub struct Allowance {
    stock: Arc<Stock>,
    share: Share,
    own_limit: usize,
    /// Only the first in this line watches the stock, so the plugin's waiters are served in order.
    line: Mutex<()>,
    waiters: Waiters,
    /// Those who wait elsewhere, and try again by themselves.
    unserved: AtomicUsize,
}

/// Given back when it is dropped.
pub struct Piece(Arc<Allowance>);

impl Allowance {
    pub(super) fn new(stock: &Arc<Stock>, own_limit: usize) -> Arc<Self> {
        Arc::new(Self {
            stock: stock.clone(),
            share: stock.pool.join(),
            own_limit,
            line: Mutex::default(),
            waiters: Waiters::default(),
            unserved: AtomicUsize::new(0),
        })
    }

    pub async fn take(self: &Arc<Self>) -> Piece {
        let _waiter = self.waiters.join();
        let _first = self.line.lock().await;
        self.stock.wait_for(|| self.try_take()).await
    }

    pub fn try_take(self: &Arc<Self>) -> Option<Piece> {
        (self.share.used() < self.own_limit && self.share.try_take(1, Reach::ALL)).then(|| Piece(self.clone()))
    }

    /// For the statement: this many pieces are wanted, for which `try_take` has failed.
    pub fn set_unserved(&self, count: usize) {
        self.unserved.store(count, Relaxed);
    }

    pub(super) fn balance(&self, resource: &str) -> Balance {
        let waiting = self.waiters.count() + self.unserved.load(Relaxed);
        Balance { waiting, ..Balance::of(resource, &self.share).within(self.own_limit) }
    }
}

impl Drop for Piece {
    fn drop(&mut self) {
        self.0.share.give_back(1);
        self.0.stock.announce_change();
    }
}
