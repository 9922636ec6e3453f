//! Who of a plugin's calls may have more memory now.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::time::timeout;
use wopf_contract::CallError;
use wopf_decisions::{Fraction, Lane, Reach, Share};
use wopf_object::lock;

use super::{
    allowance::Stock,
    balance::{Balance, Waiters},
    calls::{Calls, Holder, SMALL_CALL, Standing},
    shortage::{Limit, Shortage},
};

/// How long a call waits for memory.
const PATIENCE: Duration = Duration::from_secs(60);
/// A call that would be one more fails at once.
const MAX_WAITING_CALLS: usize = 64;
/// With so many calls of a lane waiting to grow, another start would only join them.
const WAITING_CALLS_THAT_STOP_STARTS: usize = 4;

/// How full the memory may be for each purpose. Each leaves some room for those below it.
const FOR_DAEMON_STARTS: Fraction = Fraction(21);
const FOR_DAEMONS_AND_LARGE_CALLS: Fraction = Fraction(24);
const FOR_SMALL_CALLS: Fraction = Fraction(28);
const FOR_THE_LEAD: Fraction = Fraction::ALL;

pub struct Memory {
    stock: Arc<Stock>,
    share: Share,
    own_limit: usize,
    /// The part of the share that daemons hold.
    of_daemons: AtomicUsize,
    calls: Mutex<Calls>,
    waiting_starts: Waiters,
}

impl Memory {
    pub(super) fn new(stock: &Arc<Stock>, own_limit: usize) -> Arc<Self> {
        Arc::new(Self {
            stock: stock.clone(),
            share: stock.pool.join(),
            own_limit,
            of_daemons: AtomicUsize::new(0),
            calls: Mutex::default(),
            waiting_starts: Waiters::default(),
        })
    }

    /// All that is charged for the plugin's calls.
    pub fn bytes(&self) -> usize {
        self.share.used()
    }

    pub fn balance(&self) -> Balance {
        Balance { waiting: self.waiting(), ..Balance::of("memory", &self.share).within(self.own_limit) }
    }

    /// Waits until a call may start, and charges it `base` and `expected`. A plugin that has no other call needs room
    /// only for `base`, so that no estimate can stop it for good.
    pub(super) async fn admit(&self, lane: Lane, base: usize, expected: usize) -> Holder {
        let fraction = if lane == Lane::Daemons { FOR_DAEMON_STARTS } else { FOR_SMALL_CALLS };
        let attempt = || {
            let mut calls = lock(&self.calls);
            let is_alone = self.bytes() == 0 || (lane == Lane::Handlers && !calls.has_handlers());
            let needed = if is_alone { base } else { base + expected };
            if calls.waiting(lane) >= WAITING_CALLS_THAT_STOP_STARTS || !self.try_take(lane, needed, fraction) {
                return None;
            }
            self.charge(lane, base + expected - needed, Fraction::ALL);
            Some(calls.add(lane))
        };
        if let Some(holder) = attempt() {
            return holder;
        }
        let _waiter = self.waiting_starts.join();
        self.stock.wait_for(attempt).await
    }

    /// Charges a job that has `held` what it will probably need, so that it waits now and does not get stuck halfway.
    /// Returns how much that was. It is less than `wanted` if so much cannot be had.
    pub(super) async fn set_aside(&self, holder: Holder, held: usize, wanted: usize) -> usize {
        let beside_daemons = FOR_DAEMONS_AND_LARGE_CALLS.of(self.most()).saturating_sub(self.of_daemons.load(Relaxed));
        let more = wanted.min(beside_daemons.max(self.least_for_handlers()).saturating_sub(held));
        let attempt = || {
            let mut calls = lock(&self.calls);
            let fraction = if calls.is_first_to_begin(holder) { FOR_THE_LEAD } else { FOR_DAEMONS_AND_LARGE_CALLS };
            self.try_take(holder.lane, more, fraction).then(|| calls.mark_running(holder))
        };
        if attempt().is_some() {
            return more;
        }
        let _wait = Wait::begin(self, holder, Standing::WaitsToBegin);
        timeout(PATIENCE, self.stock.wait_for(attempt)).await.map_or(0, |()| more)
    }

    /// Charges `more` to a call that has `held`, as soon as that fits. The error names the limit.
    pub(super) async fn take(&self, holder: Holder, held: usize, more: usize) -> Result<(), CallError> {
        let total = held.saturating_add(more);
        let fail = |shortage| self.error(shortage, holder.lane, total);
        if total > furthest(holder.lane).of(self.most()) {
            return Err(fail(Shortage::TooLarge));
        }
        if self.try_grow(&mut lock(&self.calls), holder, total, more) {
            return Ok(());
        }
        if lock(&self.calls).waiting(holder.lane) >= MAX_WAITING_CALLS {
            return Err(fail(Shortage::TooManyWait));
        }
        let _wait = Wait::begin(self, holder, Standing::WaitsToGrow { held, more });
        let attempt = || {
            let mut calls = lock(&self.calls);
            let has_grown = self.try_grow(&mut calls, holder, total, more);
            (has_grown || calls.must_give_way(holder, self.available())).then(|| {
                // Either way the others are not stuck now, so none of them must give way as well.
                calls.mark_running(holder);
                has_grown
            })
        };
        match Box::pin(timeout(PATIENCE, self.stock.wait_for(attempt))).await {
            Ok(true) => Ok(()),
            Ok(false) => Err(fail(Shortage::GaveWay)),
            Err(_) => Err(fail(Shortage::Waited(PATIENCE))),
        }
    }

