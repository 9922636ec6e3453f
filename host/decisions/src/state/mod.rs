//! The state annotation: what must survive the host. docs/state.md describes the format.
//!
//! It is untrusted input. It can vanish, rewind or be copied to another object, and none of that may do more harm
//! than to run a handler again.

mod change;
mod edit;
mod essence;
#[cfg(test)]
mod properties;
mod snapshot;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use wopf_contract::{Path, Reason};

use self::snapshot::Snapshot;
pub use self::{
    change::StoredChange,
    edit::{Edit, check_stored, patch, release},
};
pub(crate) use self::{
    change::{Open, Progress},
    essence::Scope,
};
use crate::{Digest, Object};

pub const FORMAT: u32 = 1;
pub const MAX_BYTES: usize = 16 * 1024;
/// For the store and the results of steps together.
pub const STORE_QUOTA: usize = 4 * 1024;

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
    definition: Digest,
    /// The id of the last finished change. The next id is made from it, so an edit that is repeated has another.
    #[serde(skip_serializing_if = "is_default")]
    previous: Digest,
    /// The essence after the last finished change. Absent until creation is finished.
    #[serde(skip_serializing_if = "is_default")]
    handled: Option<Snapshot>,
    #[serde(skip_serializing_if = "is_default")]
    change: Option<StoredChange>,
    /// Paths at which a handler saw other content than `handled`. They count as changed even if reverted.
    #[serde(skip_serializing_if = "is_default")]
    recheck: BTreeSet<Path>,
    /// Essences that a handler wrote itself, and so need not be told of.
    #[serde(skip_serializing_if = "is_default")]
    authored: BTreeMap<String, Digest>,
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
    change: String,
    results: BTreeMap<String, Value>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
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
        {
            return Err(NewerFormat(format));
        }
        let state = (text.len() <= MAX_BYTES).then(|| serde_json::from_str::<Self>(text).ok()).flatten();
        match state.filter(|state| state.format == FORMAT) {
            Some(state) if state.uid == object.meta.uid => Ok(state),
            Some(_) => empty(Some(Reason::StateCopied)),
            None => empty(Some(Reason::StateUnreadable)),
        }
    }

    pub fn step(&self, handler: &str, change: &str, name: &str) -> Option<&Value> {
        self.steps.get(handler).filter(|steps| steps.change == change)?.results.get(name)
    }
}

fn json_len(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(usize::MAX, |json| json.len())
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// Values in the state nest no deeper than this, so that the whole stays within what a parser accepts.
const MAX_DEPTH: usize = 48;
