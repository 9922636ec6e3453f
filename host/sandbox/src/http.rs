//! The types of a guest's outbound HTTP.

use std::pin::Pin;

use bytes::Bytes;
use http::Response;
use http_body_util::combinators::UnsyncBoxBody;

pub type HttpBody = UnsyncBoxBody<Bytes, HttpError>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum HttpError {
    #[error("the destination is not allowed")]
    Denied,
    #[error("the time limit has passed")]
    Timeout,
    #[error("the request passes the size limit of {0} bytes")]
    RequestTooLarge(u64),
    #[error("the response passes the size limit of {0} bytes")]
    ResponseTooLarge(u64),
    #[error("{0}")]
    Failed(String),
}

type HttpResult = Result<Response<HttpBody>, HttpError>;

/// A request on its way. The guest goes on meanwhile, and may write the request's body.
pub struct PendingResponse(pub(crate) Pin<Box<dyn Future<Output = HttpResult> + Send>>);

impl PendingResponse {
    pub fn new(response: impl Future<Output = HttpResult> + Send + 'static) -> Self {
        Self(Box::pin(response))
    }

    /// Passes the result through a function, when it comes.
    pub fn map(self, change: impl FnOnce(HttpResult) -> HttpResult + Send + 'static) -> Self {
        Self::new(async { change(self.0.await) })
    }
}

/// A whole response.
#[derive(Debug)]
pub struct Fetched {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl From<HttpError> for wasmtime_wasi_http::Error {
    fn from(error: HttpError) -> Self {
        match error {
            HttpError::Denied => Self::HttpRequestDenied,
            HttpError::Timeout => Self::HttpResponseTimeout,
            HttpError::RequestTooLarge(limit) => Self::HttpRequestBodySize(Some(limit)),
            HttpError::ResponseTooLarge(limit) => Self::HttpResponseBodySize(Some(limit)),
            HttpError::Failed(message) => Self::InternalError(Some(message)),
        }
    }
}
