//! What a running call asks and tells of other objects than its own: those that it reads, and its children.

use std::sync::Arc;

use wopf_contract::{CallError, Kind, ObjectRef};
use wopf_object::{Digest, Now, Object, Uid};

use crate::{
    Key, KnownChild, Lookup, ReadTicket, TableId, Written,
    cache::{Cache, Current, Interest, Name},
    children::Children,
    corrections::Corrections,
    dependencies::Dependencies,
    key::{FullName, RelatedChange},
    plan::{HandlerId, Plan, covers},
    quota::Tenant,
    record::{Hold, Records},
    tables::{Table, Tables},
    writes::{Evidence, LastApply},
};

/// The components that one call may consult. Nothing here changes a record or wakes a handler.
pub struct CallScope<'a> {
    /// That of the call's object.
    pub(crate) key: Key,
    pub(crate) now: Now,
    pub(crate) plan: &'a Plan,
    pub(crate) tables: &'a Tables,
    pub(crate) records: &'a Records,
    pub(crate) children: &'a mut Children,
    pub(crate) cache: &'a mut Cache,
    pub(crate) dependencies: &'a mut Dependencies,
    pub(crate) corrections: &'a mut Corrections,
}

/// What is known of a child that a handler is about to apply.
#[derive(Debug)]
pub struct ChildStanding {
    pub known: KnownChild,
    /// `None` if the handler has not applied it, or if it may have changed since the version that is known.
    pub last_apply: Option<LastApply>,
    /// Its JSON, if the handler or the check for drift needs that, and the cache has it.
    pub body: Option<Arc<str>>,
}

/// Other objects. A reference to one needs no UID, and has a namespace exactly if its kind has namespaces.
impl CallScope<'_> {
    /// Reads from the cache. A `reader` is subscribed first, so that no later change can pass it by.
    pub fn read(&mut self, reader: Option<HandlerId>, object: &ObjectRef) -> Result<Lookup, CallError> {
        let name = self.name_of(object).ok_or_else(|| not_watched(object))?;
        if let Some((handler, record)) = reader.zip(self.records.get(self.key)) {
            self.dependencies.subscribe((self.key, handler), Tenant::of(record.name().split().0), name)?;
        }
        Ok(self.cache.look_up(name, self.tables.get(name.table)))
    }

    /// For a live read that is about to be sent. Its answer comes back with the ticket.
    pub fn read_ticket(&self) -> ReadTicket {
        self.cache.ticket()
    }

    /// Takes in the answer to a live read.
    pub fn note_read(&mut self, ticket: ReadTicket, object: &ObjectRef, found: Option<&Object>) {
        let Some(name) = self.name_of(object) else { return };
        self.cache.note_read(ticket, name, found, self.tables.get(name.table), self.now);
        if let Some(found) = found {
            self.note_possible_child(name.table, found);
        }
        self.children.set_unconfirmed(self.key.uid, object.clone(), false);
    }

    /// The handler has written an object. Its later reads show that, and the change does not end its own backoff.
    pub fn note_write(&mut self, handler: HandlerId, object: &ObjectRef, written: &Written) {
        let (plan, kind) = (self.plan.handler(handler), object.to_kind());
        let change = match written {
            Written::Object { object, .. } => {
                Some(RelatedChange { uid: object.uid(), version: Some(object.version()) })
            }
            Written::Deleted(uid) => Some(RelatedChange { uid: *uid, version: None }),
            Written::Unknown => None,
        };
        let could_correct = |change: &RelatedChange| {
            covers(&plan.related, &kind)
                || covers(&plan.reads, &kind)
                || (change.version.is_none() && covers(&plan.owns, &kind))
        };
        if let Some(change) = change.filter(could_correct) {
            self.corrections.note_write(self.key, handler, change);
        }

        let Some(name) = self.name_of(object).filter(|name| self.tables.plan(name.table).is_cached()) else { return };
        let mut interest = None;
        if let Written::Object { object, .. } = written {
            self.note_possible_child(name.table, object);
            let is_same_version = self.tables.plan(name.table).kind == kind;
            interest = interest_in(
                Key::of(name.table, object),
                name,
                self.plan,
                self.tables,
                self.children,
                self.dependencies,
            )
            .filter(|_| is_same_version);
        }
        self.cache.note_write(name, written, interest, self.tables.get(name.table), self.now);
    }

    /// Fails unless a watch covers the object's place.
    pub fn check_watched(&self, object: &ObjectRef) -> Result<(), CallError> {
        self.name_of(object).map(drop).ok_or_else(|| not_watched(object))
    }

    fn name_of(&self, object: &ObjectRef) -> Option<Name> {
        let table = self.tables.covering(&object.to_kind(), object.namespace.as_deref())?;
        Some(Name::new(table, &FullName::new(object.namespace.as_deref(), &object.name)))
    }

    fn note_possible_child(&mut self, table: TableId, object: &Object) {
        if self.tables.plan(table).is_owned {
            self.children.note_reply(self.key.uid, Key::of(table, object), object, self.tables.get(table));
        }
    }
}

