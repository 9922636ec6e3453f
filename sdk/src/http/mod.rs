//! A small HTTP client over wasi:http. The host pools the connections, and limits time and size.
//!
//! ```no_run
//! # use wopf::prelude::*;
//! # fn notify(cx: &Context) -> Result<()> {
//! let reply: Value = cx.http("POST", "https://example.com/hook").json(&json!({"a": 1}))?.send()?.ok()?.json()?;
//! # Ok(()) }
//! ```

#[cfg(target_arch = "wasm32")]
mod wasi;

use std::{marker::PhantomData, time::Duration};

use serde::{Serialize, de::DeserializeOwned};

use crate::{Context, Error, Result};

/// A request that is being put together. Redirects are not followed.
#[must_use]
pub struct Request<'a> {
    method: String,
    url: String,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
    #[cfg_attr(not(target_arch = "wasm32"), allow(dead_code))]
    timeout: Option<Duration>,
    cx: PhantomData<&'a Context>,
}

/// A whole response, of any status.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Response {
    /// The status code.
    pub status: u16,
    /// With names in lower case.
    pub headers: Vec<(String, String)>,
    /// The body.
    pub body: Vec<u8>,
}

impl<'a> Request<'a> {
    pub(crate) fn new(_: &'a Context, method: &str, url: &str) -> Self {
        Self {
            method: method.to_owned(),
            url: url.to_owned(),
            headers: Vec::new(),
            body: Vec::new(),
            timeout: None,
            cx: PhantomData,
        }
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.into()));
        self
    }

    /// Sets the body.
    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..self }
    }

    /// Sets a JSON body and its content type.
    pub fn json(self, body: &impl Serialize) -> Result<Self> {
        Ok(self.header("content-type", "application/json").body(serde_json::to_vec(body)?))
    }

    /// A time limit for the whole exchange, below the host's.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Sends it, and reads the whole response. Errors name the host and not the URL, which may hold a token.
    pub fn send(self) -> Result<Response> {
        let uri: ::http::Uri = self.url.parse().map_err(|_| invalid())?;
        match (uri.scheme_str(), uri.authority().map(|authority| authority.as_str())) {
            (_, Some(host)) if host.contains('@') => {
                Err(Error::permanent("credentials go in a header, not in the URL"))
            }
            #[cfg(target_arch = "wasm32")]
            (Some("http" | "https"), Some(host)) => wasi::send(self, &uri, host),
            #[cfg(not(target_arch = "wasm32"))]
            (Some("http" | "https"), Some(host)) => {
                let Self { method, url, headers, body, .. } = self;
                let reply = crate::testing::calls::http(crate::testing::HttpRequest { method, url, headers, body });
                reply
                    .ok_or_else(|| Error::msg(format_args!("the request to {host} failed: the test scripted no reply")))
            }
            _ => Err(Error::permanent("a URL starts with http:// or https://")),
        }
    }
}

fn invalid() -> Error {
    Error::permanent("the URL, the method or a header is not valid")
}

impl Response {
    /// An error unless the status is 2xx. It is retried after `Retry-After`, if the server gave that in seconds.
    pub fn ok(self) -> Result<Self> {
        if (200..300).contains(&self.status) {
            return Ok(self);
        }
        let error = Error::msg(format_args!("the server answered with status {}", self.status));
        Err(match self.header("retry-after").and_then(|seconds| seconds.parse::<u64>().ok()) {
            Some(seconds @ 1..=3600) => error.retry_after(Duration::from_secs(seconds)),
            _ => error,
        })
    }

    /// Whether the body is known to be the whole resource. It is not with a status such as 206, nor if the server marked
    /// its end only by closing the connection, which looks the same as a connection that broke.
    pub fn is_whole(&self) -> bool {
        self.status == 200
            && self.header("content-range").is_none()
            && self.header(wopf_contract::UNDELIMITED).is_none()
    }

    /// The first header of this name.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(other, _)| other.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    /// The body as text.
    pub fn text(&self) -> Result<&str> {
        Ok(std::str::from_utf8(&self.body)?)
    }

    /// The body as JSON.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(serde_json::from_slice(&self.body)?)
    }
}