    /// Charges what a call has spent already, which brings it to `total`. The error says that it did not fit.
    pub(super) fn take_anyway(&self, holder: Holder, total: usize, more: usize) -> Result<(), CallError> {
        let fraction = if holder.lane == Lane::Daemons { FOR_SMALL_CALLS } else { FOR_THE_LEAD };
        let is_granted = self.is_within_least(holder.lane, more);
        let fits = self.charge(holder.lane, more, fraction) && self.bytes() <= fraction.of(self.own_limit);
        if fits || is_granted { Ok(()) } else { Err(self.error(Shortage::Overdrawn, holder.lane, total)) }
    }

    pub(super) fn give_back(&self, holder: Holder, bytes: usize) {
        self.credit(holder.lane, bytes);
        self.announce_freed(bytes);
    }

    /// At the end of a call, which gives back all that it has.
    pub(super) fn leave(&self, holder: Holder, held: usize) {
        let mut calls = lock(&self.calls);
        calls.remove(holder);
        // Under the lock, so that no waiter sees the call gone and its memory still taken.
        self.credit(holder.lane, held);
        drop(calls);
        self.announce_freed(held);
    }

    fn announce_freed(&self, bytes: usize) {
        let was_in_shared_half = self.bytes() + bytes > self.share.reserve();
        if was_in_shared_half || self.waiting() > 0 {
            self.stock.announce_change();
        }
    }

    fn waiting(&self) -> usize {
        let calls = lock(&self.calls);
        calls.waiting(Lane::Handlers) + calls.waiting(Lane::Daemons) + self.waiting_starts.count()
    }

    /// What the plugin could hold if its neighbours kept to their reserves.
    fn most(&self) -> usize {
        self.own_limit.min(self.share.ceiling())
    }

    fn available(&self) -> usize {
        self.share.available(Reach::ALL).min(self.own_limit.saturating_sub(self.bytes()))
    }

    /// Handlers can have this much whatever the plugin's daemons hold. A share shrinks when neighbours join, and daemons
    /// do not shrink with it.
    fn least_for_handlers(&self) -> usize {
        (self.share.reserve() / 4).max(SMALL_CALL).min(self.own_limit / 4)
    }

    fn is_within_least(&self, lane: Lane, more: usize) -> bool {
        let of_daemons = self.of_daemons.load(Relaxed);
        lane == Lane::Handlers
            && of_daemons > 0
            && self.bytes().saturating_sub(of_daemons) + more <= self.least_for_handlers()
    }

    fn try_grow(&self, calls: &mut Calls, holder: Holder, total: usize, more: usize) -> bool {
        let is_small = holder.lane == Lane::Handlers && total <= SMALL_CALL;
        self.try_take(holder.lane, more, if is_small { FOR_SMALL_CALLS } else { FOR_DAEMONS_AND_LARGE_CALLS })
            || (calls.try_lead(holder, more, self.available()) && self.try_take(holder.lane, more, FOR_THE_LEAD))
    }

    fn try_take(&self, lane: Lane, bytes: usize, fraction: Fraction) -> bool {
        if self.bytes() + bytes <= fraction.of(self.own_limit) && self.share.try_take(bytes, Reach::up_to(fraction)) {
            self.note_taken(lane, bytes);
            return true;
        }
        let is_granted = self.is_within_least(lane, bytes);
        if is_granted {
            self.charge(lane, bytes, fraction);
        }
        is_granted
    }

    /// Returns whether it did fit.
    fn charge(&self, lane: Lane, bytes: usize, fraction: Fraction) -> bool {
        self.note_taken(lane, bytes);
        self.share.take_anyway(bytes, Reach::up_to(fraction))
    }

    fn note_taken(&self, lane: Lane, bytes: usize) {
        if lane == Lane::Daemons {
            self.of_daemons.fetch_add(bytes, Relaxed);
        }
    }

    fn credit(&self, lane: Lane, bytes: usize) {
        if lane == Lane::Daemons {
            self.of_daemons.fetch_sub(bytes, Relaxed);
        }
        self.share.give_back(bytes);
    }

    fn error(&self, shortage: Shortage, lane: Lane, needed: usize) -> CallError {
        let of_host = match shortage {
            Shortage::TooLarge => self.share.ceiling(),
            _ => (self.bytes() + self.share.available(Reach::ALL)).min(self.share.ceiling()),
        };
        let limit = if self.own_limit <= of_host && self.own_limit < self.stock.limit {
            Limit::OfPlugin(furthest(lane).of(self.own_limit))
        } else {
            Limit::ShareOfHost(furthest(lane).of(of_host))
        };
        shortage.into_error(needed, lane, &limit)
    }
}

fn furthest(lane: Lane) -> Fraction {
    if lane == Lane::Daemons { FOR_DAEMONS_AND_LARGE_CALLS } else { FOR_THE_LEAD }
}

/// Marks a call as waiting for memory, until it is dropped.
struct Wait<'a>(&'a Memory, Holder);

impl<'a> Wait<'a> {
    fn begin(memory: &'a Memory, holder: Holder, standing: Standing) -> Self {
        let mut calls = lock(&memory.calls);
        calls.begin_wait(holder, standing);
        if holder.lane == Lane::Handlers && !calls.is_any_running() {
            // One of the others may have to give way now.
            memory.stock.announce_change();
        }
        Self(memory, holder)
    }
}

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        lock(&self.0.calls).end_wait(self.1);
    }
}
