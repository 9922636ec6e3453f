use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{FailurePolicy, Kind, Millis, Operation, Path, is_default};

/// What makes a handler run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum HandlerType {
    /// At start, on any change, and when it asked to.
    #[default]
    Reconcile,
    /// Once per matching object, for as long as it likes.
    Daemon,
    /// By interval or cron.
    Timer,
    /// When the object has no state.
    Create,
    /// When the essence changed.
    Update,
    /// Before the object goes.
    Delete,
    /// Once per existing object when the plugin starts.
    Resume,
    /// On watch events, coalesced, without retry.
    Event,
    /// Maps an object to keys and values.
    Index,
    /// When the plugin starts.
    Startup,
    /// When the plugin stops.
    Cleanup,
    /// When the API server asks whether to admit a request.
    Validate,
    /// The same, and it may change the object.
    Mutate,
    /// When the API server needs an object in another API version.
    Convert,
}

impl HandlerType {
    /// Whether the API server calls it.
    pub fn is_webhook(self) -> bool {
        matches!(self, Self::Validate | Self::Mutate | Self::Convert)
    }

    /// Whether a handler of this type takes the [`Handler`] field with this JSON key.
    pub fn takes(self, key: &str) -> bool {
        use HandlerType::*;
        match key {
            "id" | "type" => true,
            "kinds" | "to" if self == Convert => true,
            _ if self == Convert => false,
            "timeout" => true,
            "operations" | "failurePolicy" => self.is_webhook(),
            "retry" | "concurrency" if self.is_webhook() => false,
            "retry" => !matches!(self, Event | Cleanup),
            "kinds" | "filter" | "metadataOnly" | "concurrency" => !matches!(self, Startup | Cleanup),
            "owns" | "ownsAnywhere" | "noDelete" => {
                matches!(self, Reconcile | Daemon | Timer | Create | Update | Resume)
            }
            "reads" => true,
            "condition" => matches!(self, Reconcile | Timer | Create | Update | Resume),
            "onGeneration" => self == Reconcile,
            "related" => matches!(self, Reconcile | Daemon),
            "watches" | "debounce" | "interval" => matches!(self, Reconcile | Timer),
            "fixedRate" | "initialDelay" | "idle" | "cron" | "timeZone" => self == Timer,
            "once" | "finalizer" => self == Daemon,
            "path" | "include" | "includeAnnotations" | "stateless" | "pathsOnly" => self == Update,
            "optional" | "onUnmatch" => self == Delete,
            _ => false,
        }
    }
}

impl fmt::Display for HandlerType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// One handler's entry in the manifest. [`HandlerType::takes`] says which fields apply to which type.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
#[non_exhaustive]
pub struct Handler {
    /// The name that stored state, logs and metrics use.
    pub id: String,
    /// What makes it run.
    pub r#type: HandlerType,
    /// The kinds that it runs for. Empty for a handler of the plugin as a whole.
    #[serde(skip_serializing_if = "is_default")]
    pub kinds: Vec<Kind>,
    /// Which objects of those kinds.
    #[serde(skip_serializing_if = "is_default")]
    pub filter: Filter,
    /// It gets `apiVersion`, `kind` and `metadata` alone.
    #[serde(skip_serializing_if = "is_default")]
    pub metadata_only: bool,
    /// What happens after an error.
    #[serde(skip_serializing_if = "is_default")]
    pub retry: Retry,
    /// A wall-time limit for one run, below the host's.
    #[serde(skip_serializing_if = "is_default")]
    pub timeout: Option<Millis>,
    /// How many objects it may run for at once.
    #[serde(skip_serializing_if = "is_default")]
    pub concurrency: Option<u32>,
    /// The kinds of its children. A change to one wakes a reconcile or a daemon of its owner.
    #[serde(skip_serializing_if = "is_default")]
    pub owns: Vec<Kind>,
    /// The kinds of its children that may be cluster-scoped or in another namespace. A finalizer holds its object
    /// until those are deleted.
    #[serde(skip_serializing_if = "is_default")]
    pub owns_anywhere: Vec<Kind>,
    /// `owns` gives it no right to delete, so it cannot prune.
    #[serde(skip_serializing_if = "is_default")]
    pub no_delete: bool,
    /// The kinds that it reads from the host's cache. A change to an object that it has read wakes it.
    #[serde(skip_serializing_if = "is_default")]
    pub reads: Vec<Kind>,
    /// The type of the condition that the host sets from the result of each run.
    #[serde(skip_serializing_if = "is_default")]
    pub condition: Option<String>,
    /// An edit of its own object runs it only if that has raised `metadata.generation`.
    #[serde(skip_serializing_if = "is_default")]
    pub on_generation: bool,
    /// Other objects whose changes wake it.
    #[serde(skip_serializing_if = "is_default")]
    pub related: Vec<Related>,
    /// For a handler of the plugin as a whole: any change to these kinds wakes it.
    #[serde(skip_serializing_if = "is_default")]
    pub watches: Vec<Kind>,
    /// How long changes to `watches` are gathered before it runs; one second by default.
    #[serde(skip_serializing_if = "is_default")]
    pub debounce: Option<Millis>,
    /// The time from the end of one run to the start of the next.
    #[serde(skip_serializing_if = "is_default")]
    pub interval: Option<Millis>,
    /// The interval counts from start to start instead. Missed runs are skipped.
    #[serde(skip_serializing_if = "is_default")]
    pub fixed_rate: bool,
    /// The time before the first run.
    #[serde(skip_serializing_if = "is_default")]
    pub initial_delay: Option<Millis>,
    /// It runs only once the object has been unchanged for this long.
    #[serde(skip_serializing_if = "is_default")]
    pub idle: Option<Millis>,
    /// A schedule as a CronJob takes it, or one of six fields with seconds first.
    #[serde(skip_serializing_if = "is_default")]
    pub cron: Option<String>,
    /// The IANA name of the cron schedule's time zone; UTC by default.
    #[serde(skip_serializing_if = "is_default")]
    pub time_zone: Option<String>,
    /// A daemon that returned stays finished across restarts.
    #[serde(skip_serializing_if = "is_default")]
    pub once: bool,
    /// The object stays until the daemon has stopped.
    #[serde(skip_serializing_if = "is_default")]
    pub finalizer: bool,
    /// It runs for changes at this path, in place of the whole essence.
    #[serde(skip_serializing_if = "is_default")]
    pub path: Option<Path>,
    /// Status fields that also count as a change.
    #[serde(skip_serializing_if = "is_default")]
    pub include: Vec<Path>,
    /// Globs of annotations that also count as a change.
    #[serde(skip_serializing_if = "is_default")]
    pub include_annotations: Vec<String>,
    /// It stores nothing on the object, and so misses changes made while the host is down.
    #[serde(skip_serializing_if = "is_default")]
    pub stateless: bool,
    /// It needs the changed paths, not the old values.
    #[serde(skip_serializing_if = "is_default")]
    pub paths_only: bool,
    /// It takes no finalizer, and runs if the deletion is seen.
    #[serde(skip_serializing_if = "is_default")]
    pub optional: bool,
    /// It also runs when an edit takes the object out of the filter.
    #[serde(skip_serializing_if = "is_default")]
    pub on_unmatch: bool,
    /// The requests that a webhook is asked about; creates and updates by default.
    #[serde(skip_serializing_if = "is_default")]
    pub operations: Vec<Operation>,
    /// By default `Fail` for the plugin's own kinds, and `Ignore` for others.
    #[serde(skip_serializing_if = "is_default")]
    pub failure_policy: Option<FailurePolicy>,
    /// The version that a convert handler makes of the one in `kinds`.
    #[serde(skip_serializing_if = "is_default")]
    pub to: Option<Kind>,
}

