use wopf_contract::{Handler, HandlerType, Related};

use super::{cron::Schedule, filter::Filter};
use crate::{Digest, state::Scope};

/// A handler, or one of its mappings, ready to be scheduled.
#[derive(Clone, Debug)]
pub struct Spec {
    /// A mapping carries the id of the handler that it wakes.
    pub handler: Handler,
    pub role: Role,
    pub(crate) filter: Filter,
    pub(crate) cron: Option<Schedule>,
    pub(crate) scope: Scope,
    /// Stands for all that decides a match, other than the object and its namespace.
    pub(crate) filter_digest: Digest,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Role {
    Handler,
    /// The name of the query function.
    Mapping(String),
}

/// A plugin passes through these in order. Each starts once the work of the one before is complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Startup,
    Index,
    Mapping,
    Run,
    Stopping,
    Cleanup,
    Stopped,
}

impl Spec {
    pub(super) fn of_handler(handler: &Handler, load: Digest) -> Result<Self, String> {
        check_options(handler)?;
        let filter = &handler.filter;
        let load = filter.when.as_ref().map(|_| load.to_string()).unwrap_or_default();
        Ok(Self {
            role: Role::Handler,
            filter: Filter::new(filter)?,
            cron: handler
                .cron
                .as_deref()
                .map(|cron| Schedule::parse(cron, handler.time_zone.as_deref()))
                .transpose()?,
            scope: Scope::of(handler)?,
            filter_digest: Digest::of([&*filter.labels, &filter.annotations, &filter.fields, &filter.unless, &load]),
            handler: handler.clone(),
        })
    }

    pub(super) fn of_mapping(owner: &Handler, related: &Related) -> Result<Self, String> {
        // Like an index, a mapping runs on every change and while the object is being deleted.
        let mut handler = Handler::new(&owner.id, HandlerType::Index);
        handler.kinds = related.kinds.clone();
        handler.filter = related.filter.clone();
        handler.metadata_only = related.metadata_only;
        Ok(Self { role: Role::Mapping(related.map.clone()), ..Self::of_handler(&handler, Digest::default())? })
    }

    pub fn is(&self, r#type: HandlerType) -> bool {
        self.role == Role::Handler && self.handler.r#type == r#type
    }

    pub(crate) fn stage(&self) -> Stage {
        match self.handler.r#type {
            _ if self.role != Role::Handler => Stage::Mapping,
            HandlerType::Startup => Stage::Startup,
            HandlerType::Index => Stage::Index,
            HandlerType::Cleanup => Stage::Cleanup,
            _ => Stage::Run,
        }
    }

    /// Whether its progress is part of the object's stored change.
    pub(crate) fn is_stateful(&self) -> bool {
        self.is(HandlerType::Create) || self.is_stateful_update()
    }

    pub(crate) fn is_stateful_update(&self) -> bool {
        self.is(HandlerType::Update) && !self.handler.stateless
    }

    /// Whether it learns of a change only by seeing it, with nothing on the object to tell it later.
    pub(crate) fn must_see_changes(&self) -> bool {
        self.is(HandlerType::Event) || self.handler.optional || self.handler.stateless
    }

    pub(crate) fn is_managed(&self) -> bool {
        matches!(self.handler.r#type, HandlerType::Create | HandlerType::Update | HandlerType::Delete)
            || self.handler.finalizer
            || self.handler.once
    }

    pub(crate) fn marks_objects(&self) -> bool {
        self.is_stateful() || self.holds_finalizer() || self.handler.once
    }

    pub(crate) fn holds_finalizer(&self) -> bool {
        self.handler.finalizer || (self.is(HandlerType::Delete) && !self.handler.optional)
    }

    /// Whether it only looks at the object, and so runs without a finalizer and during deletion.
    pub(crate) fn observes(&self) -> bool {
        matches!(self.handler.r#type, HandlerType::Event | HandlerType::Index)
    }

    pub(crate) fn needs_whole(&self) -> bool {
        !self.handler.metadata_only
            || self.filter.reads_content()
            || matches!(self.handler.r#type, HandlerType::Create | HandlerType::Update)
    }
}

fn check_options(handler: &Handler) -> Result<(), String> {
    use HandlerType::*;
    let r#type = handler.r#type;
    let set = serde_json::to_value(handler).map_err(|error| error.to_string())?;
    if let Some(key) = set.as_object().into_iter().flatten().map(|(key, _)| key).find(|key| !r#type.takes(key)) {
        return Err(format!("a {type} handler has no option {key}"));
    }
    let whole_plugin = handler.kinds.is_empty();
    let about_objects = handler.filter != Default::default() || !handler.owns.is_empty() || !handler.related.is_empty();
    let scheduled = handler.interval.is_some() || handler.cron.is_some();
    let zero = |millis: Option<wopf_contract::Millis>| millis.is_some_and(|millis| millis.0 == 0);
    let faults = [
        (whole_plugin && !matches!(r#type, Reconcile | Timer | Startup | Cleanup), "it names no kind"),
        (whole_plugin && (about_objects || handler.idle.is_some()), "filters, idle, owns and related need a kind"),
        (!whole_plugin && !handler.watches.is_empty(), "watches is for handlers without an object; use related"),
        (r#type == Timer && !scheduled && handler.idle.is_none(), "a timer needs an interval, a cron or idle"),
        (handler.interval.is_some() && handler.cron.is_some(), "interval and cron exclude each other"),
        (handler.time_zone.is_some() && handler.cron.is_none(), "a time zone needs a cron schedule"),
        (handler.fixed_rate && handler.interval.is_none(), "a fixed rate needs an interval"),
        (zero(handler.interval) || zero(handler.timeout), "an interval or timeout cannot be zero"),
        (handler.concurrency == Some(0) || handler.retry.attempts == Some(0), "concurrency and attempts start at 1"),
        (handler.optional && handler.on_unmatch, "on_unmatch needs the finalizer, so it cannot be optional"),
        (
            r#type == Delete
                && !handler.optional
                && (handler.retry.attempts.is_some() || handler.retry.deadline.is_some()),
            "a delete handler is retried until it succeeds, so only an optional one takes attempts or a deadline",
        ),
    ];
    faults.into_iter().find(|(found, _)| *found).map_or(Ok(()), |(_, fault)| Err(fault.to_owned()))
}
