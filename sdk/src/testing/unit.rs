use std::{cell::RefCell, rc::Rc, time::Duration};

use jiff::Timestamp;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use wopf_contract::{CallError, Change, Event, FieldChange, FieldValue, IndexEntry, ObjectRef, Reason};

use crate::{
    Context, Object,
    fake::{HttpRequest, World, Write, as_leftover},
    input::decode,
    response::Response,
};

/// What surrounds a handler in a unit test. It answers reads from the given objects and records writes; it does not
/// imitate a server, so a write does not change what is read. The memo, the store and steps last from call to call.
///
/// It knows no manifest, so it checks no permissions and sets no `condition`. A [`TestHost`](super::TestHost) does both.
///
/// ```
/// use wopf::{k8s_openapi::api::core::v1::ConfigMap, prelude::*, testing::Test};
///
/// fn count(map: ConfigMap, cx: &Context) -> Result<Next> {
///     cx.emit(Event::normal("Counted", format!("{} keys", map.data.unwrap_or_default().len())))?;
///     Ok(Next::At(cx.now() + Duration::from_secs(60)))
/// }
///
/// let test = Test::of(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"k": "v"}}));
/// let next = count(test.object(), &test.cx()).unwrap();
/// assert_eq!(next, Next::At(test.now() + Duration::from_secs(60)));
/// assert_eq!(test.events()[0].message, "1 keys");
/// ```
pub struct Test(pub(super) Rc<RefCell<World>>);

/// Setting the scene. Objects are typed or JSON, and are in the namespace `default` unless they name one, or `""` for none.
impl Test {
    /// For a handler of this object. The clock starts at 2030-01-01T00:00:00Z, which is also its creation time.
    pub fn of(object: impl Serialize) -> Self {
        let test = Self::of_plugin();
        test.0.borrow_mut().adopt(json!(object));
        test
    }

    /// For a handler without an object.
    pub fn of_plugin() -> Self {
        Self(Rc::new(RefCell::new(World::new())))
    }

    /// An object that reads find. It replaces an earlier one of its kind and name, also the handler's own.
    pub fn given(&self, object: impl Serialize) -> &Self {
        self.with(|world| world.put(json!(object)))
    }

    /// The plugin's config.
    pub fn config(&self, config: Value) -> &Self {
        self.with(|world| world.config = config)
    }

    /// What [`Context::reason`] says.
    pub fn reason(&self, reason: Reason) -> &Self {
        self.with(|world| world.cause.reason = Some(reason))
    }

    /// What [`Context::attempt`] says.
    pub fn attempt(&self, attempt: u32) -> &Self {
        self.with(|world| world.cause.attempt = attempt)
    }

    /// Adds a changed path to [`Context::change`]. Null stands for absent.
    pub fn changed(&self, path: &str, old: impl Into<Value>, new: impl Into<Value>) -> &Self {
        let value = |value: Value| if value.is_null() { FieldValue::Absent } else { FieldValue::Known(value) };
        let field = FieldChange::new(path.parse().unwrap(), value(old.into()), value(new.into()));
        self.reason(Reason::Changed)
            .with(|world| world.cause.change.get_or_insert_with(Change::default).fields.push(field))
    }

    /// An entry of the index with this id.
    pub fn indexed(&self, id: &str, key: &str, object: impl Serialize, value: impl Serialize) -> &Self {
        self.with(|world| {
            let entry = IndexEntry::new(key, world.complete(json!(object)).reference(), json!(value));
            world.indexes.entry(id.to_owned()).or_default().push(entry);
        })
    }

    /// A child that [`Context::leftovers`] names.
    pub fn leftover(&self, child: impl Serialize) -> &Self {
        self.with(|world| {
            let leftover = as_leftover(&world.complete(json!(child)));
            world.leftovers.push(leftover);
        })
    }

    /// The next write of any sort fails for this reason, such as [`CallError::CONFLICT`]. Calls add up.
    pub fn fail_write(&self, reason: &str) -> &Self {
        self.with(|world| world.failures.push_back(CallError::new(reason, format!("the test scripted {reason}"))))
    }

    /// The answer to the next HTTP request. Calls add up, and a request without an answer fails.
    pub fn http_reply(&self, status: u16, body: impl Into<Vec<u8>>) -> &Self {
        self.with(|world| world.replies.push_back(Response { status, headers: Vec::new(), body: body.into() }))
    }

    /// The next wait for a change ends with this object [given](Test::given). Calls add up. A wait beyond them runs
    /// out its time, or without one is asked to stop.
    pub fn on_wait(&self, object: impl Serialize) -> &Self {
        self.with(|world| world.changes.push_back(json!(object)))
    }

    /// Moves the clock on, as a sleep does too.
    pub fn advance(&self, by: Duration) -> &Self {
        self.with(|world| world.now += by)
    }

    pub(super) fn world<T>(&self, access: impl FnOnce(&mut World) -> T) -> T {
        access(&mut self.0.borrow_mut())
    }

    pub(super) fn with(&self, change: impl FnOnce(&mut World)) -> &Self {
        change(&mut self.0.borrow_mut());
        self
    }
}

/// Calling the handler, and seeing what it did.
impl Test {
    /// The context for one call.
    pub fn cx(&self) -> Context {
        self.0.borrow_mut().conditions = Default::default();
        crate::fake::enter(self.0.clone());
        Context::new()
    }

    /// The handler's object, with the status that it has written so far.
    pub fn object<K: DeserializeOwned>(&self) -> K {
        decode(&self.0.borrow_mut().own().expect("this test has no object").to_string()).unwrap()
    }

    /// The virtual time.
    pub fn now(&self) -> Timestamp {
        self.0.borrow().now
    }

    /// The object's status.
    pub fn status(&self) -> Value {
        self.object::<Value>()["status"].take()
    }

    /// The children that were applied.
    pub fn applied(&self) -> Vec<Object> {
        self.0.borrow().applied.clone()
    }

    /// Whether the handler asked to prune its children.
    pub fn pruned(&self) -> bool {
        self.0.borrow().pruned
    }

    /// The children that were handed over, each with its heir, and those that were retained, with `None`.
    pub fn detached(&self) -> Vec<(ObjectRef, Option<ObjectRef>)> {
        self.0.borrow().detached.clone()
    }

    /// The other writes, also those that were scripted to fail.
    pub fn writes(&self) -> Vec<Write> {
        self.0.borrow().writes.clone()
    }

    /// The Events.
    pub fn events(&self) -> Vec<Event> {
        self.0.borrow().events.clone()
    }

    /// The HTTP requests.
    pub fn http_requests(&self) -> Vec<HttpRequest> {
        self.0.borrow().requests.clone()
    }

    /// The value of a counter or a gauge with these labels.
    pub fn metric(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        let labels = labels.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())).collect();
        self.0.borrow().metrics.get(&(name.to_owned(), labels)).copied()
    }
}
