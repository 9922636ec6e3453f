//! The text of cached objects, under the body budget.
//!
//! Objects of one kind are much alike, so each is compressed with the first of its sort as the dictionary.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use lz4_flex::block::{compress_prepend_size_with_dict, decompress_size_prepended_with_dict};
use wopf_object::{Now, Object, Version};

use super::name::Name;
use crate::{
    Budget, Fraction, Reach, TableId,
    deadline::Deadline,
    plan::{KindPlan, is_secret},
    size::in_tree,
};

/// Of the bodies that the plugin could have. The rest is for objects that wait for a run or a timer.
const CACHE_PART: Fraction = Fraction(14);
/// Of the same, for large objects that no handler has read. It also bounds any one body.
const PASSING_PART: Fraction = Fraction(4);
const LARGE_BODY: usize = 16 * 1024;
const PASSING_MILLIS: u64 = 10_000;
const MAX_DICTIONARY: usize = 4096;
/// Stands between an object's text and its writers. JSON never holds it.
const SEPARATOR: char = '\0';

/// Why a body is worth keeping.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Interest {
    /// A handler may read it.
    Possible,
    /// A handler has read it.
    Read,
}

/// Bodies are dropped in this order, and none makes way for one of an earlier rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// Large and unread. Most of a cluster's large objects concern no handler, so it is kept only for a while.
    Passing,
    Unread,
    Read,
}

/// The objects that share a dictionary: those of one table that have a controller, or those that have none.
type Family = (TableId, bool);

#[derive(Debug)]
struct Stored {
    packed: Box<[u8]>,
    version: Version,
    last_use: u64,
    rank: Rank,
    whole: bool,
    has_controller: bool,
}

#[derive(Debug)]
struct Dictionary {
    text: Box<[u8]>,
    users: usize,
}

pub(super) struct Unpacked {
    pub text: Arc<str>,
    pub writers: Option<Arc<str>>,
    pub whole: bool,
}

#[derive(Debug)]
pub(super) struct Bodies {
    budget: Arc<Budget>,
    stored: BTreeMap<Name, Stored>,
    /// The first is the next to be dropped.
    order: BTreeSet<(Rank, u64, Name)>,
    dictionaries: BTreeMap<Family, Dictionary>,
    /// Counts the uses.
    clock: u64,
    bytes: usize,
    passing_bytes: usize,
    passing_until: Option<Deadline>,
}

impl Stored {
    fn bytes(&self) -> usize {
        self.packed.len() + in_tree::<(Name, Self)>(1) + in_tree::<(Rank, u64, Name)>(1)
    }
}

