use std::{mem, time::Duration};

use jiff::Timestamp;
use json_patch::merge;
use serde::Serialize;
use serde_json::{Value, json};
use wopf_contract::{Cause, Handler, HandlerType, IndexEntry, Manifest, Outcome, Permissions, Reason, Request, Verb};

use super::{filter, run::Run, unit::Test};
use crate::{
    Next, Object, Result,
    export::{self, Definition, Plugin},
    fake::{Call, World},
};

/// Runs a plugin's handlers natively, as the host would, against a small API server in memory.
///
/// A handler reads what it and the test wrote. Its children get owner references and are pruned, and its status and
/// condition are written when it ends. **A request that the plugin did not declare fails the test**, even if the handler
/// ignores the error.
///
/// ```
/// use wopf::{k8s_openapi::api::core::v1::ConfigMap, prelude::*, testing::TestHost};
///
/// #[wopf::reconcile(labels = "backup", owns(ConfigMap))]
/// fn back_up(map: ConfigMap, cx: &Context) -> Result<()> {
///     let name = format!("{}-backup", map.name_any());
///     cx.ensure(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": map.data}))?;
///     Ok(())
/// }
///
/// wopf::plugin! { handlers: [back_up] }
///
/// # fn main() {
/// let host = TestHost::new(WopfPlugin);
/// let metadata = json!({"name": "a", "labels": {"backup": "yes"}});
/// host.given(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"k": "v"}}));
/// host.run::<back_up>("ConfigMap/a").result.unwrap();
/// assert_eq!(host.get("ConfigMap/a-backup")["data"]["k"], "v");
/// assert!(host.run::<back_up>("ConfigMap/a").writes.is_empty());
/// # }
/// ```
///
/// Objects are named `Kind/name` in the namespace `default` or without one, and otherwise `Kind/namespace/name`.
///
/// Nothing runs by itself: the test says which handler runs when. The server has no schemas, defaults or
/// garbage collector, and a patch replaces a list as a whole. A [`Cluster`](super::Cluster) has a real one.
pub struct TestHost {
    /// Holds the objects, the clock and all that is scripted.
    test: Test,
    pub(super) manifest: Manifest,
    permissions: Permissions,
    handle: fn(&str) -> Result<Next>,
    query: fn(&str) -> Result<String>,
}

/// Setting the scene.
impl TestHost {
    /// For the plugin of this crate, which `plugin!` calls `WopfPlugin`. The clock starts at 2030-01-01T00:00:00Z.
    #[track_caller]
    pub fn new(plugin: impl Plugin) -> Self {
        Self::with_config(plugin, json!({}))
    }

    /// For the plugin with this config.
    #[track_caller]
    pub fn with_config<P: Plugin>(_: P, config: Value) -> Self {
        let manifest = export::manifest::<P>(&config.to_string()).expect("the plugin has no manifest for this config");
        let permissions = Permissions::of(&manifest).expect("the plugin's permissions are invalid");
        let test = Test::of_plugin();
        test.config(config).with(|world| {
            world.cause.plugin = manifest.name.clone();
            world.manifest = Some(manifest.clone());
        });
        Self { test, manifest, permissions, handle: export::handle::<P>, query: export::query::<P> }
    }

    /// Stores an object, typed or JSON, in place of an earlier one of its name. It is in the namespace `default` unless it
    /// names one, or `""` for none. Built-in kinds and the plugin's own are known to be cluster-scoped.
    pub fn given(&self, object: impl Serialize) -> &Self {
        self.test.given(object);
        self
    }

    /// Edits an object with a JSON merge patch, as a user or another controller would. The patch may have a `status`.
    #[track_caller]
    pub fn patch(&self, object: &str, patch: Value) -> &Self {
        let old = self.existing(object);
        let mut new = old.clone();
        merge(&mut new, &patch);
        self.world(|world| world.store(Some(&old), new));
        self
    }

    /// Deletes an object. One that has finalizers stays, with a `deletionTimestamp`. As on the host, a delete handler
    /// gives its objects a finalizer, which holds them until the last such handler has succeeded.
    #[track_caller]
    pub fn delete(&self, object: &str) -> &Self {
        let existing = self.existing(object);
        if self.last_delete_handler(&existing).is_some() {
            self.patch(object, self.with_finalizer(&existing, true));
        }
        let request = Request::about(Verb::Delete, &self.existing(object).reference());
        self.world(|world| world.carry_out(&request, Value::Null)).unwrap();
        self
    }

    /// What [`Context::reason`](crate::Context::reason) says in the next run.
    pub fn reason(&self, reason: Reason) -> &Self {
        self.test.reason(reason);
        self
    }

    /// What [`Context::attempt`](crate::Context::attempt) says in the next run.
    pub fn attempt(&self, attempt: u32) -> &Self {
        self.test.attempt(attempt);
        self
    }

