//! Work that the scheduler hands out, and what it is told in return.

use std::sync::Arc;

use serde_json::Value;
use wopf_contract::{Cause, Millis, ObjectRef, Outcome};

use super::{DaemonId, Key, Lane};
use crate::{
    Body, Digest, Object, Version,
    plan::KindPlan,
    state::{Edit, Open},
};

#[derive(Debug)]
pub struct Job {
    pub ticket: Ticket,
    pub task: Task,
}

#[derive(Debug)]
pub enum Task {
    /// Read the object. Answered by `Read` or `Failed`.
    Fetch(ObjectRef),
    /// Send this merge patch, and on a conflict read the object. Answered by `Written`, `Read` or `Failed`.
    Write(ObjectRef, Value),
    /// Answered by `Ran`.
    Handle(Box<Call>),
    /// Call the named function. Answered by `Answered`.
    Query(String, Box<Call>),
}

#[derive(Debug)]
pub struct Call {
    /// The position in the plan's specs.
    pub spec: usize,
    pub cause: Cause,
    /// What the guest is given.
    pub input: Option<Arc<str>>,
    /// What `input` was made from.
    pub body: Option<Body>,
    /// To be written with the first step, so that the change stays the same after a crash.
    pub begin: Option<Edit>,
    pub daemon: Option<DaemonId>,
}

/// Must come back through `Scheduler::finish`.
#[derive(Debug)]
pub struct Ticket {
    pub key: Key,
    pub kind: Arc<KindPlan>,
    /// Milliseconds in the queue.
    pub waited: u32,
    pub(super) lane: Lane,
    pub(super) turn: super::queue::Turn,
    pub(super) version: Version,
    pub(super) started: u64,
    pub(super) purpose: Purpose,
}

impl Ticket {
    pub fn waited_as(&self) -> super::Waiting {
        super::Waiting { key: self.key, lane: self.lane, line: self.turn.line, class: self.turn.class }
    }
}

#[derive(Debug)]
pub(super) enum Purpose {
    Fetch,
    /// With the number of unsaved edits that the patch holds.
    Write(usize),
    Ask(usize),
    Run {
        slot: usize,
        change: Option<Box<Open>>,
        essence: Option<Digest>,
    },
}

impl Purpose {
    /// The slot whose concurrency it takes.
    pub fn slot(&self) -> Option<usize> {
        match self {
            Self::Run { slot, .. } => Some(*slot),
            _ => None,
        }
    }
}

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
    Answered(Result<String, String>),
}

/// What the scheduler made of a run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Done,
    Again,
    Retry {
        message: String,
        after: Millis,
    },
    Failed(String),
    /// It did not succeed, and no longer needs to.
    Stopped(String),
}
