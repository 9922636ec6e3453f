use std::{cell::OnceCell, time::Duration};

use jiff::Timestamp;
use kube::Resource;
use serde::{Serialize, de::DeserializeOwned};
use wopf_contract::{
    ApplyOptions, Cause, Change, Condition, Event, Kind, Leftover, MetricType, Millis, NotReady, ObjectRef, Reason,
    Sample, StatusUpdate,
};

use crate::{
    Api, Cached, Child, InPod, Index, Lookups, Memo, Object, Result, Store, child,
    host::{self, checked, memory::MemoScope},
    http,
    input::decode,
    kind_of, net, report,
};

/// All that a handler can reach. Its calls block, while the host runs other handlers.
pub struct Context {
    cause: OnceCell<Cause>,
}

/// The call itself.
impl Context {
    pub(crate) fn new() -> Self {
        Self { cause: OnceCell::new() }
    }

    pub(crate) fn cause(&self) -> &Cause {
        self.cause.get_or_init(|| serde_json::from_str(&host::context::cause()).unwrap_or_default())
    }

    /// The plugin's config, as the type named in `plugin!`.
    pub fn config<C: DeserializeOwned>(&self) -> Result<C> {
        decode(&host::context::config())
    }

    /// The name that the plugin is deployed under.
    pub fn plugin_name(&self) -> &str {
        &self.cause().plugin
    }

    /// The handler's object; `None` for a handler of the plugin as a whole.
    pub fn identity(&self) -> Option<&ObjectRef> {
        self.cause().object.as_ref()
    }

    /// What happened to the object, in create, update, delete and event handlers.
    pub fn reason(&self) -> Option<Reason> {
        self.cause().reason
    }

    /// The change that a create, update or delete handler works on.
    pub fn change(&self) -> Option<&Change> {
        self.cause().change.as_ref()
    }

    /// 1 on the first try, and one more after each error in a row.
    pub fn attempt(&self) -> u32 {
        self.cause().attempt
    }

    /// The time. Unlike `Timestamp::now`, it follows the virtual clock of a unit test.
    pub fn now(&self) -> Timestamp {
        host::now()
    }
}

/// The handler's own object. No write reaches a later object of the same name, and none wakes this handler.
impl Context {
    /// The object as it is now.
    pub fn latest<K: DeserializeOwned>(&self) -> Result<K> {
        decode(&checked(host::object::latest())?)
    }

    /// Makes these the handler's fields of the status. Keys that it set earlier and now leaves out are removed.
    /// `conditions`, and the fields of other writers, stay as they are.
    ///
    /// The host writes them once when the call ends, also after an error, together with the handler's `condition`. It
    /// sends nothing if nothing would change. A later `set_status` in the same call replaces an earlier one.
    pub fn set_status(&self, status: &impl Serialize) -> Result<()> {
        report::fields(status)
    }

    /// Makes the handler's `condition` false although the run succeeds. The reason is one word in CamelCase.
    ///
    /// This is no failure, so nothing is retried. The handler runs again when a child or something that it read changes.
    pub fn not_ready(&self, reason: &str, message: impl Into<String>) -> Result<()> {
        report::not_ready(NotReady::new(reason, message))
    }

    /// Merges these fields into the status; `null` or `None` removes one. Nothing is sent if nothing would change.
    ///
    /// An empty or null `conditions`, as a default status struct has it, leaves the conditions as they are.
    pub fn patch_status(&self, status: &impl Serialize) -> Result<()> {
        self.update_status(status, [])
    }

    /// Sets one condition, with `observedGeneration`, and a transition time that moves only with its status.
    ///
    /// ```
    /// # use wopf::{prelude::*, testing::Test};
    /// # let test = Test::of(json!({"metadata": {"name": "a"}}));
    /// # let cx = &test.cx();
    /// cx.set_condition(Condition::new("Ready", false, "Waiting", "the Secret is missing"))?;
    /// # assert_eq!(test.status()["conditions"][0]["status"], "False");
    /// # Ok::<(), Error>(())
    /// ```
    pub fn set_condition(&self, condition: Condition) -> Result<()> {
        self.update_status(&serde_json::Map::new(), [condition])
    }

