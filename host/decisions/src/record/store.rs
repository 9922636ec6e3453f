//! All records of one plugin.

use std::collections::{BTreeMap, BTreeSet};

use wopf_object::{Digest, Uid};

use super::{Health, Hold, Record};
use crate::{Key, TableId, size::in_tree, tables::Tables};

#[derive(Debug, Default)]
pub(crate) struct Records {
    /// A tree gives its memory back as it shrinks, which a hash table does not.
    by_key: BTreeMap<Key, Box<Record>>,
    /// The records that a mapping can wake, by the digest of their name.
    by_name: BTreeSet<(Digest, Key)>,
    tally: Tally,
}

/// Counts that are kept up to date, since they are asked for after every input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tally {
    pub gone: usize,
    pub foreign: usize,
    /// With the stuck ones.
    pub failing: usize,
    pub stuck: usize,
}

impl Tally {
    /// What one record adds.
    pub fn of(record: &Record) -> Self {
        Self {
            gone: record.is_gone().into(),
            foreign: (record.hold() == Hold::Foreign).into(),
            failing: (record.health() != Health::Well).into(),
            stuck: (record.health() == Health::Stuck).into(),
        }
    }

    fn replace(&mut self, before: Self, after: Self) {
        self.gone = self.gone + after.gone - before.gone;
        self.foreign = self.foreign + after.foreign - before.foreign;
        self.failing = self.failing + after.failing - before.failing;
        self.stuck = self.stuck + after.stuck - before.stuck;
    }
}

impl Records {
    pub fn insert(&mut self, key: Key, record: Record, is_mapped_to: bool) {
        if is_mapped_to {
            self.by_name.insert((record.name().digest(), key));
        }
        self.tally.replace(Tally::default(), Tally::of(&record));
        self.by_key.insert(key, Box::new(record));
    }

    pub fn remove(&mut self, key: Key) {
        let Some(record) = self.by_key.remove(&key) else { return };
        if !self.by_name.is_empty() {
            self.by_name.remove(&(record.name().digest(), key));
        }
        self.tally.replace(Tally::of(&record), Tally::default());
    }

    pub fn get(&self, key: Key) -> Option<&Record> {
        self.by_key.get(&key).map(|record| &**record)
    }

    /// `None` also for an object that is gone and still has a record.
    pub fn get_present(&self, key: Key) -> Option<&Record> {
        self.get(key).filter(|record| !record.is_gone())
    }

    /// The only way to change a record, so that the tally stays right.
    pub fn modify<T>(&mut self, key: Key, change: impl FnOnce(&mut Record) -> T) -> Option<T> {
        let record = self.by_key.get_mut(&key)?;
        let before = Tally::of(record);
        let result = change(record);
        self.tally.replace(before, Tally::of(record));
        Some(result)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Key, &Record)> {
        self.by_key.iter().map(|(key, record)| (*key, &**record))
    }

    pub fn in_table(&self, table: TableId) -> impl Iterator<Item = (Key, &Record)> {
        self.by_key.range(Key::all_in(table)).map(|(key, record)| (*key, &**record))
    }

    /// The keys are copied, so that the records can be changed meanwhile.
    pub fn keys(&self) -> Vec<Key> {
        self.by_key.keys().copied().collect()
    }

    pub fn keys_named(&self, name: Digest) -> Vec<Key> {
        self.by_name.range((name, Key::FIRST)..=(name, Key::LAST)).map(|(_, key)| *key).collect()
    }

    /// The objects that one handler's mappings last named for the related object with this UID.
    pub fn mapped_from(&self, related: Uid, handler: &str, tables: &Tables) -> Vec<Key> {
        let mut keys = Vec::new();
        for key in tables.possible_keys(related) {
            for (slot, names) in self.get(key).map(Record::targets).unwrap_or_default() {
                if tables.plan(key.table).handler(*slot).name == handler {
                    keys.extend(names.iter().flat_map(|name| self.keys_named(*name)));
                }
            }
        }
        keys
    }

    /// Without the record of the plugin as a whole, and those of other replicas' objects, which only indexes and mappings see.
    pub fn objects(&self) -> usize {
        let holds_plugin = self.get(Key::PLUGIN).is_some_and(|record| record.hold() != Hold::Foreign);
        self.by_key.len() - self.tally.foreign - usize::from(holds_plugin)
    }

    pub fn tally(&self) -> Tally {
        self.tally
    }

    /// Of the lookup by name. Each record knows its own size.
    pub fn name_bytes(&self) -> usize {
        in_tree::<(Digest, Key)>(self.by_name.len())
    }

    pub fn check_invariants(&self) {
        let mut counted = Tally::default();
        for record in self.by_key.values() {
            counted.replace(Tally::default(), Tally::of(record));
        }
        assert_eq!(self.tally, counted, "the tally is wrong");
        assert!(self.by_name.iter().all(|(_, key)| self.by_key.contains_key(key)), "a name outlives its record");
    }
}
