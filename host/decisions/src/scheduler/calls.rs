//! What a running call asks of the scheduler, or tells it. `key` is always that of the call's object.

use std::sync::Arc;

use wopf_contract::{CallError, Kind, ObjectRef};
use wopf_object::{Digest, Now, Object, Uid, Version};

use super::{Gone, Scheduler};
use crate::{
    Body, Evidence, Key, KnownChild, LastApply, Lookup, Memo, ReadTicket, TableId, Written,
    cache::{Current, Interest, Name},
    index::{self, Among, Scan},
    key::{FullName, RelatedChange},
    plan::{HandlerId, Trigger, covers},
    quota::Tenant,
};

/// What is known of a child that a handler is about to apply.
#[derive(Debug)]
pub struct ChildStanding {
    pub known: KnownChild,
    /// `None` if the handler has not applied it, or if it may have changed since the version that is known.
    pub last_apply: Option<LastApply>,
    /// Its JSON, if the handler or the check for drift needs that, and the cache has it.
    pub body: Option<Arc<str>>,
}

/// The call's own object, the memo and the indexes.
impl Scheduler {
    /// The object's latest body, if it is held.
    pub fn body(&mut self, key: Key) -> Result<Option<Body>, Gone> {
        let held = self.records.get_present(key).ok_or(Gone)?.body().cloned();
        Ok(held.or_else(|| self.cached_body(key)))
    }

    pub fn check_present(&self, key: Key) -> Result<(), Gone> {
        self.records.get_present(key).map(drop).ok_or(Gone)
    }

    /// Whether one of the plugin's objects has this UID.
    pub fn has_object(&self, uid: Uid) -> bool {
        self.tables.possible_keys(uid).any(|key| self.records.get_present(key).is_some())
    }

    pub fn memo(&mut self) -> &mut Memo {
        &mut self.memo
    }

    /// Finds entries of an index. One that has not seen every object gives an error.
    pub fn look_up(&self, name: &str, among: &Among) -> Result<Scan, CallError> {
        let index =
            self.plan.handlers().find(|handler| matches!(handler.trigger, Trigger::Index) && handler.name == name);
        let index = index.ok_or_else(|| CallError::bad_call(format!("the plugin has no index {name:?}")))?;
        index::check_complete(index, self.stage, &self.tables)?;
        Ok(self.indexes.scan(index.id, among))
    }

    /// The next entries of a lookup as JSON, with commas between them.
    pub fn next_page(&self, scan: &mut Scan) -> Result<String, CallError> {
        scan.next_page(|key| Some(self.records.get(key)?.reference(key, &self.tables.plan(key.table).kind)))
    }
}

/// Other objects. A reference to one needs no UID, and has a namespace exactly if its kind has namespaces.
impl Scheduler {
    /// Reads from the cache. A `reader` is subscribed first, so that no later change can pass it by.
    pub fn read(&mut self, key: Key, reader: Option<HandlerId>, object: &ObjectRef) -> Result<Lookup, CallError> {
        let name = self.name_of(object).ok_or_else(|| not_watched(object))?;
        if let Some((handler, record)) = reader.zip(self.records.get(key)) {
            self.dependencies.subscribe((key, handler), Tenant::of(record.name().split().0), name)?;
        }
        Ok(self.cache.look_up(name, self.tables.get(name.table)))
    }

    /// For a live read that is about to be sent. Its answer comes back with the ticket.
    pub fn read_ticket(&self) -> ReadTicket {
        self.cache.ticket()
    }

    /// Takes in the answer to a live read.
    pub fn note_read(&mut self, key: Key, ticket: ReadTicket, object: &ObjectRef, found: Option<&Object>, now: Now) {
        let Some(name) = self.name_of(object) else { return };
        self.cache.note_read(ticket, name, found, self.tables.get(name.table), now);
        if let Some(found) = found {
            self.note_possible_child(key, name.table, found);
        }
    }

    /// The handler has written an object. Its later reads show that, and the change does not end its own backoff.
    pub fn note_write(&mut self, key: Key, handler: HandlerId, object: &ObjectRef, written: &Written, now: Now) {
        let (plan, kind) = (self.plan.handler(handler), object.to_kind());
        let change = match written {
            Written::Object { object, .. } => {
                Some(RelatedChange { uid: object.uid(), version: Some(object.version()) })
            }
            Written::Deleted(uid) => Some(RelatedChange { uid: *uid, version: None }),
            Written::Unknown => None,
        };
        if let Some(change) = change.filter(|_| covers(&plan.related, &kind) || covers(&plan.reads, &kind)) {
            self.corrections.note_write(key, handler, change);
        }

        let Some(name) = self.name_of(object).filter(|name| self.tables.plan(name.table).is_cached()) else { return };
        let mut interest = None;
        if let Written::Object { object, .. } = written {
            self.note_possible_child(key, name.table, object);
            let is_same_version = self.tables.plan(name.table).kind == kind;
            interest = self.interest_in(Key::of(name.table, object), name).filter(|_| is_same_version);
        }
        self.cache.note_write(name, written, interest, self.tables.get(name.table), now);
    }

