use std::marker::PhantomData;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use wopf_contract::{CallError, Event, Kind, PatchType, Propagation, Request, Verb};

use crate::{
    Context, Object, Result,
    host::{self, checked},
    input::decode,
};

/// Requests about one kind. Reads are live. The plugin must have declared each verb, in `uses(...)` or by watching
/// or owning the kind.
///
/// ```
/// # use wopf::{k8s_openapi::api::core::v1::Pod, prelude::*, testing::Test};
/// #[wopf::timer(interval = "1h", uses(Pod(list, delete)))]
/// fn sweep(cx: &Context) -> Result<()> {
///     let pods = cx.api::<Pod>().namespace("default");
///     for pod in pods.clone().labels("scratch").fields("status.phase=Failed").list() {
///         pods.delete(&pod?.name_any())?;
///     }
///     Ok(())
/// }
/// # let pod = |name: &str, phase: &str| json!({
/// #     "apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"scratch": ""}}, "status": {"phase": phase},
/// # });
/// # let test = Test::of_plugin();
/// # sweep(&test.given(pod("a", "Failed")).given(pod("b", "Running")).cx()).unwrap();
/// # assert_eq!(test.writes().iter().map(|write| write.request.name.as_deref()).collect::<Vec<_>>(), [Some("a")]);
/// ```
pub struct Api<'a, K> {
    request: Request,
    kind: PhantomData<(&'a Context, K)>,
}

impl<K> Clone for Api<'_, K> {
    fn clone(&self) -> Self {
        Self { request: self.request.clone(), kind: PhantomData }
    }
}

/// Options.
impl<'a, K> Api<'a, K> {
    pub(crate) fn new(cx: &'a Context, kind: Kind, metadata_only: bool) -> Self {
        let mut request = Request::new(Verb::Get, kind, cx.identity().and_then(|own| own.namespace.as_deref()), None);
        request.metadata_only = metadata_only;
        Self { request, kind: PhantomData }
    }

    fn with<T>(mut self, change: impl FnOnce(&mut Request)) -> Api<'a, T> {
        change(&mut self.request);
        Api { request: self.request, kind: PhantomData }
    }

    /// In this namespace.
    pub fn namespace(self, namespace: &str) -> Self {
        self.with(|request| request.namespace = Some(namespace.to_owned()))
    }

    /// Lists cover all namespaces.
    pub fn all_namespaces(self) -> Self {
        self.with(|request| request.namespace = None)
    }

    /// Lists hold only the objects that match this label selector.
    pub fn labels(self, selector: &str) -> Self {
        self.with(|request| request.label_selector = Some(selector.to_owned()))
    }

    /// Lists hold only the objects that match this field selector.
    pub fn fields(self, selector: &str) -> Self {
        self.with(|request| request.field_selector = Some(selector.to_owned()))
    }

    /// Lists are fetched this many objects at a time: 100 by default, and 500 at most. The host fetches fewer if they are
    /// large.
    pub fn page_size(self, objects: u32) -> Self {
        self.with(|request| request.limit = Some(objects))
    }

    /// Replies hold `apiVersion`, `kind` and `metadata` alone.
    pub fn metadata_only(self) -> Api<'a, Object> {
        self.with(|request| request.metadata_only = true)
    }

    /// Gets and lists keep `metadata.managedFields`, which says who wrote which field.
    pub fn with_managed_fields(self) -> Self {
        self.with(|request| request.managed_fields = true)
    }

    /// Why a delete is made. The host logs each deletion and emits an Event about it, with this reason and message.
    pub fn because(self, reason: &str, message: impl Into<String>) -> Self {
        self.with(|request| request.because = Some(Box::new(Event::normal(reason, message))))
    }

    /// Requests go to a subresource such as `status`, `scale` or `eviction`.
    pub fn subresource(self, name: &str) -> Api<'a, Object> {
        self.with(|request| request.subresource = Some(name.to_owned()))
    }

    /// Writes are made as this field manager, in place of `wopf/<plugin>/<handler>`.
    pub fn field_manager(self, name: &str) -> Self {
        self.with(|request| request.field_manager = Some(name.to_owned()))
    }

    /// Applies take fields from other managers.
    pub fn force(self) -> Self {
        self.with(|request| request.force = true)
    }

    /// Writes are checked and not stored.
    pub fn dry_run(self) -> Self {
        self.with(|request| request.dry_run = true)
    }

    /// A delete fails unless the object has this UID.
    pub fn if_uid(self, uid: &str) -> Self {
        self.with(|request| request.if_uid = Some(uid.to_owned()))
    }

    /// A delete fails unless the object has this resourceVersion. Other writes name it in their body.
    pub fn if_version(self, version: &str) -> Self {
        self.with(|request| request.if_version = Some(version.to_owned()))
    }

    /// What a delete does to children; they go in the background by default.
    pub fn propagation(self, propagation: Propagation) -> Self {
        self.with(|request| request.propagation = Some(propagation))
    }

    /// How long a deleted object has to end.
    pub fn grace_period_seconds(self, seconds: u32) -> Self {
        self.with(|request| request.grace_period_seconds = Some(seconds))
    }
}

