//! Plugins of one identity that watch the same thing share one watch.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak},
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
        let watch = watches.get(&topic).and_then(Weak::upgrade).unwrap_or_else(|| {
            let (joins, joined) = mpsc::unbounded_channel();
            let task = tokio::spawn(Watcher::new(api.clone(), key).run(joined)).abort_handle();
            Arc::new(SharedWatch { joins, task })
        });
        watches.insert(topic, Arc::downgrade(&watch));
        let membership = Arc::new(());
        // The receiver lives as long as `watch` does.
        _ = watch.joins.send(Member { subscriber, membership: Arc::downgrade(&membership) });
        Subscription { _watch: watch, _membership: membership }
    }
}
