//! All that the host remembers of one object.

use std::ops::RangeInclusive;

use wopf_contract::{Kind, ObjectRef};

use super::{queue::Place, survey::Health};
use crate::{Body, Digest, Object, Uid, Version, state::Edit, text, time::Deadline};

/// Of an error that is kept for the debug endpoints. The log and the Event have more of it.
const MAX_ERROR: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TableId(pub(super) u16);

impl TableId {
    /// For a subscription that feeds no scheduler.
    pub const NONE: Self = Self(0);

    pub(super) fn index(self) -> usize {
        self.0.into()
    }
}

/// An object's identity. A successor of the same name has another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub(super) table: TableId,
    pub(super) uid: Uid,
}

impl Key {
    /// The record of the plugin as a whole, and the first of all keys.
    pub const PLUGIN: Self = Self { table: TableId(0), uid: Uid::MIN };
    pub(super) const LAST: Self = Self { table: TableId(u16::MAX), uid: Uid::MAX };

    pub(super) fn span(table: TableId) -> RangeInclusive<Self> {
        Self { table, uid: Uid::MIN }..=Self { table, uid: Uid::MAX }
    }

    pub fn is_of(self, object: &Object) -> bool {
        self.uid == object.uid()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DaemonId(pub(super) Key, pub(super) usize);

#[derive(Debug, Default)]
pub(super) struct Record {
    /// `namespace/name`, with an empty namespace for a cluster-scoped object.
    pub name: Box<str>,
    /// The newest version known, from the watch or from the host's own requests.
    pub version: Version,
    /// The last version from the watch. Until it has caught up, the record stays to fend off older events.
    pub watched: Version,
    pub body: Option<Body>,
    pub slots: Box<[Slot]>,
    /// By lane.
    pub places: [Option<Place>; 2],
    pub last_run: Option<u8>,
    pub epoch: u32,
    pub busy: Option<Busy>,
    /// The slots do not reflect `version` yet.
    pub stale: bool,
    /// The slot whose `when` function must answer first.
    pub asking: Option<u8>,
    /// It came with the first list.
    pub existing: bool,
    /// Its pending work comes from a list, not from a live change.
    pub backlog: bool,
    pub deleting: bool,
    pub gone: bool,
    /// Handlers wait for the finalizer.
    pub gated: bool,
    /// Which notices were given, by [`Notice`] bit.
    pub noticed: u8,
    pub health: Health,
    pub extra: Option<Box<Extra>>,
}

/// The one job at a time that an object may have, daemons apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Busy {
    Writing,
    Other,
}

#[derive(Clone, Copy)]
pub(super) enum Notice {
    State = 1,
    Content = 2,
    Setback = 4,
}

/// What few records have.
#[derive(Debug, Default)]
pub(super) struct Extra {
    /// A UID that is not a UUID.
    pub odd_uid: Option<String>,
    /// Results of runs that must still be written.
    pub unsaved: Vec<Edit>,
    /// What the last assessment found amiss.
    pub wanted: Vec<Edit>,
    /// Failures in a row of the host's own jobs, and when the next may start.
    pub setbacks: u32,
    pub paused: Option<Deadline>,
    /// The same for `when` functions.
    pub failed_asks: u32,
    pub next_ask: Option<Deadline>,
    /// The names that each mapping last gave.
    pub targets: Vec<(usize, Vec<Digest>)>,
    /// By slot, the error of a last run that failed.
    pub errors: Vec<(usize, Box<str>)>,
}

/// One handler's standing with one object.
#[derive(Clone, Debug, Default)]
pub(super) struct Slot {
    pub phase: Phase,
    /// Its one timer.
    pub due: Option<Deadline>,
    /// The version that it has accounted for: one that it ran on, or that its own writes made of that.
    pub seen: Version,
    /// By type: the change that it works on, its last essence, its last start, or whether it ever ran.
    pub mark: u64,
    /// Failures in a row, and the wall time of the first attempt.
    pub failures: u32,
    pub since: i64,
    /// Whether the declarative filter holds, what `when` said of this version, and the two together.
    pub declared: bool,
    pub answer: Answer,
    pub matched: bool,
    /// It has been found to match, or not to, at least once.
    pub assessed: bool,
    /// Woken while it ran.
    pub nudged: bool,
    /// Turned off while it ran.
    pub cancelled: bool,
    /// An `on_unmatch` handler that the object has left.
    pub owed: bool,
    pub last: Option<Last>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Answer {
    #[default]
    Unasked,
    /// Until the handler's stage, since the function may read an index.
    Postponed,
    Failed,
    Yes,
    No,
}

impl Slot {
    /// `matched` is then what it was before.
    pub fn is_undecided(&self) -> bool {
        matches!(self.answer, Answer::Postponed | Answer::Failed)
    }
}

/// How a slot's last run ended.
#[derive(Clone, Copy, Debug)]
pub(super) enum Last {
    Done,
    Again,
    Retry,
    Failed,
    Stopped,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Phase {
    /// It does not apply.
    #[default]
    Off,
    /// It applies, and has nothing to do.
    Idle,
    Due,
    Running,
    Waiting {
        on_change: bool,
    },
    Backoff,
    Failed,
    /// It is finished with this object.
    Done,
}

impl Record {
    pub fn new(slots: usize) -> Self {
        Self { slots: vec![Slot::default(); slots].into(), ..Self::default() }
    }

