//! Who holds the memory, and which objects are in trouble.

use std::{cmp::Reverse, collections::BTreeMap};

use super::{
    Key, Scheduler,
    record::{Extra, Phase, Record, Slot},
    timers::{ASK, HOST},
    turn::Turn,
};
use crate::{
    Body, Digest,
    report::{Holding, Owners, Survey, Trouble},
};

const LARGEST: usize = 10;
const TROUBLES: usize = 20;

/// The bytes of so many entries of a B-tree, whose nodes are about two thirds full.
pub(super) fn in_tree<Entry>(entries: usize) -> usize {
    entries * (size_of::<Entry>() * 3 / 2 + 2)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Health {
    #[default]
    Well,
    Failing,
    /// The plugin's finalizer holds it, and the work for that does not get done.
    Stuck,
}

impl Turn<'_> {
    pub fn health(&self) -> Health {
        let record = &*self.record;
        let held_up = |slot: usize| record.error(slot).is_some() || matches!(self.phase(slot), Phase::Waiting { .. });
        let holds = || self.specs().any(|(slot, spec)| spec.holds_finalizer() && held_up(slot));
        if record.deleting && !record.gone && (holds() || record.host_error().is_some()) {
            return Health::Stuck;
        }
        let has_error = record.extra.as_ref().is_some_and(|extra| !extra.errors.is_empty());
        if has_error || record.slots.iter().any(|slot| slot.phase == Phase::Failed) {
            Health::Failing
        } else {
            Health::Well
        }
    }
}

impl Record {
    pub(super) fn host_error(&self) -> Option<&str> {
        self.error(HOST).or(self.error(ASK))
    }

    fn bytes(&self) -> usize {
        let extra = |extra: &Extra| {
            let targets = extra.targets.iter().map(|(_, names)| names.len() * size_of::<Digest>());
            let edits = extra.unsaved.iter().chain(&extra.wanted).map(|edit| edit.bytes());
            size_of::<Extra>()
                + targets.chain(edits).chain(extra.errors.iter().map(|(_, error)| error.len())).sum::<usize>()
        };
        let own = size_of::<Self>() + self.name.len() + self.slots.len() * size_of::<Slot>();
        in_tree::<(Key, Box<Self>)>(1) + own + self.extra.as_deref().map_or(0, extra)
    }
}

impl Scheduler {
    /// It reads every record. `instances` has the memory of each object's live daemons.
    pub fn survey(&self, instances: &BTreeMap<Key, usize>) -> Survey {
        let (memo, indexes) = (self.memo.by_owner(), self.indexes.by_object());
        let (mut records, mut largest, mut troubles) = (0, Vec::new(), Vec::new());
        for (key, record) in &self.records {
            let of = |sizes: &BTreeMap<Key, usize>| sizes.get(key).copied().unwrap_or(0);
            let bytes = Owners {
                records: record.bytes(),
                bodies: record.body.as_ref().map_or(0, Body::size),
                memo: of(&memo),
                indexes: of(&indexes),
                instances: of(instances),
                ..Owners::default()
            };
            records += bytes.records;
            if *key != Key::PLUGIN || bytes.memo > 0 {
                keep_first(&mut largest, LARGEST, Reverse(bytes.total()), (*key, bytes));
            }
            if record.health != Health::Well {
                keep_first(&mut troubles, TROUBLES, Reverse(record.health), *key);
            }
        }
        Survey {
            bytes: Owners {
                records: records + self.children.bytes() + in_tree::<(Digest, Key)>(self.by_name.len()),
                bodies: self.budget.used_here(),
                memo: self.memo.bytes(),
                indexes: self.indexes.bytes,
                timers: self.timers.bytes(),
                queue: self.queue.bytes(),
                instances: instances.values().sum(),
            },
            largest: largest
                .into_iter()
                .map(|(_, (key, bytes))| Holding { object: self.name_of(key), bytes })
                .collect(),
            troubles: troubles.into_iter().map(|(_, key)| self.trouble(key)).collect(),
        }
    }

    fn name_of(&self, key: Key) -> String {
        match key {
            Key::PLUGIN => "the plugin".to_owned(),
            _ => self.records[&key].reference(key, &self.tables[key.table.index()].plan.kind).to_string(),
        }
    }

    fn trouble(&self, key: Key) -> Trouble {
        let record = &self.records[&key];
        let stuck_in_deletion = record.health == Health::Stuck;
        let specs = self.tables[key.table.index()].plan.specs.iter().map(|index| &self.plan.specs[*index]);
        let handlers = specs.enumerate().filter_map(|(slot, spec)| {
            let why = match (record.error(slot), record.slots[slot].phase) {
                (Some(error), _) => error,
                (_, Phase::Failed) => "it failed for good before the host started",
                (_, Phase::Waiting { .. }) if stuck_in_deletion => "it asked to run again",
                _ => return None,
            };
            Some(format!("{}: {why}", spec.handler.id))
        });
        let why = record.host_error().map(str::to_owned).into_iter().chain(handlers).collect::<Vec<_>>().join("; ");
        Trouble { object: self.name_of(key), stuck_in_deletion, why }
    }
}

fn keep_first<R: Ord, T>(kept: &mut Vec<(R, T)>, most: usize, rank: R, item: T) {
    let position = kept.partition_point(|(other, _)| *other <= rank);
    if position < most {
        kept.insert(position, (rank, item));
        kept.truncate(most);
    }
}
