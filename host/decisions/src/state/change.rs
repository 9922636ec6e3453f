//! Which creation or update is in progress, and what its handlers are told.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use wopf_contract::{FieldChange, HandlerType, Path, Reason};

use super::{Edit, Scope, Snapshot, State, is_default, json_len};
use crate::{
    Digest, Now, Object,
    plan::{KindPlan, Plan, Spec, is_secret},
};

/// Past this size, the paths to check again become one path for everything.
const MAX_RECHECK_BYTES: usize = 512;

/// A change that some handler has begun.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredChange {
    pub(crate) id: Digest,
    pub(crate) started: i64,
    pub(super) target: Snapshot,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) done: BTreeSet<String>,
    /// Handlers that failed for good, each with a digest of the object, module and config that it failed on.
    #[serde(default, skip_serializing_if = "is_default")]
    failed: BTreeMap<String, Digest>,
    /// These two pass to the state when the change is finished.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) recheck: BTreeSet<Path>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) authored: BTreeMap<String, Digest>,
}

pub(crate) enum Progress {
    Settled,
    /// No handler is to run before this is written.
    Write(Edit),
    Open(Box<Open>),
}

/// The change in progress, set against the object as it is now.
#[derive(Clone, Debug)]
pub(crate) struct Open {
    pub stored: StoredChange,
    /// `Changed` for an update, else why the object counts as created.
    pub reason: Reason,
    fields: Vec<FieldChange>,
    /// Where the object has moved on from the change's target.
    drift: Vec<Path>,
    circumstances: Digest,
    definition: Digest,
}

impl KindPlan {
    fn snapshot(&self, scope: &Scope, object: &Object) -> Result<Snapshot, String> {
        Ok(Snapshot::whole(scope.essence(object)?, &object.meta.uid, is_secret(&self.kind)))
    }

    pub(crate) fn digest(&self, scope: &Scope, object: &Object) -> Result<Digest, String> {
        Ok(self.snapshot(scope, object)?.digest(&object.meta.uid))
    }

    /// All that must stay the same for a failure to stand.
    pub(crate) fn circumstances(&self, plan: &Plan, object: &Object) -> Result<Digest, String> {
        let [everything, essence] = [&Scope::everything(), &self.scope].map(|scope| self.digest(scope, object));
        Ok(Digest::of([plan.load, everything?, essence?].map(String::from)))
    }
}

impl Progress {
    pub fn of(
        plan: &Plan,
        kind: &KindPlan,
        state: &State,
        object: &Object,
        existing: bool,
        now: Now,
    ) -> Result<Self, String> {
        let salt = &object.meta.uid;
        let live = kind.snapshot(&kind.scope, object)?;
        let live_digest = live.digest(salt);
        let bounded = || live.bounded(salt, kind.keeps_values);
        if state.definition != kind.definition && (state.handled.is_some() || state.change.is_some()) {
            return Ok(Self::Write(Edit::rebase(kind.definition, bounded())));
        }
        let handled_digest = state.handled.as_ref().map(|handled| handled.digest(salt));
        let stored = match &state.change {
            Some(stored) => stored.clone(),
            None if handled_digest == Some(live_digest) && state.recheck.is_empty() => return Ok(Self::Settled),
            None => StoredChange {
                id: Digest::of([salt.clone(), state.previous.to_string(), live_digest.to_string()]),
                started: now.wall,
                target: bounded(),
                done: state.authored.iter().filter(|(_, d)| **d == live_digest).map(|(id, _)| id.clone()).collect(),
                failed: BTreeMap::new(),
                recheck: BTreeSet::new(),
                authored: BTreeMap::new(),
            },
        };
        let target = stored.target.enriched(&live, salt);
        let mut open = Open {
            reason: match state.handled {
                Some(_) => Reason::Changed,
                None => state.origin.unwrap_or(if existing { Reason::Existing } else { Reason::New }),
            },
            fields: state.handled.as_ref().map_or_else(Vec::new, |old| fields(old, &target, &state.recheck, salt)),
            drift: target.diff(&live, salt).into_iter().map(|field| field.path).collect(),
            circumstances: kind.circumstances(plan, object)?,
            definition: kind.definition,
            stored,
        };
        // An update that failed for good would fail again on its old content, so the next one takes its paths over.
        let outdated = open.stored.failed.values().any(|failed_on| *failed_on != open.circumstances);
        // Nor may it keep from the others that the object has moved on, or has moved back.
        let StoredChange { failed, recheck, .. } = &open.stored;
        let updates = kind.specs.iter().map(|index| &plan.specs[*index]).filter(|spec| spec.is_stateful_update());
        let mut others = updates.filter(|spec| !failed.contains_key(&spec.handler.id));
        let moved = || recheck.iter().chain(&open.drift);
        let holds_up = !failed.is_empty() && others.any(|spec| moved().any(|path| spec.scope.concerns(path)));
        if open.reason == Reason::Changed && (holds_up || (outdated && !open.drift.is_empty())) {
            open.recheck(open.fields.iter().map(|field| field.path.clone()).collect());
            return Ok(Self::Write(open.edit(true)));
        }
        Ok(Self::Open(Box::new(open)))
    }
}

