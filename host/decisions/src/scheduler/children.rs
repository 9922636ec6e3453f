//! Which objects a plugin's objects control: for waking owners, skipping applies and pruning.

use std::collections::{BTreeMap, BTreeSet};

use wopf_contract::{HandlerType, Kind, ObjectRef};

use super::{Key, Scheduler, TableId, record::Record, survey::in_tree};
use crate::{
    Digest, Now, Object, Uid, Version, names,
    plan::{Spec, covers},
    writes::Ownership,
};

#[derive(Debug, Default)]
pub(super) struct Children {
    owners: BTreeMap<Key, Uid>,
    by_owner: BTreeMap<(Uid, Key), Entry>,
    /// Objects that stand in the way of a child, each with an owner to wake when it changes or goes. They are other
    /// people's, or are being deleted.
    rivals: BTreeSet<(Key, Uid)>,
}

/// Past this, an owner learns that the name is free only when it next tries.
const MAX_RIVALS: usize = 10_000;

#[derive(Debug)]
struct Entry {
    name: Box<str>,
    /// The last version from the watch.
    watched: Version,
    /// The content last applied, and the version that came of it.
    applied: Option<(Digest, Version)>,
    ownership: Ownership,
    epoch: u32,
}

/// What is known of a child without asking the server.
#[derive(Clone, Debug)]
pub struct KnownChild {
    pub reference: ObjectRef,
    pub version: Version,
    /// The content last applied, if the child has not changed since.
    pub content: Option<Digest>,
    pub ownership: Ownership,
}

impl Children {
    pub(super) fn bytes(&self) -> usize {
        in_tree::<(Key, Uid)>(self.owners.len() + self.rivals.len())
            + in_tree::<(Uid, Key, Entry)>(self.by_owner.len())
            + self.by_owner.values().map(|entry| entry.name.len()).sum::<usize>()
    }

    pub(super) fn forget_owner(&mut self, owner: Uid) {
        self.rivals.retain(|(_, other)| *other != owner);
    }

    pub(super) fn missing(&self, table: TableId, epoch: u32) -> Vec<Key> {
        let stamped =
            |key: &Key, owner: &Uid| self.by_owner.get(&(*owner, *key)).is_some_and(|entry| entry.epoch == epoch);
        self.owners.range(Key::span(table)).filter(|(key, owner)| !stamped(key, owner)).map(|(key, _)| *key).collect()
    }

    pub(super) fn rivals_in(&self, table: TableId) -> Vec<Key> {
        self.rivals.iter().map(|(key, _)| *key).filter(|key| key.table == table).collect()
    }

    fn entry(&mut self, key: Key, child: &Object, ownership: Ownership, epoch: u32) -> &mut Entry {
        self.owners.insert(key, ownership.owner);
        let name = || Record::name_of(child.meta.namespace.as_deref(), &child.meta.name).into();
        let new =
            || Entry { name: name(), watched: Version::default(), applied: None, ownership: ownership.clone(), epoch };
        let entry = self.by_owner.entry((ownership.owner, key)).or_insert_with(new);
        entry.ownership = ownership;
        entry.epoch = epoch;
        entry
    }

    fn rivals_of(&self, key: Key) -> Vec<Uid> {
        self.rivals.range((key, Uid::MIN)..=(key, Uid::MAX)).map(|(_, owner)| *owner).collect()
    }
}

impl Scheduler {
    pub(super) fn child_present(&mut self, key: Key, child: &Object, now: Now) {
        let (kind, epoch) = (self.tables[key.table.index()].plan.clone(), self.tables[key.table.index()].epoch);
        if !kind.owned {
            return;
        }
        let ownership = Ownership::of(&kind.kind, child);
        if ownership.is_none() && !child.is_deleting() && child.meta.annotations.contains_key(names::OWNED_BY) {
            self.release_rivals(key, now);
        }
        for owner in self.children.rivals_of(key) {
            self.wake_owner(owner, key.table, now);
        }
        let owns = |owner: &Kind| {
            self.plan
                .specs
                .iter()
                .any(|spec| covers(&spec.handler.kinds, owner) && covers(&spec.handler.owns, &kind.kind))
        };
        let ownership = ownership.filter(|(owner, _)| owns(owner)).map(|(_, ownership)| ownership);
        if self.children.owners.get(&key) != ownership.as_ref().map(|ownership| &ownership.owner) {
            self.disown(key, now);
        }
        let Some(ownership) = ownership else { return };
        let owner = ownership.owner;
        let entry = self.children.entry(key, child, ownership, epoch);
        let before = std::mem::replace(&mut entry.watched, child.version());
        if child.version().is_before(before) {
            entry.applied = None;
        }
        if before != child.version() {
            self.wake_owner(owner, key.table, now);
        }
    }

