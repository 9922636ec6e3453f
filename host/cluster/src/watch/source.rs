//! The requests of one watch, and the decoding of its events.

use std::{ops::RangeInclusive, sync::Arc, time::Duration};

use serde::Deserialize;
use serde_json::value::RawValue;
use wopf_contract::{CallError, Kind, Request, Verb};
use wopf_object::{Members, Object, Version, WatchEvent};

use crate::{
    api::Api,
    error::{VERSION_TOO_LARGE, refusal, unreadable},
    list::Stream,
};

/// The server is asked to end each watch after about this long, because an open watch goes on delivering when its
/// access is revoked.
pub(super) const RENEWAL_SECONDS: RangeInclusive<u64> = 50..=60;
/// A watch that is silent past its renewal is dead.
pub(super) const SILENCE: Duration = Duration::from_secs(65);

const EXPIRED: &str = "Expired";

/// What to watch.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WatchKey {
    pub kind: Kind,
    /// `None` for all namespaces.
    pub namespace: Option<String>,
    /// Whether this watch takes the objects if the kind turns out to be cluster-scoped. Of a plugin's watches on
    /// one kind in several namespaces, one does.
    pub cluster_scoped: bool,
    pub detail: Detail,
}

/// How much of each object is asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Detail {
    Metadata,
    /// Lists have whole objects, and events only their metadata.
    WholeInLists,
    Whole,
}

pub(super) struct Source {
    pub api: Api,
    pub key: WatchKey,
}

#[derive(Deserialize)]
struct RawEvent<'a, Content> {
    r#type: &'a str,
    object: Content,
}

impl Source {
    /// The request for the first page.
    pub fn list_request(&self) -> Request {
        let mut request = Request::new(Verb::List, self.key.kind.clone(), self.key.namespace.as_deref(), None);
        request.metadata_only = self.key.detail == Detail::Metadata;
        request
    }

    pub async fn open(&self, from: &str) -> Result<Stream, CallError> {
        let mut request = self.list_request();
        request.metadata_only = self.key.detail != Detail::Whole;
        self.api.watch(&request, from, fastrand::u64(RENEWAL_SECONDS)).await
    }

    /// The next event, or `None` when the server ends the watch. Moves `position` on to the event's version.
    pub async fn next_event(
        &self,
        stream: &mut Stream,
        position: &mut String,
    ) -> Result<Option<WatchEvent>, CallError> {
        let Some(text) = stream.next(self.api.client(), SILENCE).await? else { return Ok(None) };
        let event: RawEvent<Members> = serde_json::from_str(&text).map_err(unreadable)?;
        if event.r#type == "ERROR" {
            let status: RawEvent<&RawValue> = serde_json::from_str(&text).map_err(unreadable)?;
            return Err(refusal(http::StatusCode::INTERNAL_SERVER_ERROR, status.object.get()));
        }
        let whole = self.key.detail == Detail::Whole;
        let object = Object::from_members(&self.key.kind, event.object, whole).map_err(unreadable)?;
        check_order(position, &object.meta.resource_version)?;
        position.clone_from(&object.meta.resource_version);
        Ok(Some(match event.r#type {
            "BOOKMARK" => WatchEvent::Alive,
            "ADDED" => WatchEvent::Added(Arc::new(object)),
            "DELETED" => WatchEvent::Deleted(Arc::new(object)),
            _ => WatchEvent::Changed(Arc::new(object)),
        }))
    }

    /// Fails if the server has not reached this version. After etcd is restored, the server takes a watch from such a
    /// version, and says nothing.
    pub async fn check_version(&self, from: &str) -> Result<(), CallError> {
        let mut request = self.list_request();
        request.metadata_only = true;
        request.limit = Some(1);
        let mut page = self.api.page(&request).await?;
        while page.next().await?.is_some() {}
        check_order(from, &page.end()?.resource_version)
    }
}

/// Whether the error means that the watch cannot be resumed from its version.
pub(super) fn needs_relist(error: &CallError) -> bool {
    [EXPIRED, "Gone", VERSION_TOO_LARGE].contains(&error.reason.as_str())
}

fn check_order(earlier: &str, later: &str) -> Result<(), CallError> {
    if Version::of(later).is_before(Version::of(earlier)) {
        return Err(CallError::new(EXPIRED, "versions went backwards"));
    }
    Ok(())
}