    /// Fails unless a watch covers the object's place.
    pub fn check_watched(&self, object: &ObjectRef) -> Result<(), CallError> {
        self.name_of(object).map(drop).ok_or_else(|| not_watched(object))
    }

    fn name_of(&self, object: &ObjectRef) -> Option<Name> {
        let table = self.tables.covering(&object.to_kind(), object.namespace.as_deref())?;
        Some(Name::new(table, &FullName::new(object.namespace.as_deref(), &object.name)))
    }

    fn note_possible_child(&mut self, key: Key, table: TableId, object: &Object) {
        if self.tables.plan(table).is_owned {
            self.children.note_reply(key.uid, Key::of(table, object), object, self.tables.get(table));
        }
    }

    /// Why the body of an object of a cached kind is worth keeping, if it is.
    pub(super) fn interest_in(&self, key: Key, name: Name) -> Option<Interest> {
        let kind = self.tables.plan(key.table);
        if self.dependencies.readers_of(name).next().is_some() {
            return Some(Interest::Read);
        }
        let is_wanted_child = self.plan.returns_children && self.children.is_child(key);
        (kind.is_read || is_wanted_child || self.children.awaits_check(key)).then_some(Interest::Possible)
    }
}

/// Children.
impl Scheduler {
    pub fn children_of(&self, key: Key) -> impl Iterator<Item = KnownChild> {
        self.children.all_of(key.uid, &self.tables)
    }

    /// The children of one kind, with those that may have been created. Fails if the kind has not been listed.
    pub fn possible_children(&self, key: Key, kind: &Kind) -> Result<Vec<ObjectRef>, CallError> {
        let mut tables = self.tables.iter().filter(|(_, table)| table.plan().kind.covers(kind));
        if let Some((_, table)) = tables.find(|(_, table)| !table.is_listed()) {
            let why = table.failure().unwrap_or("its first list is under way");
            return Err(CallError::new(CallError::UNREACHABLE, format!("the children of {kind} are not known: {why}")));
        }
        let known = self.children_of(key).map(|child| child.reference);
        let all = known.chain(self.children.unconfirmed_of(key.uid).cloned());
        Ok(all.filter(|child| kind.covers(&child.to_kind())).collect())
    }

    /// `None` if the object has no such child.
    pub fn child_standing(
        &mut self,
        key: Key,
        child: &ObjectRef,
        manager: Digest,
        wants_body: bool,
    ) -> Result<Option<ChildStanding>, Gone> {
        self.check_present(key)?;
        let found = self.children.find(key.uid, child, manager, &self.tables);
        let Some(((known, last_apply), name)) = found.zip(self.name_of(child)) else { return Ok(None) };
        let table = self.tables.get(name.table);
        let last_apply = last_apply.filter(|_| self.cache.current(name, table) == Current::At(known.version));
        let needs_body = |last: &LastApply| wants_body || matches!(last.evidence, Evidence::Unchecked(_));
        let mut body = None;
        if last_apply.as_ref().is_some_and(needs_body)
            && let Lookup::Hit(text) = self.cache.look_up(name, table)
        {
            body = Some(text);
            if !table.plan().watch_whole {
                self.cache.drop_body(name);
            }
        }
        Ok(Some(ChildStanding { known, last_apply, body }))
    }

    /// This version of the child has the content that the manager applies, so that is not applied again.
    pub fn confirm_child(
        &mut self,
        key: Key,
        (child, version): (&ObjectRef, Version),
        manager: Digest,
        apply: (Digest, Evidence),
    ) {
        if let Some(name) = self.name_of(child) {
            self.children.confirm(
                key.uid,
                Key { table: name.table, uid: Uid::of(&child.uid) },
                version,
                manager,
                apply,
            );
        }
    }

    /// The handler is about to apply new content and to be given the result, so that write need not wake it.
    pub fn expect_echo(&mut self, key: Key, handler: HandlerId, content: Digest) {
        self.children.expect_echo(key.uid, content, handler);
    }

    /// That apply has failed.
    pub fn cancel_echo(&mut self, key: Key, content: Digest) {
        self.children.cancel_echo(key.uid, content);
    }

    /// A child's creation is unconfirmed from just before it is sent until the server has said whether the child exists.
    pub fn set_child_unconfirmed(&mut self, key: Key, child: ObjectRef, is_unconfirmed: bool) {
        self.children.set_unconfirmed(key.uid, child, is_unconfirmed);
    }

    /// An apply was refused because `other` has the child's name.
    pub fn note_name_conflict(&mut self, key: Key, kind: &Kind, other: &Object) {
        self.children.note_name_conflict(key.uid, kind, other, &self.tables);
    }

    /// The child is about to be pruned or detached.
    pub fn note_child_withdrawn(&mut self, key: Key, child: &ObjectRef) {
        self.children.forget_applied(key.uid, Uid::of(&child.uid), &self.tables);
    }
}

fn not_watched(object: &ObjectRef) -> CallError {
    let message = format!(
        "{object} is outside the namespaces that the plugin watches, so its changes would go unseen; add its namespace \
         to the plugin's"
    );
    CallError::new(CallError::UNDECLARED, message)
}
