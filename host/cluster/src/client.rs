//! Deadlines, retries and bounds: what all requests share.

use std::{sync::Arc, time::Duration};

use backon::{ExponentialBuilder, Retryable};
use bytes::Bytes;
use http::{Method, StatusCode, header};
use http_body_util::BodyExt;
use kube::client::Body;
use wopf_contract::CallError;
use wopf_object::guard_is_off;

use crate::{
    ReplyMeter,
    error::{MAX_REPLY, refusal, too_large, unreadable},
    transport::{Layer, Transport},
    warnings::Warnings,
    wire::Wire,
};

/// For the headers of a reply, and between pieces of its body. Admission webhooks may take 30 s.
pub(crate) const REPLY_TIMEOUT: Duration = Duration::from_secs(35);
/// After these retries the caller's own backoff takes over, which holds no worker.
const RETRIES: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(200)).with_max_times(3);
/// kube-apiserver asks for up to 32 s.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(crate) struct Client {
    transport: Transport,
    warnings: Warnings,
    meter: Option<Arc<dyn ReplyMeter>>,
}

/// How one attempt failed.
struct Failure {
    error: CallError,
    /// The request has had no effect, and another attempt may succeed.
    is_repeatable: bool,
    /// How long the server asked the client to stay away.
    retry_after: Option<Duration>,
}

impl From<CallError> for Failure {
    fn from(error: CallError) -> Self {
        Self { error, is_repeatable: false, retry_after: None }
    }
}

impl Client {
    pub fn new(transport: Transport) -> Self {
        Self { transport, warnings: Warnings::default(), meter: None }
    }

    pub fn transport(&self) -> &Transport {
        &self.transport
    }

    pub fn with_layer(&self, layer: Layer) -> Self {
        Self { transport: self.transport.with_layer(layer), ..self.clone() }
    }

    pub fn with_warnings(&self, warnings: Warnings) -> Self {
        Self { warnings, ..self.clone() }
    }

    pub fn with_meter(&self, meter: Arc<dyn ReplyMeter>) -> Self {
        Self { meter: Some(meter), ..self.clone() }
    }

    /// Sends a request, several times if that is safe. Returns the body of a successful reply, not read yet.
    pub async fn open(&self, wire: &Wire) -> Result<Body, CallError> {
        let attempts = (|| self.attempt(wire))
            .retry(RETRIES)
            .when(|failure| failure.is_repeatable)
            .adjust(|failure, backoff| backoff.map(|backoff| jittered(failure.retry_after.unwrap_or(backoff))));
        let failure = match attempts.await {
            Ok(body) => return Ok(body),
            Err(failure) => failure,
        };
        // The time that was asked for also passes before the caller can try again.
        if let Some(delay) = failure.retry_after {
            tokio::time::sleep(jittered(delay)).await;
        }
        Err(failure.error)
    }

    async fn attempt(&self, wire: &Wire) -> Result<Body, Failure> {
        let limit = if guard_is_off("1b") { Duration::MAX } else { REPLY_TIMEOUT };
        let (parts, body) = self.transport.send(wire.to_http()?, limit).await?.into_parts();
        self.warnings.note(&parts.headers);
        if parts.status.is_success() {
            return Ok(body);
        }
        // After a 429 nothing was done. After a 5xx a write may have been.
        let is_read = wire.method == Method::GET || guard_is_off("5a");
        let is_repeatable =
            parts.status == StatusCode::TOO_MANY_REQUESTS || (parts.status.is_server_error() && is_read);
        let seconds = parts.headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let retry_after = seconds.filter(|_| !guard_is_off("5b")).map(Duration::from_secs);
        Err(Failure {
            error: refusal(parts.status, &self.read(body).await.unwrap_or_default()),
            is_repeatable,
            retry_after: retry_after.map(|delay| delay.min(MAX_RETRY_AFTER)),
        })
    }

    /// The next piece of a body, or `None` at its end. Fails if the server sends nothing for as long as `silence`.
    pub async fn next_piece(&self, body: &mut Body, silence: Duration) -> Result<Option<Bytes>, CallError> {
        let limit = if guard_is_off("1a") { Duration::MAX } else { silence };
        let frame = self.transport.within(limit, async { body.frame().await.transpose() }).await?;
        let piece = frame.map(|frame| frame.into_data().unwrap_or_default());
        if let Some(piece) = &piece {
            self.admit(piece.len()).await?;
        }
        Ok(piece)
    }

    /// Waits until the caller has room for this much more of a reply.
    pub async fn admit(&self, bytes: usize) -> Result<(), CallError> {
        match &self.meter {
            Some(meter) => meter.admit(bytes).await,
            None => Ok(()),
        }
    }

    /// A whole body as text.
    pub async fn read(&self, mut body: Body) -> Result<String, CallError> {
        let mut bytes = Vec::new();
        while let Some(piece) = self.next_piece(&mut body, REPLY_TIMEOUT).await? {
            bytes.extend(&piece);
            if bytes.len() > MAX_REPLY {
                return Err(too_large());
            }
        }
        String::from_utf8(bytes).map_err(unreadable)
    }
}

/// Adds up to a quarter, so that requests that were refused together do not return together.
fn jittered(delay: Duration) -> Duration {
    delay.mul_f64(1.0 + fastrand::f64() / 4.0)
}
