//! What a unit test has given, scripted and recorded.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use jiff::Timestamp;
use json_patch::merge;
use serde_json::{Value, json};
use wopf_contract::{
    CallError, Cause, Change, Event, IndexEntry, Leftover, Manifest, ObjectRef, Read, Request, Selector, Verb,
    conditions::Touched, recording::Tape,
};

use super::{
    call::Call,
    recorded::{HttpRequest, Write},
    script::Script,
};
use crate::{Object, response::Response};

const START: Timestamp = Timestamp::constant(1_893_456_000, 0);

/// Where a value is kept: the place, such as `store`, the object that it belongs to, and its key.
pub type Address = (&'static str, Option<ObjectRef>, String);

#[derive(Default)]
pub struct World {
    pub now: Timestamp,
    pub cause: Cause,
    pub config: Value,
    pub objects: Vec<Object>,
    pub indexes: BTreeMap<String, Vec<IndexEntry<Value>>>,
    pub failures: VecDeque<CallError>,
    pub replies: VecDeque<Response>,
    pub script: Script,
    pub changes: VecDeque<Value>,
    /// The memos, the store and the steps, each value with its end.
    pub memory: BTreeMap<Address, (String, Option<Timestamp>)>,
    pub applied: Vec<Object>,
    pub pruned: bool,
    pub leftovers: Vec<Leftover>,
    pub detached: Vec<(ObjectRef, Option<ObjectRef>)>,
    /// Those of the call in progress.
    pub conditions: Touched,
    pub writes: Vec<Write>,
    pub events: Vec<Event>,
    pub requests: Vec<HttpRequest>,
    pub metrics: BTreeMap<(String, BTreeMap<String, String>), f64>,
    /// What `set_status` last set, as `managedFields` spell it, by the object's UID and the handler's id.
    pub status_fields: BTreeMap<(String, String), Value>,

    // The rest is for a `TestHost`, and stays empty in a `Test`.
    pub manifest: Option<Manifest>,
    pub call: Option<Call>,
    /// The object that the handler is yet to take.
    pub input: Option<Value>,
    /// In a replay, the recorded calls.
    pub tape: Option<Tape>,
    /// The latest resourceVersion.
    pub revision: u64,
    /// The body of the last apply, by the object's UID and the field manager.
    pub last_applied: BTreeMap<(String, String), Value>,
    /// By the child's UID.
    pub marks: BTreeMap<String, Marks>,
}

/// What the host records on a child that it has applied.
#[derive(Default)]
pub struct Marks {
    /// The owner's UID.
    pub owner: String,
    /// The ids of the handlers that apply it.
    pub handlers: BTreeSet<String>,
}

impl World {
    pub fn new() -> Self {
        let (mut cause, mut change) = (Cause::default(), Change::default());
        change.id = "test-change".to_owned();
        change.started_at = START.as_millisecond();
        cause.plugin = "test".to_owned();
        cause.attempt = 1;
        cause.change = Some(change);
        Self { now: START, cause, config: json!({}), ..Self::default() }
    }

    /// With the metadata that a server would have added.
    pub fn complete(&self, object: Value) -> Object {
        let uid = format!("uid-{}", object["metadata"]["name"].as_str().unwrap_or_default());
        let added = json!({"namespace": "default", "uid": uid, "resourceVersion": "1", "generation": 1, "creationTimestamp": START});
        let mut whole = json!({"metadata": added});
        merge(&mut whole, &object);
        if whole["metadata"]["namespace"] == "" {
            merge(&mut whole, &json!({"metadata": {"namespace": null}}));
        }
        Object(whole)
    }

    pub fn put(&mut self, object: Value) {
        if self.manifest.is_some() {
            self.give(object);
            return;
        }
        let object = self.complete(object);
        self.objects.retain(|old| {
            (old.kind(), old.namespace(), old.name()) != (object.kind(), object.namespace(), object.name())
        });
        self.objects.push(object);
    }

    pub fn adopt(&mut self, object: Value) {
        self.put(object);
        self.cause.object = self.objects.last().map(Object::reference);
    }

    pub fn own(&mut self) -> Result<&mut Object, CallError> {
        let own = self.objects.iter_mut().find(|object| Some(&object.reference()) == self.cause.object.as_ref());
        own.ok_or_else(|| match &self.cause.object {
            Some(object) if self.call.is_some() => CallError::new(CallError::OBJECT_GONE, format!("{object} is gone")),
            _ => CallError::bad_call("a handler of the plugin as a whole has no object"),
        })
    }

    /// Empty in a `Test`.
    pub fn handler_id(&self) -> &str {
        self.call.as_ref().map_or("", |call| &call.handler.id)
    }

    /// Clears what was scripted for one run. A change that `is_done` loses its steps too.
    pub fn forget_cause(&mut self, is_done: bool) {
        let fresh = Self::new().cause;
        self.cause.reason = fresh.reason;
        self.cause.attempt = fresh.attempt;
        self.cause.change = fresh.change;
        if is_done {
            self.memory.retain(|(place, object, _), _| *place != "steps" || *object != self.cause.object);
        }
    }

    pub fn write(&mut self) -> Result<(), CallError> {
        self.failures.pop_front().map_or(Ok(()), Err)
    }

    pub fn read_cached(&mut self, read: &Read) -> Result<Option<&Object>, CallError> {
        if let Some(call) = &self.call {
            call.may_read(&read.kind)?;
        }
        Ok(self.find(&read.kind, read.namespace.as_deref(), &read.name))
    }

    pub fn request(&mut self, request: Request, body: Value) -> Result<Value, CallError> {
        if let Some(call) = &self.call {
            call.permissions.check(&request)?;
            if call.handler.r#type.is_webhook() && !request.verb.reads() {
                return Err(CallError::bad_call("a webhook cannot write"));
            }
            if !request.verb.reads() {
                return Ok(self.send(request, body)?.0);
            }
        }
        let labels =
            Selector::of_keys(request.label_selector.as_deref().unwrap_or_default()).map_err(CallError::bad_call)?;
        let fields =
            Selector::of_fields(request.field_selector.as_deref().unwrap_or_default()).map_err(CallError::bad_call)?;
        let is_chosen = |object: &&Object| {
            let field = |path: &[String]| path.iter().fold(&object.0, |value, segment| &value[segment]).as_str();
            request.kind.covers(&object.kind())
                && request.namespace.as_deref().zip(object.namespace()).is_none_or(|(asked, own)| asked == own)
                && request.name.as_deref().is_none_or(|name| name == object.name())
                && labels.0.iter().all(|term| term.accepts(object.label(&term.key)))
                && fields.0.iter().all(|term| term.accepts(field(term.key.segments())))
        };
        let found: Vec<_> = self.objects.iter().filter(is_chosen).map(|object| object.0.clone()).collect();
        let missing = CallError::new(CallError::NOT_FOUND, format!("the test gave no such {}", request.kind));
        match request.verb {
            Verb::List => Ok(json!({"metadata": {}, "items": found})),
            Verb::Get => found.into_iter().next().ok_or(missing),
            verb => {
                let whole = verb == Verb::Create || body.get("kind").is_some();
                let because = request.because.clone().filter(|_| !found.is_empty());
                self.writes.push(Write { request, body: body.clone() });
                self.write()?;
                self.events.extend(because.map(|event| *event));
                if whole { Ok(body) } else { found.into_iter().next().ok_or(missing) }
            }
        }
    }
}