    /// Adds a changed path to the next run's [`Context::change`](crate::Context::change). Null stands for absent.
    pub fn changed(&self, path: &str, old: impl Into<Value>, new: impl Into<Value>) -> &Self {
        self.test.changed(path, old, new);
        self
    }

    /// The next write that is sent fails for this reason, such as `CallError::CONFLICT`. Calls add up.
    pub fn fail_write(&self, reason: &str) -> &Self {
        self.test.fail_write(reason);
        self
    }

    /// The answer to the next HTTP request. Calls add up, and a request without an answer fails.
    pub fn http_reply(&self, status: u16, body: impl Into<Vec<u8>>) -> &Self {
        self.test.http_reply(status, body);
        self
    }

    /// A daemon's next wait for a change ends with this object [given](TestHost::given). Calls add up. A wait beyond
    /// them runs out its time, or without one is asked to stop.
    pub fn on_wait(&self, object: impl Serialize) -> &Self {
        self.test.on_wait(object);
        self
    }

    /// Moves the clock on, as a sleep does too.
    pub fn advance(&self, by: Duration) -> &Self {
        self.test.advance(by);
        self
    }
}

/// Running handlers, and seeing what they did.
impl TestHost {
    /// Runs the handler `H` once for an object, which must pass its filter. The plugin's indexes are up to date.
    #[track_caller]
    pub fn run<H: Definition>(&self, object: &str) -> Run {
        let (handler, name, object) = (self.handler(H::ID), object, self.existing(object));
        self.fill_indexes();
        let is_unmatched = self.world(|world| world.cause.reason) == Some(Reason::Unmatched);
        if !is_unmatched && let Some(option) = self.first_miss(handler, &object) {
            panic!("the host would not run {} for {}, because of its `{option}`", handler.id, object.reference());
        }
        let run = self.run_for(handler, Some(&object));
        let is_last = self.last_delete_handler(&object).is_some_and(|last| last.id == handler.id);
        if is_last && matches!(run.result, Ok(Next::Done)) && !self.get(name).is_null() {
            self.patch(name, self.with_finalizer(&self.existing(name), false));
        }
        run
    }

    /// Runs the handler `H`, which is one of the plugin as a whole, once.
    #[track_caller]
    pub fn run_for_plugin<H: Definition>(&self) -> Run {
        let handler = self.handler(H::ID);
        assert!(handler.kinds.is_empty(), "the handler {} runs for an object; use `run`", handler.id);
        self.fill_indexes();
        self.run_for(handler, None)
    }

    /// An object as it is now, such as `Deployment/shop`. Null if there is none.
    #[track_caller]
    pub fn get(&self, object: &str) -> Value {
        let (kind, namespace, name) = match object.split('/').collect::<Vec<_>>()[..] {
            [kind, name] => (kind, "default", name),
            [kind, namespace, name] => (kind, namespace, name),
            _ => panic!("{object:?} is neither Kind/name nor Kind/namespace/name"),
        };
        let is_it = |object: &Object| object.name() == name && object.namespace().is_none_or(|own| own == namespace);
        self.list(kind).into_iter().find(is_it).map_or(Value::Null, |object| object.0)
    }

    /// All objects of a kind such as `Job`, by namespace and name.
    pub fn list(&self, kind: &str) -> Vec<Object> {
        let is_of_kind = |object: &&Object| object.kind().kind.eq_ignore_ascii_case(kind);
        self.world(|world| world.objects.iter().filter(is_of_kind).cloned().collect())
    }

    /// The virtual time.
    pub fn now(&self) -> Timestamp {
        self.test.now()
    }

    /// The value of a counter or a gauge with these labels.
    pub fn metric(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        self.test.metric(name, labels)
    }
}

impl TestHost {
    pub(super) fn world<T>(&self, access: impl FnOnce(&mut World) -> T) -> T {
        self.test.world(access)
    }

    pub(super) fn with(&self, change: impl FnOnce(&mut World)) -> &Self {
        self.world(change);
        self
    }

    #[track_caller]
    fn handler(&self, id: &str) -> &Handler {
        let Some(handler) = self.manifest.handlers.iter().find(|handler| handler.id == id) else {
            panic!("the plugin has no handler {id}; list it in `plugin!`");
        };
        handler
    }

    #[track_caller]
    pub(super) fn existing(&self, object: &str) -> Object {
        let found = self.get(object);
        assert!(!found.is_null(), "there is no {object}");
        Object(found)
    }

    /// Of those that hold this object with the finalizer.
    fn last_delete_handler(&self, object: &Object) -> Option<&Handler> {
        let holds = |handler: &&Handler| handler.r#type == HandlerType::Delete && !handler.optional;
        self.manifest.handlers.iter().filter(holds).rfind(|handler| self.first_miss(handler, object).is_none())
    }

