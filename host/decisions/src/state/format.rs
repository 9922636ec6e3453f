//! The JSON of the state annotation. Every field here is part of a released format.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use wopf_contract::{Path, Reason};
use wopf_object::{Digest, Object, guard_is_off};

use super::{json::is_default, snapshot::Snapshot};

pub const FORMAT: u32 = 1;
pub const MAX_BYTES: usize = 16 * 1024;
/// For the store and the results of steps together.
pub const STORE_QUOTA: usize = 4 * 1024;

/// The content of one plugin's state annotation on one object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    format: u32,
    uid: String,
    /// Why there is no earlier state, kept until the create handlers have been told.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) origin: Option<Reason>,
    /// How the essence was defined when the snapshots were taken.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) definition: Digest,
    /// The id of the last finished change. The next id is made from it, so an edit that is repeated has another.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) previous: Digest,
    /// The essence after the last finished change. Absent until creation is finished.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) handled: Option<Snapshot>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) change: Option<StoredChange>,
    /// Paths at which a handler saw other content than `handled`. They count as changed even if reverted.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) recheck: BTreeSet<Path>,
    /// Essences that a handler wrote itself, and so need not be told of.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) authored: BTreeMap<String, Digest>,
    /// The filters under which `on_unmatch` handlers matched. The same filter failing means the object changed.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) held: BTreeMap<String, Digest>,
    /// How often the object has left such a filter.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) unmatches: u64,
    /// `once` daemons that returned.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) finished: BTreeSet<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) steps: BTreeMap<String, Steps>,
    #[serde(skip_serializing_if = "is_default")]
    pub store: BTreeMap<String, Value>,
}

/// One handler's finished steps.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Steps {
    pub(super) change: String,
    pub(super) results: BTreeMap<String, Value>,
}

/// A change that some handler has begun.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredChange {
    pub(crate) id: Digest,
    pub(crate) started: i64,
    pub(super) target: Snapshot,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) done: BTreeSet<String>,
    /// Handlers that failed for good, each with a digest of the object, module and config that it failed on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) failed: BTreeMap<String, Digest>,
    /// These two pass to the state when the change is finished.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) recheck: BTreeSet<Path>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) authored: BTreeMap<String, Digest>,
}

/// State that a later wopf wrote. It is left untouched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the object's state has format {0}, and this wopf reads format {FORMAT}: upgrade wopf")]
pub struct NewerFormat(pub u64);

impl State {
    /// State that is absent, copied or mangled reads as empty.
    pub fn read(annotation: &str, object: &Object) -> Result<Self, NewerFormat> {
        #[derive(Deserialize)]
        struct Header {
            format: u64,
        }
        let empty = |origin| Ok(Self { format: FORMAT, uid: object.meta.uid.clone(), origin, ..Self::default() });
        let Some(text) = object.meta.annotations.get(annotation) else { return empty(None) };
        if let Ok(Header { format }) = serde_json::from_str(text)
            && format > FORMAT.into()
            && !guard_is_off("29")
        {
            return Err(NewerFormat(format));
        }
        let state = (text.len() <= MAX_BYTES).then(|| serde_json::from_str::<Self>(text).ok()).flatten();
        match state.filter(|state| state.format == FORMAT) {
            Some(state) if state.uid == object.meta.uid || guard_is_off("28") => Ok(state),
            Some(_) => empty(Some(Reason::StateCopied)),
            None => empty(Some(Reason::StateUnreadable)),
        }
    }

    /// Whether a creation has begun under wopf, or has been imported.
    pub(crate) fn has_history(&self) -> bool {
        self.handled.is_some() || self.change.is_some()
    }

    pub fn step(&self, handler: &str, change: &str, name: &str) -> Option<&Value> {
        self.steps.get(handler).filter(|steps| steps.change == change)?.results.get(name)
    }
}
