//! The state machine of one watch.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use tokio::sync::mpsc;
use wopf_contract::CallError;
use wopf_object::{Version, WatchEvent, backoff, guard_is_off};

use super::{
    listing::Listing,
    source::{RENEWAL_SECONDS, SILENCE, Source, WatchKey, needs_relist},
    subscribers::{Member, Subscribers},
};
use crate::api::Api;

const FIRST_BACKOFF_MILLIS: u64 = 250;
const MAX_BACKOFF_MILLIS: u64 = 15_000;
/// In place of that while the CRD is missing.
const MAX_WAIT_FOR_KIND_MILLIS: u64 = 3_000;
/// A watch that the server ends sooner than this counts as a failure, so that it cannot become a busy loop.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);
/// An unchanged error is logged again this often.
const REMINDER: Duration = Duration::from_secs(60);

/// What the watcher does next. [`Watcher::step`] leads from each state to the next.
enum WatchState {
    /// Begin a list: at the start, for a new subscriber, or because the version is too old to resume from.
    NeedsList,
    /// Read the next page.
    Listing(Box<Listing>),
    /// Follow the changes after this version.
    Watching { from: String },
    /// The last watch broke off, so the server may be another, or restored from a backup. Check the version first.
    Interrupted { from: String },
    /// The kind is cluster-scoped, and another watch of the same plugin takes its objects.
    NotNeeded,
}

/// The result of one step.
enum Step {
    Next(WatchState),
    /// Back off, and then go on.
    EndedAtOnce(WatchState),
    /// Tell the subscribers, back off, and then go on. Some errors lead to a list instead.
    Failed(CallError, WatchState),
}

pub(crate) struct Watcher {
    source: Source,
    subscribers: Subscribers,
    /// A list has begun, so subscribers may hold objects of this kind.
    may_have_objects: bool,
    /// Set once a page of a list has been passed on.
    has_listed: Arc<AtomicBool>,
    failures_in_a_row: u32,
    /// The error that was logged last, and when.
    logged: Option<(String, Instant)>,
}

impl Watcher {
    pub fn new(api: Api, key: WatchKey, has_listed: Arc<AtomicBool>) -> Self {
        Self {
            source: Source { api, key },
            subscribers: Subscribers::default(),
            may_have_objects: false,
            has_listed,
            failures_in_a_row: 0,
            logged: None,
        }
    }

    /// Starts over with a list for each new subscriber. The hub sends none once the first page has been passed on.
    pub async fn run(mut self, mut joined: mpsc::UnboundedReceiver<Member>) {
        let mut newcomer = joined.recv().await;
        while let Some(member) = newcomer {
            self.subscribers.add(member);
            newcomer = tokio::select! {
                biased;
                newcomer = joined.recv() => newcomer,
                never = self.keep_up() => match never {},
            };
        }
    }

    async fn keep_up(&mut self) -> Infallible {
        let mut state = WatchState::NeedsList;
        loop {
            let began = Instant::now();
            state = match self.step(state).await {
                Step::Next(next) => next,
                Step::EndedAtOnce(next) => {
                    self.back_off(began, MAX_BACKOFF_MILLIS).await;
                    next
                }
                Step::Failed(error, next) => self.recover(&error, next, began).await,
            };
        }
    }

    async fn step(&mut self, state: WatchState) -> Step {
        let or_relist = |error| Step::Failed(error, WatchState::NeedsList);
        match state {
            WatchState::NeedsList => self.begin_list().await.map_or_else(or_relist, Step::Next),
            WatchState::Listing(listing) => self.continue_list(listing).await.map_or_else(or_relist, Step::Next),
            WatchState::Watching { from } => self.watch(from).await,
            WatchState::Interrupted { from } => match self.source.check_version(&from).await {
                Err(error) if !guard_is_off("3") => Step::Failed(error, WatchState::Interrupted { from }),
                _ => Step::Next(WatchState::Watching { from }),
            },
            WatchState::NotNeeded => {
                tokio::time::sleep(SILENCE).await;
                self.subscribers.send(WatchEvent::Alive).await;
                Step::Next(WatchState::NotNeeded)
            }
        }
    }

    async fn begin_list(&mut self) -> Result<WatchState, CallError> {
        let resource = self.source.api.discovery().resolve(&self.source.key.kind).await?;
        resource.check_watchable()?;
        self.subscribers.send(WatchEvent::ListBegan).await;
        if !resource.namespaced && !self.source.key.cluster_scoped {
            self.subscribers.send(WatchEvent::ListEnded).await;
            return Ok(WatchState::NotNeeded);
        }
        self.may_have_objects = true;
        Ok(WatchState::Listing(Box::new(Listing::new(&self.source))))
    }

