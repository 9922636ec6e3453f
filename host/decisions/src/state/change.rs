//! Which creation or update is in progress, and what its handlers are told.

use std::collections::{BTreeMap, BTreeSet};

use wopf_contract::{FieldChange, Path, Reason};
use wopf_object::{Digest, Now, Object, guard_is_off};

use super::{Edit, State, edit::History, format::StoredChange, json::json_len, snapshot::Snapshot};
use crate::plan::{HandlerPlan, KindPlan, Plan, Scope, Takeover, Trigger, is_secret};

/// Past this size, the paths to check again become one path for everything.
const MAX_RECHECK_BYTES: usize = 512;

/// What an object's state and content together ask of its create and update handlers.
pub(crate) enum ChangeStatus {
    /// Every change has been handled.
    Settled,
    /// No handler is to run before this is written.
    Write(Edit),
    Open(Box<OpenChange>),
}

/// The change in progress, set against the object as it is now.
#[derive(Clone, Debug)]
pub(crate) struct OpenChange {
    pub stored: StoredChange,
    /// `Changed` for an update, else why the object counts as created.
    pub reason: Reason,
    fields: Vec<FieldChange>,
    /// Where the object has moved on from the change's target.
    drift: Vec<Path>,
    circumstances: Digest,
    definition: Digest,
}

fn snapshot(kind: &KindPlan, scope: &Scope, object: &Object) -> Result<Snapshot, String> {
    Ok(Snapshot::whole(scope.essence(object)?, &object.meta.uid, is_secret(&kind.kind)))
}

pub(crate) fn essence_digest(kind: &KindPlan, scope: &Scope, object: &Object) -> Result<Digest, String> {
    Ok(snapshot(kind, scope, object)?.digest(&object.meta.uid))
}

/// A digest of all that must stay the same for a permanent failure to stand: the object, the module and the config.
pub(crate) fn circumstances(plan: &Plan, kind: &KindPlan, object: &Object) -> Result<Digest, String> {
    let [everything, essence] = [&Scope::everything(), &kind.scope].map(|scope| essence_digest(kind, scope, object));
    Ok(Digest::of([plan.load, everything?, essence?].map(String::from)))
}

impl ChangeStatus {
    pub fn of(
        plan: &Plan,
        kind: &KindPlan,
        state: &State,
        object: &Object,
        existing: bool,
        now: Now,
    ) -> Result<Self, String> {
        let salt = &object.meta.uid;
        let live = snapshot(kind, &kind.scope, object)?;
        let live_digest = live.digest(salt);
        let bounded = || live.bounded(salt, kind.keeps_values);
        let kopf = plan.kopf.as_ref().filter(|_| !state.has_history() && state.origin.is_none());
        if let Some(kopf) = kopf.filter(|kopf| kopf.may_import(object, existing))
            && let Some(import) = import(kopf, kind, object, now)?
        {
            return Ok(Self::Write(import));
        }
        if state.definition != kind.definition && state.has_history() {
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
        let mut open = OpenChange {
            reason: match state.handled {
                Some(_) => Reason::Changed,
                None => state.origin.unwrap_or(if existing { Reason::Existing } else { Reason::New }),
            },
            fields: state.handled.as_ref().map_or_else(Vec::new, |old| fields(old, &target, &state.recheck, salt)),
            drift: target.diff(&live, salt).into_iter().map(|field| field.path).collect(),
            circumstances: circumstances(plan, kind, object)?,
            definition: kind.definition,
            stored,
        };
        // An update that failed for good would fail again on its old content, so the next one takes its paths over.
        let outdated = open.stored.failed.values().any(|failed_on| *failed_on != open.circumstances);
        // Nor may it keep from the others that the object has moved on, or has moved back.
        let StoredChange { failed, recheck, .. } = &open.stored;
        let stateful = kind.slots().map(|(_, handler)| handler).filter(|handler| handler.rules.is_stateful);
        let mut others = stateful.filter(|handler| !failed.contains_key(&handler.name));
        let moved = || recheck.iter().chain(&open.drift);
        let holds_up = !failed.is_empty() && others.any(|handler| moved().any(|path| is_update_of(handler, path)));
        if open.reason == Reason::Changed && (holds_up || (outdated && !open.drift.is_empty())) {
            open.recheck(open.fields.iter().map(|field| field.path.clone()).collect());
            return Ok(Self::Write(open.edit(true)));
        }
        Ok(Self::Open(Box::new(open)))
    }
}

/// The edit that makes Kopf's work on the object our own. `None` if Kopf has finished nothing.
///
/// Kopf does not note which content an update handler has seen. So an unfinished update starts again from the old
/// baseline, or an edit that came after such a handler's run would be lost to it.
fn import(kopf: &Takeover, kind: &KindPlan, object: &Object, now: Now) -> Result<Option<Edit>, String> {
    let salt = &object.meta.uid;
    let bounded = |content: &Object| {
        let whole = Snapshot::whole(kind.scope.essence(content)?, salt, is_secret(&kind.kind));
        Ok::<_, String>(whole.bounded(salt, kind.keeps_values))
    };
    let history = match kopf.last_handled(object) {
        Some(handled) => {
            let baseline = bounded(&handled)?;
            let has_begun = kind.slots().any(|(_, handler)| kopf.has_succeeded(object, &handler.name, "update"));
            let is_undone = has_begun && baseline.digest(salt) == bounded(object)?.digest(salt);
            if is_undone { History::Undone(baseline) } else { History::Handled(baseline) }
        }
        None => {
            let creates =
                kind.slots().map(|(_, handler)| handler).filter(|handler| matches!(handler.trigger, Trigger::Create));
            let finished = creates.filter(|handler| kopf.has_succeeded(object, &handler.name, "create"));
            let done: BTreeSet<_> = finished.map(|handler| handler.name.clone()).collect();
            if done.is_empty() {
                return Ok(None);
            }
            History::Creating(Box::new(StoredChange {
                id: Digest::of([salt, "kopf"]),
                started: now.wall,
                target: bounded(object)?,
                done,
                failed: BTreeMap::new(),
                recheck: BTreeSet::new(),
                authored: BTreeMap::new(),
            }))
        }
    };
    Ok(Some(Edit::import(kind.definition, history, kopf.mark_for(object))))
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

/// Whether this is an update handler that follows the content at this path.
fn is_update_of(handler: &HandlerPlan, path: &Path) -> bool {
    matches!(&handler.trigger, Trigger::Update { scope, .. } if scope.concerns(path))
}

impl OpenChange {
    pub fn fields_for(&self, handler: &HandlerPlan) -> impl Iterator<Item = &FieldChange> {
        self.fields.iter().filter(|field| is_update_of(handler, &field.path))
    }

    /// Whether the handler has a part in this change that has not succeeded.
    pub fn awaits(&self, handler: &HandlerPlan) -> bool {
        let has_part = match self.reason {
            Reason::Changed => self.fields_for(handler).next().is_some(),
            _ => matches!(handler.trigger, Trigger::Create),
        };
        has_part && !self.stored.done.contains(&handler.name)
    }

    /// Whether the handler has failed permanently, and nothing has changed since.
    pub fn has_failed(&self, handler: &HandlerPlan) -> bool {
        self.stored.failed.get(&handler.name) == Some(&self.circumstances)
    }

    /// Notes that a handler ran on the object as it is, which may be later than the change's target.
    pub fn ran(&mut self, id: &str) {
        self.stored.failed.remove(id);
        if !guard_is_off("12") {
            self.recheck(self.drift.clone());
        }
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
