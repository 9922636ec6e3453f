//! A plugin's subscriptions, and whether their first lists are done.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use tokio::sync::{mpsc, watch};
use wopf_cluster::{Detail, Pace, Subscriber, Subscription, Tagged, WatchKey};
use wopf_contract::Kind;
use wopf_decisions::{
    Scheduler, TableId,
    plan::{KindPlan, Stage, covers},
};
use wopf_object::{Now, WatchEvent, guard_is_off};

use super::discovery::Discovered;
use crate::{Plugin, Problem, Readiness, account::Piece, clock, health::Source};

/// Objects between the watches and the driver.
const IN_TRANSIT: usize = 16;
/// So many watches begin together. A plugin that has more opens the rest a few at a time, since each takes a handshake
/// and a list.
const FIRST_WATCHES: usize = 16;
const LATER_WATCHES_AT_ONCE: usize = 4;
const LATER_WATCHES_BESIDE_BUSY_NEIGHBOURS: usize = 2;
const NO_ROOM: &str = "the host has no room for another watch; raise its memory limit or its hard limit on open files, \
                       or watch fewer namespaces and kinds";

pub struct Watches {
    plugin: Arc<Plugin>,
    sender: mpsc::Sender<Tagged>,
    /// For the tables that follow shards, once more shards have come. What the earlier watches still send cannot reach it.
    renewed_sender: Option<mpsc::Sender<Tagged>>,
    busy: watch::Sender<bool>,
    /// One for each kind and namespace. A kind that the cluster no longer has keeps them, in case it comes back.
    tables: BTreeMap<TableId, WatchedTable>,
    /// The tables whose watches are still to be opened, in order.
    line: VecDeque<TableId>,
    /// Those whose first list is under way.
    opening: BTreeSet<TableId>,
    opened: usize,
    /// So many at the front of the line have been reported as unavailable, for want of room.
    reported: usize,
}

struct WatchedTable {
    key: WatchKey,
    plan: Arc<KindPlan>,
    watch: Watch,
}

enum Watch {
    InLine,
    Open {
        _subscription: Subscription,
        _charge: Piece,
    },
    /// Its kind has left the cluster, or is now watched in another version.
    Retired,
}

impl WatchedTable {
    fn is_retired(&self) -> bool {
        matches!(self.watch, Watch::Retired)
    }
}

impl Watches {
    /// Puts the kinds that the manifest names in line. All events come through the one receiver, tagged by table.
    pub fn new(plugin: Arc<Plugin>, scheduler: &mut Scheduler) -> (Self, mpsc::Receiver<Tagged>) {
        let (sender, receiver) = mpsc::channel(IN_TRANSIT);
        let plan = plugin.plan.clone();
        let mut watches = Self {
            plugin,
            sender,
            renewed_sender: None,
            busy: watch::Sender::new(false),
            tables: BTreeMap::new(),
            line: VecDeque::new(),
            opening: BTreeSet::new(),
            opened: 0,
            reported: 0,
        };
        for kind in plan.watched_kinds().into_iter().filter(|kind| !kind.is_all()) {
            watches.subscribe(kind, scheduler);
        }
        (watches, receiver)
    }

    /// Follows the cluster's kinds, for handlers of all kinds.
    pub fn follow(&mut self, Discovered { kinds, is_complete }: Discovered, scheduler: &mut Scheduler, now: Now) {
        for (id, table) in &mut self.tables {
            let has_left = is_complete && !table.plan.is_named && !kinds.contains(&table.key.kind);
            if has_left && !table.is_retired() {
                table.watch = Watch::Retired;
                self.line.retain(|other| other != id);
                self.opening.remove(id);
                self.reported = 0;
                self.plugin.stats.watches.remove(*id);
                self.plugin.health.set_problem(Source::Watch(*id), None);
                scheduler.empty_table(*id, !covers(&kinds, &table.key.kind), now);
            }
        }
        for kind in &kinds {
            if !self.tables.values().any(|table| !table.is_retired() && table.key.kind.covers(kind)) {
                self.subscribe(kind, scheduler);
            }
        }
        scheduler.tables_complete(now);
    }

    /// What was on its way to a retired table must not fill it again.
    pub fn is_retired(&self, id: TableId) -> bool {
        self.tables.get(&id).is_none_or(WatchedTable::is_retired)
    }

    /// Has the objects of new shards listed. Returns the receiver that takes the place of any earlier one from here.
    pub fn renew(&mut self, scheduler: &mut Scheduler) -> mpsc::Receiver<Tagged> {
        let (sender, receiver) = mpsc::channel(IN_TRANSIT);
        self.renewed_sender = Some(sender);
        self.reported = 0;
        for id in self.tables.keys().copied().filter(|id| self.is_renewed(*id)).collect::<Vec<_>>() {
            let Some(table) = self.tables.get_mut(&id) else { continue };
            match std::mem::replace(&mut table.watch, Watch::InLine) {
                Watch::Open { _charge: charge, .. } => self.open(id, charge),
                Watch::InLine => {}
                Watch::Retired => {
                    table.watch = Watch::Retired;
                    scheduler.empty_table(id, false, clock::now());
                }
            }
        }
        receiver
    }

    pub fn is_renewed(&self, id: TableId) -> bool {
        self.renewed_sender.is_some() && self.tables.get(&id).is_some_and(|table| table.plan.follows_shards())
    }

    pub fn len(&self) -> usize {
        self.tables.len()
    }

    pub fn kind_of(&self, id: TableId) -> Option<&Kind> {
        self.tables.get(&id).map(|table| &table.key.kind)
    }

