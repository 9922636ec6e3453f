//! Who holds the shards of one operator.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{ShardCount, ShardSet};

/// It is stored as JSON in an annotation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Roster {
    pub count: ShardCount,
    /// While it is closed, every member gives its shards up.
    pub is_open: bool,
    /// By member. One without shards is willing to take some.
    pub(super) holders: BTreeMap<String, Vec<u16>>,
    /// Those that take no more, and go when their work has ended.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) leaving: BTreeSet<String>,
}

impl Roster {
    pub(super) fn closed(count: ShardCount) -> Self {
        Self { count, is_open: false, holders: BTreeMap::new(), leaving: BTreeSet::new() }
    }

    pub fn members(&self) -> impl Iterator<Item = &str> {
        self.holders.keys().map(String::as_str)
    }

    pub fn shards_of(&self, member: &str) -> ShardSet {
        ShardSet::of(self.count, self.holders.get(member).into_iter().flatten().copied())
    }

    pub fn free(&self) -> ShardSet {
        let taken = ShardSet::of(self.count, self.holders.values().flatten().copied());
        ShardSet::of(self.count, 0..self.count.get()).without(taken)
    }

    pub(super) fn is_unheld(&self) -> bool {
        self.holders.values().all(Vec::is_empty)
    }

    pub(super) fn remove(&mut self, member: &str) {
        self.holders.remove(member);
        self.leaving.remove(member);
    }
}
