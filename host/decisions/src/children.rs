//! Which objects a plugin's objects control: for waking owners, skipping applies and pruning.

use std::collections::{BTreeMap, BTreeSet};

use wopf_contract::{Kind, ObjectRef};
use wopf_object::{Digest, Object, Uid, Version, guard_is_off};

use crate::{
    Key, TableId,
    key::FullName,
    names,
    plan::{Plan, covers},
    size::in_tree,
    tables::{Table, Tables},
    writes::Ownership,
};

/// Past this, an owner learns that a name is free only when it next tries.
const MAX_NAME_CONFLICTS: usize = 10_000;

#[derive(Debug, Default)]
pub(crate) struct Children {
    /// The owner of each child.
    owners: BTreeMap<Key, Uid>,
    by_owner: BTreeMap<(Uid, Key), Entry>,
    /// Objects that blocked an apply because they are someone else's or are being deleted, each with the blocked owner.
    /// When one of them changes or is deleted, that owner runs again.
    name_conflicts: BTreeSet<(Key, Uid)>,
}

#[derive(Debug)]
struct Entry {
    name: FullName,
    /// The last version from the watch.
    watched: Version,
    /// The digest of the content last applied, and the version that came of it.
    applied: Option<(Digest, Version)>,
    ownership: Ownership,
    /// The number of the last list that it was seen in or after.
    list: u32,
}

/// What is known of a child without asking the server.
#[derive(Clone, Debug)]
pub struct KnownChild {
    pub reference: ObjectRef,
    pub version: Version,
    /// The digest of the content last applied, if the child has not changed since.
    pub content: Option<Digest>,
    pub ownership: Ownership,
}

/// Why an owner's handlers should run. The scheduler passes it on to the owner's record.
#[derive(Clone, Copy, Debug)]
pub(crate) enum OwnerWake {
    ChildChanged(Uid),
    /// A name that it was refused may be free now, so it tries again even if it is backing off.
    NameFreed(Uid),
}

/// What the watches report.
impl Children {
    pub fn handle_present(&mut self, key: Key, child: &Object, table: &Table, plan: &Plan) -> Vec<OwnerWake> {
        let kind = &table.plan().kind;
        let ownership = Ownership::of(kind, child);
        let is_handed_over =
            ownership.is_none() && !child.is_deleting() && child.meta.annotations.contains_key(names::OWNED_BY);
        let mut wakes = if is_handed_over { self.free_name(key) } else { Vec::new() };
        wakes.extend(self.blocked_by(key).map(OwnerWake::ChildChanged));

        let may_own =
            |owner: &Kind| plan.handlers().any(|handler| covers(&handler.kinds, owner) && covers(&handler.owns, kind));
        let ownership = ownership.filter(|(owner, _)| may_own(owner)).map(|(_, ownership)| ownership);
        if self.owners.get(&key) != ownership.as_ref().map(|ownership| &ownership.owner) {
            wakes.extend(self.remove(key).map(OwnerWake::ChildChanged));
        }
        let Some(ownership) = ownership else { return wakes };
        let owner = ownership.owner;
        let entry = self.upsert(key, child, ownership, table.list());
        if child.version().is_before(entry.watched) {
            entry.applied = None;
        }
        if entry.watched != child.version() && !guard_is_off("14") {
            wakes.push(OwnerWake::ChildChanged(owner));
        }
        entry.watched = child.version();
        wakes
    }

    pub fn handle_gone(&mut self, key: Key) -> Vec<OwnerWake> {
        let mut wakes = self.free_name(key);
        wakes.extend(self.remove(key).map(OwnerWake::ChildChanged));
        wakes
    }

    /// The children that this list lacked are gone. So may be any object that blocked a name.
    pub fn handle_list_end(&mut self, table: TableId, list: u32) -> Vec<OwnerWake> {
        let is_missing =
            |(key, owner): &(&Key, &Uid)| self.by_owner.get(&(**owner, **key)).is_none_or(|entry| entry.list != list);
        let missing: Vec<_> = self.owners.range(Key::all_in(table)).filter(is_missing).map(|(key, _)| *key).collect();
        let blocking: Vec<_> =
            self.name_conflicts.iter().map(|(key, _)| *key).filter(|key| key.table == table).collect();
        let mut wakes = Vec::new();
        for key in missing {
            wakes.extend(self.handle_gone(key));
        }
        for key in blocking {
            wakes.extend(self.free_name(key));
        }
        wakes
    }

    pub fn forget_owner(&mut self, owner: Uid) {
        self.name_conflicts.retain(|(_, blocked)| *blocked != owner);
    }

    fn blocked_by(&self, key: Key) -> impl Iterator<Item = Uid> {
        self.name_conflicts.range((key, Uid::MIN)..=(key, Uid::MAX)).map(|(_, owner)| *owner)
    }

