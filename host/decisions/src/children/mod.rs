//! Which objects a plugin's objects control: for waking owners, skipping applies and pruning.

mod stamps;

use std::collections::{BTreeMap, BTreeSet};

use wopf_contract::{Kind, ObjectRef};
use wopf_object::{Digest, Object, Uid, Version, guard_is_off};

use self::stamps::{FieldSets, Stamp};
use crate::{
    Key, ShardSet, TableId,
    key::FullName,
    names,
    plan::{HandlerId, HandlerPlan, Plan, covers},
    size::in_tree,
    tables::{Table, Tables},
    writes::{Evidence, LastApply, Ownership},
};

/// Past this, an owner learns that a name is free only when it next tries.
const MAX_NAME_CONFLICTS: usize = 10_000;
/// Past this, a handler is woken by its own write.
const MAX_ECHOES: usize = 10_000;
/// Past this, a child whose creation was not confirmed is known only when the watch reports it.
const MAX_UNCONFIRMED: usize = 10_000;

#[derive(Debug, Default)]
pub(crate) struct Children {
    /// The owner of each child.
    owners: BTreeMap<Key, Uid>,
    by_owner: BTreeMap<(Uid, Key), Entry>,
    field_sets: FieldSets,
    /// Objects that blocked an apply because they are someone else's or are being deleted, each with the blocked owner.
    /// When one of them changes or is deleted, that owner runs again.
    name_conflicts: BTreeSet<(Key, Uid)>,
    /// By owner and content, the applies whose result the handler is given. Their watch events have no news for it.
    echoes: BTreeMap<(Uid, Digest), HandlerId>,
    /// By owner, the children whose creation has been sent and not answered.
    unconfirmed: BTreeSet<(Uid, ObjectRef)>,
}

#[derive(Debug)]
struct Entry {
    name: FullName,
    /// The last version from the watch.
    watched: Version,
    /// The newest version known, from the watch or from a reply. The fields below are of that one.
    version: Version,
    /// Zero for a kind that has none.
    generation: i64,
    has_kubectl_fields: bool,
    ownership: Ownership,
    stamps: Box<[Stamp]>,
    /// The number of the last list that it was seen in or after.
    list: u32,
}

/// What is known of a child without asking the server.
#[derive(Clone, Debug)]
pub struct KnownChild {
    pub reference: ObjectRef,
    pub version: Version,
    pub ownership: Ownership,
}

/// Why an owner's handlers should run. The scheduler passes it on to the owner's record.
#[derive(Clone, Copy, Debug)]
pub(crate) enum OwnerWake {
    ChildChanged(Uid),
    /// The same, but this handler made the change and has seen its result.
    Echo(Uid, HandlerId),
    /// The child with the second UID was deleted. That is the usual remedy for an apply that is refused.
    ChildGone(Uid, Uid),
    /// A name that it was refused may be free now, so it tries again even if it is backing off.
    NameFreed(Uid),
}

/// What the watches report.
impl Children {
    pub fn handle_present(
        &mut self,
        key: Key,
        child: &Object,
        is_list_item: bool,
        table: &Table,
        plan: &Plan,
        followed: ShardSet,
    ) -> Vec<OwnerWake> {
        let kind = &table.plan().kind;
        let ownership = Ownership::of(kind, child);
        let is_handed_over =
            ownership.is_none() && !child.is_deleting() && child.meta.annotations.contains_key(names::OWNED_BY);
        let mut wakes = if is_handed_over { self.free_name(key) } else { Vec::new() };
        wakes.extend(self.blocked_by(key).map(OwnerWake::ChildChanged));

        let may_own = |(owner, ownership): &(Kind, Ownership)| {
            let declares = |handler: &HandlerPlan| {
                covers(if ownership.is_remote { &handler.owns_anywhere } else { &handler.owns }, kind)
            };
            plan.handlers().any(|handler| covers(&handler.kinds, owner) && declares(handler))
        };
        let ownership = ownership.filter(may_own).map(|(_, ownership)| ownership);
        let ownership = ownership.filter(|ownership| followed.contains(ownership.owner));
        // A late event must not take a child from the owner that has adopted it since.
        let is_late = !is_list_item && self.entry(key).is_some_and(|entry| child.version().is_before(entry.version));
        if self.owners.get(&key) != ownership.as_ref().map(|ownership| &ownership.owner) {
            if is_late {
                wakes.extend(ownership.map(|former| OwnerWake::ChildChanged(former.owner)));
                return wakes;
            }
            wakes.extend(self.remove(key).map(OwnerWake::ChildChanged));
        }
        let Some(ownership) = ownership else { return wakes };
        let owner = ownership.owner;
        let echo = self.take_echo(owner, child).filter(|_| !is_list_item);
        if !is_late {
            self.take_version(key, child, ownership, table);
        }
        let Some(entry) = self.by_owner.get_mut(&(owner, key)) else { return wakes };
        if entry.watched != child.version() && !guard_is_off("14") {
            wakes.push(echo.map_or(OwnerWake::ChildChanged(owner), |handler| OwnerWake::Echo(owner, handler)));
        }
        entry.watched = child.version();
        entry.list = table.list();
        wakes
    }

