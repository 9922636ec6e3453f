//! What index functions said of each object.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::value::RawValue;
use wopf_contract::{CallError, HandlerType, IndexEntry};

use super::{Key, Scheduler};

/// For all of a plugin's indexes together.
const QUOTA: usize = 16 * 1024 * 1024;
const MAX_VALUE: usize = 4096;
/// Roughly what an entry costs beside its text.
const OVERHEAD: usize = 128;

type Pairs = Vec<(String, Box<RawValue>)>;

/// Indexes are known by the position of their spec.
#[derive(Debug, Default)]
pub(super) struct Indexes {
    /// In the order of their keys.
    by_object: BTreeMap<(usize, Key), Pairs>,
    by_key: BTreeSet<(usize, String, Key)>,
    /// Objects whose entries did not fit. They are retried, and until then their index does not answer.
    missing: BTreeSet<(usize, Key)>,
    pub bytes: usize,
}

fn cost(pairs: &Pairs) -> usize {
    pairs.iter().map(|(key, value)| OVERHEAD + 2 * key.len() + value.get().len()).sum()
}

impl Indexes {
    pub fn set(&mut self, index: usize, object: Key, mut pairs: Pairs) -> Result<(), String> {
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

    pub fn by_object(&self) -> BTreeMap<Key, usize> {
        self.by_object.iter().fold(BTreeMap::new(), |mut sizes, ((_, object), pairs)| {
            *sizes.entry(*object).or_default() += cost(pairs);
            sizes
        })
    }

    pub fn remove(&mut self, index: usize, object: Key) {
        self.missing.remove(&(index, object));
        let pairs = self.by_object.remove(&(index, object)).unwrap_or_default();
        self.bytes -= cost(&pairs);
        for (key, _) in pairs {
            self.by_key.remove(&(index, key, object));
        }
    }
}

impl Scheduler {
    /// The entries under one key, or all of them, as JSON.
    pub fn look_up(&self, name: &str, key: Option<&str>) -> Result<String, CallError> {
        let index = self.plan.specs.iter().position(|spec| spec.is(HandlerType::Index) && spec.handler.id == name);
        let index = index.ok_or_else(|| CallError::bad_call(format!("the plugin has no index {name:?}")))?;
        if self.stage <= crate::plan::Stage::Index {
            return Err(CallError::bad_call(format!("the index {name} is not complete yet")));
        }
        if self.indexes.missing.range((index, Key::PLUGIN)..=(index, Key::LAST)).next().is_some() {
            return Err(CallError::new(
                CallError::QUOTA,
                format!("the index {name} is over its quota, and so incomplete"),
            ));
        }
        let from = (index, key.unwrap_or_default().to_owned(), Key::PLUGIN);
        let found =
            self.indexes.by_key.range(from..).take_while(|(of, at, _)| *of == index && key.is_none_or(|key| key == at));
        let mut entries = Vec::new();
        for (_, at, object) in found {
            let Some(record) = self.records.get(object) else { continue };
            let reference = record.reference(*object, &self.tables[object.table.index()].plan.kind);
            let pairs = self.indexes.by_object.get(&(index, *object)).map_or(&[][..], Vec::as_slice);
            let under = pairs[pairs.partition_point(|(key, _)| key < at)..].iter().take_while(|(key, _)| key == at);
            entries.extend(under.map(|(key, value)| IndexEntry::new(key, reference.clone(), value)));
        }
        serde_json::to_string(&entries).map_err(|error| CallError::bad_call(error.to_string()))
    }
}
