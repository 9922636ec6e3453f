//! A handler that has failed runs again at once when another object that it depends on is corrected.
//!
//! A change counts as a correction unless the handler made it itself, in a run that has not succeeded. A handler that
//! writes a related object and then fails would otherwise never rest.

use std::collections::{BTreeMap, VecDeque};

use super::{Key, Scheduler, TableId, Verdict, record::Phase};
use crate::{
    Now, Uid, Version,
    plan::{Spec, Stage},
};

/// Past this the oldest write is forgotten. The watch has long reported it by then.
const MAX_OWN_WRITES: usize = 4096;
/// With more changes than this during one run, one of them is taken to be a correction.
const MAX_UNJUDGED: usize = 16;

/// One version of a related object. `None` stands for its deletion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct RelatedChange {
    pub uid: Uid,
    pub version: Option<Version>,
}

#[derive(Debug)]
struct OwnWrite {
    change: RelatedChange,
    /// The handler's object, and its position in the plan.
    writer: (Key, usize),
}

#[derive(Debug, Default)]
pub(super) struct Corrections {
    /// The writes to related objects of runs that are in progress or have failed.
    own_writes: VecDeque<OwnWrite>,
    /// Changes that came while a handler ran. The watch can overtake the reply to a write, so they are judged when the
    /// run has ended. `None` is a correction for certain.
    unjudged: BTreeMap<(Key, usize), Vec<Option<RelatedChange>>>,
}

impl Corrections {
    fn is_correction(&self, spec: usize, change: Option<RelatedChange>) -> bool {
        let Some(change) = change else { return true };
        // All that happens to an object after a delete comes of that delete.
        let made = |own: &RelatedChange| *own == change || (own.uid == change.uid && own.version.is_none());
        !self.own_writes.iter().any(|own| own.writer.1 == spec && made(&own.change))
    }

    fn take_writes(&mut self, is_chosen: impl Fn(&OwnWrite) -> bool) -> Vec<RelatedChange> {
        let taken = self.own_writes.iter().filter(|own| is_chosen(own)).map(|own| own.change).collect();
        self.own_writes.retain(|own| !is_chosen(own));
        if self.own_writes.is_empty() {
            self.own_writes.shrink_to_fit();
        }
        taken
    }

    pub fn forget(&mut self, key: Key) {
        self.take_writes(|own| own.writer.0 == key);
    }
}

impl Scheduler {
    /// Notes that a handler has written an object of a related kind, or with no version has deleted it.
    pub fn wrote_related(&mut self, key: Key, spec: usize, uid: Uid, version: Option<Version>) {
        let writes = &mut self.corrections.own_writes;
        if writes.len() >= MAX_OWN_WRITES {
            writes.pop_front();
        }
        writes.push_back(OwnWrite { change: RelatedChange { uid, version }, writer: (key, spec) });
    }

    /// Ends the backoff or clears the failure of the chosen handlers of one object, if the change is a correction.
    pub(super) fn correct(
        &mut self,
        key: Key,
        is_chosen: impl Fn(&Spec) -> bool,
        change: Option<RelatedChange>,
        now: Now,
    ) {
        let (plan, kind) = (self.plan.clone(), self.tables[key.table.index()].plan.clone());
        for (slot, index) in kind.specs.iter().copied().enumerate() {
            let spec = &plan.specs[index];
            let Some(record) = self.records.get(&key).filter(|_| spec.stage() == Stage::Run && is_chosen(spec)) else {
                continue;
            };
            let is_correction = || self.corrections.is_correction(index, change);
            match record.slots[slot].phase {
                // The failure of a create or an update is stored on the object, and stands until the object changes.
                Phase::Failed if spec.is_stateful() => {}
                Phase::Backoff | Phase::Failed if is_correction() => {
                    self.with(key, now, |turn| turn.start_over(slot));
                }
                Phase::Running if is_correction() => {
                    let unjudged = self.corrections.unjudged.entry((key, index)).or_default();
                    if unjudged.len() <= MAX_UNJUDGED && !unjudged.contains(&change) {
                        unjudged.push(change.filter(|_| unjudged.len() < MAX_UNJUDGED));
                    }
                }
                _ => {}
            }
        }
    }

    pub(super) fn correct_after_run(&mut self, key: Key, spec: usize, verdict: &Verdict, now: Now) {
        let unjudged = self.corrections.unjudged.remove(&(key, spec)).unwrap_or_default();
        if unjudged.is_empty() && self.corrections.own_writes.is_empty() {
            return;
        }
        let plan = self.plan.clone();
        let is_same = |other: &Spec| other.handler.id == plan.specs[spec].handler.id;
        if matches!(verdict, Verdict::Retry { .. } | Verdict::Failed(_)) {
            for change in unjudged {
                self.correct(key, is_same, change, now);
            }
            return;
        }
        // What a successful run wrote may be what the same handler waits for on another object.
        for change in self.corrections.take_writes(|own| own.writer == (key, spec)) {
            for target in self.targets_of(change.uid, is_same) {
                self.correct(target, is_same, Some(change), now);
            }
        }
    }

    /// The objects that the chosen mappings last named for a related object.
    fn targets_of(&self, uid: Uid, is_chosen: impl Fn(&Spec) -> bool) -> Vec<Key> {
        let mut keys = Vec::new();
        for (index, table) in self.tables.iter().enumerate() {
            let record = self.records.get(&Key { table: TableId(index as u16), uid });
            for (slot, names) in record.and_then(|record| record.extra.as_ref()).iter().flat_map(|extra| &extra.targets)
            {
                if is_chosen(&self.plan.specs[table.plan.specs[*slot]]) {
                    keys.extend(names.iter().flat_map(|name| self.keys_named(*name)));
                }
            }
        }
        keys
    }
}