    /// The name may be free now, so the owners that were refused it try again, even if they are backing off.
    pub(super) fn release_rivals(&mut self, key: Key, now: Now) {
        for owner in self.children.rivals_of(key) {
            self.children.rivals.remove(&(key, owner));
            self.wake_owner(owner, key.table, now);
            let child = self.tables[key.table.index()].plan.clone();
            for key in self.keys_of(owner) {
                self.correct(key, |spec: &Spec| covers(&spec.handler.owns, &child.kind), None, now);
            }
        }
    }

    pub(super) fn child_gone(&mut self, key: Key, now: Now) {
        self.release_rivals(key, now);
        self.disown(key, now);
    }

    /// The keys that an object may have, one for each table.
    fn keys_of(&self, uid: Uid) -> impl Iterator<Item = Key> + use<> {
        (1..self.tables.len()).map(move |index| Key { table: TableId(index as u16), uid })
    }

    /// Whether one of the plugin's objects has this UID.
    pub fn has_object(&self, uid: Uid) -> bool {
        self.keys_of(uid).any(|key| self.body(key).is_ok())
    }

    fn disown(&mut self, key: Key, now: Now) {
        if let Some(owner) = self.children.owners.remove(&key) {
            self.children.by_owner.remove(&(owner, key));
            self.wake_owner(owner, key.table, now);
        }
    }

    fn wake_owner(&mut self, uid: Uid, of: TableId, now: Now) {
        let child = self.tables[of.index()].plan.clone();
        for key in self.keys_of(uid) {
            self.with(key, now, |turn| {
                turn.nudge(|spec| {
                    (spec.is(HandlerType::Reconcile) || spec.is(HandlerType::Daemon))
                        && covers(&spec.handler.owns, &child.kind)
                })
            });
        }
    }

    pub fn children_of(&self, owner: Key) -> impl Iterator<Item = KnownChild> {
        self.children
            .by_owner
            .range((owner.uid, Key::PLUGIN)..=(owner.uid, Key::LAST))
            .map(|((_, key), entry)| self.describe(*key, entry))
    }

    pub fn child_of(&self, owner: Key, child: &ObjectRef) -> Option<KnownChild> {
        let (name, kind) = (Record::name_of(child.namespace.as_deref(), &child.name), child.to_kind());
        let mut entries = self.children.by_owner.range((owner.uid, Key::PLUGIN)..=(owner.uid, Key::LAST));
        let found = entries
            .find(|((_, key), entry)| *entry.name == name && self.tables[key.table.index()].plan.kind.covers(&kind));
        found.map(|((_, key), entry)| self.describe(*key, entry))
    }

    fn describe(&self, key: Key, entry: &Entry) -> KnownChild {
        let (namespace, name) = Record::split_name(&entry.name);
        let current =
            entry.applied.filter(|(_, version)| *version == entry.watched || entry.watched.is_before(*version));
        KnownChild {
            reference: ObjectRef::new(&self.tables[key.table.index()].plan.kind, namespace, name, &key.uid.text()),
            version: current.map_or(entry.watched, |(_, version)| version),
            content: current.map(|(content, _)| content),
            ownership: entry.ownership.clone(),
        }
    }

    fn key_of(&self, kind: &Kind, child: &Object) -> Option<Key> {
        let watches = |table: &super::Table| {
            table.plan.kind.covers(kind) && (table.namespace.is_none() || table.namespace == child.meta.namespace)
        };
        Some(Key { table: TableId(self.tables.iter().position(watches)? as u16), uid: child.uid() })
    }

    pub fn child_refused(&mut self, owner: Key, kind: &Kind, rival: &Object) {
        let key = self.key_of(kind, rival).filter(|_| self.children.rivals.len() < MAX_RIVALS);
        self.children.rivals.extend(key.map(|key| (key, owner.uid)));
    }

    pub fn child_applied(&mut self, owner: Key, kind: &Kind, child: &Object, content: Digest) {
        let Some(key) = self.key_of(kind, child) else { return };
        let Some((_, ownership)) = Ownership::of(kind, child).filter(|(_, child)| child.owner == owner.uid) else {
            return;
        };
        self.children.rivals.remove(&(key, owner.uid));
        let table = &self.tables[key.table.index()];
        // If the watch is past this version and does not know the child, the child is already gone again.
        if self.children.owners.get(&key) == Some(&owner.uid)
            || (table.listed && table.version.is_before(child.version()))
        {
            let epoch = table.epoch;
            // The watch may not have reported yet that its former owner let go of it.
            if let Some(former) = self.children.owners.get(&key).filter(|former| **former != owner.uid) {
                self.children.by_owner.remove(&(*former, key));
            }
            self.children.entry(key, child, ownership, epoch).applied = Some((content, child.version()));
        }
    }

    /// Before a child is pruned or detached. Until the watch reports that, an apply of the same content would be skipped.
    pub fn child_withdrawn(&mut self, owner: Key, child: &ObjectRef) {
        for key in self.keys_of(Uid::of(&child.uid)) {
            if let Some(entry) = self.children.by_owner.get_mut(&(owner.uid, key)) {
                entry.applied = None;
            }
        }
    }
}
