//! What a plugin does with the objects of one kind.

use std::sync::Arc;

use wopf_contract::Kind;
use wopf_object::{Digest, Object};

use super::{Baseline, HandlerId, HandlerPlan, Scope, Stage, Trigger};
use crate::names;

/// A position among the handlers of one kind. Each record of that kind has one *slot* for each of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SlotId(u8);

impl SlotId {
    pub(crate) const FIRST: Self = Self(0);

    pub(crate) fn index(self) -> usize {
        self.0.into()
    }
}

#[derive(Debug)]
pub struct KindPlan {
    pub kind: Kind,
    /// The name of its state annotation.
    pub annotation: String,
    /// Whether its watch carries whole objects. Where labels or annotations select, it carries metadata and the
    /// few that match are read one by one; a server-side selector would hide objects that hold a finalizer.
    pub watch_whole: bool,
    /// Whether its lists carry whole objects in any case. Only a child's content shows the order of its lists, which
    /// may have drifted while no host ran.
    pub list_whole: bool,
    /// Whether any handler needs more than metadata.
    pub fetch_whole: bool,
    /// Whether the host writes finalizers or state to its objects in any case.
    pub writes_metadata: bool,
    /// Whether its list may wait for the handlers. An object that changes before its page is read is then seen only
    /// as it is afterwards.
    pub list_may_pause: bool,
    /// The manifest names this kind. The others were found by discovery, for a handler of all kinds.
    pub is_named: bool,
    /// It has handlers other than indexes and mappings.
    pub(crate) has_run_handlers: bool,
    /// The end of a run may call for a write or for another handler, so the object is assessed again.
    pub(crate) reassesses_after_runs: bool,
    /// Some handler of the plugin has children of this kind.
    pub(crate) is_owned: bool,
    /// Some handler of the plugin reads this kind from the cache.
    pub(crate) is_read: bool,
    /// The essence that stored state tracks, and a digest of how that is defined.
    pub(crate) scope: Scope,
    pub(crate) definition: Digest,
    pub(crate) keeps_values: bool,
    /// By slot.
    handlers: Vec<Arc<HandlerPlan>>,
    /// The plugin is limited to some namespaces.
    confined: bool,
}

impl KindPlan {
    pub(super) fn new(
        plugin: &str,
        all: &[Arc<HandlerPlan>],
        kind: Option<&Kind>,
        confined: bool,
        returns_children: bool,
    ) -> Self {
        let applies = |handler: &&Arc<HandlerPlan>| match kind {
            Some(kind) => covers(&handler.kinds, kind),
            None => handler.kinds.is_empty(),
        };
        let handlers: Vec<_> = all.iter().filter(applies).cloned().collect();
        let kind = kind.cloned().unwrap_or_default();
        let any = |holds: fn(&HandlerPlan) -> bool| handlers.iter().any(|handler| holds(handler));
        let mut watched = all.iter().flat_map(|handler| handler.watched_kinds());
        let is_named = watched.any(|named| !named.is_all() && named.covers(&kind));
        let is_owned = all.iter().any(|handler| covers(&handler.owns, &kind));
        let is_read = all.iter().any(|handler| covers(&handler.reads, &kind));
        let is_served = is_read || (is_owned && returns_children);
        let is_plain_data = is_secret(&kind) || kind == Kind::new("v1", "ConfigMap");

        let (mut scope, mut keeps_values) = (Scope::default(), false);
        for handler in &handlers {
            if let Trigger::Update { scope: own, baseline: Baseline::Stored { keeps_values: keeps } } = &handler.trigger
            {
                scope.widen(own);
                keeps_values |= keeps;
            }
        }
        Self {
            annotation: names::state_annotation(plugin, &kind.kind),
            watch_whole: is_served || any(|handler| handler.needs_whole() && !handler.filter.is_selective()),
            list_whole: is_owned && is_named && !is_plain_data,
            fetch_whole: any(HandlerPlan::needs_whole),
            writes_metadata: any(|handler| handler.rules.writes_metadata),
            list_may_pause: !any(|handler| handler.rules.must_see_changes),
            is_named,
            has_run_handlers: any(|handler| handler.rules.stage == Stage::Run),
            reassesses_after_runs: any(|handler| handler.rules.reassesses),
            is_owned,
            is_read,
            definition: scope.definition(&kind.api_version),
            scope,
            keeps_values,
            handlers,
            confined,
            kind,
        }
    }

    /// Whether the cache follows its objects: all of them if it is read, and otherwise the children.
    pub(crate) fn is_cached(&self) -> bool {
        self.is_read || self.is_owned
    }

    /// Whether what a host keeps of its objects depends on the shards that it holds.
    pub fn follows_shards(&self) -> bool {
        self.has_run_handlers || self.is_owned
    }

    pub(crate) fn handler(&self, slot: SlotId) -> &HandlerPlan {
        &self.handlers[slot.index()]
    }

    /// Its handlers, in the order in which they run on one object.
    pub(crate) fn slots(&self) -> impl ExactSizeIterator<Item = (SlotId, &HandlerPlan)> + Clone {
        self.handlers.iter().enumerate().map(|(position, handler)| (SlotId(position as u8), &**handler))
    }

    pub(crate) fn slot_of(&self, id: HandlerId) -> Option<SlotId> {
        self.slots().find(|(_, handler)| handler.id == id).map(|(slot, _)| slot)
    }

    pub(crate) fn has_handler_in(&self, stage: Stage) -> bool {
        self.handlers.iter().any(|handler| handler.rules.stage == stage)
    }

    /// Whether a mapping can name its objects, to wake one of their handlers.
    pub(crate) fn is_mapped_to(&self) -> bool {
        self.handlers.iter().any(|handler| !handler.related.is_empty())
    }

    /// Whether the object lies where the handler may act. Under a namespace limit, a handler of all kinds reaches a
    /// cluster-scoped object only if it also names that kind.
    pub(crate) fn reaches(&self, handler: &HandlerPlan, object: &Object) -> bool {
        !self.confined || object.meta.namespace.is_some() || names_kind(&handler.kinds, &self.kind)
    }

    /// Whether the object is within reach and passes the handler's filter. `None` if that needs content that it lacks.
    pub(crate) fn matches(&self, handler: &HandlerPlan, object: &Object) -> Option<bool> {
        if self.reaches(handler, object) { handler.filter.matches(object) } else { Some(false) }
    }
}

/// Whether the kind is among these, in any version, or these include [`Kind::all`].
pub fn covers(kinds: &[Kind], kind: &Kind) -> bool {
    kinds.iter().any(|named| named.covers(kind))
}

fn names_kind(kinds: &[Kind], kind: &Kind) -> bool {
    kinds.iter().any(|named| !named.is_all() && named.covers(kind))
}

pub fn is_secret(kind: &Kind) -> bool {
    kind.kind == "Secret" && kind.group().is_empty()
}
