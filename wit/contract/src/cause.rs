use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{ObjectRef, Path};

/// Why a handler runs, and on what.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Cause {
    /// The name that the plugin is deployed under.
    pub plugin: String,
    /// Absent for a handler of the plugin as a whole.
    pub object: Option<ObjectRef>,
    /// The object is gone, and the handler was given its identity alone.
    pub identity_only: bool,
    /// For create, update, delete and event handlers.
    pub reason: Option<Reason>,
    /// 1 on the first try. A restart of the host counts anew.
    pub attempt: u32,
    /// For create, update and delete handlers.
    pub change: Option<Change>,
}

/// What happened to the object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Reason {
    /// It appeared, or began to match, while the plugin ran.
    New,
    /// It was there when the plugin started.
    Existing,
    /// It carries the state of another object.
    StateCopied,
    /// Its state cannot be read.
    StateUnreadable,
    /// It was edited.
    Changed,
    /// It is being deleted, or is gone.
    Deleted,
    /// An edit took it out of the handler's filter.
    Unmatched,
    /// A reason that is newer than this plugin.
    #[serde(other)]
    Other,
}

/// One creation, edit or deletion, which stays the same across retries.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Change {
    /// Unique to the object and the change; good as an idempotency key.
    pub id: String,
    /// When the host began to handle it, in Unix milliseconds.
    pub started_at: i64,
    /// What changed, for an update handler with state.
    pub fields: Vec<FieldChange>,
}

/// One place that changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct FieldChange {
    /// As fine a path as the stored state allows.
    pub path: Path,
    /// The value before.
    pub old: FieldValue,
    /// The value after.
    pub new: FieldValue,
}

impl FieldChange {
    /// A change from `old` to `new`.
    pub fn new(path: Path, old: FieldValue, new: FieldValue) -> Self {
        Self { path, old, new }
    }
}

/// What stood at a path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub enum FieldValue {
    /// Nothing.
    Absent,
    /// A value that was too large to keep, was not asked for, or is a Secret's data.
    Unknown,
    /// This value.
    Known(Value),
}

impl FieldValue {
    /// The value, if there was one and it is known.
    pub fn known(&self) -> Option<&Value> {
        match self {
            Self::Known(value) => Some(value),
            Self::Absent | Self::Unknown => None,
        }
    }
}
