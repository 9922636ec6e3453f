//! One kind's list and watch, kept up for ever.

mod listing;

use std::{
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::mpsc;
use wopf_contract::{CallError, Request, Verb};
use wopf_decisions::{Object, Seen, Splitter, Version, backoff};

use crate::{
    Cluster, WatchKey,
    client::{Wire, refusal, unreadable},
    hub::Member,
    list::Stream,
    request::{METADATA, collection_path, query},
};

/// The server is asked to end each watch after about this long, because an open watch goes on delivering when its
/// access is revoked. One that is silent past that end is dead.
const RENEWAL_SECONDS: std::ops::RangeInclusive<u64> = 50..=60;
const SILENCE: Duration = Duration::from_secs(65);
const BACKOFF_MILLIS: (u64, u64) = (250, 15_000);
/// While the CRD is missing.
const MAX_WAIT_FOR_KIND_MILLIS: u64 = 3_000;
/// An unchanged error is logged again this often.
const REMINDER: Duration = Duration::from_secs(60);

pub(crate) const TOO_LARGE: &str = "ResourceVersionTooLarge";
const EXPIRED: &str = "Expired";

pub(crate) struct Watch {
    cluster: Cluster,
    key: WatchKey,
    subscribers: Vec<Member>,
    /// Where to resume. `None` calls for a list.
    version: Option<String>,
    /// The last watch broke off, so the server may be another, or restored from a backup.
    interrupted: bool,
    /// Subscribers may hold objects of this kind.
    delivered: bool,
    failures: u32,
    logged: Option<(String, Instant)>,
}

#[derive(Deserialize)]
struct Event<'a> {
    r#type: &'a str,
    object: &'a RawValue,
}

impl Watch {
    pub fn new(cluster: Cluster, key: WatchKey) -> Self {
        Self {
            cluster,
            key,
            subscribers: Vec::new(),
            version: None,
            interrupted: false,
            delivered: false,
            failures: 0,
            logged: None,
        }
    }

    /// A newcomer needs a list. The others get it too, which changes nothing for them.
    pub async fn run(mut self, mut joined: mpsc::UnboundedReceiver<Member>) {
        let mut newcomer = joined.recv().await;
        while let Some(subscriber) = newcomer {
            self.forget_leavers();
            self.subscribers.push(subscriber);
            self.version = None;
            newcomer = tokio::select! {
                biased;
                newcomer = joined.recv() => newcomer,
                never = self.keep_up() => match never {},
            };
        }
    }

    async fn keep_up(&mut self) -> Infallible {
        loop {
            let began = Instant::now();
            let result = match self.version.clone() {
                Some(version) => self.follow(&version).await,
                None => self.list().await.map(|()| Ended::List),
            };
            let mut longest = BACKOFF_MILLIS.1;
            match result {
                // A watch that the server ends at once, again and again, must not become a busy loop.
                Ok(Ended::Watch) if began.elapsed() < Duration::from_secs(1) => {
                    self.cluster.discovery.forget(&self.key.kind)
                }
                Ok(ended) => {
                    if matches!(ended, Ended::Watch) {
                        self.failures = 0;
                        self.cluster.discovery.forget(&self.key.kind);
                    }
                    continue;
                }
                Err(error) if [EXPIRED, "Gone", TOO_LARGE].contains(&error.reason.as_str()) => {
                    tracing::debug!(kind = %self.key.kind, "listing again: {error}");
                    self.version = None;
                }
                Err(error) => {
                    if error.is(CallError::UNKNOWN_KIND) {
                        self.cluster.discovery.forget(&self.key.kind);
                        (self.version, longest) = (None, MAX_WAIT_FOR_KIND_MILLIS);
                    }
                    self.report(&error).await;
                }
            }
            self.failures = if began.elapsed() > SILENCE / 2 { 1 } else { self.failures.saturating_add(1) };
            let delay = backoff::delay(BACKOFF_MILLIS.0, longest, self.failures, &mut fastrand::Rng::new());
            tokio::time::sleep(Duration::from_millis(delay)).await;
        }
    }

