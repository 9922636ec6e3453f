//! Routing between the watches, the cache, those who have read from it, and the records.

use wopf_object::{Now, Object};

use super::Scheduler;
use crate::{
    Body, Key, TableId,
    cache::Name,
    corrections::Remedy,
    dependencies::Reader,
    key::RelatedChange,
    plan::HandlerPlan,
    record::{Phase, Slot},
};

/// Objects that handlers read or own.
impl Scheduler {
    pub(super) fn cache_present(&mut self, key: Key, object: &Object, now: Now) {
        let (name, table) = (Name::of(key.table, object), self.tables.get(key.table));
        if !table.plan().is_read && !self.children.is_child(key) {
            return self.cache.handle_unfollowed(name, object);
        }
        if self.cache.handle_present(name, object, self.interest_in(key, name), table, now) {
            self.wake_readers(name, RelatedChange { uid: key.uid, version: Some(object.version()) }, now);
        }
    }

    pub(super) fn uncache(&mut self, table: TableId, last: &Object, now: Now) {
        if self.tables.plan(table).is_cached() {
            let name = Name::of(table, last);
            self.cache.handle_gone(name, last);
            self.wake_readers(name, RelatedChange { uid: last.uid(), version: None }, now);
        }
    }

    pub(super) fn cache_list_end(&mut self, id: TableId, now: Now) {
        if !self.tables.plan(id).is_cached() {
            return;
        }
        // A live read may have shown a reader what the watch never reported, and what the list no longer has.
        let mut unsure = self.dependencies.readers_in(id);
        unsure.retain(|(name, _)| !self.cache.is_as_watched(*name));
        for (name, uid) in self.cache.handle_list_end(id, self.tables.get(id)) {
            self.wake_readers(name, RelatedChange { uid, version: None }, now);
        }
        for (_, reader) in unsure {
            self.wake_reader(reader, Remedy::Certain, now);
        }
    }

    fn wake_readers(&mut self, name: Name, change: RelatedChange, now: Now) {
        for reader in self.dependencies.readers_of(name).collect::<Vec<_>>() {
            self.wake_reader(reader, Remedy::ChangeOfRead(change), now);
        }
    }

    fn wake_reader(&mut self, (key, reader): Reader, remedy: Remedy, now: Now) {
        let is_reader = |handler: &HandlerPlan| handler.id == reader;
        self.wake(key, is_reader, now);
        self.correct(key, is_reader, remedy, now);
    }
}

/// The handlers' own objects. A record holds a body only around its runs. In between, the cache keeps the bodies of
/// those that a child or another object can wake.
impl Scheduler {
    pub(super) fn cache_body(&mut self, key: Key, body: &Body, now: Now) {
        let Some(record) = self.records.get_present(key) else { return };
        let can_run = |slot: &Slot| !matches!(slot.phase(), Phase::Off | Phase::Done);
        let can_be_woken = self.children.has_any(key.uid) || self.dependencies.has_any(key);
        if can_be_woken && record.slots().iter().any(can_run) {
            self.cache.keep_own(Name::new(key.table, record.name()), body, self.tables.get(key.table), now);
        } else {
            self.forget_cached_body(key);
        }
    }

    /// The body of the record's version, if the record has dropped it and the cache has not.
    pub(super) fn cached_body(&mut self, key: Key) -> Option<Body> {
        let record = self.records.get_present(key).filter(|record| record.body().is_none() && !record.is_stale())?;
        let object = self.cache.own(Name::new(key.table, record.name()), record.version())?;
        Some(Body::charge(&self.budget, &object))
    }

    pub(super) fn forget_cached_body(&mut self, key: Key) {
        if let Some(record) = self.records.get(key).filter(|_| self.cache.body_bytes() > 0) {
            self.cache.forget_own(Name::new(key.table, record.name()));
        }
    }
}
