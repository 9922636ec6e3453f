//! Plugins of one identity that watch the same thing share one watch.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError, Weak},
};

use tokio::{
    sync::{mpsc, watch},
    task::AbortHandle,
};
use wopf_contract::Kind;
use wopf_decisions::{Seen, scheduler::TableId};

use crate::{Cluster, watch::Watch};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WatchKey {
    pub kind: Kind,
    /// `None` for all namespaces.
    pub namespace: Option<String>,
    /// Whether this watch takes the objects if the kind turns out to be cluster-scoped. Of a plugin's watches on
    /// one kind in several namespaces, one does.
    pub cluster_scoped: bool,
    pub whole: bool,
}

pub struct Subscriber {
    pub table: TableId,
    pub sender: mpsc::Sender<(TableId, Seen)>,
    /// True while it has enough to do, so that the next page of a list can wait.
    pub busy: Option<watch::Receiver<bool>>,
}

impl From<mpsc::Sender<(TableId, Seen)>> for Subscriber {
    fn from(sender: mpsc::Sender<(TableId, Seen)>) -> Self {
        Self { table: TableId::NONE, sender, busy: None }
    }
}

/// The watch ends when its last subscription is dropped.
pub struct Subscription {
    _shared: Arc<Shared>,
    _member: Arc<()>,
}

/// A subscriber, until its subscription is dropped. Its channel may serve other watches after that.
pub(crate) type Member = (Subscriber, Weak<()>);

struct Shared {
    /// Holds one entry for each plugin that joined since the watch last looked.
    joins: mpsc::UnboundedSender<Member>,
    task: AbortHandle,
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Who watches what.
type Topic = (Option<Arc<str>>, WatchKey);

#[derive(Default)]
pub(crate) struct Hub(Mutex<HashMap<Topic, Weak<Shared>>>);

impl Cluster {
    /// Sends a list and then every change. A full channel holds the watch back, so nothing piles up.
    pub fn watch(&self, key: WatchKey, subscriber: impl Into<Subscriber>) -> Subscription {
        let mut watches = self.hub.0.lock().unwrap_or_else(PoisonError::into_inner);
        watches.retain(|_, shared| shared.strong_count() > 0);
        let topic = (self.user.clone(), key.clone());
        let shared = watches.get(&topic).and_then(Weak::upgrade).unwrap_or_else(|| {
            let (joins, joined) = mpsc::unbounded_channel();
            let task = tokio::spawn(Watch::new(self.clone(), key).run(joined)).abort_handle();
            Arc::new(Shared { joins, task })
        });
        watches.insert(topic, Arc::downgrade(&shared));
        let member = Arc::new(());
        // The receiver lives as long as `shared` does.
        _ = shared.joins.send((subscriber.into(), Arc::downgrade(&member)));
        Subscription { _shared: shared, _member: member }
    }
}
