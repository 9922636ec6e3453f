//! Which record goes next. A record stands at most once in each lane, so the records bound the queue.

use std::{collections::BTreeMap, num::NonZeroU64};

use super::{Key, survey::in_tree};
use crate::Now;

/// Daemons queue apart, so that those which wait for an instance hold up nothing else.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    Handlers = 0,
    Daemons = 1,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Priority {
    Continuing = 0,
    Live = 1,
    Backlog = 2,
}

/// Every this many turns the backlog goes first, so that live changes cannot starve it.
const BACKLOG_TURN: u64 = 8;
const LANES: usize = 2;

/// A line (a lane, or the wait for one handler's concurrency), a priority and an arrival, in the order of service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place(NonZeroU64);

impl Place {
    fn new(line: usize, priority: u64, arrival: u64) -> Self {
        Self(NonZeroU64::MIN.saturating_add((line as u64) << 54 | priority << 52 | arrival))
    }

    fn line(self) -> usize {
        (self.0.get() >> 54) as usize
    }

    fn priority(self) -> u64 {
        self.0.get() >> 52 & 3
    }
}

#[derive(Debug, Default)]
pub(super) struct Queue {
    /// Each with the low bits of the time at which it began to wait.
    places: BTreeMap<Place, (Key, u32)>,
    lengths: [usize; LANES],
    arrivals: u64,
    turns: [u64; LANES],
}

impl Queue {
    /// Puts a record in a lane or takes it out. One that is there already only ever moves forward.
    pub fn place(&mut self, key: Key, place: &mut Option<Place>, wanted: Option<(Lane, Priority)>, now: Now) {
        match (*place, wanted) {
            (Some(old), Some((lane, priority))) if old.line() == lane as usize && old.priority() <= priority as u64 => {
            }
            _ => self.relocate(key, place, wanted.map(|(lane, priority)| (lane as usize, priority as u64)), now),
        }
    }

    /// Sets a record aside until a run of this spec ends.
    pub fn block(&mut self, key: Key, place: &mut Option<Place>, spec: usize, now: Now) {
        let priority = place.map_or(Priority::Live as u64, Place::priority);
        self.relocate(key, place, Some((LANES + spec, priority)), now);
    }

    fn relocate(&mut self, key: Key, place: &mut Option<Place>, to: Option<(usize, u64)>, now: Now) {
        let mut since = now.monotonic as u32;
        if let Some(old) = place.take() {
            since = self.places.remove(&old).map_or(since, |(_, since)| since);
            self.lengths.get_mut(old.line()).into_iter().for_each(|length| *length -= 1);
        }
        if let Some((line, priority)) = to {
            self.arrivals += 1;
            self.places.insert(*place.insert(Place::new(line, priority, self.arrivals)), (key, since));
            self.lengths.get_mut(line).into_iter().for_each(|length| *length += 1);
        }
    }

    pub fn next(&mut self, lane: Lane) -> Option<Key> {
        self.turns[lane as usize] += 1;
        let (place, first) = self.first(lane as usize, Priority::Continuing)?;
        let yields =
            self.turns[lane as usize].is_multiple_of(BACKLOG_TURN) && place.priority() == Priority::Live as u64;
        Some(self.first(lane as usize, Priority::Backlog).filter(|_| yields).map_or(first, |(_, key)| key))
    }

    pub fn first_blocked(&self, spec: usize) -> Option<Key> {
        self.first(LANES + spec, Priority::Continuing).map(|(_, key)| key)
    }

    pub fn has_backlog(&self) -> bool {
        self.first(Lane::Handlers as usize, Priority::Backlog).is_some()
    }

    fn first(&self, line: usize, from: Priority) -> Option<(Place, Key)> {
        let mut range = self.places.range(Place::new(line, from as u64, 0)..Place::new(line + 1, 0, 0));
        range.next().map(|(place, (key, _))| (*place, *key))
    }

    pub fn waited(&self, place: Place, now: Now) -> u32 {
        self.places.get(&place).map_or(0, |(_, since)| (now.monotonic as u32).wrapping_sub(*since))
    }

    pub fn bytes(&self) -> usize {
        in_tree::<(Place, Key, u32)>(self.places.len())
    }

    /// In both lanes, and set aside.
    pub fn total(&self) -> usize {
        self.places.len()
    }

    pub fn len(&self, lane: Lane) -> usize {
        self.lengths[lane as usize]
    }
}