    /// While the plugin is busy, the lists that may pause do so.
    pub fn set_busy(&self, busy: bool) {
        self.busy.send_if_modified(|was| std::mem::replace(was, busy) != busy);
    }

    pub fn unsubscribe(&mut self) {
        self.tables.clear();
        self.line.clear();
        self.reported = 0;
        self.plugin.account.watches.set_unserved(0);
    }

    /// Opens the watches whose turn has come, and reports those that the account has no room for.
    pub fn open_more(&mut self, scheduler: &mut Scheduler) {
        while let Some(id) = self.line.front().copied()
            && self.may_open_another()
        {
            let Some(charge) = self.plugin.account.watches.try_take() else {
                self.report_lack_of_room(scheduler);
                break;
            };
            self.line.pop_front();
            self.reported = self.reported.saturating_sub(1);
            self.open(id, charge);
        }
        self.plugin.account.watches.set_unserved(self.reported);
    }

    pub fn lacks_room(&self) -> bool {
        self.reported > 0
    }

    fn may_open_another(&self) -> bool {
        let is_crowded = self.plugin.account.pace.is_crowded();
        let at_once = if is_crowded { LATER_WATCHES_BESIDE_BUSY_NEIGHBOURS } else { LATER_WATCHES_AT_ONCE };
        self.opened < FIRST_WATCHES || self.opening.len() < at_once
    }

    fn open(&mut self, id: TableId, charge: Piece) {
        let Some(table) = self.tables.get_mut(&id) else { return };
        let (sender, pace) = match self.renewed_sender.as_ref().filter(|_| table.plan.follows_shards()) {
            Some(sender) => (sender, Pace::ChangesFirst),
            None if table.plan.list_may_pause => (&self.sender, Pace::WhileNotBusy(self.busy.subscribe())),
            None => (&self.sender, Pace::AtOnce),
        };
        let subscriber = Subscriber { tag: id.0, sender: sender.clone(), pace };
        let subscription = self.plugin.api.cluster.watch(table.key.clone(), subscriber);
        table.watch = Watch::Open { _subscription: subscription, _charge: charge };
        self.opening.insert(id);
        self.opened += 1;
    }

    fn report_lack_of_room(&mut self, scheduler: &mut Scheduler) {
        if self.reported == self.line.len() {
            return;
        }
        tracing::warn!(plugin = self.plugin.name(), watches = self.line.len(), "{NO_ROOM}");
        let event = WatchEvent::Unavailable(NO_ROOM.into());
        for id in self.line.range(self.reported..).copied().collect::<Vec<_>>() {
            scheduler.handle_watch(id, &event, clock::now());
            self.note(id, &event);
        }
        self.reported = self.line.len();
    }

    /// Brings the metrics and the plugin's health up to date with an event.
    pub fn note(&mut self, id: TableId, event: &WatchEvent) {
        if matches!(event, WatchEvent::ListEnded | WatchEvent::Unavailable(_)) {
            self.opening.remove(&id);
        }
        self.plugin.stats.watches.note(id, event);
        let is_minor = || self.tables.get(&id).is_none_or(|table| !table.plan.is_named);
        let problem = match event {
            WatchEvent::Unavailable(why) if !guard_is_off("7") => Some(Problem::new(why, is_minor())),
            WatchEvent::Alive => None,
            _ => return,
        };
        self.plugin.health.set_problem(Source::Watch(id), problem);
    }

    /// A kind that was merely discovered, and cannot be listed, holds nothing up.
    pub fn readiness(&self, scheduler: &Scheduler) -> Readiness {
        if let Some(error) = scheduler.startup_failure() {
            return Readiness::StartFailed(format!("a startup handler fails: {error}"));
        }
        if let Some((id, table)) = self.tables.iter().find(|(id, _)| !scheduler.is_loaded(**id)) {
            let health = self.plugin.health.current();
            let problem = health.problem_of(*id).map(|problem| format!(": {}", problem.message)).unwrap_or_default();
            return Readiness::Waiting(format!("waiting for the first list of {}{problem}", table.key.kind));
        }
        match scheduler.stage() {
            Stage::Startup => Readiness::Waiting("waiting for its startup handlers to succeed".to_owned()),
            Stage::Index | Stage::Mapping => {
                Readiness::Waiting("waiting for discovery, indexes and mappings".to_owned())
            }
            _ => Readiness::Ready,
        }
    }

    fn subscribe(&mut self, kind: &Kind, scheduler: &mut Scheduler) {
        if !self.tables.values().any(|table| table.key.kind == *kind) {
            self.add_tables(kind, scheduler);
        }
        for (id, table) in self.tables.iter_mut().filter(|(_, table)| table.key.kind == *kind) {
            self.plugin.stats.watches.add(*id, &table.key);
            table.watch = Watch::InLine;
            self.line.push_back(*id);
        }
    }

    fn add_tables(&mut self, kind: &Kind, scheduler: &mut Scheduler) {
        let mut namespaces: BTreeSet<_> = self.plugin.namespaces.iter().cloned().map(Some).collect();
        if namespaces.is_empty() {
            namespaces.insert(None);
        }
        for (position, namespace) in namespaces.into_iter().enumerate() {
            let Some((id, plan)) = scheduler.add_table(kind, namespace.as_deref()) else { return };
            let detail = match (plan.watch_whole, plan.list_whole) {
                (true, _) => Detail::Whole,
                (false, true) => Detail::WholeInLists,
                (false, false) => Detail::Metadata,
            };
            let key = WatchKey { kind: kind.clone(), namespace, cluster_scoped: position == 0, detail };
            self.tables.insert(id, WatchedTable { key, plan, watch: Watch::InLine });
        }
    }
}
