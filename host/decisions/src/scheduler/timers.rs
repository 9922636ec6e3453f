//! All of a plugin's timers. A slot holds the deadline of its one timer, so setting it again replaces it.

use std::collections::BTreeSet;

use super::{Key, record::Record, survey::in_tree};
use crate::{Now, time::Deadline};

/// Stands for the host's own jobs on a record, in place of a slot.
pub(super) const HOST: usize = u8::MAX as usize;
/// And for asking a `when` function again.
pub(super) const ASK: usize = HOST - 1;
/// The wall clock can jump, so a wall deadline is looked at again at least this often.
const WALL_RECHECK: u64 = 30_000;

#[derive(Debug, Default)]
pub(super) struct Timers(BTreeSet<(Deadline, Key, u8)>);

impl Timers {
    pub fn set(&mut self, key: Key, slot: usize, held: &mut Option<Deadline>, due: Option<Deadline>) {
        if let Some(old) = std::mem::replace(held, due) {
            self.0.remove(&(old, key, slot as u8));
        }
        self.0.extend(due.map(|due| (due, key, slot as u8)));
    }

    pub fn clear(&mut self, key: Key, record: &Record) {
        for (slot, mut held) in record
            .slots
            .iter()
            .map(|slot| slot.due)
            .enumerate()
            .chain([(HOST, record.paused()), (ASK, record.extra.as_ref().and_then(|extra| extra.next_ask))])
        {
            self.set(key, slot, &mut held, None);
        }
    }

    /// The first timer on each clock.
    fn firsts(&self) -> [Option<&(Deadline, Key, u8)>; 2] {
        let [monotonic, wall] = [Deadline::FIRST_MONOTONIC, Deadline::FIRST_WALL].map(|first| (first, Key::PLUGIN, 0));
        [self.0.range(monotonic..wall).next(), self.0.range(wall..).next()]
    }

    pub fn next(&self, now: Now) -> Option<u64> {
        let [monotonic, wall] = self.firsts().map(|first| first.map(|(due, ..)| due.remaining(now)));
        monotonic.into_iter().chain(wall.map(|wall| wall.min(WALL_RECHECK))).min()
    }

    pub fn pop_due(&mut self, now: Now) -> Option<(Key, usize)> {
        let timer = *self.firsts().into_iter().flatten().find(|(due, ..)| due.remaining(now) == 0)?;
        self.0.remove(&timer);
        Some((timer.1, timer.2.into()))
    }

    pub fn bytes(&self) -> usize {
        in_tree::<(Deadline, Key, u8)>(self.0.len())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}
