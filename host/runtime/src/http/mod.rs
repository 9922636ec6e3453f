//! Outbound HTTP, to what the deployer allows and nowhere else.

mod allowed;

use std::{
    io,
    net::{IpAddr, SocketAddr},
    pin::Pin,
    sync::{Arc, Mutex, OnceLock},
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderValue, Request, Response, header};
use http_body_util::BodyExt;
use hyper::body::{Body, Frame};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{
        Client,
        connect::{HttpConnector, dns::Name},
    },
    rt::{TokioExecutor, TokioTimer},
};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, Sleep, sleep_until, timeout_at},
};
use wopf_cluster::Cluster;
use wopf_sandbox::{Http, HttpBody, HttpError};

pub use self::allowed::AllowedHost;
use crate::plugin::lock;

/// From the start of a request to the end of its response.
const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REQUEST: u64 = 8 * 1024 * 1024;
const MAX_RESPONSE: u64 = 16 * 1024 * 1024;
const REQUESTS_AT_ONCE: usize = 32;

pub struct Outbound {
    plugin: String,
    routes: Vec<Route>,
    requests: Arc<Semaphore>,
    /// A host that lost its Lease acts on nothing outside, either.
    cluster: Cluster,
}

type Pool = Client<HttpsConnector<HttpConnector<Resolver>>, Bounded<HttpBody>>;

struct Route {
    allowed: AllowedHost,
    /// Made on first use, since the system's roots are large.
    client: OnceLock<Pool>,
    next_turn: Mutex<Instant>,
}

impl Outbound {
    pub fn new(plugin: &str, allowed: Vec<AllowedHost>, cluster: Cluster) -> Self {
        let routes = allowed.into_iter().map(|allowed| Route {
            allowed,
            client: OnceLock::new(),
            next_turn: Mutex::new(Instant::now()),
        });
        Self {
            plugin: plugin.to_owned(),
            routes: routes.collect(),
            requests: Arc::new(Semaphore::new(REQUESTS_AT_ONCE)),
            cluster,
        }
    }
}

impl Route {
    fn connect(&self) -> Pool {
        let (allowed, roots) = (&self.allowed, self.allowed.roots());
        // This takes the one provider that is built in, as kube does.
        #[allow(deprecated)]
        let tls = rustls::ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
        let mut tcp = HttpConnector::new_with_resolver(Resolver { exact: !allowed.host.contains('*') });
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let connector =
            HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1().wrap_connector(tcp);
        Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).pool_max_idle_per_host(4).build(connector)
    }

    /// When the rate allows the next request, unless that is too late.
    fn take_turn(&self, deadline: Instant) -> Option<Instant> {
        let mut next = lock(&self.next_turn);
        let turn = Some(Instant::now().max(*next)).filter(|turn| *turn < deadline)?;
        *next = turn + self.allowed.rate.map_or(Duration::ZERO, |rate| Duration::from_secs_f64(1.0 / rate));
        Some(turn)
    }
}

#[async_trait::async_trait]
impl Http for Outbound {
    async fn send(
        &self,
        request: Request<HttpBody>,
        timeout: Option<Duration>,
    ) -> Result<Response<HttpBody>, HttpError> {
        let Some(route) = self.routes.iter().find(|route| route.allowed.allows(request.uri())) else {
            tracing::debug!(
                plugin = self.plugin,
                host = request.uri().host(),
                "refused a request to a host that is not allowed"
            );
            return Err(HttpError::Denied);
        };
        let deadline = Instant::now() + timeout.unwrap_or(TIMEOUT).min(TIMEOUT);
        let sent = timeout_at(deadline, async {
            let permit = self.requests.clone().acquire_owned().await.ok();
            sleep_until(route.take_turn(deadline).ok_or(HttpError::Timeout)?).await;
            self.cluster.may_write().map_err(|error| HttpError::Failed(error.message))?;
            let request =
                request.map(|body| Bounded::new(body, deadline, MAX_REQUEST, HttpError::RequestTooLarge, None));
            let mut response = route
                .client
                .get_or_init(|| route.connect())
                .request(request)
                .await
                .map_err(|error| describe(&error))?;
            mark_if_undelimited(&mut response);
            let bounded = |body| Bounded::new(body, deadline, MAX_RESPONSE, HttpError::ResponseTooLarge, permit);
            Ok(response.map(|body| bounded(body.map_err(|error| describe(&error))).boxed_unsync()))
        });
        sent.await.unwrap_or(Err(HttpError::Timeout))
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
    root.downcast_ref().cloned().unwrap_or_else(|| HttpError::Failed(root.to_string()))
}

/// Keeps a name that a glob let through from leading to the host itself or to a cloud's metadata service.
#[derive(Clone)]
struct Resolver {
    exact: bool,
}

fn is_local(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => v4.is_loopback() || v4.is_link_local() || v4.is_unspecified(),
        IpAddr::V6(v6) => v6.is_loopback() || v6.is_unicast_link_local() || v6.is_unspecified(),
    }
}

impl tower_service::Service<Name> for Resolver {
    type Response = std::vec::IntoIter<SocketAddr>;
    type Error = io::Error;
    type Future = Pin<Box<dyn Future<Output = io::Result<Self::Response>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: Name) -> Self::Future {
        let exact = self.exact;
        Box::pin(async move {
            let found: Vec<_> = tokio::net::lookup_host((name.as_str(), 0))
                .await?
                .filter(|found| exact || !is_local(found.ip()))
                .collect();
            if found.is_empty() {
                return Err(io::Error::other(format!(
                    "{name} leads to a loopback or link-local address, which a glob does not allow"
                )));
            }
            Ok(found.into_iter())
        })
    }
}

/// A body that fails past a size or a deadline.
struct Bounded<B> {
    body: B,
    deadline: Pin<Box<Sleep>>,
    limit: u64,
    size: u64,
    too_large: fn(u64) -> HttpError,
    _permit: Option<OwnedSemaphorePermit>,
}

impl<B> Bounded<B> {
    fn new(
        body: B,
        deadline: Instant,
        limit: u64,
        too_large: fn(u64) -> HttpError,
        permit: Option<OwnedSemaphorePermit>,
    ) -> Self {
        Self { body, deadline: Box::pin(sleep_until(deadline)), limit, size: 0, too_large, _permit: permit }
    }
}

impl<B: Body<Data = Bytes, Error = HttpError> + Unpin> Body for Bounded<B> {
    type Data = Bytes;
    type Error = HttpError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, HttpError>>> {
        if self.deadline.as_mut().poll(context).is_ready() {
            return Poll::Ready(Some(Err(HttpError::Timeout)));
        }
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        self.size += frame.iter().flatten().filter_map(Frame::data_ref).map(|data| data.len() as u64).sum::<u64>();
        Poll::Ready(if self.size > self.limit { Some(Err((self.too_large)(self.limit))) } else { frame })
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }
}
