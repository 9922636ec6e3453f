//! Opens a connection for HTTP to an allowed host, directly or through the proxy that the environment names.

use std::{
    pin::Pin,
    sync::{Arc, OnceLock},
};

use http::Uri;
use hyper_rustls::{DefaultServerNameResolver, FixedServerNameResolver, HttpsConnector, ResolveServerName};
use hyper_util::client::legacy::connect::HttpConnector;
use rustls::{ClientConfig, pki_types::ServerName};
use tower::{BoxError, ServiceExt};
use wopf_cluster::{Hop, Proxy};

use super::{
    allowed::system_roots,
    connection::{Peer, RECEIVE_BUFFER, SEND_BUFFER, Stream},
    gate::{Gate, Route},
    resolver::Resolver,
    tls::{Tls, trusting},
};

/// Without the box, the compiler cannot prove that a caller's future is `Send`.
type Connecting<T> = Pin<Box<dyn Future<Output = Result<T, BoxError>> + Send>>;

pub(super) struct Dialer {
    direct: HttpConnector<Resolver>,
    tls: Arc<ClientConfig>,
    server_name: Option<ServerName<'static>>,
}

impl Dialer {
    pub fn new(gate: &Gate, route: &Route, tls: &Tls) -> Self {
        let direct = tuned(HttpConnector::new_with_resolver(gate.resolver(route.allowed.is_exact())));
        Self { direct, tls: tls.config(route), server_name: tls.server_name.clone() }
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
        let names: Arc<dyn ResolveServerName + Send + Sync> = match self.server_name.clone() {
            Some(name) => Arc::new(FixedServerNameResolver::new(name)),
            None => Arc::new(DefaultServerNameResolver::default()),
        };
        let whole: Connecting<Stream> =
            Box::pin(HttpsConnector::new(first_hop, self.tls.clone(), false, names).oneshot(url.clone()));
        Ok((whole.await?, Peer::Server))
    }
}

/// The deployer has named the proxy, so its name may lead anywhere.
fn proxy_connector() -> HttpsConnector<HttpConnector> {
    static TLS: OnceLock<Arc<ClientConfig>> = OnceLock::new();
    let tls = TLS.get_or_init(|| Arc::new(trusting(system_roots().into()).with_no_client_auth()));
    HttpsConnector::from((tuned(HttpConnector::new()), tls.clone()))
}

fn tuned<R>(mut tcp: HttpConnector<R>) -> HttpConnector<R> {
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_send_buffer_size(Some(SEND_BUFFER));
    tcp.set_recv_buffer_size(Some(RECEIVE_BUFFER));
    tcp
}