    pub fn handle_gone(&mut self, key: Key) -> Vec<OwnerWake> {
        let mut wakes = self.free_name(key);
        wakes.extend(self.remove(key).map(|owner| OwnerWake::ChildGone(owner, key.uid)));
        wakes
    }

    /// The children that this list lacked are gone. So may be any object that blocked a name.
    pub fn handle_list_end(&mut self, id: TableId, table: &Table) -> Vec<OwnerWake> {
        let mut wakes = Vec::new();
        for key in self.owners.range(Key::all_in(id)).map(|(key, _)| *key).collect::<Vec<_>>() {
            let Some(entry) = self.entry(key).filter(|entry| entry.list != table.list()) else { continue };
            // Unless versions went backwards, it was made after the list began. Its owner finds out.
            if table.is_behind(entry.version) && entry.list.wrapping_add(1) == table.list() {
                wakes.push(OwnerWake::ChildChanged(entry.ownership.owner));
            } else {
                wakes.extend(self.handle_gone(key));
            }
        }
        let blocking: Vec<_> = self.name_conflicts.iter().map(|(key, _)| *key).filter(|key| key.table == id).collect();
        for key in blocking {
            wakes.extend(self.free_name(key));
        }
        wakes
    }

    pub fn forget_owner(&mut self, owner: Uid) {
        self.name_conflicts.retain(|(_, blocked)| *blocked != owner);
        self.echoes.extract_if((owner, Digest::MIN)..=(owner, Digest::MAX), |_, _| true).for_each(drop);
        self.unconfirmed.retain(|(of, _)| *of != owner);
    }

    /// Forgets the children whose owners are in other shards, and returns them.
    pub fn keep_shards(&mut self, followed: ShardSet) -> Vec<(TableId, FullName)> {
        let mut others = Vec::new();
        for ((_, key), entry) in self.by_owner.extract_if(.., |(owner, _), _| !followed.contains(*owner)) {
            self.owners.remove(&key);
            others.push((key.table, entry.name));
        }
        others
    }

    pub fn is_child(&self, key: Key) -> bool {
        self.owners.contains_key(&key)
    }

    /// Whether its body may be needed to tell if it has drifted.
    pub fn awaits_check(&self, key: Key) -> bool {
        let is_unchecked = |stamp: &Stamp| matches!(stamp.evidence, Evidence::Unchecked(_));
        self.entry(key).is_some_and(|entry| entry.stamps.iter().any(is_unchecked))
    }

    fn entry(&self, key: Key) -> Option<&Entry> {
        self.by_owner.get(&(*self.owners.get(&key)?, key))
    }

    fn blocked_by(&self, key: Key) -> impl Iterator<Item = Uid> {
        self.name_conflicts.range((key, Uid::MIN)..=(key, Uid::MAX)).map(|(_, owner)| *owner)
    }

    fn free_name(&mut self, key: Key) -> Vec<OwnerWake> {
        let freed = self.name_conflicts.extract_if((key, Uid::MIN)..=(key, Uid::MAX), |_| true);
        freed.map(|(_, owner)| OwnerWake::NameFreed(owner)).collect()
    }

