//! The shards that a scheduler works on, and those that it is giving up.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Key, ShardSet, plan::Stage, tables::Tables};

#[derive(Debug)]
pub(crate) struct Holding {
    held: ShardSet,
    /// Those among them whose children have been listed, so that their handlers may run.
    open: ShardSet,
    /// Those that are held, or have a record that is leaving.
    in_use: ShardSet,
    /// The records that still have work in progress, by the shard that was taken away.
    leaving: BTreeMap<u16, BTreeSet<Key>>,
}

impl Default for Holding {
    fn default() -> Self {
        let all = ShardSet::WHOLE;
        Self { held: all, open: all, in_use: all, leaving: BTreeMap::new() }
    }
}

/// The handlers of the plugin as a whole go with the first shard.
pub(crate) fn is_in(shards: ShardSet, key: Key) -> bool {
    shards.has(shard_of(shards, key))
}

fn shard_of(among: ShardSet, key: Key) -> u16 {
    if key == Key::PLUGIN { 0 } else { among.count().shard_of(key.uid) }
}

impl Holding {
    pub fn held(&self) -> ShardSet {
        self.held
    }

    pub fn in_use(&self) -> ShardSet {
        self.in_use
    }

    /// Whether no shard is coming or going.
    pub fn is_settled(&self) -> bool {
        self.open == self.held && self.leaving.is_empty()
    }

    /// The shards that it had stay in use until [`Holding::release_drained`].
    pub fn set_held(&mut self, held: ShardSet) {
        self.held = held;
        self.open = self.open.intersection(held);
    }

    /// Returns the shards whose handlers may run from now on.
    pub fn open_listed(&mut self, tables: &Tables) -> ShardSet {
        if self.open == self.held {
            return ShardSet::NONE;
        }
        let of_children = tables.iter().filter(|(_, table)| table.plan().is_owned);
        let known = of_children.fold(self.held, |known, (_, table)| known.intersection(table.tried_shards()));
        let opened = known.without(self.open);
        self.open = self.open.union(opened);
        opened
    }

    /// The stage that a held record is in. One of a shard that has just come waits as all do at the start.
    pub fn stage_of(&self, key: Key, plugin: Stage) -> Stage {
        let waits = plugin == Stage::Run && self.open != self.held && !is_in(self.open, key);
        if waits { Stage::Mapping } else { plugin }
    }

    pub fn add_leaving(&mut self, key: Key) {
        self.leaving.entry(shard_of(self.in_use, key)).or_default().insert(key);
    }

    /// Returns the records whose shards have come back before they were given up. They are leaving no more.
    pub fn take_returned(&mut self) -> Vec<Key> {
        let returned = self.in_use.intersection(self.held);
        self.leaving.extract_if(.., |shard, _| returned.has(*shard)).flat_map(|(_, keys)| keys).collect()
    }

    /// Returns whether it was the last of its shard.
    pub fn remove_leaving(&mut self, key: Key) -> bool {
        let shard = shard_of(self.in_use, key);
        let is_last = self.leaving.get_mut(&shard).is_some_and(|keys| keys.remove(&key) && keys.is_empty());
        if is_last {
            self.leaving.remove(&shard);
        }
        is_last
    }

    /// Brings the shards in use up to date, and returns whether any has been given up.
    pub fn release_drained(&mut self) -> bool {
        let before = self.in_use;
        self.in_use = ShardSet::of(before.count(), self.leaving.keys().copied()).union(self.held);
        !before.without(self.in_use).is_empty()
    }
}
