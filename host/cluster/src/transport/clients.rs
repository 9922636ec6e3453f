//! kube's clients for one reading of the config. Its own builder has no settings for the pool of connections.

use std::time::Duration;

use http::Uri;
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use kube::client::ConfigExt;
use tower::{BoxError, ServiceBuilder, ServiceExt};
use wopf_object::guard_is_off;

use super::{kubeconfig::Settings, login::Login};
use crate::{Hop, Proxy, error::first_line};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A burst opens dozens of connections, each with its buffers. Nor is one that was idle for long sure to be alive.
const IDLE_TIMEOUT: Duration = Duration::from_secs(6);
/// hyper would keep 400 KB for each connection that has carried a list.
const READ_BUFFER: usize = 32 * 1024;
/// Each warning is a header, and the server sends up to 4,096 characters of them. hyper's own limit is 100 headers.
const MAX_HEADERS: usize = 512;
const OLD_CERTIFICATE: &str = "the client certificate is X.509 version 1, which rustls does not take. Have it issued again \
    with an extension such as extendedKeyUsage=clientAuth, or use a token from `kubectl create token`";

/// Whom a request is made as.
#[derive(Clone, Copy)]
pub(super) enum Identity {
    /// As the kubeconfig says, with its `as`, `as-groups` and their kin.
    Configured,
    /// The request names a user of its own, to whom the kubeconfig must add nothing.
    InRequest,
}

/// They are one and the same unless the kubeconfig impersonates.
#[derive(Clone)]
pub(super) struct Clients {
    configured: kube::Client,
    plain: kube::Client,
}

impl Clients {
    /// It blocks, since it reads files, and the `gcp` auth provider runs a command.
    pub fn new(settings: Settings, login: &Login) -> Result<Self, String> {
        let Settings { mut config, proxy, .. } = settings;
        login.apply_to(&mut config.auth_info);
        let mut plain = config.clone();
        let auth = &mut plain.auth_info;
        let impersonates = [
            auth.impersonate.take().is_some(),
            auth.impersonate_uid.take().is_some(),
            auth.impersonate_groups.take().is_some(),
            auth.impersonate_user_extra.take().is_some(),
        ];
        let build = |config| client(config, proxy.clone()).map_err(|error| explain(&error));
        let plain = build(plain)?;
        Ok(Self { configured: if impersonates.contains(&true) { build(config)? } else { plain.clone() }, plain })
    }

    pub fn of(&self, identity: Identity) -> kube::Client {
        match identity {
            Identity::Configured => self.configured.clone(),
            Identity::InRequest => self.plain.clone(),
        }
    }
}

fn explain(error: &kube::Error) -> String {
    // rustls passes this error of webpki on only as text.
    if error.to_string().contains("UnsupportedCertVersion") { OLD_CERTIFICATE.to_owned() } else { first_line(error) }
}

fn client(config: kube::Config, proxy: Option<Proxy>) -> kube::Result<kube::Client> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    // As in kubectl, an https:// proxy is checked against the cluster's CA.
    let proxied = proxy.map(|proxy| config.rustls_https_connector_with_connector(tcp.clone()).map(|tls| (proxy, tls)));
    let proxied = proxied.transpose()?;
    let dial = tower::service_fn(move |server: Uri| {
        let (tcp, proxied) = (tcp.clone(), proxied.clone());
        Box::pin(async move {
            match proxied {
                Some((proxy, connector)) => proxy.tunnel(connector, &server).await,
                None => Ok(Hop::Http(tcp.oneshot(server).await?)),
            }
        })
    });
    let mut pool = Client::builder(TokioExecutor::new());
    let idle_timeout = Some(IDLE_TIMEOUT).filter(|_| !guard_is_off("1c"));
    pool.pool_timer(TokioTimer::new()).pool_idle_timeout(idle_timeout).http1_max_buf_size(READ_BUFFER);
    pool.http1_max_headers(MAX_HEADERS);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(pool.build(config.rustls_https_connector_with_connector(dial)?));
    Ok(kube::Client::new(service, config.default_namespace))
}
