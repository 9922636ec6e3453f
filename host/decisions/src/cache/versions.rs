//! Which version of an object is the current one.
//!
//! There are two layers. `watched` is exactly what the watch has reported. `ahead` has what the plugin's own writes and
//! live reads have shown beyond that, until the watch has caught up. So a handler reads its own writes, however late
//! the watch is.

use std::collections::{BTreeMap, VecDeque};

use wopf_object::{Object, Uid, Version};

use super::name::Name;
use crate::{TableId, size::in_tree, tables::Table};

/// Further objects are not followed, and every read of one is a GET.
const MAX_WATCHED: usize = 200_000;
/// For writes to objects that the watch has not reported at all. Past this, the table's reads are GETs until it has.
const MAX_UNREPORTED: usize = 10_000;
const RECENT_DELETIONS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Current {
    At(Version),
    Absent,
    /// Only the server can tell.
    Unknown,
}

/// Says when a live read was sent, so that its answer cannot undo a write that was made meanwhile.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ReadTicket(u64);

#[derive(Debug, Default)]
pub(super) struct Versions {
    watched: BTreeMap<Name, Watched>,
    ahead: BTreeMap<Name, Ahead>,
    /// Counts the changes to `ahead`.
    clock: ReadTicket,
    /// The watch can report a deletion before the reply to the delete has come.
    recently_deleted: VecDeque<Uid>,
    /// The tables that had more than [`MAX_WATCHED`] objects, each with the number of that list.
    overflowed: BTreeMap<TableId, u32>,
    /// The tables that had more than [`MAX_UNREPORTED`] writes, each with the version that its watch must reach.
    lagging: BTreeMap<TableId, Version>,
}

#[derive(Debug)]
struct Watched {
    version: Version,
    uid: Uid,
    /// The number of the last list that it was seen in or after.
    list: u32,
}

/// What the watch has yet to report of one name.
#[derive(Debug, Default)]
struct Ahead {
    version: Option<Version>,
    /// The reply to a delete has no version, so it is the watch's report of this object's end that is awaited.
    deleted: Option<(Uid, Deletion)>,
    /// No event can settle it, and the next live read does.
    is_unsure: bool,
    noted: ReadTicket,
    /// The number of the table's last list at that time.
    list: u32,
}

/// How far an object's deletion is known to have come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Deletion {
    Begun,
    Ended,
}

impl Ahead {
    fn is_settled(&self) -> bool {
        self.version.is_none() && self.deleted.is_none() && !self.is_unsure
    }
}

impl Versions {
    pub fn current(&self, name: Name, table: &Table) -> Current {
        let is_lagging = self.lagging.get(&name.table).is_some_and(|awaited| !table.has_passed(*awaited));
        if !table.is_live() || is_lagging {
            return Current::Unknown;
        }
        let version = match (self.ahead.get(&name), self.watched.get(&name)) {
            (Some(Ahead { version: Some(version), deleted: None, is_unsure: false, .. }), _) if !table.is_listing() => {
                *version
            }
            (Some(_), _) => return Current::Unknown,
            (None, Some(watched)) => watched.version,
            (None, None) if table.plan().is_read && !self.overflowed.contains_key(&name.table) => {
                return Current::Absent;
            }
            (None, None) => return Current::Unknown,
        };
        // The versions of an aggregated API may have no order, so a late event could not be told from a new one.
        if version.number().is_some() { Current::At(version) } else { Current::Unknown }
    }

    pub fn is_ahead(&self, name: Name) -> bool {
        self.ahead.get(&name).is_some_and(|ahead| ahead.version.is_some())
    }

    pub fn is_as_watched(&self, name: Name) -> bool {
        !self.ahead.contains_key(&name)
    }

    pub fn is_followed(&self, name: Name) -> bool {
        self.watched.contains_key(&name)
    }

    pub fn bytes(&self) -> usize {
        in_tree::<(Name, Watched)>(self.watched.len()) + in_tree::<(Name, Ahead)>(self.ahead.len())
    }
}

/// What the watches report.
impl Versions {
    /// Returns whether this version is news.
    pub fn handle_present(&mut self, name: Name, object: &Object, table: &Table) -> bool {
        self.catch_up(name, object, object.is_deleting().then_some(Deletion::Begun));
        if self.watched.len() >= MAX_WATCHED && !self.is_followed(name) {
            self.overflowed.insert(name.table, table.list());
            return true;
        }
        let watched = Watched { version: object.version(), uid: object.uid(), list: table.list() };
        self.watched.insert(name, watched).is_none_or(|before| before.version != object.version())
    }

    /// Returns whether it was followed until now.
    pub fn handle_unfollowed(&mut self, name: Name, object: &Object) -> bool {
        self.catch_up(name, object, object.is_deleting().then_some(Deletion::Begun));
        self.watched.remove(&name).is_some()
    }

