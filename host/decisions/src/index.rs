//! What index functions said of each object.

use std::{
    cmp::Ordering,
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, OnceLock},
};

use serde_json::value::RawValue;
use wopf_contract::{CallError, IndexEntry, ObjectRef};

use crate::{
    Budget, Key, Reach,
    plan::{HandlerId, HandlerPlan, Stage},
    quota::{Quota, Tenant},
    tables::Tables,
};

const MAX_VALUE: usize = 4096;
/// Roughly what an entry costs beside its text.
const OVERHEAD: usize = 128;

#[derive(Debug)]
struct Entry {
    index: HandlerId,
    key: Box<str>,
    tenant: Tenant,
    object: Key,
    /// Among the object's entries, which may repeat a key.
    position: u32,
    /// JSON.
    value: Box<str>,
    /// Set when it leaves its index while a scan still holds it. It is then charged here until it is dropped.
    outlives: OnceLock<Arc<Budget>>,
}

impl Drop for Entry {
    fn drop(&mut self) {
        if let Some(budget) = self.outlives.get() {
            budget.kept.give_back(self.cost());
        }
    }
}

impl Ord for Entry {
    fn cmp(&self, other: &Self) -> Ordering {
        self.place().cmp(&other.place())
    }
}

impl PartialOrd for Entry {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.place() == other.place()
    }
}

impl Eq for Entry {}

impl Entry {
    /// In this order the entries of one key, and of one namespace under it, stand together.
    fn place(&self) -> (HandlerId, &str, Tenant, Key, u32) {
        (self.index, &self.key, self.tenant, self.object, self.position)
    }

    fn cost(&self) -> usize {
        OVERHEAD + self.key.len() + self.value.len()
    }
}

/// Which entries of an index are wanted.
#[derive(Clone, Debug)]
pub enum Among {
    All,
    Key(String),
    /// Those under the key whose objects are in this namespace or in none.
    KeyNear {
        key: String,
        namespace: String,
    },
}

/// The entries that a lookup found, as they were at that moment. They are turned into JSON a page at a time, so a
/// change in between can neither hide an entry nor show it twice.
#[derive(Debug)]
pub struct Scan(std::vec::IntoIter<Arc<Entry>>);

impl Scan {
    /// A page ends with the entry that takes it past this many bytes.
    pub const PAGE_BYTES: usize = 64 * 1024;

    pub fn is_finished(&self) -> bool {
        self.0.len() == 0
    }

    /// The memory that it holds.
    pub fn bytes(&self) -> usize {
        self.0.len() * size_of::<Arc<Entry>>()
    }

    /// The next entries as JSON, with commas between them. `identify` names the object behind an entry; the entries of
    /// one that has been deleted since are left out.
    pub(crate) fn next_page(&mut self, identify: impl Fn(Key) -> Option<ObjectRef>) -> Result<String, CallError> {
        let unreadable = |error: serde_json::Error| CallError::bad_call(error.to_string());
        let mut page = String::new();
        while page.len() < Self::PAGE_BYTES
            && let Some(entry) = self.0.next()
        {
            let Some(object) = identify(entry.object) else { continue };
            let value: &RawValue = serde_json::from_str(&entry.value).map_err(unreadable)?;
            if !page.is_empty() {
                page.push(',');
            }
            page += &serde_json::to_string(&IndexEntry::new(&entry.key, object, value)).map_err(unreadable)?;
        }
        Ok(page)
    }
}

/// An index is known by the id of its handler.
#[derive(Debug)]
pub(crate) struct Indexes {
    by_object: BTreeMap<(HandlerId, Key), Box<[Arc<Entry>]>>,
    by_key: BTreeSet<Arc<Entry>>,
    quota: Quota,
    budget: Arc<Budget>,
}

fn cost(entries: &[Arc<Entry>]) -> usize {
    entries.iter().map(|entry| entry.cost()).sum()
}

impl Indexes {
    pub fn new(budget: Arc<Budget>) -> Self {
        Self { by_object: BTreeMap::new(), by_key: BTreeSet::new(), quota: Quota::new(budget.clone()), budget }
    }