    /// Removes the condition of this type, if there is one.
    pub fn remove_condition(&self, r#type: &str) -> Result<()> {
        let mut update = StatusUpdate::default();
        update.remove_conditions.push(r#type.to_owned());
        checked(host::object::update_status(&serde_json::to_string(&update)?))
    }

    /// Patches the status and sets conditions in one write.
    pub fn update_status(
        &self,
        status: &impl Serialize,
        conditions: impl IntoIterator<Item = Condition>,
    ) -> Result<()> {
        let mut update = StatusUpdate::default();
        update.patch = serde_json::from_value(serde_json::to_value(status)?)?;
        update.conditions = conditions.into_iter().collect();
        checked(host::object::update_status(&serde_json::to_string(&update)?))
    }
}

/// The object's children.
impl Context {
    /// Creates or updates a child by server-side apply, and returns it as it is on the server, with its status.
    ///
    /// Nothing is sent if the child is unchanged. The write does not wake this handler, unless the run has called
    /// [`Context::owned`] before. The child's place and the errors are as for [`Context::apply_owned`].
    ///
    /// ```
    /// # use wopf::{prelude::*, testing::Test};
    /// # let test = Test::of(json!({"metadata": {"name": "a"}}));
    /// # let cx = &test.cx();
    /// let claim = cx.ensure(&json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}}))?;
    /// if claim["status"]["phase"] != "Bound" {
    ///     cx.not_ready("Pending", "the volume is not bound yet")?;
    /// }
    /// # assert_eq!(claim["metadata"]["ownerReferences"][0]["name"], "a");
    /// # Ok::<(), Error>(())
    /// ```
    pub fn ensure<K: Serialize + DeserializeOwned>(&self, child: &K) -> Result<K> {
        self.child(child).ensure()
    }

    /// Like [`Context::ensure`] for several children, which the host sends concurrently. It tries all of them, and the
    /// first error is returned. Give children of different kinds as JSON.
    pub fn ensure_all<K: Serialize + DeserializeOwned>(&self, children: &[K]) -> Result<Vec<K>> {
        child::ensure_all(children, &ApplyOptions::default())
    }

    /// Like [`Context::ensure`] for a child that may be cluster-scoped or in another namespace.
    ///
    /// The handler must list the kind in `owns_anywhere(...)`. The child gets an owner reference where Kubernetes allows
    /// one. Otherwise the host marks it, and a finalizer holds the object until the host has deleted the child.
    pub fn ensure_anywhere<K: Serialize + DeserializeOwned>(&self, child: &K) -> Result<K> {
        self.child(child).anywhere(true).ensure()
    }

    /// Creates a child, which has a `name` or a `generateName`, and returns it. Such a child is never pruned.
    pub fn create_owned<K: Serialize + DeserializeOwned>(&self, child: &K) -> Result<K> {
        decode(&checked(host::object::create_owned(&serde_json::to_string(child)?))?)
    }

    /// All of the object's children of one kind, from the host's cache and sorted by name.
    ///
    /// The handler must list the kind in `owns(...)` or `owns_anywhere(...)`.
    pub fn owned<K: Resource<DynamicType = ()> + DeserializeOwned>(&self) -> Result<Vec<K>> {
        self.list_owned(&kind_of::<K>())
    }

    /// Like [`Context::owned`] for any kind, as JSON.
    pub fn owned_of(&self, kind: Kind) -> Result<Vec<Object>> {
        self.list_owned(&kind)
    }

    fn list_owned<K: DeserializeOwned>(&self, kind: &Kind) -> Result<Vec<K>> {
        let children = checked(host::object::list_owned(&serde_json::to_string(kind)?))?;
        children.into_iter().map(|child| decode(&child)).collect()
    }

    /// Creates or updates a child by server-side apply, in the object's namespace and with the object as its controller.
    ///
    /// The handler must list the kind in `owns(...)`. An existing object that is not this one's child is left alone,
    /// and the error is [`NOT_OWNED`](crate::CallError::NOT_OWNED). While the child is being deleted, the error is
    /// [`TERMINATING`](crate::CallError::TERMINATING). In both cases a handler that fails runs again once the name is free.
    pub fn apply_owned(&self, child: &impl Serialize) -> Result<()> {
        self.child(child).apply()
    }

    /// Like [`Context::apply_owned`], and takes an existing object that nothing controls.
    pub fn adopt_owned(&self, child: &impl Serialize) -> Result<()> {
        self.child(child).adopt(true).apply()
    }

    /// A child to apply with options.
    pub fn child<'a, T: Serialize>(&'a self, child: &'a T) -> Child<'a, T> {
        Child::new(self, child)
    }

    /// Spares a child from this run's pruning, and leaves it as it is.
    pub fn keep_owned(&self, child: &impl Serialize) -> Result<()> {
        self.child(child).keep()
    }