/// Requests.
impl<'a, K: DeserializeOwned> Api<'a, K> {
    /// `None` if there is no such object.
    pub fn get(&self, name: &str) -> Result<Option<K>> {
        found(self.send(Verb::Get, Some(name), None))?.as_deref().map(decode).transpose()
    }

    /// Every object, fetched a page at a time as the iterator is read.
    pub fn list(&self) -> List<'a, K> {
        let first = self.clone().with(|request| request.limit = request.limit.or(Some(100)));
        List { next: Some(first), items: Vec::new().into_iter() }
    }

    /// Creates an object, in its own namespace if it names one.
    pub fn create(&self, object: &impl Serialize) -> Result<K> {
        self.send_object(Verb::Create, PatchType::Merge, object)
    }

    /// Replaces an object. If it names a resourceVersion, that must still be the current one.
    pub fn replace(&self, object: &impl Serialize) -> Result<K> {
        self.send_object(Verb::Update, PatchType::Merge, object)
    }

    /// Creates or updates an object by server-side apply.
    pub fn apply(&self, object: &impl Serialize) -> Result<K> {
        self.send_object(Verb::Patch, PatchType::Apply, object)
    }

    /// Applies a JSON merge patch.
    pub fn merge_patch(&self, name: &str, patch: &impl Serialize) -> Result<K> {
        self.patch(PatchType::Merge, name, patch)
    }

    /// Applies a JSON Patch: a list of operations.
    pub fn json_patch(&self, name: &str, patch: &impl Serialize) -> Result<K> {
        self.patch(PatchType::Json, name, patch)
    }

    /// Applies a strategic merge patch, which only built-in kinds accept.
    pub fn strategic_patch(&self, name: &str, patch: &impl Serialize) -> Result<K> {
        self.patch(PatchType::Strategic, name, patch)
    }

    /// False if there was no such object.
    pub fn delete(&self, name: &str) -> Result<bool> {
        Ok(found(self.send(Verb::Delete, Some(name), None))?.is_some())
    }

    fn patch(&self, r#type: PatchType, name: &str, patch: &impl Serialize) -> Result<K> {
        let api: Self = self.clone().with(|request| request.patch_type = r#type);
        decode(&api.send(Verb::Patch, Some(name), Some(&serde_json::to_string(patch)?))?)
    }

    fn send_object(&self, verb: Verb, r#type: PatchType, object: &impl Serialize) -> Result<K> {
        let object = Object(serde_json::to_value(object)?);
        let api: Self = self.clone().with(|request| {
            request.patch_type = r#type;
            request.namespace = object.namespace().map(str::to_owned).or(request.namespace.take());
        });
        let name = (verb != Verb::Create || self.request.subresource.is_some()).then(|| object.name());
        decode(&api.send(verb, name, Some(&object.to_string()))?)
    }

    fn send(&self, verb: Verb, name: Option<&str>, body: Option<&str>) -> Result<String> {
        let mut request = self.request.clone();
        (request.verb, request.name) = (verb, name.map(str::to_owned));
        checked(host::kubernetes::request(&serde_json::to_string(&request)?, body))
    }
}

fn found(reply: Result<String>) -> Result<Option<String>> {
    match reply {
        Err(error) if error.is(CallError::NOT_FOUND) => Ok(None),
        reply => reply.map(Some),
    }
}

/// The objects of a list. One that cannot be decoded is an error of its own, and the list goes on.
pub struct List<'a, K> {
    next: Option<Api<'a, K>>,
    items: std::vec::IntoIter<Box<serde_json::value::RawValue>>,
}

impl<K: DeserializeOwned> Iterator for List<'_, K> {
    type Item = Result<K>;

    fn next(&mut self) -> Option<Result<K>> {
        #[derive(Deserialize)]
        struct Page {
            metadata: Value,
            items: Vec<Box<serde_json::value::RawValue>>,
        }
        loop {
            if let Some(item) = self.items.next() {
                return Some(decode(item.get()));
            }
            let api = self.next.take()?;
            let page: Page = match api.send(Verb::List, None, None).and_then(|page| decode(&page)) {
                Ok(page) => page,
                Err(error) => return Some(Err(error)),
            };
            let token = page.metadata["continue"].as_str().filter(|token| !token.is_empty());
            self.next = token.map(|token| api.with(|request| request.r#continue = Some(token.to_owned())));
            self.items = page.items.into_iter();
        }
    }
}
