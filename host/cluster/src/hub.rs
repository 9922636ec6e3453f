//! Plugins of one identity that watch the same thing share one watch, if they start together.
//!
//! A new subscriber needs a list, and a list would go to all who share the watch. So a plugin that comes after the
//! first page gets a watch of its own, and disturbs nobody.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use tokio::{sync::mpsc, task::AbortHandle};
use wopf_object::{guard_is_off, lock};

use crate::{
    api::Api,
    watch::{Member, Subscriber, WatchKey, Watcher},
};

/// Keeps a subscriber on its watch. The watch ends when its last subscription is dropped.
pub struct Subscription {
    _watch: Arc<SharedWatch>,
    _membership: Arc<()>,
}

struct SharedWatch {
    /// Holds one entry for each plugin that joined since the watcher last looked.
    joins: mpsc::UnboundedSender<Member>,
    task: AbortHandle,
    has_listed: Arc<AtomicBool>,
}

impl Drop for SharedWatch {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Who watches what. A plugin never gets objects through another identity's rights.
#[derive(PartialEq, Eq, Hash)]
struct Topic {
    user: Option<Arc<str>>,
    key: WatchKey,
}

#[derive(Default)]
pub(crate) struct Hub(Mutex<HashMap<Topic, Weak<SharedWatch>>>);

impl Hub {
    pub fn subscribe(&self, api: &Api, key: WatchKey, subscriber: Subscriber) -> Subscription {
        let user = api.client().transport().user().filter(|_| !guard_is_off("38"));
        let topic = Topic { user, key: key.clone() };
        let mut watches = lock(&self.0);
        watches.retain(|_, watch| watch.strong_count() > 0);
        let joinable = watches.get(&topic).and_then(Weak::upgrade).filter(|watch| !watch.has_listed.load(Relaxed));
        let watch = joinable.unwrap_or_else(|| {
            let (joins, joined) = mpsc::unbounded_channel();
            let has_listed = Arc::new(AtomicBool::new(false));
            let task = tokio::spawn(Watcher::new(api.clone(), key, has_listed.clone()).run(joined)).abort_handle();
            Arc::new(SharedWatch { joins, task, has_listed })
        });
        watches.insert(topic, Arc::downgrade(&watch));
        let membership = Arc::new(());
        // The receiver lives as long as `watch` does.
        _ = watch.joins.send(Member { subscriber, membership: Arc::downgrade(&membership) });
        Subscription { _watch: watch, _membership: membership }
    }
}
