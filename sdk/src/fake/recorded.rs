//! What a handler sent during a unit test.

use serde_json::Value;
use wopf_contract::{Container, Request, TlsOptions};

/// A write to the API server.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Write {
    /// Its verb, kind, name and options.
    pub request: Request,
    /// Null for a delete.
    pub body: Value,
}

/// A request through [`Context::http`](crate::Context::http).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HttpRequest {
    /// `POST`.
    pub method: String,
    /// The whole URL.
    pub url: String,
    /// As they were given.
    pub headers: Vec<(String, String)>,
    /// The body.
    pub body: Vec<u8>,
    /// The CA and the client certificate, if it was given any.
    pub tls: Option<TlsOptions>,
}

/// A connection through [`Context::connect`](crate::Context::connect).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Connection {
    /// The name or address that it was opened to.
    pub host: String,
    /// And the port.
    pub port: u16,
    /// All that the handler wrote to it.
    pub sent: Vec<u8>,
    /// The options of its TLS, if that was started.
    pub tls: Option<TlsOptions>,
}

/// A command through [`Context::pod`](crate::Context::pod).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Executed {
    /// Where it ran.
    pub container: Container,
    /// The program and its arguments.
    pub command: Vec<String>,
    /// Its input, if it was given one.
    pub stdin: Option<Vec<u8>>,
}

impl HttpRequest {
    /// The body as JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).expect("the body is not JSON")
    }
}