/// Children.
impl CallScope<'_> {
    pub fn children(&self) -> impl Iterator<Item = KnownChild> {
        self.children.all_of(self.key.uid, self.tables)
    }

    /// The children of one kind, with those that may have been created. Fails if the kind has not been listed.
    pub fn possible_children(&self, kind: &Kind) -> Result<Vec<ObjectRef>, CallError> {
        let mut tables = self.tables.iter().filter(|(_, table)| table.plan().kind.covers(kind));
        // The children of a shard that is going are still followed.
        let is_held = self.records.get_present(self.key).is_some_and(|record| record.hold() == Hold::Held);
        let is_known = |table: &Table| if is_held { table.is_listed_for(self.key.uid) } else { table.is_listed() };
        if let Some((_, table)) = tables.find(|(_, table)| !is_known(table)) {
            let why = table.failure().unwrap_or("its first list is under way");
            return Err(CallError::new(CallError::UNREACHABLE, format!("the children of {kind} are not known: {why}")));
        }
        let known = self.children().map(|child| child.reference);
        let all = known.chain(self.children.unconfirmed_of(self.key.uid).cloned());
        Ok(all.filter(|child| kind.covers(&child.to_kind())).collect())
    }

    /// `None` if the object has no such child.
    pub fn child_standing(&mut self, child: &ObjectRef, manager: Digest, wants_body: bool) -> Option<ChildStanding> {
        let found = self.children.find(self.key.uid, child, manager, self.tables);
        let ((known, last_apply), name) = found.zip(self.name_of(child))?;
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
        Some(ChildStanding { known, last_apply, body })
    }

    /// The manager has applied the content with this digest, so that is not applied again. `child` is the result.
    pub fn note_child_applied(
        &mut self,
        kind: &Kind,
        child: &Object,
        manager: Digest,
        content: Digest,
        has_order: bool,
    ) {
        if let Some(key) = self.tables.key_of(kind, child) {
            self.children.note_applied(self.key.uid, key, child, manager, (content, has_order));
        }
    }

    /// The same for a child that was checked, and has not drifted.
    pub fn note_child_intact(&mut self, child: &KnownChild, manager: Digest, content: Digest, has_order: bool) {
        if let Some(name) = self.name_of(&child.reference) {
            let key = Key { table: name.table, uid: Uid::of(&child.reference.uid) };
            self.children.confirm(
                self.key.uid,
                key,
                child.version,
                manager,
                (content, Evidence::Checked { has_order }),
            );
        }
    }

    /// The handler is about to apply new content and to be given the result, so that write need not wake it.
    pub fn expect_echo(&mut self, handler: HandlerId, content: Digest) {
        self.children.expect_echo(self.key.uid, content, handler);
    }

    /// That apply has failed.
    pub fn cancel_echo(&mut self, content: Digest) {
        self.children.cancel_echo(self.key.uid, content);
    }

    /// A child's creation is unconfirmed from just before it is sent until the server has said whether the child exists.
    pub fn set_child_unconfirmed(&mut self, child: ObjectRef, is_unconfirmed: bool) {
        self.children.set_unconfirmed(self.key.uid, child, is_unconfirmed);
    }

    /// An apply was refused because `other` has the child's name.
    pub fn note_name_conflict(&mut self, kind: &Kind, other: &Object) {
        self.children.note_name_conflict(self.key.uid, kind, other, self.tables);
    }

    /// The child is about to be pruned or detached.
    pub fn note_child_withdrawn(&mut self, child: &ObjectRef) {
        self.children.forget_applied(self.key.uid, Uid::of(&child.uid), self.tables);
    }
}

/// Why the body of an object of a cached kind is worth keeping, if it is.
pub(crate) fn interest_in(
    key: Key,
    name: Name,
    plan: &Plan,
    tables: &Tables,
    children: &Children,
    dependencies: &Dependencies,
) -> Option<Interest> {
    if dependencies.readers_of(name).next().is_some() {
        return Some(Interest::Read);
    }
    let is_wanted_child = plan.returns_children && children.is_child(key);
    (tables.plan(key.table).is_read || is_wanted_child || children.awaits_check(key)).then_some(Interest::Possible)
}

fn not_watched(object: &ObjectRef) -> CallError {
    let message = format!(
        "{object} is outside the namespaces that the plugin watches, so its changes would go unseen; have the plugin \
         watch that namespace too"
    );
    CallError::new(CallError::UNDECLARED, message)
}
