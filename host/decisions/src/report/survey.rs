//! Who holds the memory, and which objects are in trouble.

use std::{cmp::Reverse, collections::BTreeMap};

use super::{Holding, Owners, Survey, Trouble};
use crate::{
    Body, Key,
    record::{Health, Phase, Record, Records},
    tables::Tables,
};

/// How many of the largest objects, and of those in trouble, are named.
const LARGEST: usize = 10;
const TROUBLES: usize = 20;

/// The bytes that other components hold for each object.
pub(crate) struct Shares<'a> {
    pub memo: BTreeMap<Key, usize>,
    pub indexes: BTreeMap<Key, usize>,
    pub instances: &'a BTreeMap<Key, usize>,
}

/// Reads every record. `totals` has all bytes but those of the records themselves.
pub(crate) fn survey(tables: &Tables, records: &Records, shares: &Shares, mut totals: Owners) -> Survey {
    let (mut largest, mut troubles) = (Vec::new(), Vec::new());
    for (key, record) in records.iter() {
        let share = |sizes: &BTreeMap<Key, usize>| sizes.get(&key).copied().unwrap_or(0);
        let bytes = Owners {
            records: record.bytes(),
            bodies: record.body().map_or(0, Body::size),
            memo: share(&shares.memo),
            indexes: share(&shares.indexes),
            instances: share(shares.instances),
            ..Owners::default()
        };
        totals.records += bytes.records;
        if key != Key::PLUGIN || bytes.memo > 0 {
            keep_first(&mut largest, LARGEST, Reverse(bytes.total()), (key, record, bytes));
        }
        if record.health() != Health::Well {
            keep_first(&mut troubles, TROUBLES, Reverse(record.health()), (key, record));
        }
    }
    let holding = |(_, (key, record, bytes))| Holding { object: name_of(key, record, tables), bytes };
    Survey {
        bytes: totals,
        largest: largest.into_iter().map(holding).collect(),
        troubles: troubles.into_iter().map(|(_, (key, record))| trouble(key, record, tables)).collect(),
    }
}

fn name_of(key: Key, record: &Record, tables: &Tables) -> String {
    match key {
        Key::PLUGIN => "the plugin".to_owned(),
        _ => record.reference(key, &tables.plan(key.table).kind).to_string(),
    }
}

fn trouble(key: Key, record: &Record, tables: &Tables) -> Trouble {
    let stuck_in_deletion = record.health() == Health::Stuck;
    let mut reasons = Vec::from_iter(record.host_error().map(str::to_owned));
    for (slot, handler) in tables.plan(key.table).slots() {
        let why = match (record.error(slot), record.slot(slot).phase()) {
            (Some(error), _) => error,
            (None, Phase::Failed) => "it failed for good before the host started",
            (None, phase) if phase.is_waiting() && stuck_in_deletion => "it asked to run again",
            (None, _) => continue,
        };
        reasons.push(format!("{}: {why}", handler.name));
    }
    Trouble { object: name_of(key, record, tables), stuck_in_deletion, why: reasons.join("; ") }
}

/// Keeps the `most` items of the lowest rank, in order.
fn keep_first<R: Ord, T>(kept: &mut Vec<(R, T)>, most: usize, rank: R, item: T) {
    let position = kept.partition_point(|(other, _)| *other <= rank);
    if position < most {
        kept.insert(position, (rank, item));
        kept.truncate(most);
    }
}
