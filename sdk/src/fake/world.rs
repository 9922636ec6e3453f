//! What a unit test has given, scripted and recorded.

use std::collections::{BTreeMap, VecDeque};

use jiff::Timestamp;
use json_patch::merge;
use serde_json::{Value, json};
use wopf_contract::{
    ApplyOptions, CallError, Cause, Change, Event, IndexEntry, Kind, Leftover, ObjectRef, Read, Request, Selector,
    StatusReport, StatusUpdate, Verb, conditions::Touched,
};

use super::recorded::{HttpRequest, Write};
use crate::{Object, response::Response};

const START: Timestamp = Timestamp::constant(1_893_456_000, 0);

#[derive(Default)]
pub struct World {
    pub now: Timestamp,
    pub cause: Cause,
    pub config: Value,
    pub objects: Vec<Object>,
    pub indexes: BTreeMap<String, Vec<IndexEntry<Value>>>,
    pub failures: VecDeque<CallError>,
    pub replies: VecDeque<Response>,
    pub changes: VecDeque<Value>,
    /// The memos, the store and the steps, each value with its end.
    pub memory: BTreeMap<(&'static str, String), (String, Option<Timestamp>)>,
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
        own.ok_or_else(|| CallError::bad_call("a handler of the plugin as a whole has no object"))
    }

    pub fn write(&mut self) -> Result<(), CallError> {
        self.failures.pop_front().map_or(Ok(()), Err)
    }

    pub fn update_status(&mut self, update: StatusUpdate) -> Result<(), CallError> {
        self.write()?;
        let own = self.own()?.clone();
        let generation = own["metadata"]["generation"].as_i64();
        let patch = self.conditions.patch(&own["status"], &update, generation, &self.now.to_string());
        merge(self.own()?, &json!({"status": patch}));
        Ok(())
    }

    pub fn report_status(&mut self, report: StatusReport) -> Result<(), CallError> {
        let mut update = StatusUpdate::default();
        update.patch = report.fields.unwrap_or_default();
        self.update_status(update)
    }

    pub fn read_cached(&mut self, read: &Read) -> Result<Option<Value>, CallError> {
        let request = Request::new(Verb::Get, read.kind.clone(), read.namespace.as_deref(), Some(&read.name));
        Ok(self.request(request, Value::Null).ok())
    }

    pub fn ensure(&mut self, child: Object, _: &ApplyOptions) -> Result<Object, CallError> {
        self.create_owned(child)
    }

    pub fn create_owned(&mut self, child: Object) -> Result<Object, CallError> {
        self.write()?;
        self.applied.push(child.clone());
        let mut live = self.complete(child.0);
        live["metadata"]["ownerReferences"] = json!([self.own()?.reference()]);
        Ok(live)
    }

    pub fn owned(&mut self, kind: &Kind) -> Result<Vec<Object>, CallError> {
        let owner = self.own()?.uid().to_owned();
        let is_child = |object: &&Object| object["metadata"]["ownerReferences"][0]["uid"] == owner;
        Ok(self.objects.iter().filter(|object| kind.covers(&object.kind())).filter(is_child).cloned().collect())
    }

    pub fn request(&mut self, request: Request, body: Value) -> Result<Value, CallError> {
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
