//! What a handler sent during a unit test.

use serde_json::Value;
use wopf_contract::Request;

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
}

impl HttpRequest {
    /// The body as JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).expect("the body is not JSON")
    }
}
