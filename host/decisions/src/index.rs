//! What index functions said of each object.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::value::RawValue;
use wopf_contract::{CallError, IndexEntry, ObjectRef};

use crate::{
    Key,
    plan::{HandlerId, HandlerPlan, Stage},
    tables::Tables,
};

/// For all of a plugin's indexes together.
const QUOTA: usize = 16 * 1024 * 1024;
const MAX_VALUE: usize = 4096;
/// Roughly what an entry costs beside its text.
const OVERHEAD: usize = 128;

type Pairs = Vec<(String, Box<RawValue>)>;

/// An index is known by the id of its handler.
#[derive(Debug, Default)]
pub(crate) struct Indexes {
    /// In the order of their keys.
    by_object: BTreeMap<(HandlerId, Key), Pairs>,
    by_key: BTreeSet<(HandlerId, String, Key)>,
    /// Objects whose entries did not fit. They are retried, and until then their index does not answer.
    missing: BTreeSet<(HandlerId, Key)>,
    bytes: usize,
}

fn cost(pairs: &Pairs) -> usize {
    pairs.iter().map(|(key, value)| OVERHEAD + 2 * key.len() + value.get().len()).sum()
}

impl Indexes {
    pub fn set(&mut self, index: HandlerId, object: Key, mut pairs: Pairs) -> Result<(), String> {
        self.remove(index, object);
        if self.bytes + cost(&pairs) > QUOTA || pairs.iter().any(|(_, value)| value.get().len() > MAX_VALUE) {
            self.missing.insert((index, object));
            return Err(format!(
                "its entries pass the quota of {MAX_VALUE} bytes for a value or {QUOTA} for all indexes"
            ));
        }
        if !pairs.is_empty() {
            self.bytes += cost(&pairs);
            self.by_key.extend(pairs.iter().map(|(key, _)| (index, key.clone(), object)));
            pairs.sort_by(|a, b| a.0.cmp(&b.0));
            self.by_object.insert((index, object), pairs);
        }
        Ok(())
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn bytes_by_object(&self) -> BTreeMap<Key, usize> {
        self.by_object.iter().fold(BTreeMap::new(), |mut sizes, ((_, object), pairs)| {
            *sizes.entry(*object).or_default() += cost(pairs);
            sizes
        })
    }

    pub fn remove(&mut self, index: HandlerId, object: Key) {
        self.missing.remove(&(index, object));
        let pairs = self.by_object.remove(&(index, object)).unwrap_or_default();
        self.bytes -= cost(&pairs);
        for (key, _) in pairs {
            self.by_key.remove(&(index, key, object));
        }
    }

    /// Fails if the index may lack entries. A handler could take a missing entry for a missing object, and delete.
    pub fn check_complete(&self, index: &HandlerPlan, stage: Stage, tables: &Tables) -> Result<(), CallError> {
        let name = &index.name;
        if stage <= Stage::Index {
            return Err(CallError::bad_call(format!("the index {name} is not complete yet")));
        }
        if self.missing.range((index.id, Key::FIRST)..=(index.id, Key::LAST)).next().is_some() {
            return Err(CallError::new(
                CallError::QUOTA,
                format!("the index {name} is over its quota, and so incomplete"),
            ));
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

    /// The entries under one key, or all of them, as JSON. `identify` names the object behind an entry.
    pub fn look_up(
        &self,
        index: HandlerId,
        wanted: Option<&str>,
        identify: impl Fn(Key) -> Option<ObjectRef>,
    ) -> Result<String, CallError> {
        let first = (index, wanted.unwrap_or_default().to_owned(), Key::FIRST);
        let is_wanted =
            |(of, key, _): &&(HandlerId, String, Key)| *of == index && wanted.is_none_or(|wanted| wanted == key);
        let mut entries = Vec::new();
        for (_, key, object) in self.by_key.range(first..).take_while(is_wanted) {
            let (Some(reference), Some(pairs)) = (identify(*object), self.by_object.get(&(index, *object))) else {
                continue;
            };
            let from_key = &pairs[pairs.partition_point(|(other, _)| other < key)..];
            for (_, value) in from_key.iter().take_while(|(other, _)| other == key) {
                entries.push(IndexEntry::new(key, reference.clone(), value));
            }
        }
        serde_json::to_string(&entries).map_err(|error| CallError::bad_call(error.to_string()))
    }
}
