//! Changes to the host's own marks on an object, and the patch that makes them.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};
use wopf_contract::{CallError, Reason};
use wopf_object::{Digest, Object, guard_is_off};

use super::{
    format::{MAX_BYTES, STORE_QUOTA, State, Steps, StoredChange},
    json::{MAX_DEPTH, depth, json_len},
    snapshot::Snapshot,
};
use crate::{names, plan::Plan};

/// What Kubernetes allows for all annotations of one object.
const MAX_ANNOTATIONS_BYTES: usize = 256 * 1024;

/// One change, as data. It can be applied to any later version of the object, and twice, without harm.
#[derive(Clone, Debug)]
pub struct Edit(Action);

#[derive(Clone, Debug)]
enum Action {
    /// Whether the plugin's finalizer is to be there, and whether those that it takes over count as its own.
    Finalizer {
        present: bool,
        takes_over: bool,
    },
    Progress {
        change: Box<StoredChange>,
        definition: Digest,
        origin: Option<Reason>,
        finished: bool,
    },
    Rebase(Digest, Snapshot),
    /// With the annotation that marks Kopf's as imported.
    Import(Digest, History, (String, String)),
    /// Only that annotation.
    Mark((String, String)),
    Held(BTreeMap<String, Digest>),
    Finished(String, bool),
    Step {
        handler: String,
        change: String,
        name: String,
        result: Value,
    },
    ForgetSteps(String),
    Store(String, Option<Value>),
}

/// How far another operator had come with an object.
#[derive(Clone, Debug)]
pub(super) enum History {
    Creating(Box<StoredChange>),
    Handled(Snapshot),
    /// Some update handlers have seen an edit, which has been undone since.
    Undone(Snapshot),
}

impl Edit {
    pub fn store(key: String, value: Option<Value>) -> Self {
        Self(Action::Store(key, value))
    }

    pub fn step(handler: &str, change: &str, name: String, result: Value) -> Self {
        Self(Action::Step { handler: handler.to_owned(), change: change.to_owned(), name, result })
    }

    pub(crate) fn finalizer(present: bool, takes_over: bool) -> Self {
        Self(Action::Finalizer { present, takes_over })
    }

    pub(crate) fn bytes(&self) -> usize {
        size_of::<Self>()
            + match &self.0 {
                Action::Progress { change, .. } | Action::Import(_, History::Creating(change), _) => json_len(change),
                Action::Rebase(_, snapshot)
                | Action::Import(_, History::Handled(snapshot) | History::Undone(snapshot), _) => json_len(snapshot),
                _ => 0,
            }
    }

    /// Such an edit needs no room in the annotations.
    pub(crate) fn is_finalizer(&self) -> bool {
        matches!(self.0, Action::Finalizer { .. })
    }

    pub(super) fn progress(change: StoredChange, definition: Digest, origin: Option<Reason>, finished: bool) -> Self {
        Self(Action::Progress { change: Box::new(change), definition, origin, finished })
    }

    pub(super) fn rebase(definition: Digest, snapshot: Snapshot) -> Self {
        Self(Action::Rebase(definition, snapshot))
    }

    pub(super) fn import(definition: Digest, history: History, mark: (String, String)) -> Self {
        Self(Action::Import(definition, history, mark))
    }

    pub(crate) fn mark(mark: (String, String)) -> Self {
        Self(Action::Mark(mark))
    }

    pub(crate) fn held(held: BTreeMap<String, Digest>) -> Self {
        Self(Action::Held(held))
    }

    pub(crate) fn finished(daemon: &str, finished: bool) -> Self {
        Self(Action::Finished(daemon.to_owned(), finished))
    }

    pub(crate) fn forget_steps(handler: &str) -> Self {
        Self(Action::ForgetSteps(handler.to_owned()))
    }
}

fn apply(state: &mut State, action: Action) -> Result<(), CallError> {
    match action {
        Action::Finalizer { .. } | Action::Mark(_) => {}
        Action::Import(..) if state.has_history() => {}
        Action::Import(definition, history, _) => {
            state.definition = definition;
            match history {
                History::Handled(snapshot) => state.handled = Some(snapshot),
                History::Undone(snapshot) => {
                    state.handled = Some(snapshot);
                    state.recheck = [wopf_contract::Path::default()].into();
                }
                History::Creating(change) => {
                    state.change = Some(*change);
                    state.origin = Some(Reason::Existing);
                }
            }
        }
        Action::Progress { change, definition, origin, finished } => {
            let id = change.id.to_string();
            state.steps.retain(|handler, steps| steps.change != id || !(finished || change.done.contains(handler)));
            state.definition = definition;
            if finished {
                let StoredChange { id, target, recheck, authored, .. } = *change;
                state.handled = Some(target);
                state.recheck = recheck;
                state.authored = authored;
                state.change = None;
                state.origin = None;
                state.previous = id;
            } else if origin.is_some() || state.handled.is_some() {
                // Otherwise the state vanished under an update, which must not pass for a creation in progress.
                state.change = Some(*change);
                state.origin = origin;
            }
        }
        Action::Rebase(definition, snapshot) => {
            state.definition = definition;
            state.recheck.clear();
            state.authored.clear();
            if state.handled.is_some() {
                let dropped = state.change.take().map(|change| change.id.to_string());
                state.steps.retain(|_, steps| Some(&steps.change) != dropped.as_ref());
                state.handled = Some(snapshot);
            } else if let Some(creation) = &mut state.change {
                creation.target = snapshot;
                creation.recheck.clear();
            }
        }
        Action::Held(held) => {
            let left = state.held.keys().any(|handler| !held.contains_key(handler));
            state.unmatches = state.unmatches.saturating_add(left.into());
            state.held = held;
        }
        Action::Finished(daemon, true) => drop(state.finished.insert(daemon)),
        Action::Finished(daemon, false) => drop(state.finished.remove(&daemon)),
        Action::ForgetSteps(handler) => drop(state.steps.remove(&handler)),
        Action::Step { handler, change, name, result } => {
            check_depth(&result)?;
            let steps = state.steps.entry(handler).or_default();
            if steps.change != change {
                *steps = Steps { change, results: BTreeMap::new() };
            }
            steps.results.insert(name, result);
            check_quota(state)?;
        }
        Action::Store(key, Some(value)) => {
            check_depth(&value)?;
            state.store.insert(key, value);
            check_quota(state)?;
        }
        Action::Store(key, None) => drop(state.store.remove(&key)),
    }
    Ok(())
}

