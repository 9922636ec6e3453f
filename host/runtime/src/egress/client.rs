//! Sends a guest's requests, at the allowed rate and within bounds.

use std::{sync::Arc, time::Duration};

use http::{HeaderValue, Request, Response, Uri, header};
use http_body_util::BodyExt;
use hyper::body::Body;
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep_until, timeout_at},
};
use wopf_cluster::Cluster;
use wopf_sandbox::{HttpBody, HttpError};

use super::{
    AllowedHost,
    bounded::Bounded,
    connection::{CONNECTION_BYTES, Connection, IdlePlace},
    dialer::Dialer,
    gate::{Gate, Route},
    tcp::Tcp,
    tls::{self, Tls},
};
use crate::account::{Account, Tab};

/// From the start of a request to the end of its response.
const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REQUEST: u64 = 8 * 1024 * 1024;
const MAX_RESPONSE: u64 = 16 * 1024 * 1024;
const REQUESTS_AT_ONCE: usize = 32;
/// For a request that names none. Some services, such as GitHub's API, refuse those.
const USER_AGENT: &str = concat!("wopf/", env!("CARGO_PKG_VERSION"));

pub struct Egress {
    plugin: String,
    gate: Arc<Gate>,
    requests: Arc<Semaphore>,
}

impl Egress {
    pub fn new(plugin: &str, allowed: Vec<AllowedHost>, fence: Option<Cluster>, account: Arc<Account>) -> Self {
        Self {
            plugin: plugin.to_owned(),
            gate: Arc::new(Gate::new(allowed, fence, account)),
            requests: Arc::new(Semaphore::new(REQUESTS_AT_ONCE)),
        }
    }

    /// To the same hosts, with limits of its own, and whether or not this replica holds the Lease.
    pub fn for_webhooks(&self, account: Arc<Account>) -> Self {
        Self::new(&self.plugin, self.gate.routes.iter().map(|route| route.allowed.clone()).collect(), None, account)
    }

    pub fn tcp(&self) -> Tcp {
        Tcp(self.gate.clone())
    }

    pub async fn send(
        self: Arc<Self>,
        tab: Arc<Tab>,
        idle: IdlePlace,
        mut request: Request<HttpBody>,
        timeout: Option<Duration>,
        tls: Option<Arc<Tls>>,
    ) -> Result<Response<HttpBody>, HttpError> {
        let Some(route) = self.gate.routes.iter().find(|route| route.allowed.allows(request.uri())) else {
            tracing::debug!(
                plugin = self.plugin,
                host = request.uri().host(),
                "refused a request to a host that is not allowed"
            );
            return Err(HttpError::Denied);
        };
        let length = request.headers().get(http::header::CONTENT_LENGTH).and_then(|length| length.to_str().ok());
        if length.and_then(|length| length.parse().ok()) > Some(MAX_REQUEST) {
            return Err(HttpError::RequestTooLarge(MAX_REQUEST));
        }
        request.headers_mut().entry(header::USER_AGENT).or_insert(HeaderValue::from_static(USER_AGENT));
        let deadline = Instant::now() + timeout.unwrap_or(TIMEOUT).min(TIMEOUT);
        let sent = timeout_at(deadline, async {
            let permit = self.requests.clone().acquire_owned().await.ok();
            sleep_until(route.take_turn(deadline).ok_or(HttpError::Timeout)?).await;
            let may_write = || self.gate.may_write().map_err(|error| HttpError::Failed(error.message));
            may_write()?;
            let connection = match idle.take(request.uri()).await {
                Some(connection) => connection,
                None => self.connect(route, &tls.unwrap_or_default(), &tab, request.uri(), deadline).await?,
            };
            may_write()?;
            let request =
                request.map(|body| Bounded::new(body, deadline, MAX_REQUEST, HttpError::RequestTooLarge, None));
            let mut response = connection.send(request, deadline, idle).await.map_err(|error| describe(&error))?;
            mark_if_undelimited(&mut response);
            let bounded = |body| Bounded::new(body, deadline, MAX_RESPONSE, HttpError::ResponseTooLarge, permit);
            Ok(response.map(|body| bounded(body.map_err(|error| describe(&error))).boxed_unsync()))
        });
        match sent.await {
            // At the deadline the connection is cut too, and that may be noticed first.
            Ok(Err(HttpError::Failed(_))) if Instant::now() >= deadline => Err(HttpError::Timeout),
            sent => sent.unwrap_or(Err(HttpError::Timeout)),
        }
    }

    async fn connect(
        &self,
        route: &Route,
        tls: &Tls,
        tab: &Arc<Tab>,
        url: &Uri,
        deadline: Instant,
    ) -> Result<Connection, HttpError> {
        let buffers = tab.hold(CONNECTION_BYTES).await.map_err(|error| HttpError::Failed(error.message))?;
        let descriptor = self.gate.account.connections.take().await;
        let (stream, peer) = Dialer::new(&self.gate, route, tls).dial(url).await.map_err(|error| describe(&*error))?;
        Connection::over(stream, peer, url.clone(), deadline, (descriptor, buffers))
            .await
            .map_err(|error| describe(&error))
    }
}

/// A guest is not shown `Transfer-Encoding`, and could not tell a body that was cut short from a chunked one.
fn mark_if_undelimited(response: &mut Response<impl Body>) {
    let encodings = response.headers().get(header::TRANSFER_ENCODING).and_then(|value| value.to_str().ok());
    let is_chunked = encodings.is_some_and(|all| all.trim_end().to_ascii_lowercase().ends_with("chunked"));
    if !is_chunked && response.body().size_hint().exact().is_none() {
        response.headers_mut().insert(wopf_contract::UNDELIMITED, HeaderValue::from_static("true"));
    }
}

fn describe(error: &(dyn std::error::Error + 'static)) -> HttpError {
    let root = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
    let text = || tls::cause_of(root).map_or_else(|| root.to_string(), tls::explain);
    root.downcast_ref().cloned().unwrap_or_else(|| HttpError::Failed(text()))
}
