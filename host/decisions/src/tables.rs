//! The state of each list and watch. A *table* stands for the objects of one kind that one watch reports.

use std::sync::Arc;

use wopf_contract::Kind;
use wopf_object::{Object, Uid, Version};

use crate::{
    Key, ShardSet, TableId,
    plan::{KindPlan, Plan},
};

#[derive(Debug)]
pub(crate) struct Table {
    plan: Arc<KindPlan>,
    /// `None` for all namespaces.
    namespace: Option<String>,
    first_list: FirstList,
    /// Counts the lists. Each object that is reported is stamped with it, and one that a complete list missed is gone.
    list: u32,
    /// The version of the watch's last event, or of its last list.
    version: Version,
    is_listing: bool,
    /// The watch has failed, and has not opened again.
    is_interrupted: bool,
    /// The shards that were held when its last list began, and still are. Older events may predate a former holder's work.
    shards: ShardSet,
    /// Those for which a list has ended, and those for which it has at least been tried.
    listed_shards: ShardSet,
    tried_shards: ShardSet,
}

#[derive(Debug, PartialEq, Eq)]
enum FirstList {
    Awaited,
    /// With the reason. The watch goes on trying.
    Failing(Arc<str>),
    Complete,
}

impl Table {
    pub fn plan(&self) -> &Arc<KindPlan> {
        &self.plan
    }

    pub fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref()
    }

    pub fn list(&self) -> u32 {
        self.list
    }

    pub fn begin_list(&mut self, held: ShardSet) {
        self.shards = held;
        self.list = self.list.wrapping_add(1);
        self.is_listing = true;
    }

    pub fn end_list(&mut self) {
        self.first_list = FirstList::Complete;
        self.listed_shards = self.shards;
        self.tried_shards = self.tried_shards.union(self.shards);
        self.is_listing = false;
        self.is_interrupted = false;
    }

    pub fn set_available(&mut self) {
        self.is_interrupted = false;
    }

    pub fn set_unavailable(&mut self, why: &Arc<str>, held: ShardSet) {
        self.is_interrupted = true;
        self.tried_shards = held;
        if !self.is_listed() {
            self.first_list = FirstList::Failing(why.clone());
        }
    }

    pub fn keep_shards(&mut self, held: ShardSet) {
        for shards in [&mut self.shards, &mut self.listed_shards, &mut self.tried_shards] {
            *shards = shards.intersection(held);
        }
    }

    pub fn shards(&self) -> ShardSet {
        self.shards
    }

    pub fn tried_shards(&self) -> ShardSet {
        self.tried_shards
    }

    /// Whether a list has ended since the shard of this UID came.
    pub fn is_listed_for(&self, uid: Uid) -> bool {
        self.listed_shards.contains(uid)
    }

    pub fn set_version(&mut self, version: Version) {
        self.version = version;
    }

    pub fn is_listed(&self) -> bool {
        self.first_list == FirstList::Complete
    }

    pub fn is_listing(&self) -> bool {
        self.is_listing
    }

    /// Whether it has been listed, and its watch is not known to be broken.
    pub fn is_live(&self) -> bool {
        self.is_listed() && !self.is_interrupted
    }

    /// Whether everything up to this version has been reported.
    pub fn has_passed(&self, version: Version) -> bool {
        self.is_listed() && !self.is_listing && !self.version.is_before(version)
    }

    /// Whether its first list has ended, well or not.
    pub fn is_tried(&self) -> bool {
        self.first_list != FirstList::Awaited
    }

    /// Whether the plugin need not wait for it any longer. A kind that was merely discovered may be unavailable.
    pub fn is_loaded(&self) -> bool {
        if self.plan.is_named { self.is_listed() } else { self.is_tried() }
    }

    /// Why its objects have never been listed, if that was tried.
    pub fn failure(&self) -> Option<&str> {
        match &self.first_list {
            FirstList::Failing(why) => Some(why),
            FirstList::Awaited | FirstList::Complete => None,
        }
    }

    /// Whether the watch has yet to report this version.
    pub fn is_behind(&self, version: Version) -> bool {
        self.is_listed() && self.version.is_before(version)
    }
}

/// The first table has no watch, and holds the record of the plugin as a whole.
#[derive(Debug)]
pub(crate) struct Tables {
    tables: Vec<Table>,
    /// Every kind that is known at start has its table.
    is_complete: bool,
}

impl Tables {
    pub fn new(plan: &Plan) -> Self {
        let mut tables = Self { tables: Vec::new(), is_complete: false };
        tables.add(plan.for_kind(None, false), None, ShardSet::NONE);
        tables.get_mut(TableId::PLUGIN).end_list();
        tables
    }

    /// `None` past 65,535 tables.
    pub fn add(&mut self, plan: KindPlan, namespace: Option<&str>, held: ShardSet) -> Option<TableId> {
        let id = TableId(self.tables.len().try_into().ok()?);
        self.tables.push(Table {
            plan: Arc::new(plan),
            namespace: namespace.map(str::to_owned),
            first_list: FirstList::Awaited,
            list: 0,
            version: Version::default(),
            is_listing: false,
            is_interrupted: false,
            shards: held,
            listed_shards: ShardSet::NONE,
            tried_shards: ShardSet::NONE,
        });
        Some(id)
    }

    pub fn keep_shards(&mut self, held: ShardSet) {
        self.tables.iter_mut().for_each(|table| table.keep_shards(held));
    }

    pub fn set_complete(&mut self) {
        self.is_complete = true;
    }

    pub fn is_complete(&self) -> bool {
        self.is_complete
    }

    pub fn get(&self, id: TableId) -> &Table {
        &self.tables[usize::from(id.0)]
    }

    pub fn get_mut(&mut self, id: TableId) -> &mut Table {
        &mut self.tables[usize::from(id.0)]
    }

    pub fn plan(&self, id: TableId) -> &Arc<KindPlan> {
        self.get(id).plan()
    }

    /// The tables that have a watch.
    pub fn iter(&self) -> impl Iterator<Item = (TableId, &Table)> + Clone {
        self.tables.iter().enumerate().skip(1).map(|(position, table)| (TableId(position as u16), table))
    }

    /// The key under which a watch reports this object. `None` if no watch covers it.
    pub fn key_of(&self, kind: &Kind, object: &Object) -> Option<Key> {
        self.covering(kind, object.meta.namespace.as_deref()).map(|id| Key::of(id, object))
    }

    /// The table for the objects of a kind in one namespace, or in none.
    pub fn covering(&self, kind: &Kind, home: Option<&str>) -> Option<TableId> {
        // Of the watches on a cluster-scoped kind in several namespaces, the first has the objects.
        let covers = |table: &Table| {
            table.plan.kind.covers(kind) && (table.namespace.is_none() || home.is_none() || table.namespace() == home)
        };
        self.iter().find(|(_, table)| covers(table)).map(|(id, _)| id)
    }

    /// The keys that an object with this UID could have, one for each table.
    pub fn possible_keys(&self, uid: Uid) -> impl Iterator<Item = Key> + use<> {
        (1..self.tables.len()).map(move |position| Key { table: TableId(position as u16), uid })
    }
}
