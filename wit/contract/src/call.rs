//! The arguments and results of calls, other than API requests.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Millis, ObjectRef, is_default};

/// How a run ended. The closed set of the WIT.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It succeeded.
    Done,
    /// It succeeded so far, and wants another run.
    Again(Again),
    /// It failed, and is retried.
    Retry {
        /// What went wrong.
        message: String,
        /// Replaces the backoff.
        after: Option<Millis>,
    },
    /// It failed for good.
    Failed(String),
}

impl Outcome {
    /// A failure that is retried with backoff.
    pub fn retry(message: impl Into<String>) -> Self {
        Self::Retry { message: message.into(), after: None }
    }
}

/// When to run again: whichever comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Again {
    /// Without it, the handler waits for a change.
    pub due: Option<Due>,
    /// A change ends the wait.
    pub on_change: bool,
}

/// A time to come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Due {
    /// By the monotonic clock.
    After(Millis),
    /// By the wall clock, in Unix milliseconds.
    At(i64),
}

/// Whose memo.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoScope {
    /// That of the handler's object.
    Object,
    /// That of the whole plugin.
    Plugin,
}

/// The condition of a compare-and-swap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Expect {
    /// Write in any case.
    Anything,
    /// Write if there is no value.
    Absent,
    /// Write if the value is this text.
    Value(String),
}

/// One write to the status of the handler's object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, default)]
#[non_exhaustive]
pub struct StatusUpdate {
    /// A JSON merge patch of `status`.
    #[serde(skip_serializing_if = "is_default")]
    pub patch: serde_json::Map<String, Value>,
    /// Conditions to set. Those of other types stay.
    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
    /// The types of conditions to remove.
    #[serde(rename = "removeConditions", skip_serializing_if = "is_default")]
    pub remove_conditions: Vec<String>,
}

/// A status condition. The host adds `observedGeneration` and `lastTransitionTime`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Condition {
    /// `Ready`.
    pub r#type: String,
    /// `None` stands for `Unknown`.
    pub status: Option<bool>,
    /// One word in CamelCase.
    pub reason: String,
    /// For people.
    pub message: String,
}

impl Condition {
    /// A condition that is true, false or, with `None`, unknown.
    pub fn new(r#type: &str, status: impl Into<Option<bool>>, reason: &str, message: impl Into<String>) -> Self {
        Self { r#type: r#type.to_owned(), status: status.into(), reason: reason.to_owned(), message: message.into() }
    }
}

/// How an owned child is applied.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, default)]
#[non_exhaustive]
pub struct ApplyOptions {
    /// Take an existing object that nothing controls.
    #[serde(skip_serializing_if = "is_default")]
    pub adopt: bool,
    /// Send nothing, and only spare the child from this run's pruning.
    #[serde(skip_serializing_if = "is_default")]
    pub keep: bool,
    /// Give the child no owner reference, so that it stays when its owner is deleted. It can still be pruned.
    #[serde(skip_serializing_if = "is_default")]
    pub retain: bool,
    /// Also remove the fields that kubectl has added to the child.
    #[serde(rename = "undoKubectl", skip_serializing_if = "is_default")]
    pub undo_kubectl: bool,
    /// The child may be cluster-scoped or in another namespace. Its kind must be in the handler's `ownsAnywhere`.
    #[serde(skip_serializing_if = "is_default")]
    pub anywhere: bool,
}

/// A child with this annotation or label is never pruned, unless the value is `enabled`. So a misspelt value protects too.
pub const PRUNE_ANNOTATION: &str = "wopf.dev/prune";

/// A child that the handler applied in an earlier run, and has neither applied nor kept in this one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Leftover {
    /// The child.
    pub object: ObjectRef,
    /// It has the annotation or label [`PRUNE_ANNOTATION`], so pruning leaves it alone.
    pub protected: bool,
    /// It has no owner reference, so it stays when its owner is deleted.
    pub retained: bool,
}

/// A Kubernetes Event.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, default)]
#[non_exhaustive]
pub struct Event {
    /// The object that it is about; the handler's own by default.
    #[serde(skip_serializing_if = "is_default")]
    pub regarding: Option<ObjectRef>,
    /// Its type is `Warning`, not `Normal`.
    #[serde(skip_serializing_if = "is_default")]
    pub warning: bool,
    /// One word in CamelCase.
    pub reason: String,
    /// Cut at 1,024 bytes.
    pub message: String,
    /// See [`Event::once`].
    #[serde(skip_serializing_if = "is_default")]
    pub once: Option<String>,
}

impl Event {
    /// An Event of type `Normal`.
    pub fn normal(reason: &str, message: impl Into<String>) -> Self {
        Self { reason: reason.to_owned(), message: message.into(), ..Self::default() }
    }

    /// An Event of type `Warning`.
    pub fn warning(reason: &str, message: impl Into<String>) -> Self {
        Self { warning: true, ..Self::normal(reason, message) }
    }

    /// Emitting it again with the same text and key, even after a restart, neither adds an Event nor raises its count.
    pub fn once(self, key: &str) -> Self {
        Self { once: Some(key.to_owned()), ..self }
    }

    /// The same Event about another object.
    pub fn regarding(self, object: ObjectRef) -> Self {
        Self { regarding: Some(object), ..self }
    }
}

/// An object that a mapping wakes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Target {
    /// Absent for a cluster-scoped object.
    #[serde(default)]
    pub namespace: Option<String>,
    /// Objects of this name wake, in each of the handler's kinds.
    pub name: String,
}

impl Target {
    /// The object with this name.
    pub fn new(namespace: Option<&str>, name: &str) -> Self {
        Self { namespace: namespace.map(str::to_owned), name: name.to_owned() }
    }
}

impl From<ObjectRef> for Target {
    fn from(object: ObjectRef) -> Self {
        Self { namespace: object.namespace, name: object.name }
    }
}

/// What one object put into an index under one key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct IndexEntry<V> {
    /// The key.
    pub key: String,
    /// The object that was indexed.
    pub object: ObjectRef,
    /// The value.
    pub value: V,
}

impl<V> IndexEntry<V> {
    /// An entry.
    pub fn new(key: &str, object: ObjectRef, value: V) -> Self {
        Self { key: key.to_owned(), object, value }
    }
}

/// Some of the entries that a lookup in an index found.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct IndexPage<V> {
    /// In the order of their keys.
    pub entries: Vec<IndexEntry<V>>,
    /// What to ask for the next page with. `None` on the last one.
    pub next: Option<u64>,
}

/// How a [`Sample`] changes its series.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum MetricType {
    /// The value is added.
    Counter,
    /// The value is set.
    Gauge,
}

/// One update of a plugin's metric.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Sample {
    /// How the value counts.
    pub r#type: MetricType,
    /// Exposed as `wopf_plugin_<name>`.
    pub name: String,
    /// The host adds `plugin`.
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    /// Finite, and for a counter not negative.
    pub value: f64,
}

impl Sample {
    /// An update.
    pub fn new(r#type: MetricType, name: &str, labels: &[(&str, &str)], value: f64) -> Self {
        let labels = labels.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect();
        Self { r#type, name: name.to_owned(), labels, value }
    }
}

/// The host adds this header to an HTTP response whose end is marked by nothing but the end of the connection.
pub const UNDELIMITED: &str = "wopf-undelimited";
