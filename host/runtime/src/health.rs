//! What a deployer should know of a running plugin.

use std::collections::BTreeMap;

use tokio::sync::watch;
use wopf_contract::{CallError, Kind, Request, Verb};
use wopf_decisions::TableId;
use wopf_object::text;

/// Minor problems are kept up to half of this, so that they leave room for the others.
const MAX_PROBLEMS: usize = 128;
const MAX_MESSAGE: usize = 512;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Readiness {
    /// With what it waits for.
    Waiting(String),
    /// A startup handler has failed several times, or permanently.
    StartFailed(String),
    /// Its first lists are done, and its handlers run.
    Ready,
}

/// What has a problem.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Source {
    Watch(TableId),
    /// With the subresource.
    Request(Verb, Kind, Option<String>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// For a missing right, only the verb and the resource.
    pub message: String,
    pub is_missing_right: bool,
    /// It concerns a kind that was merely discovered.
    pub is_minor: bool,
}

#[derive(Clone, Debug)]
pub struct Health {
    pub readiness: Readiness,
    /// Each lasts until the same watch or request succeeds.
    problems: BTreeMap<Source, Problem>,
}

impl Default for Health {
    fn default() -> Self {
        Self { readiness: Readiness::Waiting("starting".to_owned()), problems: BTreeMap::new() }
    }
}

impl Health {
    pub fn problems(&self) -> impl Iterator<Item = &Problem> {
        self.problems.values()
    }

    pub(crate) fn problem_of(&self, table: TableId) -> Option<&Problem> {
        self.problems.get(&Source::Watch(table))
    }
}

impl Problem {
    pub(crate) fn new(message: &str, is_minor: bool) -> Self {
        // RBAC says: `<what> is forbidden: User "<who>" cannot <verb> resource "<name>" in API group ...`.
        let right =
            message.split_once("\" cannot ").map(|(_, right)| right).filter(|right| right.contains(" resource \""));
        let message = right.map_or_else(|| message.to_owned(), |right| format!("cannot {right}"));
        Self { message: text::shorten(&message, MAX_MESSAGE).into_owned(), is_missing_right: right.is_some(), is_minor }
    }
}

/// Keeps a plugin's [`Health`], and tells its readers of each change. Clones share it.
#[derive(Clone, Default)]
pub(crate) struct HealthMonitor(watch::Sender<Health>);

impl HealthMonitor {
    pub fn subscribe(&self) -> watch::Receiver<Health> {
        self.0.subscribe()
    }

    pub fn current(&self) -> watch::Ref<'_, Health> {
        self.0.borrow()
    }

    pub fn reset(&self) {
        self.0.send_replace(Health::default());
    }

    pub fn set_readiness(&self, readiness: Readiness) {
        self.0.send_if_modified(|health| std::mem::replace(&mut health.readiness, readiness.clone()) != readiness);
    }

    /// `None` says that the source works.
    pub fn set_problem(&self, source: Source, problem: Option<Problem>) {
        self.0.send_if_modified(|Health { problems, .. }| {
            let Some(problem) = problem else { return problems.remove(&source).is_some() };
            let limit = if problem.is_minor { MAX_PROBLEMS / 2 } else { MAX_PROBLEMS };
            let fits = problems.len() < limit || problems.contains_key(&source);
            fits && problems.insert(source, problem.clone()) != Some(problem)
        });
    }

    /// Any answer but RBAC's refusal shows that the right is there.
    pub fn note_answer(&self, request: &Request, error: Option<&CallError>) {
        let refusal =
            error.filter(|error| error.is(CallError::FORBIDDEN)).map(|error| Problem::new(&error.message, false));
        let refusal = refusal.filter(|problem| problem.is_missing_right);
        let unanswered = error.is_some_and(|error| error.status.is_none());
        if !unanswered && (refusal.is_some() || !self.current().problems.is_empty()) {
            self.set_problem(Source::Request(request.verb, request.kind.clone(), request.subresource.clone()), refusal);
        }
    }
}
