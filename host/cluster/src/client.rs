//! Identity, deadlines, retries and errors: what all requests share.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Method, StatusCode, header};
use http_body_util::BodyExt;
use kube::client::Body;
use serde_json::Value;
use tokio::time::timeout;
use wopf_contract::CallError;
use wopf_decisions::text;

use crate::{
    ConnectError, Target,
    connection::Connection,
    discovery::Discovery,
    hub::Hub,
    lease::Fence,
    warnings::{Collected, Warnings},
};

/// For the headers of a reply, and between pieces of its body. Admission webhooks may take 30 s.
pub(crate) const REPLY_TIMEOUT: Duration = Duration::from_secs(35);
/// For one object, and for one reply that is held whole. JSON escapes can make a 1.5 MiB object six times as long.
pub(crate) const MAX_REPLY: usize = 16 * 1024 * 1024;
/// Beyond these, the caller's own backoff takes over, which holds no worker.
const ATTEMPTS: u32 = 4;
/// kube-apiserver asks for up to 32 s.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(60);

/// The reason of a 404 that names no object. The path may be gone, or a proxy may have lost its route to the server.
/// It never leaves this crate: discovery turns it into `UNKNOWN_KIND` or `UNREACHABLE`.
pub(crate) const NO_SUCH_PATH: &str = "NoSuchPath";

/// Clones share their connections, their watches and their identity.
#[derive(Clone)]
pub struct Cluster {
    pub(crate) connection: Arc<Connection>,
    /// Whom every request impersonates.
    pub(crate) user: Option<Arc<str>>,
    pub(crate) fence: Option<Arc<Fence>>,
    pub(crate) discovery: Arc<Discovery>,
    pub(crate) hub: Arc<Hub>,
    warnings: Warnings,
}

/// One HTTP request, ready to be sent more than once.
pub(crate) struct Wire {
    pub method: Method,
    pub path: String,
    pub accept: &'static str,
    pub body: Option<(&'static str, Bytes)>,
}

impl Wire {
    pub fn get(path: String) -> Self {
        Self { method: Method::GET, path, accept: "application/json", body: None }
    }
}

impl Cluster {
    /// Reads the config. Nothing is sent yet.
    pub async fn connect(target: &Target) -> Result<Self, ConnectError> {
        let connection = Arc::new(Connection::open(target).await?);
        Ok(Self {
            connection,
            user: None,
            fence: None,
            discovery: Arc::default(),
            hub: Arc::default(),
            warnings: Warnings::default(),
        })
    }

    pub fn server(&self) -> &str {
        &self.connection.server
    }

    /// That of the pod, or of the kubeconfig's context.
    pub fn default_namespace(&self) -> &str {
        &self.connection.default_namespace
    }

    pub fn impersonating(&self, user: &str) -> Self {
        Self { user: Some(user.into()), ..self.clone() }
    }

    /// A client whose requests leave the server's warnings with the caller, and do not log them.
    pub fn collecting_warnings(&self) -> (Self, Collected) {
        let collected = Collected::default();
        (Self { warnings: Warnings::Collected(collected.clone()), ..self.clone() }, collected)
    }

    /// Fails while a host that contends for a Lease does not hold it.
    pub fn may_write(&self) -> Result<(), CallError> {
        match &self.fence {
            Some(fence) if fence.left().is_none() => {
                Err(CallError::new(CallError::STOPPING, "this host does not hold the Lease"))
            }
            _ => Ok(()),
        }
    }

    /// The body of a successful reply, not read yet.
    pub(crate) async fn open(&self, wire: &Wire) -> Result<Body, CallError> {
        let mut attempt = 1;
        loop {
            let (parts, body) = self.send(wire).await?.into_parts();
            self.warnings.note(&parts.headers);
            if parts.status.is_success() {
                return Ok(body);
            }
            let error = refusal(parts.status, &self.read(body).await.unwrap_or_default());
            // After a 429 nothing was done. After a 5xx a write may have been.
            let repeatable = parts.status == StatusCode::TOO_MANY_REQUESTS
                || (parts.status.is_server_error() && wire.method == Method::GET);
            let asked = parts.headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
            let repeats = repeatable && attempt < ATTEMPTS;
            // The time that was asked for also passes before the caller can try again.
            let delay = asked.map(Duration::from_secs).or(repeats.then(|| Duration::from_millis(100 << attempt)));
            if let Some(delay) = delay {
                tokio::time::sleep(delay.min(MAX_RETRY_AFTER).mul_f64(1.0 + fastrand::f64() / 4.0)).await;
            }
            if !repeats {
                return Err(error);
            }
            attempt += 1;
        }
    }

