//! A resource that all plugins draw on, with a reserve for each.
//!
//! Half of a pool is split into equal *reserves*, which only their owners can use. The other half is *shared*, and goes
//! to whoever asks first.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use wopf_object::lock;

/// Stands for a pool without a limit, and leaves room for arithmetic.
pub const UNLIMITED: usize = usize::MAX / 64;

/// A fraction, in 32nds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fraction(pub u8);

impl Fraction {
    pub const NONE: Self = Self(0);
    pub const HALF: Self = Self(16);
    pub const ALL: Self = Self(32);

    pub fn of(self, amount: usize) -> usize {
        amount.min(UNLIMITED) * usize::from(self.0) / 32
    }
}

/// How far a request may fill the plugin's reserve and the shared half. Less urgent work stops short of all.
#[derive(Clone, Copy, Debug)]
pub struct Reach {
    pub reserve: Fraction,
    pub shared: Fraction,
}

impl Reach {
    pub const ALL: Self = Self::up_to(Fraction::ALL);

    pub const fn up_to(fraction: Fraction) -> Self {
        Self { reserve: fraction, shared: fraction }
    }
}

#[derive(Debug)]
pub struct Pool {
    limit: usize,
    max_reserve: usize,
    ledger: Mutex<Ledger>,
}

#[derive(Debug, Default)]
struct Ledger {
    /// By the number of the share.
    used: BTreeMap<u64, usize>,
    next_number: u64,
    reserve: usize,
    total: usize,
    /// The part of `total` that lies beyond its owners' reserves.
    beyond_reserves: usize,
}

impl Pool {
    pub fn new(limit: usize) -> Arc<Self> {
        Self::with_small_reserves(limit, UNLIMITED)
    }

    /// For a resource of which most plugins need little. What the reserves leave is shared too.
    pub fn with_small_reserves(limit: usize, max_reserve: usize) -> Arc<Self> {
        Arc::new(Self { limit: limit.min(UNLIMITED), max_reserve, ledger: Mutex::default() })
    }

    /// Gives one more plugin a reserve, which makes the others' smaller.
    pub fn join(self: &Arc<Self>) -> Share {
        let mut ledger = lock(&self.ledger);
        let number = ledger.next_number;
        ledger.next_number += 1;
        ledger.used.insert(number, 0);
        self.divide(&mut ledger);
        Share { pool: self.clone(), number }
    }

    pub fn used(&self) -> usize {
        lock(&self.ledger).total
    }

    pub fn members(&self) -> usize {
        lock(&self.ledger).used.len()
    }

    fn divide(&self, ledger: &mut Ledger) {
        ledger.reserve = (self.limit / 2 / ledger.used.len().max(1)).min(self.max_reserve);
        ledger.total = ledger.used.values().sum();
        ledger.beyond_reserves = ledger.used.values().map(|used| used.saturating_sub(ledger.reserve)).sum();
    }

    fn shared(&self, ledger: &Ledger) -> usize {
        self.limit - ledger.reserve * ledger.used.len()
    }
}

/// One plugin's part in a pool. Dropping it gives back all that it holds.
#[derive(Debug)]
pub struct Share {
    pool: Arc<Pool>,
    number: u64,
}

impl Share {
    pub fn used(&self) -> usize {
        self.used_in(&lock(&self.pool.ledger))
    }

    pub fn reserve(&self) -> usize {
        lock(&self.pool.ledger).reserve
    }

    /// The most that it could hold if no other plugin used the shared half.
    pub fn ceiling(&self) -> usize {
        let ledger = lock(&self.pool.ledger);
        ledger.reserve + self.pool.shared(&ledger)
    }

    /// How much more it could take now.
    pub fn available(&self, reach: Reach) -> usize {
        self.available_in(&lock(&self.pool.ledger), reach)
    }

    pub fn try_take(&self, amount: usize, reach: Reach) -> bool {
        let mut ledger = lock(&self.pool.ledger);
        let fits = amount <= self.available_in(&ledger, reach);
        if fits {
            self.change(&mut ledger, |used| used + amount);
        }
        fits
    }

    /// For what has been spent already. Returns whether it did fit.
    pub fn take_anyway(&self, amount: usize, reach: Reach) -> bool {
        let mut ledger = lock(&self.pool.ledger);
        let fits = amount <= self.available_in(&ledger, reach);
        self.change(&mut ledger, |used| used + amount);
        fits
    }

    pub fn give_back(&self, amount: usize) {
        self.change(&mut lock(&self.pool.ledger), |used| used - amount);
    }

    fn used_in(&self, ledger: &Ledger) -> usize {
        ledger.used.get(&self.number).copied().unwrap_or_default()
    }

    fn available_in(&self, ledger: &Ledger, reach: Reach) -> usize {
        let used = self.used_in(ledger);
        let shared_by_others = ledger.beyond_reserves - used.saturating_sub(ledger.reserve);
        let shared = reach.shared.of(self.pool.shared(ledger)).saturating_sub(shared_by_others);
        // A plugin that joins a full pool has its reserve before the others have shrunk. That may overdraw the pool a little.
        let in_pool = (self.pool.limit + self.pool.limit / 8).saturating_sub(ledger.total);
        (reach.reserve.of(ledger.reserve) + shared).saturating_sub(used).min(in_pool)
    }

    fn change(&self, ledger: &mut Ledger, change: impl FnOnce(usize) -> usize) {
        let before = self.used_in(ledger);
        let after = change(before);
        ledger.used.insert(self.number, after);
        ledger.total = ledger.total + after - before;
        ledger.beyond_reserves += after.saturating_sub(ledger.reserve);
        ledger.beyond_reserves -= before.saturating_sub(ledger.reserve);
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut ledger = lock(&self.pool.ledger);
        ledger.used.remove(&self.number);
        self.pool.divide(&mut ledger);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take_all(share: &Share) -> usize {
        let available = share.available(Reach::ALL);
        assert!(!share.try_take(available + 1, Reach::ALL) && share.try_take(available, Reach::ALL));
        available
    }

    #[test]
    fn the_first_to_ask_gets_the_shared_half_and_the_others_keep_their_reserves() {
        let pool = Pool::new(800);
        let shares = [(); 4].map(|()| pool.join());
        assert_eq!(shares.each_ref().map(take_all), [500, 100, 100, 100]);
        shares[0].give_back(450);
        assert_eq!((take_all(&shares[1]), take_all(&shares[0])), (400, 50));
    }

    #[test]
    fn a_plugin_that_joins_a_full_pool_can_work_and_one_that_leaves_frees_its_part() {
        let pool = Pool::new(800);
        let first = pool.join();
        assert_eq!(take_all(&first), 800);
        let second = pool.join();
        assert_eq!(take_all(&second), 100);
        drop(first);
        assert_eq!((take_all(&second), pool.used()), (700, 800));
    }
}
