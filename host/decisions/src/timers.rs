//! All of a plugin's timers, in the order of their deadlines.

use std::collections::BTreeSet;

use wopf_object::Now;

use crate::{Key, deadline::Deadline, plan::SlotId, size::in_tree};

/// The wall clock can jump, so a wall deadline is looked at again at least this often, in milliseconds.
const WALL_RECHECK: u64 = 30_000;

/// Which of a record's timers. It has at most one of each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum TimerId {
    Slot(SlotId),
    Retry(Retried),
}

/// What a record retries with a backoff of its own, apart from its slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Retried {
    /// Its `when` functions.
    When,
    /// The host's own GETs and PATCHes of the object.
    Api,
}

type Timer = (Deadline, Key, TimerId);

/// The records hold their deadlines too, so no lookup by key is needed here.
#[derive(Debug, Default)]
pub(crate) struct Timers(BTreeSet<Timer>);

impl Timers {
    pub fn replace(&mut self, key: Key, timer: TimerId, before: Option<Deadline>, after: Option<Deadline>) {
        if let Some(before) = before {
            self.0.remove(&(before, key, timer));
        }
        if let Some(after) = after {
            self.0.insert((after, key, timer));
        }
    }

    /// The first timer on each clock.
    fn firsts(&self) -> [Option<&Timer>; 2] {
        let first_of = |deadline| (deadline, Key::FIRST, TimerId::Slot(SlotId::FIRST));
        let (monotonic, wall) = (first_of(Deadline::FIRST_MONOTONIC), first_of(Deadline::FIRST_WALL));
        [self.0.range(monotonic..wall).next(), self.0.range(wall..).next()]
    }

    /// The milliseconds until [`Timers::pop_due`] should be called.
    pub fn next(&self, now: Now) -> Option<u64> {
        let [monotonic, wall] = self.firsts().map(|first| first.map(|(deadline, ..)| deadline.remaining(now)));
        monotonic.into_iter().chain(wall.map(|wall| wall.min(WALL_RECHECK))).min()
    }

    pub fn pop_due(&mut self, now: Now) -> Option<(Key, TimerId)> {
        let timer = *self.firsts().into_iter().flatten().find(|(deadline, ..)| deadline.remaining(now) == 0)?;
        self.0.remove(&timer);
        let (_, key, id) = timer;
        Some((key, id))
    }

    pub fn contains(&self, key: Key, timer: TimerId, deadline: Deadline) -> bool {
        self.0.contains(&(deadline, key, timer))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn bytes(&self) -> usize {
        in_tree::<Timer>(self.0.len())
    }
}
