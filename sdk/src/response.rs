//! The answer to an HTTP request, from the host or from a unit test's script.

use std::time::Duration;

use serde::de::DeserializeOwned;

use crate::{Error, Result};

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
