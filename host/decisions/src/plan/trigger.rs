//! What makes a handler run, and the rules that follow from that.
//!
//! The manifest's [`Handler`] is flat and open to new fields, since it is a wire format. It is compiled once to a
//! [`Trigger`], and the scheduler sees only that. Every handler type needs its row in [`Trigger::rules`], and the
//! matches that say when it first runs, what it is given and when it runs again have no wildcard arm. A few places that
//! concern one type alone test for just that type. docs/architecture.md lists them.

use wopf_contract::{Handler, HandlerType, Millis};

use super::{Scope, Stage, cron::Cron};

#[derive(Clone, Debug)]
pub(crate) enum Trigger {
    /// Runs at start, on every change, and `interval` after its last run. With `on_generation`, an edit that leaves the
    /// generation as it is does not count.
    Reconcile {
        interval: Option<Millis>,
        on_generation: bool,
    },
    Timer(TimerPlan),
    /// Runs for as long as it likes while its object matches. With `once`, having returned is stored on the object.
    Daemon {
        once: bool,
        holds_finalizer: bool,
    },
    /// Runs for an object that has no stored state.
    Create,
    /// Runs when the part of the object within `scope` differs from the baseline.
    Update {
        scope: Scope,
        baseline: Baseline,
    },
    Delete(DeleteMode),
    /// Runs once for each object that existed when the plugin started.
    Resume,
    /// Runs for what the watch reports, and is not retried.
    Event,
    /// Maps an object to the entries of an index.
    Index,
    /// Maps a related object to the objects whose handler it wakes, by calling the guest's `function`.
    Mapping {
        function: String,
    },
    Startup,
    Cleanup,
    /// The API server calls it to validate or mutate. No record has a slot for it.
    Admission,
    /// The same, to convert.
    Conversion,
}

#[derive(Clone, Debug)]
pub(crate) struct TimerPlan {
    pub schedule: Schedule,
    pub initial_delay: Option<Millis>,
    /// The timer runs only once the object has been unchanged for this long.
    pub idle: Option<Millis>,
}

/// When a timer runs next after a successful run.
#[derive(Clone, Debug)]
pub(crate) enum Schedule {
    /// From the end of one run to the start of the next.
    Interval(Millis),
    /// From start to start. Missed runs are skipped.
    FixedRate(Millis),
    Cron(Cron),
    /// Not before the object has changed and has then been idle again.
    AfterChange,
}

/// What an update handler's object is compared with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Baseline {
    /// A snapshot in the state annotation. Unless it `keeps_values`, it holds only their digests.
    Stored { keeps_values: bool },
    /// A digest in the host's memory, so changes are missed while no host runs.
    InMemory,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DeleteMode {
    /// The finalizer holds the object until the handler has succeeded.
    Required,
    /// The same, and the handler also runs when an edit takes the object out of its filter.
    OnUnmatch,
    /// There is no finalizer. The handler runs if the host sees the deletion.
    Optional,
}

/// How the guest is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CallKind {
    /// It may write. An object has one such call or query at a time.
    Handler,
    /// It may write and wait, and runs beside the object's other calls.
    Daemon,
    /// It returns an answer, and may not write.
    Query,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AfterSuccess {
    /// The handler waits for its next period, or else for a change.
    Rests,
    /// The handler has finished with this object.
    Finishes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Retries {
    /// The handler is not run again, whether it fails or asks for that.
    Never,
    /// Until its attempts or its deadline are used up, or it fails permanently.
    Limited,
    /// Giving up would leave the finalizer on the object for ever.
    Unlimited,
}

/// All that the scheduler treats alike for several triggers. [`Trigger::rules`] is the table of them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rules {
    /// The stage from which it runs.
    pub stage: Stage,
    pub call: CallKind,
    pub after_success: AfterSuccess,
    pub retries: Retries,
    /// It only looks at the object, and so needs no finalizer first.
    pub observes: bool,
    /// Every new version of its object makes it due.
    pub runs_on_every_change: bool,
    /// A change to one of its object's children wakes it.
    pub follows_children: bool,
    /// It may start while its object is being deleted.
    pub runs_during_deletion: bool,
    /// It runs once more when its object has gone.
    pub runs_when_gone: bool,
    /// It learns of a change only by seeing it, since nothing on the object would tell it later.
    pub must_see_changes: bool,
    /// It compares content, and so needs the whole object even if it is given only the metadata.
    pub compares_content: bool,
    /// Its progress is part of the change that is stored on the object.
    pub is_stateful: bool,
    pub holds_finalizer: bool,
    /// The host writes a finalizer or state to its objects.
    pub writes_metadata: bool,
    /// The end of its run may call for a write or for another handler, so the object is then assessed again.
    pub reassesses: bool,
}