    /// If this run succeeds, deletes the children that this handler applied earlier and not in this run.
    pub fn prune_owned(&self) -> Result<()> {
        checked(host::object::prune_owned())
    }

    /// Deletes those children at once, so that the handler can report a failure. Apply or keep all others first.
    pub fn prune_now(&self) -> Result<()> {
        checked(host::object::prune_now())
    }

    /// The children that this handler applied earlier, and has so far neither applied nor kept in this run.
    pub fn leftovers(&self) -> Result<Vec<Leftover>> {
        decode(&checked(host::object::leftovers())?)
    }

    /// Gives up a child without deleting it. The heir adopts it, with its UID, when it next applies that name.
    pub fn hand_over(&self, child: &ObjectRef, heir: &ObjectRef) -> Result<()> {
        checked(host::object::detach_owned(&serde_json::to_string(child)?, Some(&serde_json::to_string(heir)?)))
    }

    /// Makes a leftover stay when its owner is deleted, as [`Child::retain`] does for a child that is applied.
    pub fn retain_owned(&self, child: &ObjectRef) -> Result<()> {
        checked(host::object::detach_owned(&serde_json::to_string(child)?, None))
    }
}

/// For daemons. Each fails with [`STOPPING`](crate::CallError::STOPPING) once the daemon is asked to stop, so `?` ends it.
impl Context {
    /// Sleeps, and keeps the instance. For a long wait, return [`Next::At`](crate::Next::At) instead.
    pub fn sleep(&self, duration: Duration) -> Result<()> {
        checked(host::waits::sleep(Millis::from(duration).0))
    }

    /// Waits until the object, or an owned or mapped one, has changed since the daemon last looked.
    ///
    /// ```
    /// # use wopf::{prelude::*, testing::Test};
    /// # let test = Test::of(json!({"metadata": {"name": "a"}}));
    /// # let cx = &test.on_wait(json!({"metadata": {"name": "a"}, "spec": {"approved": true}})).cx();
    /// while cx.latest::<Object>()?["spec"]["approved"] != true {
    ///     cx.wait_for_change()?;
    /// }
    /// # Ok::<(), Error>(())
    /// ```
    pub fn wait_for_change(&self) -> Result<()> {
        checked(host::waits::wait_for_change(None)).map(drop)
    }

    /// Like [`Context::wait_for_change`]; false if the time ran out first.
    pub fn wait_for_change_within(&self, timeout: Duration) -> Result<bool> {
        checked(host::waits::wait_for_change(Some(Millis::from(timeout).0)))
    }
}

/// Cached reads, of the kinds in the handler's `reads(...)`. The handler runs again when an object that it has read
/// appears, changes or is deleted.
impl Context {
    /// The object of this name in the namespace of the handler's object, or `None` if there is none.
    pub fn get<K: Resource<DynamicType = ()> + DeserializeOwned>(&self, name: &str) -> Result<Option<K>> {
        self.cached().get(name)
    }

    /// Like [`Context::get`], and an absent object is the error [`NOT_FOUND`](crate::CallError::NOT_FOUND).
    pub fn require<K: Resource<DynamicType = ()> + DeserializeOwned>(&self, name: &str) -> Result<K> {
        self.cached().require(name)
    }

    /// Cached reads in another namespace, or of several objects at once.
    pub fn cached<K: Resource<DynamicType = ()> + DeserializeOwned>(&self) -> Cached<'_, K> {
        Cached::new(self, kind_of::<K>())
    }

    /// Cached reads of any kind, as JSON.
    pub fn cached_of(&self, kind: Kind) -> Cached<'_, Object> {
        Cached::new(self, kind)
    }

    /// Sends reads of different kinds or namespaces at once. The first error is returned.
    ///
    /// ```
    /// # use wopf::{k8s_openapi::api::core::v1::{ConfigMap, Secret}, prelude::*, testing::Test};
    /// # let test = Test::of(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}}));
    /// # let cx = &test.cx();
    /// let (settings, token) = cx.read_all((
    ///     cx.cached::<ConfigMap>().required("settings"),
    ///     cx.cached::<Secret>().namespace("vault").optional("token"),
    /// ))?;
    /// # assert_eq!((settings.name_any().as_str(), token), ("settings", None));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn read_all<L: Lookups>(&self, lookups: L) -> Result<L::Found> {
        lookups.read()
    }
}

