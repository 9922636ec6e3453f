//! One page of a list, an item at a time.

use std::time::Duration;

use bytes::{Buf, Bytes};
use kube::client::Body;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;
use wopf_contract::{CallError, Request};
use wopf_object::{Object, Splitter};

use crate::{
    client::{Client, REPLY_TIMEOUT},
    error::{MAX_REPLY, too_large, unreadable},
    ledger::{Ledger, Name},
};

/// An object in the form that the request asked for.
pub(crate) fn decode(request: &Request, raw: &str) -> Result<Object, CallError> {
    let decode = if request.managed_fields { Object::decode_with_managed_fields } else { Object::decode };
    decode(&request.kind, raw, !request.metadata_only).map_err(unreadable)
}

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

    pub async fn next(&mut self, client: &Client, silence: Duration) -> Result<Option<String>, CallError> {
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
            let Some(piece) = client.next_piece(&mut self.body, silence).await? else { return Ok(None) };
            self.piece = piece;
        }
    }
}

/// The metadata of a page.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PageEnd {
    pub resource_version: String,
    /// Empty on the last page.
    pub r#continue: String,
}

/// One page of a list, which is read from the connection as its items are asked for.
pub struct Page<'a> {
    client: &'a Client,
    request: &'a Request,
    stream: Stream,
    /// In a rehearsal: the objects that have been written, and how far the page has come with them.
    overlay: Option<(&'a Ledger, Name)>,
}

impl<'a> Page<'a> {
    pub(crate) fn new(client: &'a Client, request: &'a Request, body: Body) -> Self {
        Self { client, request, stream: Stream::new(body, Splitter::items()), overlay: None }
    }

    /// Each object that has been written is left out, and stands at the start of the first page as it would be.
    pub(crate) fn overlaid(self, ledger: &'a Ledger) -> Self {
        Self { overlay: Some((ledger, Name::new(&self.request.kind, None, ""))), ..self }
    }

    pub async fn next(&mut self) -> Result<Option<Object>, CallError> {
        if let Some((ledger, last)) = self.overlay.as_mut().filter(|_| self.request.r#continue.is_none())
            && let Some(written) = ledger.next_in_list(self.request, last)?
        {
            return decode(self.request, &written.to_string()).map(Some);
        }
        while let Some(item) = self.stream.next(self.client, REPLY_TIMEOUT).await? {
            let object = decode(self.request, &item)?;
            let name = || Name::new(&self.request.kind, object.meta.namespace.as_deref(), &object.meta.name);
            if self.overlay.as_ref().is_none_or(|(ledger, _)| !ledger.has(&name())) {
                return Ok(Some(object));
            }
        }
        Ok(None)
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

    /// The whole page as JSON, for a guest.
    pub async fn into_text(mut self) -> Result<String, CallError> {
        let mut text = String::from(r#"{"items":["#);
        while let Some(object) = self.next().await? {
            text.extend([if text.ends_with('[') { "" } else { "," }, &object.text]);
            if text.len() > MAX_REPLY {
                return Err(too_large());
            }
        }
        let end = self.end()?;
        let metadata = json!({"resourceVersion": end.resource_version, "continue": end.r#continue});
        Ok(text + &format!(r#"],"metadata":{metadata}}}"#))
    }
}
