//! The kubeconfig or the pod's own account, and a client that follows their rotation.

use std::{
    path::PathBuf,
    sync::Mutex,
    time::{Duration, Instant},
};

use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    client::ConfigExt,
    config::{KubeConfigOptions, Kubeconfig},
};
use tower::{BoxError, ServiceBuilder};
use wopf_object::{guard_is_off, lock};

use crate::error::first_line;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A burst opens dozens of connections, each with its buffers. Nor is one that was idle for long sure to be alive.
const IDLE_TIMEOUT: Duration = Duration::from_secs(6);
/// hyper would keep 400 KB for each connection that has carried a list.
const READ_BUFFER: usize = 32 * 1024;
/// Each warning is a header, and the server sends up to 4,096 characters of them. hyper's own limit is 100 headers.
const MAX_HEADERS: usize = 512;
/// The least time between two readings of the credentials.
const REREAD: Duration = Duration::from_secs(2);

/// Which cluster. By default: `KUBECONFIG`, `~/.kube/config`, and then the pod's own account.
#[derive(Clone, Debug, Default)]
pub struct Target {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("cannot use the kubeconfig: {0}; name one with --kubeconfig or KUBECONFIG, or try `wopf dev`")]
    Kubeconfig(String),
    #[error("cannot make a client for {0}: {1}")]
    Client(String, String),
}

pub(super) struct Connection {
    /// With the context that was current at the start, so that `kubectl config use-context` does not move the host.
    pub target: Target,
    pub server: String,
    pub default_namespace: String,
    clients: Mutex<Clients>,
    /// When the credentials were last read.
    read_at: Mutex<Instant>,
}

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
struct Clients {
    configured: kube::Client,
    plain: kube::Client,
}

impl Clients {
    fn new(config: kube::Config) -> kube::Result<Self> {
        let mut plain = config.clone();
        let auth = &mut plain.auth_info;
        let impersonates = [
            auth.impersonate.take().is_some(),
            auth.impersonate_uid.take().is_some(),
            auth.impersonate_groups.take().is_some(),
            auth.impersonate_user_extra.take().is_some(),
        ];
        let plain = client(plain)?;
        Ok(Self { configured: if impersonates.contains(&true) { client(config)? } else { plain.clone() }, plain })
    }
}

impl Connection {
    pub async fn open(target: &Target) -> Result<Self, ConnectError> {
        let mut target = target.clone();
        let named = target.kubeconfig.is_some() || target.context.is_some() || std::env::var_os("KUBECONFIG").is_some();
        let from_file = match target.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from) {
            Ok(kubeconfig) => {
                target.context = target.context.or(kubeconfig.current_context.clone());
                let options = KubeConfigOptions { context: target.context.clone(), ..KubeConfigOptions::default() };
                kube::Config::from_custom_kubeconfig(kubeconfig, &options).await
            }
            Err(error) => Err(error),
        };
        let in_pod = |error| if named { Err(error) } else { kube::Config::incluster().or(Err(error)) };
        let mut config = from_file.or_else(in_pod).map_err(|error| ConnectError::Kubeconfig(first_line(&error)))?;
        // kube's own retries would repeat a create.
        config.default_retry = false;
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        let (server, default_namespace) = (config.cluster_url.to_string(), config.default_namespace.clone());
        let clients = Clients::new(config).map_err(|error| ConnectError::Client(server.clone(), first_line(&error)))?;
        Ok(Self {
            target,
            server,
            default_namespace,
            clients: Mutex::new(clients),
            read_at: Mutex::new(Instant::now()),
        })
    }

    pub fn client(&self, identity: Identity) -> kube::Client {
        let clients = lock(&self.clients);
        match identity {
            Identity::Configured => clients.configured.clone(),
            Identity::InRequest => clients.plain.clone(),
        }
    }

    /// Reads the config again. It is called after a 401 or a failed connection, since the token or the CA may have been replaced.
    pub async fn reread(&self) {
        if lock(&self.read_at).elapsed() < REREAD || guard_is_off("6") {
            return;
        }
        *lock(&self.read_at) = Instant::now();
        if let Ok(fresh) = Box::pin(Self::open(&self.target)).await
            && fresh.server == self.server
        {
            *lock(&self.clients) = lock(&fresh.clients).clone();
        }
    }
}

/// kube's own builder has no settings for the pool of connections.
fn client(config: kube::Config) -> kube::Result<kube::Client> {
    if config.proxy_url.is_some() {
        return config.try_into();
    }
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(config.connect_timeout);
    let mut pool = Client::builder(TokioExecutor::new());
    let idle_timeout = Some(IDLE_TIMEOUT).filter(|_| !guard_is_off("1c"));
    pool.pool_timer(TokioTimer::new()).pool_idle_timeout(idle_timeout).http1_max_buf_size(READ_BUFFER);
    pool.http1_max_headers(MAX_HEADERS);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(pool.build(config.rustls_https_connector_with_connector(tcp)?));
    Ok(kube::Client::new(service, config.default_namespace))
}