fn fields(old: &Snapshot, new: &Snapshot, recheck: &BTreeSet<Path>, salt: &str) -> Vec<FieldChange> {
    let mut fields = old.diff(new, salt);
    for path in recheck {
        if !fields.iter().any(|field| path.starts_with(&field.path)) {
            fields.push(FieldChange::new(path.clone(), old.value_at(path.segments()), new.value_at(path.segments())));
        }
    }
    fields
}

impl Open {
    pub fn fields_for(&self, spec: &Spec) -> impl Iterator<Item = &FieldChange> {
        self.fields.iter().filter(|field| spec.scope.concerns(&field.path))
    }

    /// Whether the handler has a part in this change that has not succeeded.
    pub fn awaits(&self, spec: &Spec) -> bool {
        let concerned = match self.reason {
            Reason::Changed => spec.is(HandlerType::Update) && self.fields_for(spec).next().is_some(),
            _ => spec.is(HandlerType::Create),
        };
        concerned && !self.stored.done.contains(&spec.handler.id)
    }

    /// Whether it failed for good, and nothing has changed since.
    pub fn has_failed(&self, spec: &Spec) -> bool {
        self.stored.failed.get(&spec.handler.id) == Some(&self.circumstances)
    }

    /// Notes that a handler ran on the object as it is, which may be later than the change's target.
    pub fn ran(&mut self, id: &str) {
        self.stored.failed.remove(id);
        self.recheck(self.drift.clone());
    }

    /// `authored` is the essence that the handler's own writes left, if nobody else wrote meanwhile.
    pub fn succeeded(&mut self, id: &str, authored: Option<Digest>) {
        self.stored.done.insert(id.to_owned());
        if self.reason == Reason::Changed && self.drift.is_empty() {
            self.stored.authored.extend(authored.map(|digest| (id.to_owned(), digest)));
        }
    }

    /// `left` are the circumstances as the handler's own writes left them, if nobody else wrote meanwhile.
    pub fn failed(&mut self, id: &str, left: Option<Digest>) {
        self.stored.failed.insert(id.to_owned(), left.unwrap_or(self.circumstances));
    }

    fn recheck(&mut self, paths: Vec<Path>) {
        self.stored.recheck.extend(paths);
        if json_len(&self.stored.recheck) > MAX_RECHECK_BYTES {
            self.stored.recheck = [Path::default()].into();
        }
    }

    pub fn edit(&self, finished: bool) -> Edit {
        let origin = (self.reason != Reason::Changed).then_some(self.reason);
        Edit::progress(self.stored.clone(), self.definition, origin, finished)
    }
}
