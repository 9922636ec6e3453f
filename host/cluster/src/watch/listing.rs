//! A list, at the pace of its reader.
//!
//! A backlog that is listed faster than it is worked off only fills the body budget, and what does not fit is read
//! twice. So the next page waits until the subscriber has room. The watch is followed meanwhile, so that no change waits.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::time::{Instant, timeout_at};
use wopf_contract::{CallError, Request, Verb};
use wopf_decisions::{Seen, Uid};

use super::{SILENCE, Watch};
use crate::list::Stream;

/// A subscriber that needs longer for a page gets the rest at once.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// The server keeps a list's pages for five minutes.
const ALL_PAUSES: Duration = Duration::from_secs(120);
const MAX_OVERTAKEN: usize = 100_000;

struct Pauses {
    until: Instant,
    events: Option<Stream>,
    /// The objects of which the watch has brought later news than the list has, and whether they are newer than it.
    overtaken: BTreeMap<Uid, bool>,
}

impl Watch {
    pub(super) async fn list(&mut self) -> Result<(), CallError> {
        let resource = self.cluster.resolve(&self.key.kind).await?;
        self.send(Seen::ListBegan).await;
        if !resource.namespaced && !self.key.cluster_scoped {
            self.send(Seen::ListEnded).await;
            loop {
                tokio::time::sleep(SILENCE).await;
                self.send(Seen::Alive).await;
            }
        }
        self.pages().await.inspect_err(|_| self.version = None)?;
        self.send(Seen::ListEnded).await;
        self.interrupted = false;
        Ok(())
    }

    async fn pages(&mut self) -> Result<(), CallError> {
        let cluster = self.cluster.clone();
        let mut pauses = Pauses { until: Instant::now() + ALL_PAUSES, events: None, overtaken: BTreeMap::new() };
        let mut request = Request::new(Verb::List, self.key.kind.clone(), self.key.namespace.as_deref(), None);
        request.metadata_only = !self.key.whole;
        loop {
            let mut page = cluster.page(&request).await?;
            self.delivered = true;
            while let Some(object) = page.next().await? {
                if !pauses.overtaken.contains_key(&object.uid()) {
                    self.send(Seen::Listed(Arc::new(object))).await;
                }
            }
            let end = page.end()?;
            self.version.get_or_insert(end.resource_version);
            if end.r#continue.is_empty() {
                return Ok(());
            }
            request.r#continue = Some(end.r#continue);
            self.pause(&mut pauses).await;
        }
    }

    async fn pause(&mut self, pauses: &mut Pauses) {
        // One plugin's backlog must not hold up another's.
        let [(only, _)] = &self.subscribers[..] else { return };
        let Some(mut busy) = only.busy.clone() else { return };
        let end = pauses.until.min(Instant::now() + LONGEST_PAUSE);
        while *busy.borrow() && Instant::now() < pauses.until {
            let next = async {
                tokio::select! {
                    event = self.next_event(&mut pauses.events) => Some(event),
                    _ = busy.wait_for(|busy| !busy) => None,
                }
            };
            let event = match timeout_at(end, next).await {
                Ok(None) => return,
                Ok(Some(event)) => event.filter(|_| Instant::now() < end && pauses.overtaken.len() < MAX_OVERTAKEN),
                Err(_) => None,
            };
            // Whatever is wrong with the watch shows again after the list.
            let Some(seen) = event.and_then(|event| self.decode(&event).ok()) else {
                (pauses.until, pauses.events) = (Instant::now(), None);
                return;
            };
            let added = matches!(seen, Seen::Added(_));
            let is_new = seen.object().is_some_and(|object| *pauses.overtaken.entry(object.uid()).or_insert(added));
            // It may match only now, and must not count as one that was there before the plugin.
            match seen {
                Seen::Changed(object) if is_new => self.send(Seen::Added(object)).await,
                seen => self.send(seen).await,
            }
        }
    }

    async fn next_event(&self, events: &mut Option<Stream>) -> Option<String> {
        // The server ends a watch each minute.
        for _ in 0..2 {
            if events.is_none() {
                *events = Some(self.open(self.version.as_deref()?).await.ok()?);
            }
            if let Some(event) = events.as_mut()?.next(&self.cluster, SILENCE).await.ok()? {
                return Some(event);
            }
            *events = None;
        }
        None
    }
}
