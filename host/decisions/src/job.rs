//! What the scheduler hands out, and what it is told in return.

use std::{collections::VecDeque, sync::Arc};

use serde_json::Value;
use wopf_contract::{Cause, Millis, ObjectRef, Outcome};
use wopf_object::{Digest, Object, Version};

use crate::{
    Body, DaemonId, Key,
    plan::{HandlerId, KindPlan, SlotId},
    queue::{Turn, Waiting},
    state::{Edit, OpenChange},
    writes::Precondition,
};

/// One piece of work for one object.
#[derive(Debug)]
pub struct Job {
    pub ticket: Ticket,
    pub task: Task,
}

#[derive(Debug)]
pub enum Task {
    /// GET the object. It is answered by `Read` or `Failed`.
    Fetch(ObjectRef),
    /// Send this patch, and on a conflict GET the object. It is answered by `Written`, `Read` or `Failed`.
    Write(ObjectRef, HostPatch),
    /// Run a handler. It is answered by `Ran`.
    Handle(Box<Call>),
    /// Call the index, mapping or `when` function of this name. It is answered by `Answered`.
    Query(String, Box<Call>),
}

/// The host's own write of an object's state and finalizers.
#[derive(Debug)]
pub struct HostPatch {
    /// It names the resourceVersion that it was made for.
    pub merge: Value,
    /// After repeated conflicts, the JSON Patch to send in its place. That one tests only the UID and the fields it sets.
    pub conditional: Option<String>,
}

/// One call into the guest.
#[derive(Debug)]
pub struct Call {
    pub handler: HandlerId,
    pub cause: Cause,
    /// The object's JSON as the guest is given it. `None` for a handler of the plugin as a whole.
    pub input: Option<Arc<str>>,
    /// What `input` was made from.
    pub body: Option<Body>,
    /// The edit that stores the change. It is written with the first named step, so that a crash keeps its id.
    pub begin: Option<Edit>,
    pub daemon: Option<DaemonId>,
}

/// What the scheduler needs to know when the job ends. It must come back through `Scheduler::handle_result`.
#[derive(Debug)]
pub struct Ticket {
    pub key: Key,
    pub kind: Arc<KindPlan>,
    /// Milliseconds in the queue.
    pub waited: u32,
    pub(crate) turn: Turn,
    /// The record's version and the monotonic time when the job started.
    pub(crate) version: Version,
    pub(crate) started: u64,
    pub(crate) purpose: Purpose,
}

impl Ticket {
    /// Where the object stood in the queue, for checks of fairness.
    pub fn waited_as(&self) -> Waiting {
        self.turn.waiting(self.key)
    }

    /// The handler, if the job is one of its runs.
    pub(crate) fn running(&self) -> Option<HandlerId> {
        match self.purpose {
            Purpose::Run { slot, .. } => Some(self.kind.handler(slot).id),
            Purpose::Fetch | Purpose::Write { .. } | Purpose::Ask(_) => None,
        }
    }
}

#[derive(Debug)]
pub(crate) enum Purpose {
    Fetch,
    /// The patch holds the first `saves` of the record's unsaved edits.
    Write {
        saves: usize,
        precondition: Precondition,
    },
    Ask(SlotId),
    Run {
        slot: SlotId,
        subject: Subject,
    },
}

/// What a run is about, as far as its result must be set against that.
#[derive(Debug)]
pub(crate) enum Subject {
    Object,
    /// For a create handler or a stateful update handler.
    Change(Box<OpenChange>),
    /// For a stateless update handler.
    Essence(Digest),
}

/// The result of a job.
#[derive(Debug)]
pub enum Report {
    /// `None` if the object is gone or was replaced by a successor.
    Read(Option<Object>),
    Written(Object),
    Failed(String),
    /// `seen` is the version that the handler's own writes led to, without any other write between.
    Ran {
        outcome: Outcome,
        seen: Version,
    },
    /// The function's JSON, or its error.
    Answered(Result<String, String>),
}

impl Report {
    pub(crate) fn object(&self) -> Option<&Object> {
        match self {
            Self::Read(object) => object.as_ref(),
            Self::Written(object) => Some(object),
            Self::Failed(_) | Self::Ran { .. } | Self::Answered(_) => None,
        }
    }
}

/// What the scheduler made of a call into the guest, for the log and the metrics.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Done,
    /// It asked for another run.
    Again,
    Retry {
        message: String,
        after: Millis,
    },
    /// It is not retried.
    Failed(String),
    /// It did not succeed, and no longer needs to.
    Stopped(String),
}

/// Something to do that needs no worker and has no result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Ask a daemon to stop.
    Stop(DaemonId),
    /// Tell a daemon that its object has this version now.
    Changed(DaemonId, Version),
    /// Tell a daemon that one of its children or related objects has changed.
    Woken(DaemonId),
    /// Warn users, in an Event and in the log.
    Notice { object: ObjectRef, reason: &'static str, message: String },
}

pub(crate) type Effects = VecDeque<Effect>;
