//! Where the steward, one operator's supervisor and its reconciler meet.
//!
//! They share one cell. The reconciler marks shards as in use in the same step in which it reads them, so the steward never
//! frees one that the reconciler is about to work on.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use tokio::sync::{Notify, watch};
use wopf_decisions::{ShardSet, coordination::Wish};
use wopf_object::lock;

use super::notes::{Spread, Tally};

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct State {
    // The supervisor sets these.
    pub wish: Option<Wish>,
    pub takes_shards: bool,
    pub tally: Option<Tally>,
    // The reconciler sets this.
    pub in_use: ShardSet,
    // The steward sets these.
    pub granted: ShardSet,
    /// It rises when the replica's hold lapses.
    pub term: u64,
    pub spread: Option<Spread>,
    /// Why this replica cannot take part.
    pub problem: Option<String>,
}

struct Cell {
    state: watch::Sender<State>,
    steward: Arc<Notify>,
}

impl Cell {
    /// Returns whether that has changed anything.
    fn change(&self, change: impl FnOnce(&mut State)) -> bool {
        self.state.send_if_modified(|state| {
            let before = state.clone();
            change(state);
            *state != before
        })
    }

    fn tell_steward(&self, change: impl FnOnce(&mut State)) {
        if self.change(change) {
            self.steward.notify_one();
        }
    }
}

/// The cells of all operators.
#[derive(Default)]
pub(super) struct Seats {
    cells: Mutex<BTreeMap<String, Arc<Cell>>>,
    pub changed: Arc<Notify>,
}

impl Seats {
    pub fn take(&self, operator: &str) -> Seat {
        let new = || Arc::new(Cell { state: watch::Sender::default(), steward: self.changed.clone() });
        let cell = lock(&self.cells).entry(operator.to_owned()).or_insert_with(new).clone();
        Seat { changes: cell.state.subscribe(), cell }
    }

    pub fn states(&self) -> BTreeMap<String, State> {
        let mut cells = lock(&self.cells);
        cells.retain(|_, cell| Arc::strong_count(cell) > 1);
        cells.iter().map(|(operator, cell)| (operator.clone(), cell.state.borrow().clone())).collect()
    }

    pub fn change_all(&self, mut change: impl FnMut(&str, &mut State)) {
        for (operator, cell) in lock(&self.cells).iter() {
            cell.change(|state| change(operator, state));
        }
    }
}

/// The supervisor's side. Dropping it gives the shards up.
pub struct Seat {
    cell: Arc<Cell>,
    changes: watch::Receiver<State>,
}

impl Seat {
    pub fn set_wish(&self, wish: Option<Wish>, takes_shards: bool) {
        self.cell.tell_steward(|state| (state.wish, state.takes_shards) = (wish, takes_shards));
    }

    pub fn set_tally(&self, tally: Option<Tally>) {
        self.cell.tell_steward(|state| state.tally = tally);
    }

    /// The term in which a reconciler should run. `None` while it would have no shard.
    pub fn term(&mut self) -> Option<u64> {
        let state = self.changes.borrow_and_update();
        Some(state.term).filter(|_| !state.granted.union(state.in_use).is_empty())
    }

    pub fn held(&self) -> usize {
        self.changes.borrow().granted.len()
    }

    /// The error says why this replica cannot take part. `None` until the steward has seen the wish.
    pub fn spread(&self) -> Result<Option<Spread>, String> {
        let state = self.changes.borrow();
        state.problem.clone().map_or_else(|| Ok(state.spread.clone()), Err)
    }

    pub async fn changed(&mut self) {
        _ = self.changes.changed().await;
    }

    /// For a new reconciler. That of the one before must have been dropped.
    pub fn grant(&self, term: u64) -> Grant {
        Grant { cell: self.cell.clone(), changes: self.changes.clone(), term, taken: ShardSet::NONE }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.set_wish(None, false);
        self.cell.tell_steward(|state| (state.tally, state.granted) = (None, ShardSet::NONE));
    }
}

/// The reconciler's side. Dropping it says that no call is left.
pub struct Grant {
    cell: Arc<Cell>,
    changes: watch::Receiver<State>,
    term: u64,
    taken: ShardSet,
}

impl Grant {
    /// The shards to work on, which count as in use from now on. `None` if the hold has lapsed.
    pub(crate) fn take(&mut self) -> Option<ShardSet> {
        let mut granted = None;
        self.cell.change(|state| {
            granted = Some(state.granted).filter(|_| state.term == self.term);
            state.in_use = state.in_use.union(granted.unwrap_or_default());
        });
        self.taken = granted.unwrap_or_default();
        granted
    }

    /// Like [`Grant::take`], once that has news.
    pub(crate) async fn changed(&mut self) -> Option<ShardSet> {
        let (term, taken) = (self.term, self.taken);
        _ = self.changes.wait_for(|state| state.term != term || state.granted != taken).await;
        self.take()
    }

    pub(crate) fn report(&self, in_use: ShardSet) {
        if self.changes.borrow().in_use != in_use {
            self.cell.tell_steward(|state| state.in_use = in_use);
        }
    }

    /// For a reconciler that notices the lapse before the steward has.
    pub(crate) fn lapse(&mut self) {
        self.cell.tell_steward(|state| (state.granted, state.term) = (ShardSet::NONE, state.term + 1));
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        self.report(ShardSet::NONE);
    }
}
