//! Builds a request, and sends it to the host or to a unit test's fake.

use std::{marker::PhantomData, time::Duration};

use serde::Serialize;

use super::parts::{Parts, invalid};
use crate::{Context, Error, Result, Tls, response::Response};

/// A request that is being put together. Redirects are not followed.
#[must_use]
pub struct Request<'a> {
    parts: Parts,
    tls: Option<Tls>,
    cx: PhantomData<&'a Context>,
}

impl<'a> Request<'a> {
    pub(crate) fn new(_: &'a Context, method: &str, url: &str) -> Self {
        let parts = Parts { method: method.to_owned(), url: url.to_owned(), ..Parts::default() };
        Self { parts, tls: None, cx: PhantomData }
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.parts.headers.push((name.to_owned(), value.into()));
        self
    }

    /// Sets the body.
    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.parts.body = body.into();
        self
    }

    /// Sets a JSON body and its content type.
    pub fn json(self, body: &impl Serialize) -> Result<Self> {
        Ok(self.header("content-type", "application/json").body(serde_json::to_vec(body)?))
    }

    /// A time limit for the whole exchange, below the host's.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.parts.timeout = Some(timeout);
        self
    }

    /// Uses this CA or client certificate. The URL must start with `https://`.
    pub fn tls(mut self, tls: &Tls) -> Self {
        self.tls = Some(tls.clone());
        self
    }

    /// Sends it, and reads the whole response. Errors name the host and not the URL, which may hold a token.
    pub fn send(mut self) -> Result<Response> {
        let uri: ::http::Uri = self.parts.url.parse().map_err(|_| invalid())?;
        match (self.tls.take(), uri.scheme_str(), uri.host()) {
            (None, ..) => self.exchange(&uri),
            (Some(tls), Some("https"), Some(host)) => {
                tls.around(&format!("{host}:{}", uri.port_u16().unwrap_or(443)), || self.exchange(&uri))
            }
            (Some(_), ..) => Err(Error::permanent("a request with TLS options needs a URL that starts with https://")),
        }
    }

    fn exchange(self, uri: &::http::Uri) -> Result<Response> {
        match (uri.scheme_str(), uri.authority().map(|authority| authority.as_str())) {
            (_, Some(host)) if host.contains('@') => {
                Err(Error::permanent("credentials go in a header, not in the URL"))
            }
            #[cfg(target_arch = "wasm32")]
            (Some("http" | "https"), Some(host)) => super::wasi::send(self.parts, uri, host),
            #[cfg(not(target_arch = "wasm32"))]
            (Some("http" | "https"), Some(host)) => {
                let Parts { method, url, headers, body, .. } = self.parts;
                let tls = crate::fake::outside::tls_for(uri.host().unwrap_or_default(), uri.port_u16().unwrap_or(443));
                let reply = crate::fake::calls::http(crate::fake::HttpRequest { method, url, headers, body, tls });
                reply.map_err(|error| Error::msg(format_args!("the request to {host} failed: {}", error.message)))
            }
            _ => Err(Error::permanent("a URL starts with http:// or https://")),
        }
    }
}