    /// The first event that shows the digest of an apply is that of the apply itself.
    fn take_echo(&mut self, owner: Uid, child: &Object) -> Option<HandlerId> {
        let marks = child.meta.annotations.iter().filter(|(name, _)| name.starts_with(names::CONTENT_PREFIX));
        let mut contents = marks.filter_map(|(_, content)| Digest::try_from(content.clone()).ok());
        contents.find_map(|content| self.echoes.remove(&(owner, content)))
    }

    /// Returns the child's former owner.
    fn remove(&mut self, key: Key) -> Option<Uid> {
        let owner = self.owners.remove(&key)?;
        self.by_owner.remove(&(owner, key));
        Some(owner)
    }

    fn take_version(&mut self, key: Key, child: &Object, ownership: Ownership, table: &Table) {
        let (owner, generation) = (ownership.owner, child.meta.generation.unwrap_or_default());
        let before = self.by_owner.get(&(owner, key));
        if before.is_some_and(|before| before.version == child.version()) {
            return;
        }
        let keeps_order = generation != 0 && before.is_some_and(|before| before.generation == generation);
        let stamps = before.map_or(&[][..], |before| &before.stamps);
        let entry = Entry {
            name: FullName::of(child),
            watched: before.map(|before| before.watched).unwrap_or_default(),
            version: child.version(),
            generation,
            has_kubectl_fields: child.has_kubectl_fields,
            stamps: self.field_sets.stamps_of(child, &owner.text(), stamps, keeps_order),
            list: table.list(),
            ownership,
        };
        self.owners.insert(key, owner);
        self.by_owner.insert((owner, key), entry);
    }
}