    fn free_name(&mut self, key: Key) -> Vec<OwnerWake> {
        let freed = self.name_conflicts.extract_if((key, Uid::MIN)..=(key, Uid::MAX), |_| true);
        freed.map(|(_, owner)| OwnerWake::NameFreed(owner)).collect()
    }

    /// Returns the child's former owner.
    fn remove(&mut self, key: Key) -> Option<Uid> {
        let owner = self.owners.remove(&key)?;
        self.by_owner.remove(&(owner, key));
        Some(owner)
    }

    fn upsert(&mut self, key: Key, child: &Object, ownership: Ownership, list: u32) -> &mut Entry {
        self.owners.insert(key, ownership.owner);
        let entry = self.by_owner.entry((ownership.owner, key)).or_insert_with(|| Entry {
            name: FullName::of(child),
            watched: Version::default(),
            applied: None,
            ownership: ownership.clone(),
            list,
        });
        entry.ownership = ownership;
        entry.list = list;
        entry
    }
}

/// What the handlers do and ask.
impl Children {
    pub fn all_of<'a>(&'a self, owner: Uid, tables: &'a Tables) -> impl Iterator<Item = KnownChild> {
        self.entries_of(owner).map(|(key, entry)| describe(key, entry, tables))
    }

    /// The child of this kind and name. The reference need not have a UID.
    pub fn find(&self, owner: Uid, child: &ObjectRef, tables: &Tables) -> Option<KnownChild> {
        let (name, kind) = (FullName::new(child.namespace.as_deref(), &child.name), child.to_kind());
        let is_it = |(key, entry): &(Key, &Entry)| entry.name == name && tables.plan(key.table).kind.covers(&kind);
        self.entries_of(owner).find(is_it).map(|(key, entry)| describe(key, entry, tables))
    }

    fn entries_of(&self, owner: Uid) -> impl Iterator<Item = (Key, &Entry)> {
        self.by_owner.range((owner, Key::FIRST)..=(owner, Key::LAST)).map(|((_, key), entry)| (*key, entry))
    }

    pub fn note_name_conflict(&mut self, owner: Uid, kind: &Kind, other: &Object, tables: &Tables) {
        if self.name_conflicts.len() < MAX_NAME_CONFLICTS {
            self.name_conflicts.extend(tables.key_of(kind, other).map(|key| (key, owner)));
        }
    }

    pub fn note_applied(&mut self, owner: Uid, kind: &Kind, child: &Object, content: Digest, tables: &Tables) {
        let Some(key) = tables.key_of(kind, child) else { return };
        let Some((_, ownership)) = Ownership::of(kind, child).filter(|(_, child)| child.owner == owner) else { return };
        self.name_conflicts.remove(&(key, owner));
        let table = tables.get(key.table);
        if self.owners.get(&key) != Some(&owner) {
            // If the watch is past this version and does not know the child, the child is already gone again.
            if !table.is_behind(child.version()) {
                return;
            }
            // The watch may not have reported yet that a former owner let go of it.
            self.remove(key);
        }
        self.upsert(key, child, ownership, table.list()).applied = Some((content, child.version()));
    }

    /// Before a child is pruned or detached. Until the watch reports that, an apply of the same content would be skipped.
    pub fn forget_applied(&mut self, owner: Uid, child: Uid, tables: &Tables) {
        for key in tables.possible_keys(child) {
            if let Some(entry) = self.by_owner.get_mut(&(owner, key)) {
                entry.applied = None;
            }
        }
    }

    pub fn bytes(&self) -> usize {
        in_tree::<(Key, Uid)>(self.owners.len() + self.name_conflicts.len())
            + in_tree::<(Uid, Key, Entry)>(self.by_owner.len())
            + self.by_owner.values().map(|entry| entry.name.bytes()).sum::<usize>()
    }

    pub fn check_invariants(&self) {
        let agree = self.by_owner.keys().all(|(owner, key)| self.owners.get(key) == Some(owner));
        assert!(agree && self.owners.len() == self.by_owner.len(), "a child must have exactly one owner");
    }
}

fn describe(key: Key, entry: &Entry, tables: &Tables) -> KnownChild {
    let (namespace, name) = entry.name.split();
    let unchanged = entry.applied.filter(|(_, version)| *version == entry.watched || entry.watched.is_before(*version));
    KnownChild {
        reference: ObjectRef::new(&tables.plan(key.table).kind, namespace, name, &key.uid.text()),
        version: unchanged.map_or(entry.watched, |(_, version)| version),
        content: unchanged.map(|(content, _)| content),
        ownership: entry.ownership.clone(),
    }
}