/// The world outside.
impl Context {
    /// Objects of a kind, in the namespace of the handler's object unless told otherwise.
    pub fn api<K: Resource<DynamicType = ()> + DeserializeOwned>(&self) -> Api<'_, K> {
        Api::new(self, kind_of::<K>(), K::metadata_api())
    }

    /// Objects of any kind, as JSON.
    pub fn api_of(&self, kind: Kind) -> Api<'_, Object> {
        Api::new(self, kind, false)
    }

    /// Queues an Event, by default about the handler's object. It fails only if too many wait already.
    pub fn emit(&self, event: Event) -> Result<()> {
        checked(host::kubernetes::emit_event(&serde_json::to_string(&event)?))
    }

    /// An HTTP request, to a host that the deployer allows.
    pub fn http(&self, method: &str, url: &str) -> http::Request<'_> {
        http::Request::new(self, method, url)
    }

    /// Opens a TCP connection to a host and port that the deployer allows. The host is a name or an IP address.
    pub fn connect(&self, host: &str, port: u16) -> Result<net::Stream> {
        net::Stream::connect(host, port)
    }

    /// A Pod in which to run a command or read a log. It is in the namespace of the handler's object unless told otherwise.
    ///
    /// ```
    /// # use wopf::{prelude::*, testing::Test};
    /// # let test = Test::of(json!({"metadata": {"name": "a"}}));
    /// # let cx = &test.exec_reply(0, "PONG\n", "").cx();
    /// let output = cx.pod("cache-0").container("redis").exec(["redis-cli", "ping"]).run()?.ok()?;
    /// assert_eq!(output.text()?, "PONG\n");
    /// # Ok::<(), Error>(())
    /// ```
    pub fn pod(&self, name: &str) -> InPod<'_> {
        InPod::new(self, name)
    }

    /// A token of the plugin's ServiceAccount for an audience that the deployer lists, to show to a service outside the
    /// cluster. It is valid for at least ten minutes, and the host caches it.
    pub fn token(&self, audience: &str) -> Result<String> {
        checked(host::identity::token(audience))
    }

    /// Adds to the counter `wopf_plugin_<name>_total`.
    pub fn count(&self, name: &str, labels: &[(&str, &str)], by: f64) -> Result<()> {
        checked(host::context::measure(&serde_json::to_string(&Sample::new(MetricType::Counter, name, labels, by))?))
    }

    /// Sets the gauge `wopf_plugin_<name>`.
    pub fn gauge(&self, name: &str, labels: &[(&str, &str)], value: f64) -> Result<()> {
        checked(host::context::measure(&serde_json::to_string(&Sample::new(MetricType::Gauge, name, labels, value))?))
    }
}

/// What outlives the instance.
impl Context {
    /// Memory for this object, which goes with it and with the host's process.
    pub fn memo(&self) -> Memo<'_> {
        Memo::new(self, MemoScope::Object)
    }

    /// Memory for the whole plugin, which goes with the host's process.
    pub fn plugin_memo(&self) -> Memo<'_> {
        Memo::new(self, MemoScope::Plugin)
    }

    /// A little state on the object itself, which survives restarts.
    pub fn store(&self) -> Store<'_> {
        Store::new(self)
    }

    /// The entries of the index handler with this id.
    pub fn index<'a>(&'a self, id: &'a str) -> Index<'a> {
        Index::new(self, id)
    }

    /// Runs `work` unless it already succeeded for this change, and returns its result either way.
    ///
    /// For create, update and delete handlers. The result is stored on the object, so keep it small and not secret.
    /// A crash between the work and that write runs the work again.
    ///
    /// ```
    /// # use wopf::{prelude::*, testing::Test};
    /// fn provision(cx: &Context) -> Result<()> {
    ///     let id: String = cx.step("bucket", || cx.http("POST", "https://example.com/buckets").send()?.ok()?.json())?;
    ///     cx.patch_status(&json!({"bucket": id}))
    /// }
    /// # let test = Test::of(json!({"metadata": {"name": "a"}}));
    /// # test.http_reply(200, r#""b1""#);
    /// # provision(&test.cx()).and(provision(&test.cx())).unwrap();
    /// # assert_eq!((test.http_requests().len(), test.status()), (1, json!({"bucket": "b1"})));
    /// ```
    pub fn step<T: Serialize + DeserializeOwned>(&self, name: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if let Some(result) = checked(host::memory::step_get(name))? {
            return decode(&result);
        }
        let result = work()?;
        checked(host::memory::step_set(name, &serde_json::to_string(&result)?))?;
        Ok(result)
    }
}