impl Bodies {
    pub fn new(budget: Arc<Budget>) -> Self {
        Self {
            budget,
            stored: BTreeMap::new(),
            order: BTreeSet::new(),
            dictionaries: BTreeMap::new(),
            clock: 0,
            bytes: 0,
            passing_bytes: 0,
            passing_until: None,
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn version_of(&self, name: Name) -> Option<Version> {
        self.stored.get(&name).map(|stored| stored.version)
    }

    /// The body, if it is of this version. It counts as read from then on.
    pub fn get(&mut self, name: Name, version: Version) -> Option<Unpacked> {
        self.stored.get(&name).filter(|stored| stored.version == version)?;
        self.mark_read(name);
        let stored = self.stored.get(&name)?;
        let dictionary = self.dictionaries.get(&(name.table, stored.has_controller))?;
        let both = decompress_size_prepended_with_dict(&stored.packed, &dictionary.text).ok()?;
        let (text, writers) = str::from_utf8(&both).ok()?.rsplit_once(SEPARATOR)?;
        Some(Unpacked {
            text: text.into(),
            writers: (!writers.is_empty()).then(|| writers.into()),
            whole: stored.whole,
        })
    }

    /// Replaces the body of that name, or drops it if the new one does not fit.
    pub fn insert(&mut self, name: Name, object: &Object, interest: Interest, kind: &KindPlan, now: Now) {
        let before = self.stored.get(&name);
        let is_read = interest == Interest::Read || before.is_some_and(|before| before.rank == Rank::Read);
        if before.is_some_and(|before| before.version == object.version() && before.whole >= object.whole) {
            if is_read {
                self.mark_read(name);
            }
            return;
        }
        self.remove(name);
        let (size, ceiling) = (object.text.len(), self.budget.bodies.ceiling());
        let (rank, taken) = match is_read {
            true => (Rank::Read, 0),
            false if size <= LARGE_BODY => (Rank::Unread, 0),
            false => (Rank::Passing, self.passing_bytes),
        };
        if taken + size > PASSING_PART.of(ceiling) || object.version().number().is_none() {
            return;
        }

        // Only a handler's own status needs to know who wrote which field.
        let writers = object.writers.as_deref().filter(|_| kind.has_run_handlers).unwrap_or_default();
        let both = format!("{}{SEPARATOR}{writers}", object.text).into_bytes();
        let family = (name.table, object.controller().is_some());
        // A dictionary outlives its object, which a Secret's data must not.
        let sample = if is_secret(&kind.kind) { &[] } else { &both[..both.len().min(MAX_DICTIONARY)] };
        let packed = compress_prepend_size_with_dict(&both, self.join(family, sample)).as_slice().into();
        self.clock += 1;
        let (version, whole) = (object.version(), object.whole);
        let stored = Stored { packed, version, last_use: self.clock, rank, whole, has_controller: family.1 };

        if !self.take_room(stored.bytes(), rank, CACHE_PART.of(ceiling)) {
            return self.leave(family);
        }
        if rank == Rank::Passing {
            self.passing_bytes += stored.bytes();
            self.passing_until.get_or_insert(Deadline::after(now, PASSING_MILLIS));
        }
        self.order.insert((rank, stored.last_use, name));
        self.stored.insert(name, stored);
    }

    pub fn remove(&mut self, name: Name) {
        let Some(stored) = self.stored.remove(&name) else { return };
        self.order.remove(&(stored.rank, stored.last_use, name));
        if stored.rank == Rank::Passing {
            self.passing_bytes -= stored.bytes();
        }
        self.give_back(stored.bytes());
        self.leave((name.table, stored.has_controller));
    }

    pub fn remove_unless(&mut self, name: Name, version: Version) {
        if self.version_of(name) != Some(version) {
            self.remove(name);
        }
    }

    pub fn retain_in(&mut self, table: TableId, is_kept: impl Fn(Name) -> bool) {
        let names = self.stored.range(Name::all_in(table)).map(|(name, _)| *name);
        for name in names.filter(|name| !is_kept(*name)).collect::<Vec<_>>() {
            self.remove(name);
        }
    }

    /// Drops bodies until the budget has so many bytes free, or there is nothing left to drop.
    pub fn make_room(&mut self, bytes: usize) {
        while !self.stored.is_empty() && self.budget.bodies.available(Reach::ALL) < bytes {
            self.drop_first(Rank::Read);
        }
    }

    pub fn expire(&mut self, is_busy: bool, now: Now) {
        if self.next_expiry(now) != Some(0) {
            return;
        }
        self.passing_until = is_busy.then(|| Deadline::after(now, PASSING_MILLIS));
        while !is_busy && self.drop_first(Rank::Passing) {}
    }

    pub fn next_expiry(&self, now: Now) -> Option<u64> {
        self.passing_until.map(|until| until.remaining(now))
    }

    pub fn check_invariants(&self) {
        let bodies: usize = self.stored.values().map(Stored::bytes).sum();
        let dictionaries: usize = self.dictionaries.values().map(|dictionary| dictionary.text.len()).sum();
        assert_eq!(self.bytes, bodies + dictionaries, "the cache is charged for other bytes than it holds");
        assert_eq!(self.order.len(), self.stored.len(), "a cached body cannot be dropped");
    }

    fn mark_read(&mut self, name: Name) {
        let Some(stored) = self.stored.get_mut(&name) else { return };
        self.order.remove(&(stored.rank, stored.last_use, name));
        if stored.rank == Rank::Passing {
            self.passing_bytes -= stored.bytes();
        }
        self.clock += 1;
        stored.rank = Rank::Read;
        stored.last_use = self.clock;
        self.order.insert((stored.rank, stored.last_use, name));
    }

    fn take_room(&mut self, bytes: usize, rank: Rank, limit: usize) -> bool {
        while self.bytes + bytes > limit || !self.budget.bodies.try_take(bytes, Reach::ALL) {
            if !self.drop_first(rank) {
                return false;
            }
        }
        self.bytes += bytes;
        true
    }

    /// False if every body has a higher rank than this.
    fn drop_first(&mut self, up_to: Rank) -> bool {
        let first = self.order.first().filter(|(rank, ..)| *rank <= up_to).map(|(.., name)| *name);
        first.map(|name| self.remove(name)).is_some()
    }

    /// Returns the family's dictionary. If it has none yet, that is the sample.
    fn join(&mut self, family: Family, sample: &[u8]) -> &[u8] {
        let dictionary = self.dictionaries.entry(family).or_insert_with(|| {
            let text = if self.budget.bodies.try_take(sample.len(), Reach::ALL) { sample } else { &[] };
            self.bytes += text.len();
            Dictionary { text: text.into(), users: 0 }
        });
        dictionary.users += 1;
        &dictionary.text
    }

    fn leave(&mut self, family: Family) {
        let Some(dictionary) = self.dictionaries.get_mut(&family) else { return };
        dictionary.users -= 1;
        if dictionary.users == 0 {
            let bytes = dictionary.text.len();
            self.dictionaries.remove(&family);
            self.give_back(bytes);
        }
    }

    fn give_back(&mut self, bytes: usize) {
        self.bytes -= bytes;
        self.budget.bodies.give_back(bytes);
    }
}

impl Drop for Bodies {
    fn drop(&mut self) {
        self.budget.bodies.give_back(self.bytes);
    }
}
