//! wasi:http, passed on to whoever decides where requests may go.

use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, combinators::UnsyncBoxBody};
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody, WasiHttpHooks};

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

#[async_trait::async_trait]
pub trait Http: Send + Sync {
    async fn send(
        &self,
        request: Request<HttpBody>,
        timeout: Option<std::time::Duration>,
    ) -> Result<Response<HttpBody>, HttpError>;
}

impl From<HttpError> for Error {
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

pub(crate) struct Hooks(pub Option<Arc<dyn Http>>);

type Pending<T> = Box<dyn Future<Output = Result<T, Error>> + Send>;

impl WasiHttpHooks for Hooks {
    fn send_request(
        &mut self,
        request: Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Pending<()>,
    ) -> Pending<(Response<WasiBody>, Pending<()>)> {
        let http = self.0.clone();
        Box::new(async move {
            let request = request.map(|body| body.map_err(|error| HttpError::Failed(error.to_string())).boxed_unsync());
            let response = http
                .ok_or(HttpError::Denied)?
                .send(request, options.and_then(|options| options.first_byte_timeout))
                .await?;
            let connection: Pending<()> = Box::new(async { Ok(()) });
            Ok((response.map(|body| body.map_err(Error::from).boxed_unsync()), connection))
        })
    }

    /// With the limit on handles, this bounds what a guest can park in the host as unsent bodies.
    fn p2_outgoing_body_chunk_size(&mut self) -> usize {
        16 * 1024
    }
}
