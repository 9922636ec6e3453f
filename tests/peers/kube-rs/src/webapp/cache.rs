//! A reflector's store that also shows the operator's own writes.
//!
//! With a plain store, the event of one new child starts a reconcile that does not see the others yet, and applies
//! them again.

use std::{
    borrow::Cow,
    fmt::Debug,
    sync::{Arc, Mutex},
};

use futures_util::{StreamExt, TryStreamExt, stream::BoxStream};
use k8s_openapi::NamespaceResourceScope;
use kube::{
    Api, Resource,
    runtime::{
        WatchStreamExt,
        reflector::{self, ObjectRef, Store},
        watcher::{self, Event},
    },
};
use serde::de::DeserializeOwned;

use crate::partial;

/// A type in which a kind is parsed and cached.
pub trait Cached:
    Resource<DynamicType = (), Scope = NamespaceResourceScope> + DeserializeOwned + Clone + Debug + Send + Sync + 'static
{
    /// The fields that the operator reads.
    type View: Clone;

    fn view(&self) -> Cow<'_, Self::View>;
}

/// The cached type of each kind.
pub trait Kinds: 'static {
    type WebApp: Cached<View = partial::WebApp>;
    type ConfigMap: Cached<View = partial::ConfigMap>;
    type Service: Cached<View = partial::Service>;
    type Deployment: Cached<View = partial::Deployment>;
}

pub struct Cache<K: Cached> {
    pub store: Store<K>,
    ahead: Arc<Mutex<Ahead<K>>>,
}

/// The replies to writes that the watch has not delivered yet, oldest first.
struct Ahead<K> {
    replies: Vec<Arc<K>>,
    /// The resourceVersion of the watch's last event.
    watched: u64,
}

fn version(object: &impl Resource) -> u64 {
    object.meta().resource_version.as_deref().and_then(|version| version.parse().ok()).unwrap_or(0)
}

impl<K: Cached> Cache<K> {
    /// The cache is filled as the stream is polled.
    pub fn watch(api: Api<K>, config: watcher::Config) -> (Self, BoxStream<'static, watcher::Result<Event<K>>>) {
        let (store, writer) = reflector::store();
        let ahead = Arc::new(Mutex::new(Ahead::<K> { replies: Vec::new(), watched: 0 }));
        let cache = Self { store, ahead: ahead.clone() };
        let events = watcher::watcher(api, config).default_backoff().reflect(writer).inspect_ok(move |event| {
            let mut ahead = ahead.lock().unwrap();
            match event {
                Event::Apply(object) | Event::Delete(object) => {
                    let watched = version(object);
                    ahead.watched = watched;
                    ahead.replies.retain(|reply| version(&**reply) > watched);
                }
                Event::InitDone => ahead.replies.clear(),
                Event::Init | Event::InitApply(_) => {}
            }
        });
        (cache, events.boxed())
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<Arc<K>> {
        let is_it = |reply: &&Arc<K>| {
            reply.meta().name.as_deref() == Some(name) && reply.meta().namespace.as_deref() == Some(namespace)
        };
        let written = self.ahead.lock().unwrap().replies.iter().rfind(is_it).cloned();
        written.or_else(|| self.store.get(&ObjectRef::new(name).within(namespace)))
    }

    /// Takes in the reply to a write.
    pub fn wrote(&self, reply: K) -> Arc<K> {
        let reply = Arc::new(reply);
        let mut ahead = self.ahead.lock().unwrap();
        if version(&*reply) > ahead.watched {
            ahead.replies.push(reply.clone());
        }
        reply
    }
}
