//! A small HTTP client over wasi:http. The host pools the connections, and limits time and size.
//!
//! ```no_run
//! # use wopf::prelude::*;
//! # fn notify(cx: &Context) -> Result<()> {
//! let reply: Value = cx.http("POST", "https://example.com/hook").json(&json!({"a": 1}))?.send()?.ok()?.json()?;
//! # Ok(()) }
//! ```

use std::{marker::PhantomData, time::Duration};

use serde::{Serialize, de::DeserializeOwned};
use wasip2::{
    http::{
        outgoing_handler,
        types::{ErrorCode, Fields, IncomingResponse, Method, OutgoingBody, OutgoingRequest, RequestOptions, Scheme},
    },
    io::streams::StreamError,
};

use crate::{Context, Error, Result};

/// The most that one blocking write may hold.
const WRITE: usize = 4096;
const READ: u64 = 64 * 1024;

/// A request that is being put together. Redirects are not followed.
#[must_use]
pub struct Request<'a> {
    method: String,
    url: String,
    headers: Vec<(String, Vec<u8>)>,
    body: Vec<u8>,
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
    pub fn send(mut self) -> Result<Response> {
        let invalid = || Error::permanent("the URL, the method or a header is not valid");
        let uri: ::http::Uri = self.url.parse().map_err(|_| invalid())?;
        let (scheme, host) = match (uri.scheme_str(), uri.authority().map(|authority| authority.as_str())) {
            (_, Some(host)) if host.contains('@') => {
                return Err(Error::permanent("credentials go in a header, not in the URL"));
            }
            (Some("http"), Some(host)) => (Scheme::Http, host),
            (Some("https"), Some(host)) => (Scheme::Https, host),
            _ => return Err(Error::permanent("a URL starts with http:// or https://")),
        };
        if !self.body.is_empty() {
            self.headers.push(("content-length".to_owned(), self.body.len().to_string().into()));
        }
        let request = OutgoingRequest::new(Fields::from_list(&self.headers).map_err(|_| invalid())?);
        let path = format!("{}{}", uri.path(), uri.query().map(|query| format!("?{query}")).unwrap_or_default());
        let options = RequestOptions::new();
        (request.set_method(&Method::Other(self.method)))
            .and(request.set_scheme(Some(&scheme)))
            .and(request.set_authority(Some(host)))
            .and(request.set_path_with_query(Some(&path)))
            .and(
                options.set_first_byte_timeout(
                    self.timeout.map(|timeout| timeout.as_nanos().try_into().unwrap_or(u64::MAX)),
                ),
            )
            .map_err(|()| invalid())?;
        exchange(request, options, &self.body)
            .map_err(|code| Error::msg(format_args!("the request to {host} failed: {}", explain(code))))
    }
}

/// For a part of a request or a response that can be taken only once.
fn taken((): ()) -> ErrorCode {
    ErrorCode::InternalError(None)
}

fn exchange(request: OutgoingRequest, options: RequestOptions, content: &[u8]) -> Result<Response, ErrorCode> {
    let body = request.body().map_err(taken)?;
    let pending = outgoing_handler::handle(request, Some(options))?;
    let stream = body.write().map_err(taken)?;
    // A write fails once the request has, and the response then says why.
    let written = content.chunks(WRITE).try_for_each(|chunk| stream.blocking_write_and_flush(chunk));
    drop(stream);
    if written.is_ok() {
        _ = OutgoingBody::finish(body, None);
    } else {
        drop(body);
    }
    pending.subscribe().block();
    read(&pending.get().unwrap_or(Err(())).map_err(taken)??)
}

fn read(response: &IncomingResponse) -> Result<Response, ErrorCode> {
    let headers = response
        .headers()
        .entries()
        .into_iter()
        .map(|(name, value)| (name, String::from_utf8_lossy(&value).into_owned()));
    let mut whole = Response { status: response.status(), headers: headers.collect(), body: Vec::new() };
    let body = response.consume().map_err(taken)?;
    let stream = body.stream().map_err(taken)?;
    loop {
        match stream.blocking_read(READ) {
            Ok(chunk) => whole.body.extend(chunk),
            Err(StreamError::Closed) => return Ok(whole),
            // wasmtime gives no error code for a failed body, only this text.
            Err(StreamError::LastOperationFailed(error)) => {
                return Err(ErrorCode::InternalError(error.to_debug_string().lines().next().map(str::to_owned)));
            }
        }
    }
}

fn explain(code: ErrorCode) -> String {
    match code {
        ErrorCode::HttpRequestDenied => "the host is not allowed; the deployer allows it with --allow-host".to_owned(),
        ErrorCode::HttpResponseTimeout | ErrorCode::ConnectionReadTimeout => "it passed its time limit".to_owned(),
        ErrorCode::HttpRequestBodySize(Some(limit)) => format!("the request passes the size limit of {limit} bytes"),
        ErrorCode::InternalError(Some(message)) => message,
        other => other.to_string(),
    }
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
