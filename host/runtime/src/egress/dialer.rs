//! Opens the connections to one allowed host, directly or through the proxy that the environment names.

use std::{
    pin::Pin,
    sync::{Arc, OnceLock},
};

use http::Uri;
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::HttpConnector;
use rustls::{ClientConfig, RootCertStore};
use tokio::sync::Semaphore;
use tower::{BoxError, ServiceExt};
use wopf_cluster::{Hop, Proxy};

use super::{
    AllowedHost,
    allowed::system_roots,
    connection::{Peer, RECEIVE_BUFFER, SEND_BUFFER, Stream},
    resolver::Resolver,
};

/// Without the box, the compiler cannot prove that a caller's future is `Send`.
type Connecting<T> = Pin<Box<dyn Future<Output = Result<T, BoxError>> + Send>>;

pub(super) struct Dialer {
    direct: HttpConnector<Resolver>,
    tls: Arc<ClientConfig>,
}

impl Dialer {
    pub fn new(allowed: &AllowedHost, lookups: Arc<Semaphore>) -> Self {
        let resolver = Resolver { exact: !allowed.host.contains('*'), lookups };
        Self { direct: tuned(HttpConnector::new_with_resolver(resolver)), tls: trusting(allowed.roots()) }
    }

    pub async fn dial(&self, url: &Uri) -> Result<(Stream, Peer), BoxError> {
        let proxy = Proxy::for_url(url)?;
        if let Some(proxy) = proxy.as_ref().filter(|proxy| proxy.forwards(url)) {
            let hop = proxy.connect(proxy_connector()).await?;
            return Ok((Stream::Http(hop), Peer::Proxy { authorization: proxy.authorization() }));
        }
        let direct = self.direct.clone();
        let first_hop = tower::service_fn(move |url: Uri| -> Connecting<Hop> {
            let (direct, proxy) = (direct.clone(), proxy.clone());
            Box::pin(async move {
                match proxy {
                    Some(proxy) => proxy.tunnel(proxy_connector(), &url).await,
                    None => Ok(Hop::Http(direct.oneshot(url).await?)),
                }
            })
        });
        let whole: Connecting<Stream> =
            Box::pin(HttpsConnector::from((first_hop, self.tls.clone())).oneshot(url.clone()));
        Ok((whole.await?, Peer::Server))
    }
}

/// The deployer has named the proxy, so its name may lead anywhere.
fn proxy_connector() -> HttpsConnector<HttpConnector> {
    static TLS: OnceLock<Arc<ClientConfig>> = OnceLock::new();
    HttpsConnector::from((tuned(HttpConnector::new()), TLS.get_or_init(|| trusting(system_roots())).clone()))
}

fn trusting(roots: RootCertStore) -> Arc<ClientConfig> {
    // This takes the one provider that is built in, as kube does.
    #[allow(deprecated)]
    Arc::new(ClientConfig::builder().with_root_certificates(roots).with_no_client_auth())
}

fn tuned<R>(mut tcp: HttpConnector<R>) -> HttpConnector<R> {
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_send_buffer_size(Some(SEND_BUFFER));
    tcp.set_recv_buffer_size(Some(RECEIVE_BUFFER));
    tcp
}
