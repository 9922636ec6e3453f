//! Which handlers have read which objects from the cache, so that a change to one wakes its readers.
//!
//! A run that succeeds replaces its handler's set. One that fails only adds to it, since it may have stopped before it
//! read all that it needs.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use wopf_contract::CallError;

use crate::{
    Budget, Key, TableId,
    cache::Name,
    plan::HandlerId,
    quota::{Quota, Tenant},
};

/// For all handlers of one object.
const MAX_PER_OBJECT: usize = 10_000;
/// Its entries in the two trees.
const DEPENDENCY_BYTES: usize = 136;

/// One handler on one object.
pub(crate) type Reader = (Key, HandlerId);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum ReadBy {
    RunInProgress,
    EarlierRun,
}

#[derive(Debug)]
pub(crate) struct Dependencies {
    by_reader: BTreeMap<(Reader, Name), ReadBy>,
    by_name: BTreeSet<(Name, Reader)>,
    quota: Quota,
}

impl Dependencies {
    pub fn new(budget: Arc<Budget>) -> Self {
        Self { by_reader: BTreeMap::new(), by_name: BTreeSet::new(), quota: Quota::new(budget) }
    }

    pub fn subscribe(&mut self, reader: Reader, tenant: Tenant, name: Name) -> Result<(), CallError> {
        if self.by_name.contains(&(name, reader)) {
            self.by_reader.insert((reader, name), ReadBy::RunInProgress);
            return Ok(());
        }
        let is_full = |this: &Self| this.quota.bytes_of(reader.0) >= MAX_PER_OBJECT * DEPENDENCY_BYTES;
        if is_full(self) {
            self.forget_earlier_runs(reader);
        }
        if is_full(self) {
            let message = format!("the handlers of one object may read {MAX_PER_OBJECT} objects from the cache");
            return Err(CallError::new(CallError::QUOTA, message));
        }
        let charged = self.quota.replace(reader.0, tenant, 0, DEPENDENCY_BYTES);
        charged.map_err(|full| CallError::new(CallError::QUOTA, format!("remembering who read what {full}")))?;
        self.by_reader.insert((reader, name), ReadBy::RunInProgress);
        self.by_name.insert((name, reader));
        Ok(())
    }

    pub fn finish_run(&mut self, reader: Reader, has_succeeded: bool) {
        if has_succeeded {
            self.forget_earlier_runs(reader);
        }
        for (_, read_by) in self.by_reader.range_mut((reader, Name::FIRST)..).take_while(|((of, _), _)| *of == reader) {
            *read_by = ReadBy::EarlierRun;
        }
    }

    pub fn readers_of(&self, name: Name) -> impl Iterator<Item = Reader> {
        let from_first = self.by_name.range((name, (Key::FIRST, HandlerId::default()))..);
        from_first.take_while(move |(of, _)| *of == name).map(|(_, reader)| *reader)
    }

    /// All who have read anything of one table.
    pub fn readers_in(&self, table: TableId) -> BTreeSet<(Name, Reader)> {
        self.by_name.iter().filter(|(name, _)| name.table == table).copied().collect()
    }

    pub fn has_any(&self, key: Key) -> bool {
        self.quota.bytes_of(key) > 0
    }

    pub fn forget(&mut self, key: Key) {
        self.remove(key, |_, _| true);
    }

    pub fn bytes(&self) -> usize {
        self.quota.bytes()
    }

    fn forget_earlier_runs(&mut self, (key, handler): Reader) {
        self.remove(key, |of, read_by| of == handler && read_by == ReadBy::EarlierRun);
    }

    fn remove(&mut self, key: Key, is_chosen: impl Fn(HandlerId, ReadBy) -> bool) {
        let of_object = self.by_reader.range(((key, HandlerId::default()), Name::FIRST)..);
        let of_object = of_object.take_while(|(((of, _), _), _)| *of == key);
        let chosen = of_object.filter(|(((_, handler), _), read_by)| is_chosen(*handler, **read_by));
        for (reader, name) in chosen.map(|(dependency, _)| *dependency).collect::<Vec<_>>() {
            self.by_reader.remove(&(reader, name));
            self.by_name.remove(&(name, reader));
            self.quota.give_back(key, DEPENDENCY_BYTES);
        }
    }
}