    pub fn unfollow(&mut self, name: Name) {
        self.watched.remove(&name);
    }

    pub fn handle_gone(&mut self, name: Name, last: &Object) {
        if let Some(ahead) = self.ahead.get_mut(&name).filter(|ahead| ahead.version.is_none()) {
            ahead.is_unsure = false;
        }
        self.catch_up(name, last, Some(Deletion::Ended));
        self.watched.remove(&name);
        if self.recently_deleted.len() == RECENT_DELETIONS {
            self.recently_deleted.pop_front();
        }
        self.recently_deleted.push_back(last.uid());
    }

    /// Returns the objects that the list lacked.
    pub fn handle_list_end(&mut self, id: TableId, table: &Table) -> Vec<(Name, Uid)> {
        let missing = self.watched.extract_if(Name::all_in(id), |_, watched| watched.list != table.list());
        let missing = missing.map(|(name, watched)| (name, watched.uid)).collect();
        self.overflowed.retain(|other, list| *other != id || *list == table.list());
        self.ahead.retain(|name, ahead| {
            if name.table != id {
                return true;
            }
            ahead.version.take_if(|version| table.has_passed(*version));
            // Either the list began before the write, or versions went backwards. A read tells which.
            ahead.is_unsure |= ahead.version.is_some();
            // The list after the next has surely begun after the write.
            !ahead.is_settled() && table.list().wrapping_sub(ahead.list) < 2
        });
        missing
    }

    fn catch_up(&mut self, name: Name, object: &Object, reported: Option<Deletion>) {
        let Some(ahead) = self.ahead.get_mut(&name) else { return };
        ahead.version.take_if(|version| !object.version().is_before(*version));
        ahead.deleted.take_if(|(uid, known)| *uid == object.uid() && reported >= Some(*known));
        if ahead.is_settled() {
            self.ahead.remove(&name);
        }
    }
}

/// What the plugin's own requests show.
impl Versions {
    pub fn ticket(&self) -> ReadTicket {
        self.clock
    }

    /// The reply to a write settles what earlier ones have left open.
    pub fn note_written(&mut self, name: Name, object: &Object, table: &Table) {
        if let Some(ahead) = self.ahead.get_mut(&name) {
            ahead.is_unsure = false;
            ahead.deleted.take_if(|(uid, _)| *uid != object.uid());
            if ahead.is_settled() {
                self.ahead.remove(&name);
            }
        }
        self.note_version(name, object.version(), table);
    }

    fn note_version(&mut self, name: Name, version: Version, table: &Table) {
        let is_reported = self.watched.get(&name).is_some_and(|watched| !watched.version.is_before(version));
        if !is_reported && !table.has_passed(version) {
            let ahead = self.note(name, table);
            ahead.version = ahead.version.filter(|other| version.is_before(*other)).or(Some(version));
        }
    }

    pub fn note_deleted(&mut self, name: Name, uid: Uid, deletion: Deletion, table: &Table) {
        if !self.recently_deleted.contains(&uid) {
            let deleted = &mut self.note(name, table).deleted;
            *deleted = deleted.filter(|known| *known == (uid, Deletion::Ended)).or(Some((uid, deletion)));
        }
    }

    pub fn note_unknown_result(&mut self, name: Name, table: &Table) {
        self.note(name, table).is_unsure = true;
    }

    /// A live read has found this version, or no object.
    pub fn note_read(&mut self, ticket: ReadTicket, name: Name, found: Option<Version>, table: &Table) {
        if self.ahead.get(&name).is_some_and(|ahead| ahead.noted > ticket) {
            return;
        }
        match (found, self.watched.get(&name).map(|watched| watched.uid)) {
            (Some(version), _) => {
                self.ahead.remove(&name);
                self.note_version(name, version, table);
            }
            (None, Some(uid)) => _ = self.note(name, table).deleted.get_or_insert((uid, Deletion::Ended)),
            (None, None) => {
                if self.ahead.get(&name).is_some_and(|ahead| ahead.version.is_none() && ahead.deleted.is_none()) {
                    self.ahead.remove(&name);
                }
            }
        }
    }

    fn note(&mut self, name: Name, table: &Table) -> &mut Ahead {
        if self.ahead.len() >= self.watched.len() + MAX_UNREPORTED {
            self.forget_unreported();
        }
        self.clock.0 += 1;
        let ahead = self.ahead.entry(name).or_default();
        ahead.noted = self.clock;
        ahead.list = table.list();
        ahead
    }

    fn forget_unreported(&mut self) {
        for (name, ahead) in self.ahead.extract_if(.., |name, _| !self.watched.contains_key(name)) {
            let awaited = self.lagging.entry(name.table).or_default();
            *awaited = ahead.version.filter(|version| awaited.is_before(*version)).unwrap_or(*awaited);
        }
    }
}
