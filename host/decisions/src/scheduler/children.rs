//! Which objects a plugin's objects control: for waking owners, skipping applies and pruning.

use std::collections::{BTreeMap, BTreeSet};

use wopf_contract::{HandlerType, Kind, ObjectRef};

use super::{Key, Scheduler, TableId, record::Record, survey::in_tree};
use crate::{Digest, Now, Object, Uid, Version, names, plan::covers};

#[derive(Debug, Default)]
pub(super) struct Children {
    owners: BTreeMap<Key, Uid>,
    by_owner: BTreeMap<(Uid, Key), Entry>,
    /// Other people's objects that have a child's name, each with an owner to wake when it changes or goes.
    rivals: BTreeSet<(Key, Uid)>,
}

const MAX_MANAGERS: usize = 64;
/// Past this, an owner learns that the name is free only when it next tries.
const MAX_RIVALS: usize = 10_000;

#[derive(Debug)]
struct Entry {
    name: Box<str>,
    /// The last version from the watch.
    watched: Version,
    /// The content last applied, and the version that came of it.
    applied: Option<(Digest, Version)>,
    /// The field managers that the child names; none once it is being deleted.
    managers: Box<[Digest]>,
    epoch: u32,
}

/// What is known of a child without asking the server.
#[derive(Clone, Debug)]
pub struct KnownChild {
    pub reference: ObjectRef,
    pub version: Version,
    /// The content last applied, if the child has not changed since.
    pub content: Option<Digest>,
    managers: Box<[Digest]>,
}

impl KnownChild {
    pub fn was_applied_by(&self, manager: &str) -> bool {
        self.managers.contains(&Digest::of([manager]))
    }

    pub fn is_shared(&self) -> bool {
        self.managers.len() > 1
    }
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

    fn entry(&mut self, owner: Uid, key: Key, child: &Object, epoch: u32) -> &mut Entry {
        self.owners.insert(key, owner);
        let name = || Record::name_of(child.meta.namespace.as_deref(), &child.meta.name).into();
        let new =
            || Entry { name: name(), watched: Version::default(), applied: None, managers: Box::default(), epoch };
        let entry = self.by_owner.entry((owner, key)).or_insert_with(new);
        let marks = child
            .meta
            .annotations
            .iter()
            .filter(|(name, _)| name.starts_with(names::APPLIED_PREFIX) && !child.is_deleting());
        (entry.managers, entry.epoch) =
            (marks.map(|(_, manager)| Digest::of([manager])).take(MAX_MANAGERS).collect(), epoch);
        entry
    }
}

impl Scheduler {
    pub(super) fn child_present(&mut self, key: Key, child: &Object, now: Now) {
        let table = &self.tables[key.table.index()];
        if !table.plan.owned {
            return;
        }
        self.wake_rivals(key, now);
        let table = &self.tables[key.table.index()];
        let owns = |owner: &Kind| {
            self.plan
                .specs
                .iter()
                .any(|spec| covers(&spec.handler.kinds, owner) && covers(&spec.handler.owns, &table.plan.kind))
        };
        let owner = child.controller().filter(|owner| owns(&Kind::new(&owner.api_version, &owner.kind)));
        let (owner, epoch) = (owner.map(|owner| Uid::of(&owner.uid)), table.epoch);
        if self.children.owners.get(&key) != owner.as_ref() {
            self.child_gone(key, now);
        }
        let Some(owner) = owner else { return };
        let entry = self.children.entry(owner, key, child, epoch);
        let before = std::mem::replace(&mut entry.watched, child.version());
        if child.version().is_before(before) {
            entry.applied = None;
        }
        if before != child.version() {
            self.wake_owner(owner, key.table, now);
        }
    }

    pub(super) fn wake_rivals(&mut self, key: Key, now: Now) {
        let waiting: Vec<_> = self.children.rivals.extract_if((key, Uid::MIN)..=(key, Uid::MAX), |_| true).collect();
        waiting.into_iter().for_each(|(_, owner)| self.wake_owner(owner, key.table, now));
    }

    pub(super) fn child_gone(&mut self, key: Key, now: Now) {
        self.wake_rivals(key, now);
        if let Some(owner) = self.children.owners.remove(&key) {
            self.children.by_owner.remove(&(owner, key));
            self.wake_owner(owner, key.table, now);
        }
    }

    fn wake_owner(&mut self, uid: Uid, of: TableId, now: Now) {
        let child = self.tables[of.index()].plan.clone();
        for table in (1..self.tables.len()).map(|index| TableId(index as u16)) {
            self.with(Key { table, uid }, now, |turn| {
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
            managers: entry.managers.clone(),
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
        let table = &self.tables[key.table.index()];
        // If the watch is past this version and does not know the child, the child is already gone again.
        if self.children.owners.get(&key) == Some(&owner.uid)
            || (table.listed && table.version.is_before(child.version()))
        {
            self.children.entry(owner.uid, key, child, table.epoch).applied = Some((content, child.version()));
        }
    }
}
