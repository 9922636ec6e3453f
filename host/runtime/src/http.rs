//! Outbound HTTP, to what the deployer allows and nowhere else.

use std::{
    io,
    net::{IpAddr, SocketAddr},
    path::PathBuf,
    pin::Pin,
    str::FromStr,
    sync::{Arc, Mutex},
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use http::{Request, Response, Uri, uri::Scheme};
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
use rustls::pki_types::{CertificateDer, pem::PemObject};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, Sleep, sleep_until, timeout_at},
};
use wildmatch::WildMatch;
use wopf_sandbox::{Http, HttpBody, HttpError};

use crate::plugin::lock;

/// From the start of a request to the end of its response.
const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REQUEST: u64 = 8 * 1024 * 1024;
const MAX_RESPONSE: u64 = 16 * 1024 * 1024;
const REQUESTS_AT_ONCE: usize = 32;

/// `HOST[:PORT][,ca=FILE][,rate=N]`.
#[derive(Clone, Debug, PartialEq)]
pub struct AllowedHost {
    /// A glob over names, or one IP address.
    host: String,
    /// The scheme's own port by default.
    port: Option<u16>,
    /// PEM certificates to trust in place of the system's.
    ca: Option<PathBuf>,
    /// Requests a second.
    rate: Option<f64>,
}

impl FromStr for AllowedHost {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || format!("{text:?} is not HOST[:PORT][,ca=FILE][,rate=N], such as *.example.com:8443");
        let mut parts = text.split(',');
        let address = parts.next().unwrap_or_default();
        let (host, port) = match address.rsplit_once(':').filter(|_| !address.ends_with(']')) {
            Some((host, port)) => (host, Some(port.parse().map_err(|_| invalid())?)),
            None => (address, None),
        };
        let is_glob = !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || "-_.*".contains(c));
        if !(is_glob || (host.starts_with('[') && address_of(host).is_some())) {
            return Err(invalid());
        }
        let mut allowed = Self { host: host.to_ascii_lowercase(), port, ca: None, rate: None };
        for option in parts {
            match option.split_once('=') {
                Some(("ca", file)) => allowed.ca = Some(file.into()),
                Some(("rate", rate)) => {
                    allowed.rate =
                        Some(rate.parse().ok().filter(|rate| (0.001..=1e6).contains(rate)).ok_or_else(invalid)?)
                }
                _ => return Err(invalid()),
            }
        }
        Ok(allowed)
    }
}

fn address_of(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}

impl AllowedHost {
    /// A glob never matches an address, so `*` does not open the node's or the cloud's own endpoints.
    fn allows(&self, uri: &Uri) -> bool {
        let default_port = if uri.scheme() == Some(&Scheme::HTTP) { 80 } else { 443 };
        let host = uri.host().unwrap_or_default().to_ascii_lowercase();
        self.port.unwrap_or(default_port) == uri.port_u16().unwrap_or(default_port)
            && match address_of(&host) {
                Some(address) => address_of(&self.host) == Some(address),
                None => WildMatch::new(&self.host).matches(&host),
            }
    }
}

pub struct Outbound {
    plugin: String,
    routes: Vec<Route>,
    requests: Arc<Semaphore>,
}

struct Route {
    allowed: AllowedHost,
    client: Client<HttpsConnector<HttpConnector<Resolver>>, Bounded<HttpBody>>,
    next_turn: Mutex<Instant>,
}

impl Outbound {
    pub fn new(plugin: &str, allowed: Vec<AllowedHost>) -> Result<Self, String> {
        let routes = allowed.into_iter().map(Route::new).collect::<Result<_, _>>()?;
        Ok(Self { plugin: plugin.to_owned(), routes, requests: Arc::new(Semaphore::new(REQUESTS_AT_ONCE)) })
    }
}

impl Route {
    fn new(allowed: AllowedHost) -> Result<Self, String> {
        let mut roots = rustls::RootCertStore::empty();
        if let Some(file) = &allowed.ca {
            let certificates = CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>);
            let certificates =
                certificates.map_err(|error| format!("cannot read the CA {}: {error}", file.display()))?;
            if roots.add_parsable_certificates(certificates).0 == 0 {
                return Err(format!("the CA {} holds no PEM certificate", file.display()));
            }
        } else {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        // This takes the one provider that is built in, as kube does.
        #[allow(deprecated)]
        let tls = rustls::ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
        let mut tcp = HttpConnector::new_with_resolver(Resolver { exact: !allowed.host.contains('*') });
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let connector =
            HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1().wrap_connector(tcp);
        let client = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_max_idle_per_host(4)
            .build(connector);
        Ok(Self { allowed, client, next_turn: Mutex::new(Instant::now()) })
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
            let request =
                request.map(|body| Bounded::new(body, deadline, MAX_REQUEST, HttpError::RequestTooLarge, None));
            let response = route.client.request(request).await.map_err(|error| describe(&error))?;
            let bounded = |body| Bounded::new(body, deadline, MAX_RESPONSE, HttpError::ResponseTooLarge, permit);
            Ok(response.map(|body| bounded(body.map_err(|error| describe(&error))).boxed_unsync()))
        });
        sent.await.unwrap_or(Err(HttpError::Timeout))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_allows_its_hosts_and_its_port_alone() {
        for (entry, url, allowed) in [
            ("example.com", "https://EXAMPLE.com/x", true),
            ("example.com", "http://example.com", true),
            ("example.com", "https://example.com:8443", false),
            ("example.com", "http://example.com:443", false),
            ("example.com", "https://example.com@evil.test", false),
            ("*.example.com:8443", "https://a.example.com:8443", true),
            ("*.example.com", "https://example.com.evil.test", false),
            ("*", "http://192.0.2.1", false),
            ("192.0.2.1", "http://192.0.2.1", true),
            ("[::1]:81", "http://[0::1]:81", true),
        ] {
            assert_eq!(entry.parse::<AllowedHost>().unwrap().allows(&url.parse().unwrap()), allowed, "{entry} {url}");
        }
    }

    #[test]
    fn malformed_entries_are_refused() {
        for entry in ["", "https://example.com", "a:b", "a:99999", "a/b", "a,rate=0", "a,speed=1", "::1"] {
            assert!(entry.parse::<AllowedHost>().is_err(), "{entry}");
        }
    }
}