/// The rules of a plain handler. Each trigger names only where it differs.
const PLAIN: Rules = Rules {
    stage: Stage::Run,
    call: CallKind::Handler,
    after_success: AfterSuccess::Rests,
    retries: Retries::Limited,
    observes: false,
    runs_on_every_change: false,
    follows_children: false,
    runs_during_deletion: false,
    runs_when_gone: false,
    must_see_changes: false,
    compares_content: false,
    is_stateful: false,
    holds_finalizer: false,
    writes_metadata: false,
    reassesses: false,
};
const OBSERVER: Rules = Rules { observes: true, runs_on_every_change: true, runs_during_deletion: true, ..PLAIN };
const STATEFUL: Rules =
    Rules { compares_content: true, is_stateful: true, writes_metadata: true, reassesses: true, ..PLAIN };
const ONE_OFF: Rules = Rules { after_success: AfterSuccess::Finishes, ..PLAIN };
const DELETE: Rules = Rules { runs_during_deletion: true, reassesses: true, ..ONE_OFF };

impl Trigger {
    /// The handler's options must have been checked. The error is a sentence for the plugin's author.
    pub(super) fn of(handler: &Handler) -> Result<Self, String> {
        Ok(match handler.r#type {
            HandlerType::Reconcile => {
                Self::Reconcile { interval: handler.interval, on_generation: handler.on_generation }
            }
            HandlerType::Timer => Self::Timer(TimerPlan {
                schedule: Schedule::of(handler)?,
                initial_delay: handler.initial_delay,
                idle: handler.idle,
            }),
            HandlerType::Daemon => Self::Daemon { once: handler.once, holds_finalizer: handler.finalizer },
            HandlerType::Create => Self::Create,
            HandlerType::Update => {
                let stored = Baseline::Stored { keeps_values: !handler.paths_only };
                let baseline = if handler.stateless { Baseline::InMemory } else { stored };
                Self::Update { scope: Scope::of(handler)?, baseline }
            }
            HandlerType::Delete if handler.optional => Self::Delete(DeleteMode::Optional),
            HandlerType::Delete if handler.on_unmatch => Self::Delete(DeleteMode::OnUnmatch),
            HandlerType::Delete => Self::Delete(DeleteMode::Required),
            HandlerType::Resume => Self::Resume,
            HandlerType::Event => Self::Event,
            HandlerType::Index => Self::Index,
            HandlerType::Startup => Self::Startup,
            HandlerType::Cleanup => Self::Cleanup,
            HandlerType::Validate | HandlerType::Mutate => Self::Admission,
            HandlerType::Convert => Self::Conversion,
            // The wire type is non-exhaustive, so the compiler cannot point here for a new one.
            other => return Err(format!("this wopf has no {other} handlers: upgrade wopf")),
        })
    }

    pub(super) fn rules(&self) -> Rules {
        match *self {
            Self::Reconcile { .. } => Rules { runs_on_every_change: true, follows_children: true, ..PLAIN },
            Self::Timer(_) => PLAIN,
            Self::Daemon { once, holds_finalizer } => Rules {
                call: CallKind::Daemon,
                follows_children: true,
                holds_finalizer,
                writes_metadata: once || holds_finalizer,
                reassesses: once || holds_finalizer,
                ..ONE_OFF
            },
            Self::Create | Self::Update { baseline: Baseline::Stored { .. }, .. } => STATEFUL,
            Self::Update { baseline: Baseline::InMemory, .. } => {
                Rules { must_see_changes: true, compares_content: true, reassesses: true, ..PLAIN }
            }
            Self::Delete(DeleteMode::Required | DeleteMode::OnUnmatch) => {
                Rules { retries: Retries::Unlimited, holds_finalizer: true, writes_metadata: true, ..DELETE }
            }
            Self::Delete(DeleteMode::Optional) => Rules { runs_when_gone: true, must_see_changes: true, ..DELETE },
            Self::Resume => ONE_OFF,
            Self::Event => Rules { retries: Retries::Never, runs_when_gone: true, must_see_changes: true, ..OBSERVER },
            Self::Index => Rules { stage: Stage::Index, call: CallKind::Query, ..OBSERVER },
            Self::Mapping { .. } => {
                Rules { stage: Stage::Mapping, call: CallKind::Query, runs_when_gone: true, ..OBSERVER }
            }
            Self::Startup => Rules { stage: Stage::Startup, ..ONE_OFF },
            Self::Cleanup => Rules { stage: Stage::Cleanup, retries: Retries::Never, ..ONE_OFF },
            Self::Admission | Self::Conversion => Rules { call: CallKind::Query, retries: Retries::Never, ..PLAIN },
        }
    }
}

impl Schedule {
    fn of(handler: &Handler) -> Result<Self, String> {
        Ok(match (&handler.cron, handler.interval) {
            (Some(cron), _) => Self::Cron(Cron::parse(cron, handler.time_zone.as_deref())?),
            (None, Some(interval)) if handler.fixed_rate => Self::FixedRate(interval),
            (None, Some(interval)) => Self::Interval(interval),
            (None, None) => Self::AfterChange,
        })
    }
}