/// What the handlers do and ask.
impl Children {
    pub fn all_of<'a>(&'a self, owner: Uid, tables: &'a Tables) -> impl Iterator<Item = KnownChild> {
        self.entries_of(owner).map(|(key, entry)| describe(key, entry, tables))
    }

    pub fn has_any(&self, owner: Uid) -> bool {
        self.entries_of(owner).next().is_some()
    }

    /// The child of this kind and name, with the manager's last apply. The reference need not have a UID.
    pub fn find(
        &self,
        owner: Uid,
        child: &ObjectRef,
        manager: Digest,
        tables: &Tables,
    ) -> Option<(KnownChild, Option<LastApply>)> {
        let (name, kind) = (FullName::new(child.namespace.as_deref(), &child.name), child.to_kind());
        let is_it = |(key, entry): &(Key, &Entry)| entry.name == name && tables.plan(key.table).kind.covers(&kind);
        // Until the watch has reported a deletion, a child and its successor can both be here.
        let (key, entry) = self.entries_of(owner).filter(is_it).max_by_key(|(_, entry)| entry.version.number())?;
        let last_apply = entry.stamps.iter().find(|stamp| stamp.manager == manager).map(|stamp| LastApply {
            content: stamp.content,
            evidence: stamp.evidence.clone(),
            has_kubectl_fields: entry.has_kubectl_fields,
        });
        Some((describe(key, entry, tables), last_apply))
    }

    fn entries_of(&self, owner: Uid) -> impl Iterator<Item = (Key, &Entry)> {
        self.by_owner.range((owner, Key::FIRST)..=(owner, Key::LAST)).map(|((_, key), entry)| (*key, entry))
    }

    pub fn note_name_conflict(&mut self, owner: Uid, kind: &Kind, other: &Object, tables: &Tables) {
        if self.name_conflicts.len() < MAX_NAME_CONFLICTS {
            self.name_conflicts.extend(tables.key_of(kind, other).map(|key| (key, owner)));
        }
    }

    /// Takes in an object that the server has answered with, if it is this owner's child.
    pub fn note_reply(&mut self, owner: Uid, key: Key, child: &Object, table: &Table) {
        let ownership = Ownership::of(&table.plan().kind, child).map(|(_, ownership)| ownership);
        let Some(ownership) = ownership.filter(|ownership| ownership.owner == owner) else { return };
        self.name_conflicts.remove(&(key, owner));
        if self.entry(key).is_some_and(|entry| child.version().is_before(entry.version)) {
            return;
        }
        if self.owners.get(&key) != Some(&owner) {
            // If the watch is past this version and does not know the child, the child is already gone again.
            if child.version().number().is_none() || table.has_passed(child.version()) {
                return;
            }
            // The watch may not have reported yet that a former owner let go of it.
            self.remove(key);
        }
        self.take_version(key, child, ownership, table);
    }

    /// This version of the child is known to have the content that the manager applies.
    pub fn confirm(
        &mut self,
        owner: Uid,
        key: Key,
        version: Version,
        manager: Digest,
        (content, evidence): (Digest, Evidence),
    ) {
        if let Some(entry) = self.by_owner.get_mut(&(owner, key)).filter(|entry| entry.version == version) {
            stamps::confirm(&mut entry.stamps, manager, content, evidence);
            self.field_sets.count_check();
        }
    }

    /// The manager has applied this content, and `child` is the result.
    pub fn note_applied(
        &mut self,
        owner: Uid,
        key: Key,
        child: &Object,
        manager: Digest,
        (content, has_order): (Digest, bool),
    ) {
        let Some(entry) = self.by_owner.get(&(owner, key)) else { return };
        let version = entry.version;
        if version == child.version() {
            return self.confirm(owner, key, version, manager, (content, Evidence::Applied { has_order }));
        }
        // The watch has overtaken the reply, as when a controller answers at once with a status.
        let keeps_order = !has_order || child.meta.generation == Some(entry.generation);
        if keeps_order && stamps::is_as_in(&entry.stamps, child, &owner.text(), manager, content) {
            self.confirm(owner, key, version, manager, (content, Evidence::Checked { has_order }));
        }
    }

    /// Before a child is pruned or detached. Until the watch reports that, an apply of the same content would be skipped.
    pub fn forget_applied(&mut self, owner: Uid, child: Uid, tables: &Tables) {
        for key in tables.possible_keys(child) {
            if let Some(entry) = self.by_owner.get_mut(&(owner, key)) {
                entry.stamps = Box::default();
            }
        }
    }

    pub fn expect_echo(&mut self, owner: Uid, content: Digest, handler: HandlerId) {
        if self.echoes.len() < MAX_ECHOES {
            self.echoes.insert((owner, content), handler);
        }
    }

    pub fn cancel_echo(&mut self, owner: Uid, content: Digest) {
        self.echoes.remove(&(owner, content));
    }

    pub fn set_unconfirmed(&mut self, owner: Uid, child: ObjectRef, is_unconfirmed: bool) {
        if !is_unconfirmed {
            self.unconfirmed.remove(&(owner, child));
        } else if self.unconfirmed.len() < MAX_UNCONFIRMED {
            self.unconfirmed.insert((owner, child));
        }
    }

    pub fn unconfirmed_of(&self, owner: Uid) -> impl Iterator<Item = &ObjectRef> {
        let from_first = self.unconfirmed.range((owner, ObjectRef::default())..);
        from_first.take_while(move |(of, _)| *of == owner).map(|(_, child)| child)
    }

    pub fn bytes(&self) -> usize {
        let own_bytes = |entry: &Entry| entry.name.bytes() + size_of_val(&*entry.stamps);
        in_tree::<(Key, Uid)>(self.owners.len() + self.name_conflicts.len() + self.echoes.len())
            + in_tree::<(Uid, Key, Entry)>(self.by_owner.len() + self.unconfirmed.len())
            + self.by_owner.values().map(own_bytes).sum::<usize>()
            + self.field_sets.bytes()
    }

    pub fn check_invariants(&self) {
        let agree = self.by_owner.keys().all(|(owner, key)| self.owners.get(key) == Some(owner));
        assert!(agree && self.owners.len() == self.by_owner.len(), "a child must have exactly one owner");
    }
}

fn describe(key: Key, entry: &Entry, tables: &Tables) -> KnownChild {
    let (namespace, name) = entry.name.split();
    KnownChild {
        reference: ObjectRef::new(&tables.plan(key.table).kind, namespace, name, &key.uid.text()),
        version: entry.version,
        ownership: entry.ownership.clone(),
    }
}
