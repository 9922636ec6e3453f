//! The API server's `Warning` headers: unknown fields, deprecated versions, and the remarks of admission.

use std::sync::{Arc, Mutex};

use http::{HeaderMap, HeaderValue, header};
use wopf_object::{Digest, Reported, lock};

/// Where the warnings of a client's requests go.
#[derive(Clone)]
pub(crate) enum Warnings {
    /// Into the log, once each.
    Logged(Arc<Mutex<Reported>>),
    /// To the caller, who knows which handler sent the request and what must be hidden in the text.
    Collected(Collected),
}

#[derive(Clone, Default)]
pub struct Collected(Arc<Mutex<Vec<String>>>);

impl Collected {
    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.0))
    }
}

impl Default for Warnings {
    fn default() -> Self {
        Self::Logged(Arc::default())
    }
}

impl Warnings {
    pub fn note(&self, headers: &HeaderMap) {
        for warning in headers.get_all(header::WARNING).iter().filter_map(text) {
            match self {
                Self::Collected(Collected(all)) => lock(all).push(warning),
                Self::Logged(reported) => {
                    if lock(reported).is_new(Digest::of([&warning])) {
                        tracing::warn!("the API server warns: {warning}");
                    }
                }
            }
        }
    }
}

/// The text of `299 - "text"`. Other codes come from caches, and kubectl does not show them either.
fn text(header: &HeaderValue) -> Option<String> {
    let header = String::from_utf8_lossy(header.as_bytes());
    let (_agent, quoted) = header.strip_prefix("299 ")?.split_once(' ')?;
    // The server escapes only quotes and backslashes, and allows no control characters, so this is a JSON string.
    Some(serde_json::from_str(quoted).unwrap_or_else(|_| quoted.to_owned()))
}