    async fn report(&mut self, error: &CallError) {
        // A kind that is no longer served in any version has no objects. Any other error proves nothing about them.
        if error.is(CallError::UNKNOWN_KIND) && self.delivered && self.cluster.is_gone(&self.key.kind).await {
            self.delivered = false;
            self.send(Seen::ListBegan).await;
            self.send(Seen::ListEnded).await;
        }
        if self.logged.as_ref().is_none_or(|(message, at)| *message != error.message || at.elapsed() > REMINDER) {
            let namespace = self.key.namespace.as_deref();
            tracing::warn!(kind = %self.key.kind, namespace, "cannot watch, retrying: {error}");
            self.logged = Some((error.message.clone(), Instant::now()));
        }
        self.send(Seen::Unavailable(error.message.as_str().into())).await;
    }

    fn forget_leavers(&mut self) {
        self.subscribers.retain(|(_, subscription)| subscription.strong_count() > 0);
    }

    async fn send(&mut self, seen: Seen) {
        self.forget_leavers();
        for (subscriber, _) in &self.subscribers {
            _ = subscriber.sender.send((subscriber.table, seen.clone())).await;
        }
    }

    async fn follow(&mut self, from: &str) -> Result<Ended, CallError> {
        if std::mem::replace(&mut self.interrupted, true) {
            self.check_version(from).await?;
        }
        let (began, mut stream) = (Instant::now(), self.open(from).await?);
        if self.logged.take().is_some() {
            tracing::info!(kind = %self.key.kind, namespace = self.key.namespace.as_deref(), "watching");
        }
        self.send(Seen::Alive).await;
        while let Some(event) = stream.next(&self.cluster, SILENCE).await? {
            let seen = self.decode(&event)?;
            self.send(seen).await;
        }
        self.interrupted = began.elapsed().as_secs() + 1 < *RENEWAL_SECONDS.start();
        Ok(Ended::Watch)
    }

    async fn open(&self, from: &str) -> Result<Stream, CallError> {
        let (resource, seconds) =
            (self.cluster.resolve(&self.key.kind).await?, fastrand::u64(RENEWAL_SECONDS).to_string());
        let options = [
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("resourceVersion", from),
            ("timeoutSeconds", &seconds),
        ];
        let mut wire = Wire::get(
            collection_path(&resource, self.key.namespace.as_deref())?
                + &query(&options.map(|(name, value)| (name, Some(value)))),
        );
        if !self.key.whole {
            wire.accept = METADATA;
        }
        let request = Request::new(Verb::List, self.key.kind.clone(), self.key.namespace.as_deref(), None);
        Ok(Stream::new(self.cluster.open_about(&request, &wire).await?, Splitter::documents()))
    }

    /// After etcd is restored, the server takes a watch from a version that it has not reached, and says nothing.
    async fn check_version(&self, from: &str) -> Result<(), CallError> {
        let mut request = Request::new(Verb::List, self.key.kind.clone(), self.key.namespace.as_deref(), None);
        (request.metadata_only, request.limit) = (true, Some(1));
        let mut page = self.cluster.page(&request).await?;
        while page.next().await?.is_some() {}
        if Version::of(&page.end()?.resource_version).is_before(Version::of(from)) {
            Err(went_backwards())
        } else {
            Ok(())
        }
    }

    /// Also moves the version on.
    fn decode(&mut self, event: &str) -> Result<Seen, CallError> {
        let event: Event = serde_json::from_str(event).map_err(unreadable)?;
        if event.r#type == "ERROR" {
            return Err(refusal(http::StatusCode::INTERNAL_SERVER_ERROR, event.object.get()));
        }
        let object = Object::decode(&self.key.kind, event.object.get(), self.key.whole).map_err(unreadable)?;
        let before = self.version.replace(object.meta.resource_version.clone()).unwrap_or_default();
        Ok(match event.r#type {
            _ if object.version().is_before(Version::of(&before)) => return Err(went_backwards()),
            "BOOKMARK" => Seen::Alive,
            "ADDED" => Seen::Added(Arc::new(object)),
            "DELETED" => Seen::Deleted(Arc::new(object)),
            _ => Seen::Changed(Arc::new(object)),
        })
    }
}

fn went_backwards() -> CallError {
    CallError::new(EXPIRED, "versions went backwards")
}

enum Ended {
    List,
    Watch,
}
