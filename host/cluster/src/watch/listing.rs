//! A list, at the pace of its reader.
//!
//! A backlog that is listed faster than it is worked off only fills the body budget, and what does not fit is read
//! twice. So the next page waits until the subscriber has room. The watch is followed meanwhile, so that no change waits.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::{
    sync::watch,
    time::{Instant, timeout, timeout_at},
};
use wopf_contract::{CallError, Request};
use wopf_object::{Uid, WatchEvent};

use super::{
    source::Source,
    subscribers::{Pace, Subscribers},
};
use crate::list::Stream;

/// A subscriber that needs longer for a page gets the rest at once.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// The server keeps a list's pages for five minutes.
const ALL_PAUSES: Duration = Duration::from_secs(120);
/// Between two pages, changes are passed on until none has come for `QUIET`, and for at most this long.
const TURN_OF_CHANGES: Duration = Duration::from_millis(100);
const QUIET: Duration = Duration::from_millis(2);
const MAX_OVERTAKEN: usize = 100_000;

/// A list of which some pages are still to be read.
pub(super) struct Listing {
    /// For the next page, with its `continue` token.
    request: Request,
    /// Where the watch goes on: the version of the first page, or of the last event that a pause has passed on.
    position: Option<String>,
    /// After this time the list pauses no more.
    pauses_end: Instant,
    /// The watch that is followed during pauses.
    events: Option<Stream>,
    /// The objects of which that watch has brought later news than the list has.
    overtaken: BTreeMap<Uid, Age>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Age {
    OlderThanList,
    NewerThanList,
}

impl Listing {
    pub fn new(source: &Source) -> Self {
        Self {
            request: source.list_request(),
            position: None,
            pauses_end: Instant::now() + ALL_PAUSES,
            events: None,
            overtaken: BTreeMap::new(),
        }
    }

    /// Passes one page on. After the last page, returns the version to watch from.
    pub async fn read_page(
        &mut self,
        source: &Source,
        subscribers: &mut Subscribers,
    ) -> Result<Option<String>, CallError> {
        let mut page = source.api.page(&self.request).await?;
        while let Some(object) = page.next().await? {
            if !self.overtaken.contains_key(&object.uid()) {
                subscribers.send(WatchEvent::Listed(Arc::new(object))).await;
            }
        }
        let end = page.end()?;
        self.position.get_or_insert(end.resource_version);
        if end.r#continue.is_empty() {
            return Ok(self.position.take());
        }
        self.request.r#continue = Some(end.r#continue);
        Ok(None)
    }

    /// Returns when it is time for the next page, and passes on the changes that come meanwhile.
    pub async fn pause(&mut self, source: &Source, subscribers: &mut Subscribers) {
        match subscribers.pace() {
            Pace::AtOnce => {}
            Pace::WhileNotBusy(busy) => self.await_room(busy, source, subscribers).await,
            Pace::ChangesFirst => self.pass_changes_on(source, subscribers).await,
        }
    }

    /// Whatever is wrong with the watch shows again after the list.
    async fn pass_changes_on(&mut self, source: &Source, subscribers: &mut Subscribers) {
        if let (None, Some(position)) = (&self.events, &self.position) {
            self.events = source.open(position).await.ok();
        }
        let end = Instant::now() + TURN_OF_CHANGES;
        while self.overtaken.len() < MAX_OVERTAKEN
            && Instant::now() < end
            && let Ok(Some(event)) = timeout(QUIET, self.next_event(source)).await
        {
            subscribers.send(self.overtake(event)).await;
        }
    }

    async fn await_room(&mut self, mut busy: watch::Receiver<bool>, source: &Source, subscribers: &mut Subscribers) {
        let end = self.pauses_end.min(Instant::now() + LONGEST_PAUSE);
        while *busy.borrow() && Instant::now() < self.pauses_end {
            let may_go_on = Instant::now() < end && self.overtaken.len() < MAX_OVERTAKEN;
            let event = tokio::select! {
                event = timeout_at(end, self.next_event(source)), if may_go_on => event.ok().flatten(),
                () = async {}, if !may_go_on => None,
                _ = busy.wait_for(|busy| !busy) => return,
            };
            let Some(event) = event else {
                // The rest is listed at once. Whatever is wrong with the watch shows again after the list.
                self.pauses_end = Instant::now();
                self.events = None;
                return;
            };
            subscribers.send(self.overtake(event)).await;
        }
    }

    /// `None` if the watch fails.
    async fn next_event(&mut self, source: &Source) -> Option<WatchEvent> {
        let position = self.position.as_mut()?;
        // The server ends a watch each minute, so the second try opens a new one.
        for _ in 0..2 {
            if self.events.is_none() {
                self.events = Some(source.open(position).await.ok()?);
            }
            if let Some(event) = source.next_event(self.events.as_mut()?, position).await.ok()? {
                return Some(event);
            }
            self.events = None;
        }
        None
    }

    /// Notes that the list's item for this object is out of date, and returns the event to pass on.
    fn overtake(&mut self, event: WatchEvent) -> WatchEvent {
        let Some(object) = event.object() else { return event };
        let age = if matches!(event, WatchEvent::Added(_)) { Age::NewerThanList } else { Age::OlderThanList };
        let age = *self.overtaken.entry(object.uid()).or_insert(age);
        match event {
            // It may match a filter only now, and must not count as one that was there before the plugin.
            WatchEvent::Changed(object) if age == Age::NewerThanList => WatchEvent::Added(object),
            event => event,
        }
    }
}
