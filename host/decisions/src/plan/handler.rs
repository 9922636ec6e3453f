//! One handler, or one of its mappings, ready to be scheduled.

use wopf_contract::{Handler, HandlerType, Kind, Millis, Related};
use wopf_object::Digest;

use super::{
    Trigger,
    filter::Filter,
    options,
    trigger::{CallKind, Rules},
};

const DEFAULT_BACKOFF: Millis = Millis(1000);
const DEFAULT_MAX_BACKOFF: Millis = Millis(300_000);
const DEFAULT_DEBOUNCE: Millis = Millis(1000);

/// A position among a plan's handlers and mappings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HandlerId(pub(super) u8);

impl HandlerId {
    pub(crate) fn index(self) -> usize {
        self.0.into()
    }
}

#[derive(Clone, Debug)]
pub struct HandlerPlan {
    pub id: HandlerId,
    /// The id in the manifest, which logs, metrics and stored state use. A mapping has that of the handler it wakes.
    pub name: String,
    /// The kinds that it runs for. Empty for a handler of the plugin as a whole.
    pub kinds: Vec<Kind>,
    /// The kinds of its children.
    pub owns: Vec<Kind>,
    /// Those among them whose objects may be cluster-scoped or in another namespace.
    pub owns_anywhere: Vec<Kind>,
    /// It may prune only the kinds in `owns_anywhere`.
    pub no_delete: bool,
    /// The kinds that it reads from the cache.
    pub reads: Vec<Kind>,
    /// The type of the condition that stands for its last run.
    pub condition: Option<String>,
    /// It is no function of the guest. The host deletes the children of the kinds in `owns_anywhere` in its place.
    pub is_sweep: bool,
    /// The kinds that its mappings watch.
    pub related: Vec<Kind>,
    pub metadata_only: bool,
    pub timeout: Option<Millis>,
    /// The manifest's word for its trigger. It is for messages, and decides nothing.
    pub type_name: String,
    pub(crate) trigger: Trigger,
    pub(crate) rules: Rules,
    pub(crate) filter: Filter,
    /// Stands for all that decides a match, other than the object and its namespace.
    pub(crate) filter_digest: Digest,
    pub(crate) retry: RetryPolicy,
    /// For how many objects it may run at once.
    pub(crate) concurrency: Option<u32>,
    /// For a handler of the plugin as a whole: the kinds whose changes wake it, and how long it lets them gather.
    pub(crate) watches: Vec<Kind>,
    pub(crate) debounce: Millis,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct RetryPolicy {
    pub attempts: Option<u32>,
    /// Counted from the first attempt.
    pub deadline: Option<Millis>,
    pub backoff: Millis,
    pub max_backoff: Millis,
}

impl HandlerPlan {
    /// `load` is the digest of the module and its config. The plan gives out the ids once it has all handlers.
    pub(super) fn of_handler(handler: &Handler, load: Digest) -> Result<Self, String> {
        options::check(handler)?;
        let (filter, retry) = (&handler.filter, &handler.retry);
        // What a `when` function answers depends on the code and the config.
        let load = filter.when.as_ref().map(|_| load.to_string()).unwrap_or_default();
        let trigger = Trigger::of(handler)?;
        Ok(Self {
            id: HandlerId::default(),
            name: handler.id.clone(),
            kinds: handler.kinds.clone(),
            owns: handler.owns.iter().chain(&handler.owns_anywhere).cloned().collect(),
            owns_anywhere: handler.owns_anywhere.clone(),
            no_delete: handler.no_delete,
            reads: handler.reads.clone(),
            condition: handler.condition.clone(),
            is_sweep: false,
            related: handler.related.iter().flat_map(|related| related.kinds.clone()).collect(),
            metadata_only: handler.metadata_only,
            timeout: handler.timeout,
            type_name: handler.r#type.to_string(),
            rules: trigger.rules(),
            trigger,
            filter: Filter::new(filter)?,
            filter_digest: Digest::of([&*filter.labels, &filter.annotations, &filter.fields, &filter.unless, &load]),
            retry: RetryPolicy {
                attempts: retry.attempts,
                deadline: retry.deadline,
                backoff: retry.backoff.unwrap_or(DEFAULT_BACKOFF),
                max_backoff: retry.max_backoff.unwrap_or(DEFAULT_MAX_BACKOFF),
            },
            concurrency: handler.concurrency,
            watches: handler.watches.clone(),
            debounce: handler.debounce.unwrap_or(DEFAULT_DEBOUNCE),
        })
    }

    pub(super) fn of_mapping(woken: &Handler, related: &Related) -> Result<Self, String> {
        // A mapping has the options of an index.
        let mut handler = Handler::new(&woken.id, HandlerType::Index);
        handler.kinds = related.kinds.clone();
        handler.filter = related.filter.clone();
        handler.metadata_only = related.metadata_only;
        handler.reads = woken.reads.clone();
        let trigger = Trigger::Mapping { function: related.map.clone() };
        Ok(Self { rules: trigger.rules(), trigger, ..Self::of_handler(&handler, Digest::default())? })
    }

    /// The delete handler that does for a handler's remote children what the garbage collector does for its others.
    pub(super) fn of_sweep(owner: &Handler, load: Digest) -> Result<Self, String> {
        let mut handler = Handler::new(&format!("{}--sweep", owner.id), HandlerType::Delete);
        handler.kinds = owner.kinds.clone();
        handler.filter = owner.filter.clone();
        handler.metadata_only = owner.metadata_only;
        handler.reads = owner.reads.clone();
        Ok(Self { owns_anywhere: owner.owns_anywhere.clone(), is_sweep: true, ..Self::of_handler(&handler, load)? })
    }

    /// Whether the host can store its named steps with the change or the deletion that it handles.
    pub fn has_steps(&self) -> bool {
        self.rules.is_stateful || (self.rules.holds_finalizer && !self.is_daemon())
    }

    pub(super) fn watched_kinds(&self) -> impl Iterator<Item = &Kind> {
        self.kinds.iter().chain(&self.owns).chain(&self.watches).chain(&self.reads)
    }

    /// Whether running it once more is harmless.
    pub fn is_reconcile(&self) -> bool {
        matches!(self.trigger, Trigger::Reconcile { .. })
    }

    pub(crate) fn is_daemon(&self) -> bool {
        self.rules.call == CallKind::Daemon
    }

    pub(crate) fn is_query(&self) -> bool {
        self.rules.call == CallKind::Query
    }

    pub fn is_webhook(&self) -> bool {
        matches!(self.trigger, Trigger::Admission | Trigger::Conversion)
    }

    pub fn is_converter(&self) -> bool {
        matches!(self.trigger, Trigger::Conversion)
    }

    pub fn is_mapping(&self) -> bool {
        matches!(self.trigger, Trigger::Mapping { .. })
    }

    /// Whether the host needs more than an object's metadata to match it or to run for it.
    pub(crate) fn needs_whole(&self) -> bool {
        !self.metadata_only || self.filter.reads_content() || self.rules.compares_content
    }
}