fn check_quota(state: &State) -> Result<(), CallError> {
    match json_len(&state.store) + json_len(&state.steps) {
        ..=STORE_QUOTA => Ok(()),
        size => Err(quota(format!("the store and steps would take {size} bytes, over their quota of {STORE_QUOTA}"))),
    }
}

fn check_depth(value: &Value) -> Result<(), CallError> {
    if depth(value) > MAX_DEPTH {
        return Err(quota(format!("a stored value may nest {MAX_DEPTH} levels deep")));
    }
    Ok(())
}

fn quota(message: String) -> CallError {
    CallError::new(CallError::QUOTA, message)
}

/// A merge patch that makes the edits on this version of the object and no other; `None` if they change nothing.
pub fn patch<'a>(
    plan: &Plan,
    annotation: &str,
    object: &Object,
    edits: impl IntoIterator<Item = &'a Edit>,
) -> Result<Option<Value>, CallError> {
    let before = State::read(annotation, object);
    let mut state = before.clone();
    let mut finalizers = object.meta.finalizers.clone();
    let mut annotations = Map::new();
    for Edit(action) in edits {
        if let Action::Import(.., (name, value)) | Action::Mark((name, value)) = action
            && object.meta.annotations.get(name) != Some(value)
        {
            annotations.insert(name.clone(), value.as_str().into());
        }
        if let Action::Finalizer { present, takes_over } = *action {
            let taken = |name: &String| (takes_over && plan.manifest.takes_over.contains(name)) || guard_is_off("19");
            finalizers.retain(|name| if *name == plan.finalizer { present } else { !taken(name) });
            if present && !finalizers.contains(&plan.finalizer) {
                finalizers.push(plan.finalizer.clone());
            }
        } else {
            apply(state.as_mut().map_err(|newer| CallError::bad_call(newer.to_string()))?, action.clone())?;
        }
    }
    if let Ok(state) = state
        && before.as_ref() != Ok(&state)
    {
        let text = json!(state).to_string();
        let others =
            object.meta.annotations.iter().filter(|(name, _)| *name != annotation && *name != names::KOPF_MARKER);
        let used: usize = others.map(|(name, value)| name.len() + value.len()).sum();
        let room =
            MAX_ANNOTATIONS_BYTES.saturating_sub(used + annotation.len() + names::KOPF_MARKER.len() + "yes".len());
        if text.len() > room.min(MAX_BYTES) {
            return Err(quota(format!("the annotations have no room for {} bytes of state", text.len())));
        }
        annotations.extend([(annotation.to_owned(), text.into()), (names::KOPF_MARKER.to_owned(), "yes".into())]);
    }
    Ok(metadata_patch(object, annotations, finalizers))
}

/// Admission can undo a part of a write, which the server then still answers with 200.
pub fn check_stored(patch: &Value, stored: &Object) -> Result<(), CallError> {
    let mut annotations = patch["metadata"]["annotations"].as_object().into_iter().flatten();
    let mut finalizers = patch["metadata"]["finalizers"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let lost = (annotations
        .find(|(name, value)| stored.meta.annotations.get(*name).map(String::as_str) != value.as_str()))
    .map(|(name, _)| name.as_str())
    .or_else(|| {
        finalizers.find(|name| {
            name.starts_with(&names::finalizer("")) && !stored.meta.finalizers.iter().any(|kept| kept == name)
        })
    });
    let message = |name| format!("the server accepted {name} and did not store it; an admission rule may remove it");
    lost.map_or(Ok(()), |name| Err(CallError::new(CallError::FORBIDDEN, message(name))))
}

/// A merge patch that removes a plugin's finalizer and state; `None` if the object has neither.
pub fn release(plugin: &str, object: &Object) -> Option<Value> {
    let (prefix, finalizer) = (names::state_prefix(plugin), names::finalizer(plugin));
    let (mut removed, rest): (Vec<_>, Vec<_>) = object
        .meta
        .annotations
        .keys()
        .filter(|name| name.starts_with(names::STATE_PREFIX))
        .partition(|name| name.starts_with(&prefix));
    if !removed.is_empty() && rest.iter().all(|name| *name == names::KOPF_MARKER) {
        removed.extend(rest);
    }
    let finalizers = object.meta.finalizers.iter().filter(|name| **name != finalizer).cloned().collect();
    metadata_patch(object, removed.into_iter().map(|name| (name.clone(), Value::Null)).collect(), finalizers)
}

fn metadata_patch(object: &Object, annotations: Map<String, Value>, finalizers: Vec<String>) -> Option<Value> {
    let mut metadata = Map::new();
    if !annotations.is_empty() {
        metadata.insert("annotations".to_owned(), annotations.into());
    }
    if finalizers != object.meta.finalizers {
        metadata.insert("finalizers".to_owned(), finalizers.into());
    }
    (!metadata.is_empty()).then(|| {
        metadata.insert("resourceVersion".to_owned(), object.meta.resource_version.clone().into());
        json!({ "metadata": metadata })
    })
}