    async fn send(&self, wire: &Wire) -> Result<http::Response<Body>, CallError> {
        if wire.method != Method::GET {
            self.may_write()?;
        }
        let request = http::Request::builder().method(&wire.method).uri(&wire.path).header(header::ACCEPT, wire.accept);
        let request = request.header(header::USER_AGENT, concat!("wopf/", env!("CARGO_PKG_VERSION")));
        let request = self.user.iter().fold(request, |request, user| request.header("impersonate-user", &**user));
        let request = match &wire.body {
            Some((content_type, body)) => request.header(header::CONTENT_TYPE, *content_type).body(body.clone().into()),
            None => request.body(Body::empty()),
        };
        let request = request.map_err(|error| CallError::bad_call(error.to_string()))?;
        let response = self.within(REPLY_TIMEOUT, self.connection.client().send(request)).await;
        if !response.as_ref().is_ok_and(|response| response.status() != StatusCode::UNAUTHORIZED) {
            self.connection.reread().await;
        }
        response
    }

    /// The next piece of a body, or `None` at its end.
    pub(crate) async fn piece(&self, body: &mut Body, silence: Duration) -> Result<Option<Bytes>, CallError> {
        let frame = self.within(silence, async { body.frame().await.transpose() }).await?;
        Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
    }

    pub(crate) async fn read(&self, mut body: Body) -> Result<String, CallError> {
        let mut bytes = Vec::new();
        while let Some(piece) = self.piece(&mut body, REPLY_TIMEOUT).await? {
            bytes.extend(&piece);
            if bytes.len() > MAX_REPLY {
                return Err(too_large());
            }
        }
        String::from_utf8(bytes).map_err(unreadable)
    }

    async fn within<T>(&self, limit: Duration, step: impl Future<Output = kube::Result<T>>) -> Result<T, CallError> {
        let why = match timeout(limit, step).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source())
                .last()
                .map(first_line),
            Err(_) => Some(format!("it was silent for {} s", limit.as_secs())),
        };
        Err(CallError::new(
            CallError::UNREACHABLE,
            format!("cannot reach the API server at {}: {}", self.server(), why.unwrap_or_default()),
        ))
    }
}

pub(crate) fn first_line(error: &(impl ToString + ?Sized)) -> String {
    error.to_string().lines().next().unwrap_or_default().to_owned()
}

pub(crate) fn too_large() -> CallError {
    CallError::new(
        CallError::QUOTA,
        format!("the reply passes the limit of {} MiB; ask for smaller pages", MAX_REPLY >> 20),
    )
}

pub(crate) fn unreadable(error: impl std::fmt::Display) -> CallError {
    CallError::new(CallError::UNREACHABLE, format!("the API server's reply cannot be read: {error}"))
}

/// The error for a reply that may be a Status, or any text from a proxy.
pub(crate) fn refusal(code: StatusCode, body: &str) -> CallError {
    let status = serde_json::from_str::<Value>(body).ok().filter(|status| status["kind"] == "Status");
    let Some(status) = status else {
        // Only the API server itself can say that an object is absent, or has another version.
        let reason = match code {
            StatusCode::NOT_FOUND => NO_SUCH_PATH.to_owned(),
            StatusCode::CONFLICT => CallError::UNREACHABLE.to_owned(),
            _ => code.canonical_reason().unwrap_or("Unknown").replace(' ', ""),
        };
        return CallError::new(&reason, format!("the API server answered {code}: {}", text::shorten(body.trim(), 200)));
    };
    let has_cause = |reason: &str| {
        status["details"]["causes"]
            .as_array()
            .is_some_and(|causes| causes.iter().any(|cause| cause["reason"] == reason))
    };
    let reason =
        [CallError::NAMESPACE_TERMINATING, crate::watch::TOO_LARGE].into_iter().find(|reason| has_cause(reason));
    let unexplained = format!("the API server answered {code}, and gave no reason");
    let message = status["message"].as_str().unwrap_or(&unexplained);
    // An apply with a field that the schema lacks is answered with a bare 500, though no retry can mend it.
    let malformed = message.starts_with("failed to create typed patch object").then_some(CallError::INVALID);
    let pathless =
        (status["reason"] == CallError::NOT_FOUND && !status["details"]["name"].is_string()).then_some(NO_SUCH_PATH);
    let mut error =
        CallError::new(reason.or(malformed).or(pathless).or(status["reason"].as_str()).unwrap_or("Unknown"), message);
    error.status = Some(body.trim().to_owned());
    error
}
