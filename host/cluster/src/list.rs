//! One page of a list, an item at a time.

use bytes::{Buf, Bytes};
use kube::client::Body;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;
use wopf_contract::{CallError, Request};
use wopf_decisions::{Object, Splitter};

use crate::{
    Cluster,
    client::{MAX_REPLY, REPLY_TIMEOUT, too_large, unreadable},
    request::decode,
};

/// The objects in a reply, as they arrive.
pub(crate) struct Stream {
    body: Body,
    piece: Bytes,
    splitter: Splitter,
}

impl Stream {
    pub fn new(body: Body, splitter: Splitter) -> Self {
        Self { body, piece: Bytes::new(), splitter }
    }

    pub async fn next(&mut self, cluster: &Cluster, silence: std::time::Duration) -> Result<Option<String>, CallError> {
        loop {
            let mut input = &self.piece[..];
            let item = self.splitter.next(&mut input).map_err(unreadable)?;
            if self.splitter.held() > MAX_REPLY {
                return Err(too_large());
            }
            self.piece.advance(self.piece.len() - input.len());
            if item.is_some() {
                return Ok(item);
            }
            self.piece = Bytes::new();
            let Some(piece) = cluster.piece(&mut self.body, silence).await? else { return Ok(None) };
            self.piece = piece;
        }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PageEnd {
    pub resource_version: String,
    /// Empty on the last page.
    pub r#continue: String,
}

pub struct Page<'a> {
    cluster: &'a Cluster,
    request: &'a Request,
    stream: Stream,
}

impl Page<'_> {
    pub async fn next(&mut self) -> Result<Option<Object>, CallError> {
        let item = self.stream.next(self.cluster, REPLY_TIMEOUT).await?;
        item.map(|item| decode(self.request, &item)).transpose()
    }

    /// After the last item. Fails if the page was cut short or is no list, since whatever a list lacks counts as deleted.
    pub fn end(self) -> Result<PageEnd, CallError> {
        #[derive(Deserialize)]
        struct List {
            metadata: PageEnd,
            // With this attribute serde refuses a list that lacks the key, and still takes null.
            #[serde(rename = "items", deserialize_with = "IgnoredAny::deserialize")]
            _items: IgnoredAny,
        }
        serde_json::from_slice::<List>(self.stream.splitter.rest()).map(|list| list.metadata).map_err(unreadable)
    }
}

impl Cluster {
    pub async fn page<'a>(&'a self, request: &'a Request) -> Result<Page<'a>, CallError> {
        Ok(Page {
            cluster: self,
            request,
            stream: Stream::new(self.open_request(request, None).await?, Splitter::items()),
        })
    }

    /// A whole page as JSON, for a guest.
    pub async fn page_text(&self, request: &Request) -> Result<String, CallError> {
        let mut page = self.page(request).await?;
        let mut items = String::new();
        while let Some(object) = page.next().await? {
            items.extend([if items.is_empty() { "" } else { "," }, &object.text]);
            if items.len() > MAX_REPLY {
                return Err(too_large());
            }
        }
        let end = page.end()?;
        let metadata = json!({"resourceVersion": end.resource_version, "continue": end.r#continue});
        Ok(format!(r#"{{"metadata":{metadata},"items":[{items}]}}"#))
    }
}