    /// The patch that gives the object the plugin's finalizer, or takes it away.
    fn with_finalizer(&self, object: &Object, is_held: bool) -> Value {
        let own = json!(format!("wopf.dev/{}", self.manifest.name));
        let others = object["metadata"]["finalizers"].as_array().into_iter().flatten().filter(|other| **other != own);
        let all: Vec<_> = others.chain(is_held.then_some(&own)).collect();
        json!({"metadata": {"finalizers": (!all.is_empty()).then_some(all)}})
    }

    #[track_caller]
    fn run_for(&self, handler: &Handler, object: Option<&Object>) -> Run {
        self.begin(handler, object);
        self.conclude((self.handle)(&handler.id))
    }

    /// `function` is that of a query.
    #[track_caller]
    pub(super) fn run_as_recorded(
        &self,
        handler: &str,
        function: Option<&str>,
        cause: Cause,
        input: Option<Value>,
    ) -> Run {
        self.begin(self.handler(handler), None);
        self.world(|world| {
            world.cause = cause;
            world.input = input;
        });
        self.conclude(
            function.map_or_else(|| (self.handle)(handler), |function| (self.query)(function).map(|_| Next::Done)),
        )
    }

    #[track_caller]
    fn conclude(&self, result: Result<Next>) -> Run {
        let run = self.world(|world| {
            let result = finish(world, result);
            let status = world.own().map_or(Value::Null, |own| own["status"].clone());
            world.forget_cause(matches!(result, Ok(Next::Done)));
            let (writes, events) = (mem::take(&mut world.writes), mem::take(&mut world.events));
            Run { result, status, writes, events, http_requests: mem::take(&mut world.requests) }
        });
        self.end();
        run
    }

    fn begin(&self, handler: &Handler, object: Option<&Object>) {
        let input = object.map(|object| match handler.metadata_only {
            true => json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": object["metadata"]}),
            false => object.0.clone(),
        });
        self.test.cx();
        self.world(|world| {
            world.cause.object = object.map(Object::reference);
            world.input = input;
            world.pruned = false;
            world.call = Some(Call::new(handler.clone(), self.permissions.clone()));
        });
    }

    #[track_caller]
    fn end(&self) {
        let undeclared = self.world(|world| world.call.take()).unwrap().undeclared;
        assert!(undeclared.is_empty(), "the host would refuse a request: {}", undeclared.join("\n"));
    }

    /// Calls an index or a `when` function.
    #[track_caller]
    fn ask(&self, handler: &Handler, function: &str, object: &Object) -> Result<String> {
        self.begin(handler, Some(object));
        let answer = (self.query)(function);
        self.end();
        answer
    }

    /// Calls a webhook. `subject` is the object that is reviewed.
    #[track_caller]
    pub(super) fn ask_webhook(&self, handler: &Handler, subject: Option<&Object>, input: Value) -> Result<String> {
        self.begin(handler, subject);
        self.world(|world| world.input = Some(input));
        let answer = (self.query)(&handler.id);
        self.end();
        answer
    }

    /// The option that keeps the handler from running for this object.
    #[track_caller]
    fn first_miss(&self, handler: &Handler, object: &Object) -> Option<&'static str> {
        if !handler.kinds.iter().any(|kind| kind.covers(&object.kind())) {
            return Some("kinds");
        }
        if let Some(option) = filter::first_miss(&handler.filter, object) {
            return Some(option);
        }
        let answer = self.ask(handler, handler.filter.when.as_ref()?, object).expect("the `when` function failed");
        (answer != "true").then_some("when")
    }

    /// As on the host, an object for which an index handler fails keeps the entries that it had.
    #[track_caller]
    fn fill_indexes(&self) {
        let objects = self.world(|world| world.objects.clone());
        for index in self.manifest.handlers.iter().filter(|handler| handler.r#type == HandlerType::Index) {
            let before = self.world(|world| world.indexes.remove(&index.id)).unwrap_or_default();
            let mut entries = Vec::new();
            for object in objects.iter().filter(|object| self.first_miss(index, object).is_none()) {
                match self.ask(index, &index.id, object) {
                    Ok(answer) => {
                        let pairs: Vec<(String, Value)> = serde_json::from_str(&answer).unwrap();
                        entries.extend(
                            pairs.into_iter().map(|(key, value)| IndexEntry::new(&key, object.reference(), value)),
                        );
                    }
                    Err(_) => entries.extend(before.iter().filter(|entry| entry.object.uid == object.uid()).cloned()),
                }
            }
            entries.sort_by(|one, other| one.key.cmp(&other.key));
            self.world(|world| world.indexes.insert(index.id.clone(), entries));
        }
    }
}

/// What the host does after a handler has returned: it writes the status, and prunes if the run succeeded.
fn finish(world: &mut World, result: Result<Next>) -> Result<Next> {
    let outcome = result.as_ref().map_or_else(|error| Outcome::retry(error.to_string()), |_| Outcome::Done);
    let written = world.flush_report(Some(&outcome));
    let next = result?;
    written?;
    if world.pruned {
        world.prune_now()?;
    }
    Ok(next)
}