impl Handler {
    /// A handler with every option at its default.
    pub fn new(id: &str, r#type: HandlerType) -> Self {
        Self { id: id.to_owned(), r#type, ..Self::default() }
    }
}

/// Which objects a handler runs for. All parts must hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
#[non_exhaustive]
pub struct Filter {
    /// Globs. When any is given, cluster-scoped objects do not match.
    #[serde(skip_serializing_if = "is_default")]
    pub namespaces: Vec<String>,
    /// Globs.
    #[serde(skip_serializing_if = "is_default")]
    pub exclude_namespaces: Vec<String>,
    /// A [`Selector`](crate::Selector) over labels.
    #[serde(skip_serializing_if = "is_default")]
    pub labels: String,
    /// A selector over annotations.
    #[serde(skip_serializing_if = "is_default")]
    pub annotations: String,
    /// A selector over fields.
    #[serde(skip_serializing_if = "is_default")]
    pub fields: String,
    /// A selector over fields that must not hold.
    #[serde(skip_serializing_if = "is_default")]
    pub unless: String,
    /// The name of a query function that has the last word.
    #[serde(skip_serializing_if = "is_default")]
    pub when: Option<String>,
}

/// How a handler is retried.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
#[non_exhaustive]
pub struct Retry {
    /// It fails for good after this many attempts. No limit by default.
    #[serde(skip_serializing_if = "is_default")]
    pub attempts: Option<u32>,
    /// The first delay, which then doubles; one second by default.
    #[serde(skip_serializing_if = "is_default")]
    pub backoff: Option<Millis>,
    /// The longest delay; five minutes by default.
    #[serde(skip_serializing_if = "is_default")]
    pub max_backoff: Option<Millis>,
    /// It fails for good on the first error this long after its first attempt.
    #[serde(skip_serializing_if = "is_default")]
    pub deadline: Option<Millis>,
}

/// Objects of another kind, and the query function that maps one to the objects that it should wake.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Related {
    /// The kinds that are watched.
    pub kinds: Vec<Kind>,
    /// The query function.
    pub map: String,
    /// Which objects are mapped.
    #[serde(default, skip_serializing_if = "is_default")]
    pub filter: Filter,
    /// The function gets `apiVersion`, `kind` and `metadata` alone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub metadata_only: bool,
}

impl Related {
    /// Every object of these kinds, whole.
    pub fn new(kinds: Vec<Kind>, map: &str) -> Self {
        Self { kinds, map: map.to_owned(), filter: Filter::default(), metadata_only: false }
    }
}
