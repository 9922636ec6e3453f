//! The objects that handlers read without a request.
//!
//! `versions` knows the current version of each object that handlers may read, from the watch and from the plugin's own
//! writes. `bodies` has the text of as many of them as fit the budget. A body is served only if its version is the
//! current one, so losing any part of the cache costs a GET and never a wrong answer.

mod bodies;
mod name;
mod versions;

use std::sync::Arc;

use wopf_object::{Now, Object, Uid, Version};

pub use self::versions::ReadTicket;
use self::{
    bodies::Bodies,
    versions::{Deletion, Versions},
};
pub(crate) use self::{bodies::Interest, name::Name, versions::Current};
use crate::{Body, Budget, TableId, tables::Table};

/// What the cache knows of one name.
#[derive(Debug)]
pub enum Lookup {
    /// The object's JSON.
    Hit(Arc<str>),
    /// The watch has reported no such object.
    Absent,
    /// The server must be asked.
    Miss,
}

/// What one of the plugin's writes did to an object.
#[derive(Debug)]
#[expect(
    clippy::large_enum_variant,
    reason = "it is passed on and never stored, so a box would only cost an allocation"
)]
pub enum Written {
    /// The server answered with the object. With `is_servable`, its text is what a GET would give.
    Object { object: Object, is_servable: bool },
    /// It was deleted, or its deletion has begun.
    Deleted(Uid),
    /// The reply was lost, or does not show the result.
    Unknown,
}

#[derive(Debug)]
pub(crate) struct Cache {
    versions: Versions,
    bodies: Bodies,
}

/// What the watches report.
impl Cache {
    pub fn new(budget: Arc<Budget>) -> Self {
        Self { versions: Versions::default(), bodies: Bodies::new(budget) }
    }

    /// Follows an object's version, and keeps its body if there is any `interest` in that. Returns whether it is news.
    pub fn handle_present(
        &mut self,
        name: Name,
        object: &Object,
        interest: Option<Interest>,
        table: &Table,
        now: Now,
    ) -> bool {
        let is_news = self.versions.handle_present(name, object, table);
        if !self.versions.is_ahead(name) {
            match interest.filter(|_| object.whole) {
                Some(interest) => self.bodies.insert(name, object, interest, table.plan(), now),
                None => self.bodies.remove_unless(name, object.version()),
            }
        }
        is_news
    }

    /// For an object that no handler can read from the cache, or no longer.
    pub fn handle_unfollowed(&mut self, name: Name, object: &Object) {
        if self.versions.handle_unfollowed(name, object) {
            self.bodies.remove(name);
        }
    }

    /// For a child whose owner has gone to another replica.
    pub fn unfollow(&mut self, name: Name) {
        self.versions.unfollow(name);
        self.bodies.remove(name);
    }

    pub fn handle_gone(&mut self, name: Name, last: &Object) {
        self.versions.handle_gone(name, last);
        if !self.versions.is_ahead(name) {
            self.bodies.remove(name);
        }
    }

    /// Returns the objects that the list lacked.
    pub fn handle_list_end(&mut self, id: TableId, table: &Table) -> Vec<(Name, Uid)> {
        let missing = self.versions.handle_list_end(id, table);
        // The bodies of a kind that has handlers may be kept for their records, which drop them.
        let has_records = table.plan().has_run_handlers && !table.plan().is_read;
        self.bodies.retain_in(id, |name| has_records || self.versions.is_followed(name));
        for (name, _) in &missing {
            self.bodies.remove(*name);
        }
        missing
    }

    /// `is_busy` says that objects of a list still wait for their first run, and may yet read what it brought.
    pub fn handle_timeout(&mut self, is_busy: bool, now: Now) {
        self.bodies.expire(is_busy, now);
    }

    pub fn next_timeout(&self, now: Now) -> Option<u64> {
        self.bodies.next_expiry(now)
    }
}

/// What the handlers do and ask.
impl Cache {
    pub fn current(&self, name: Name, table: &Table) -> Current {
        self.versions.current(name, table)
    }

    /// Whether the plugin knows no more of this name than the watch has reported.
    pub fn is_as_watched(&self, name: Name) -> bool {
        self.versions.is_as_watched(name)
    }

    pub fn look_up(&mut self, name: Name, table: &Table) -> Lookup {
        let body = match self.current(name, table) {
            Current::Absent => return Lookup::Absent,
            Current::At(version) => self.bodies.get(name, version).filter(|body| body.whole),
            Current::Unknown => None,
        };
        body.map_or(Lookup::Miss, |body| Lookup::Hit(body.text))
    }

    /// For a live read that is about to be sent.
    pub fn ticket(&self) -> ReadTicket {
        self.versions.ticket()
    }

    pub fn note_read(&mut self, ticket: ReadTicket, name: Name, found: Option<&Object>, table: &Table, now: Now) {
        self.versions.note_read(ticket, name, found.map(Object::version), table);
        if let Some(object) = found {
            self.keep_if_current(name, object, Interest::Read, table, now);
        }
    }

    pub fn note_write(&mut self, name: Name, written: &Written, interest: Option<Interest>, table: &Table, now: Now) {
        match written {
            Written::Object { object, is_servable } => {
                self.versions.note_written(name, object, table);
                // The write that removes the last finalizer is answered with an object that is gone.
                if object.is_deleting() && object.meta.finalizers.is_empty() {
                    self.versions.note_deleted(name, object.uid(), Deletion::Ended, table);
                } else if let Some(interest) = interest.filter(|_| *is_servable) {
                    self.keep_if_current(name, object, interest, table, now);
                }
            }
            Written::Deleted(uid) => self.versions.note_deleted(name, *uid, Deletion::Begun, table),
            Written::Unknown => self.versions.note_unknown_result(name, table),
        }
    }

    /// A body that was kept only to check a child for drift has done its work.
    pub fn drop_body(&mut self, name: Name) {
        self.bodies.remove(name);
    }

    fn keep_if_current(&mut self, name: Name, object: &Object, interest: Interest, table: &Table, now: Now) {
        if object.whole && self.current(name, table) == Current::At(object.version()) {
            self.bodies.insert(name, object, interest, table.plan(), now);
        }
    }
}

/// The handlers' own objects, whose records know their versions.
impl Cache {
    /// Keeps a body that its record has dropped, for when another object wakes a handler.
    pub fn keep_own(&mut self, name: Name, body: &Body, table: &Table, now: Now) {
        if self.bodies.version_of(name).is_none_or(|kept| kept.is_before(body.version())) {
            self.bodies.insert(name, &body.parse(), Interest::Read, table.plan(), now);
        }
    }

    pub fn own(&mut self, name: Name, version: Version) -> Option<Object> {
        let body = self.bodies.get(name, version)?;
        Some(Object { writers: body.writers, ..Object::from_text(body.text, body.whole) })
    }

    /// Its record is removed.
    pub fn forget_own(&mut self, name: Name) {
        if !self.versions.is_followed(name) {
            self.bodies.remove(name);
        }
    }
}

/// Memory.
impl Cache {
    /// Objects that wait for a run come first, so the cache gives way to them.
    pub fn make_room(&mut self, bytes: usize) {
        self.bodies.make_room(bytes);
    }

    /// Its part of the body budget.
    pub fn body_bytes(&self) -> usize {
        self.bodies.bytes()
    }

    pub fn version_bytes(&self) -> usize {
        self.versions.bytes()
    }

    pub fn check_invariants(&self) {
        self.bodies.check_invariants();
    }
}