    /// If the entries do not fit, the object keeps those that it had, as it does when its index function fails.
    pub fn set(
        &mut self,
        index: HandlerId,
        object: Key,
        tenant: Tenant,
        pairs: Vec<(String, &RawValue)>,
    ) -> Result<(), String> {
        if let Some(length) = pairs.iter().map(|(_, value)| value.get().len()).find(|length| *length > MAX_VALUE) {
            return Err(format!("one of its index values has {length} bytes, over the quota of {MAX_VALUE}"));
        }
        let old = self.by_object.get(&(index, object)).map_or(&[][..], |entries| entries);
        // Beside the two maps, only scans hold entries.
        let scanned: usize = old.iter().filter(|entry| Arc::strong_count(entry) > 2).map(|entry| entry.cost()).sum();
        if scanned > self.budget.kept.available(Reach::ALL) {
            return Err("its old index entries are still being scanned, and there is no room for both".to_owned());
        }
        let freed = cost(old);
        let needed = pairs.iter().map(|(key, value)| OVERHEAD + key.len() + value.get().len()).sum();
        self.quota.replace(object, tenant, freed, needed).map_err(|full| format!("its index entries {full}"))?;
        self.take_out(index, object);
        let entry = |(position, (key, value)): (u32, (String, &RawValue))| {
            Arc::new(Entry {
                index,
                key: key.into(),
                tenant,
                object,
                position,
                value: value.get().into(),
                outlives: OnceLock::new(),
            })
        };
        let entries: Box<[_]> = (0..).zip(pairs).map(entry).collect();
        if !entries.is_empty() {
            self.by_key.extend(entries.iter().cloned());
            self.by_object.insert((index, object), entries);
        }
        Ok(())
    }

    pub fn remove(&mut self, index: HandlerId, object: Key) {
        let freed = cost(&self.take_out(index, object));
        self.quota.give_back(object, freed);
    }

    fn take_out(&mut self, index: HandlerId, object: Key) -> Box<[Arc<Entry>]> {
        let entries = self.by_object.remove(&(index, object)).unwrap_or_default();
        for entry in &entries {
            self.by_key.remove(entry);
            if Arc::strong_count(entry) > 1 && entry.outlives.set(self.budget.clone()).is_ok() {
                self.budget.kept.take_anyway(entry.cost(), Reach::ALL);
            }
        }
        entries
    }

    pub fn bytes(&self) -> usize {
        self.quota.bytes()
    }

    pub fn bytes_by_object(&self) -> BTreeMap<Key, usize> {
        self.quota.bytes_by_object()
    }

    pub fn scan(&self, index: HandlerId, among: &Among) -> Scan {
        let from = |key: &str, tenant| {
            let first = Entry {
                index,
                key: key.into(),
                tenant,
                object: Key::FIRST,
                position: 0,
                value: Box::default(),
                outlives: OnceLock::new(),
            };
            self.by_key.range::<Entry, _>(first..).take_while(move |entry| entry.index == index)
        };
        let found: Vec<_> = match among {
            Among::All => from("", Tenant::default()).cloned().collect(),
            Among::Key(key) => from(key, Tenant::default()).take_while(|entry| *entry.key == **key).cloned().collect(),
            Among::KeyNear { key, namespace } => {
                let of =
                    |tenant| from(key, tenant).take_while(move |entry| *entry.key == **key && entry.tenant == tenant);
                of(Tenant::default()).chain(of(Tenant::of(Some(namespace)))).cloned().collect()
            }
        };
        Scan(found.into_iter())
    }
}

/// Fails if the index has not seen every object. A handler could take a missing entry for a missing object, and delete.
pub(crate) fn check_complete(index: &HandlerPlan, stage: Stage, tables: &Tables) -> Result<(), CallError> {
    let name = &index.name;
    if stage <= Stage::Index {
        return Err(CallError::bad_call(format!("the index {name} is not complete yet")));
    }
    for (_, table) in tables.iter() {
        if let Some(why) = table.failure().filter(|_| table.plan().slot_of(index.id).is_some()) {
            let message =
                format!("the index {name} is incomplete, since {} cannot be listed: {why}", table.plan().kind);
            return Err(CallError::new(CallError::UNREACHABLE, message));
        }
    }
    Ok(())
}