    async fn continue_list(&mut self, mut listing: Box<Listing>) -> Result<WatchState, CallError> {
        let end = listing.read_page(&self.source, &mut self.subscribers).await?;
        self.has_listed.store(true, Relaxed);
        match end {
            Some(from) => {
                self.subscribers.send(WatchEvent::ListedAt(Version::of(&from))).await;
                self.subscribers.send(WatchEvent::ListEnded).await;
                Ok(WatchState::Watching { from })
            }
            None => {
                listing.pause(&self.source, &mut self.subscribers).await;
                Ok(WatchState::Listing(listing))
            }
        }
    }

    async fn watch(&mut self, mut from: String) -> Step {
        let began = Instant::now();
        if let Err(error) = self.pass_events_on(&mut from).await {
            return Step::Failed(error, WatchState::Interrupted { from });
        }
        // The server also ends a watch when the kind's CRD changes.
        self.source.api.discovery().forget(&self.source.key.kind);
        let lasted = began.elapsed();
        if lasted < SHORTEST_WATCH {
            return Step::EndedAtOnce(WatchState::Interrupted { from });
        }
        self.failures_in_a_row = 0;
        let ended_as_asked = lasted.as_secs() + 1 >= *RENEWAL_SECONDS.start();
        Step::Next(if ended_as_asked { WatchState::Watching { from } } else { WatchState::Interrupted { from } })
    }

    /// Returns when the server ends the watch.
    async fn pass_events_on(&mut self, position: &mut String) -> Result<(), CallError> {
        let mut stream = self.source.open(position).await?;
        if self.logged.take().is_some() {
            let WatchKey { kind, namespace, .. } = &self.source.key;
            tracing::info!(%kind, namespace = namespace.as_deref(), "watching");
        }
        self.subscribers.send(WatchEvent::Alive).await;
        while let Some(event) = self.source.next_event(&mut stream, position).await? {
            self.subscribers.send(event).await;
        }
        Ok(())
    }

    /// Deals with a failed step, and returns the state to go on from.
    async fn recover(&mut self, error: &CallError, next: WatchState, began: Instant) -> WatchState {
        let (next, max_backoff) = if needs_relist(error) {
            tracing::debug!(kind = %self.source.key.kind, "listing again: {error}");
            (WatchState::NeedsList, MAX_BACKOFF_MILLIS)
        } else if error.is(CallError::UNKNOWN_KIND) {
            self.handle_missing_kind().await;
            self.report(error).await;
            (WatchState::NeedsList, MAX_WAIT_FOR_KIND_MILLIS)
        } else {
            self.report(error).await;
            (next, MAX_BACKOFF_MILLIS)
        };
        self.back_off(began, max_backoff).await;
        next
    }

    /// A kind that is no longer served in any version has no objects. Any other error proves nothing about them.
    async fn handle_missing_kind(&mut self) {
        let (discovery, kind) = (self.source.api.discovery(), &self.source.key.kind);
        discovery.forget(kind);
        if self.may_have_objects && (discovery.is_gone(kind).await || guard_is_off("9")) {
            self.may_have_objects = false;
            self.subscribers.send(WatchEvent::ListBegan).await;
            self.subscribers.send(WatchEvent::ListEnded).await;
        }
    }

    async fn report(&mut self, error: &CallError) {
        if self.logged.as_ref().is_none_or(|(message, at)| *message != error.message || at.elapsed() > REMINDER) {
            let WatchKey { kind, namespace, .. } = &self.source.key;
            tracing::warn!(%kind, namespace = namespace.as_deref(), "cannot watch, retrying: {error}");
            self.logged = Some((error.message.clone(), Instant::now()));
        }
        self.subscribers.send(WatchEvent::Unavailable(error.message.as_str().into())).await;
        if guard_is_off("8") {
            std::future::pending::<()>().await;
        }
    }

    /// A step that ran for long before it failed starts the backoff from the beginning.
    async fn back_off(&mut self, began: Instant, max_millis: u64) {
        let earlier_failures = if began.elapsed() > SILENCE / 2 { 0 } else { self.failures_in_a_row };
        self.failures_in_a_row = earlier_failures.saturating_add(1);
        let delay = backoff::delay(FIRST_BACKOFF_MILLIS, max_millis, self.failures_in_a_row, &mut fastrand::Rng::new());
        tokio::time::sleep(Duration::from_millis(delay)).await;
    }
}