    pub fn name_of(namespace: Option<&str>, name: &str) -> String {
        format!("{}/{name}", namespace.unwrap_or_default())
    }

    pub fn split_name(name: &str) -> (Option<&str>, &str) {
        let (namespace, name) = name.split_once('/').unwrap_or_default();
        (Some(namespace).filter(|namespace| !namespace.is_empty()), name)
    }

    pub fn reference(&self, key: Key, kind: &Kind) -> ObjectRef {
        let (namespace, name) = Self::split_name(&self.name);
        let uid = self.extra.as_ref().and_then(|extra| extra.odd_uid.clone()).unwrap_or_else(|| key.uid.text());
        ObjectRef::new(kind, namespace, name, &uid)
    }

    pub fn extra(&mut self) -> &mut Extra {
        self.extra.get_or_insert_default()
    }

    pub fn has_unsaved(&self) -> bool {
        self.extra.as_ref().is_some_and(|extra| !extra.unsaved.is_empty())
    }

    pub fn has_edits(&self) -> bool {
        self.has_unsaved() || self.extra.as_ref().is_some_and(|extra| !extra.wanted.is_empty())
    }

    pub fn error(&self, slot: usize) -> Option<&str> {
        self.extra.as_ref()?.errors.iter().find(|(of, _)| *of == slot).map(|(_, error)| &**error)
    }

    pub fn set_error(&mut self, slot: usize, error: Option<&str>) {
        if let Some(extra) = &mut self.extra {
            extra.errors.retain(|(of, _)| *of != slot);
        }
        if let Some(error) = error {
            self.extra().errors.push((slot, text::shorten(error, MAX_ERROR).into()));
        }
    }

    pub fn paused(&self) -> Option<Deadline> {
        self.extra.as_ref().and_then(|extra| extra.paused)
    }

    pub fn trim(&mut self) {
        let has_edits = self.has_edits();
        self.extra.take_if(|extra| {
            !has_edits
                && extra.odd_uid.is_none()
                && extra.setbacks == 0
                && extra.targets.is_empty()
                && extra.errors.is_empty()
        });
    }

    pub fn is_needed(&self) -> bool {
        let at_rest = |slot: &Slot| matches!(slot.phase, Phase::Off | Phase::Idle | Phase::Failed | Phase::Done);
        let followed =
            self.stale || self.watched.is_before(self.version) || self.slots.iter().any(|slot| slot.declared);
        self.busy.is_some() || self.has_edits() || !self.slots.iter().all(at_rest) || (followed && !self.gone)
    }
}
