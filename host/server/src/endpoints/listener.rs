//! The socket of the endpoints, and the bounds on its connections.

use std::{
    convert::Infallible,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use hyper::{Request, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{net::TcpListener, sync::Semaphore};

use super::{Allocator, listen_on, routes::Routes};
use crate::Replica;

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:9673";
const MAX_CONNECTIONS: usize = 64;
/// For one request and its reply, so that idle connections cannot crowd out the probes.
const TIMEOUT: Duration = Duration::from_secs(20);

pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    debug_from_anywhere: bool,
    allocator: &'static dyn Allocator,
}

impl Listener {
    pub async fn bind(
        address: Option<&str>,
        debug_from_anywhere: bool,
        allocator: &'static dyn Allocator,
    ) -> Result<Self> {
        let socket = match address {
            Some(address) => {
                let socket = listen_on(address).with_context(|| format!("cannot listen on {address}"))?;
                socket.set_nonblocking(true)?;
                TcpListener::from_std(socket)?
            }
            // The default address is a convenience, so a second host on one machine takes any free port.
            None => match TcpListener::bind(DEFAULT_ADDRESS).await {
                Ok(listener) => listener,
                Err(_) => TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?,
            },
        };
        Ok(Self { address: socket.local_addr()?, socket, debug_from_anywhere, allocator })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Where other replicas reach it. In a Pod that listens on all addresses, the Deployment supplies `POD_IP`.
    pub(crate) fn address_for_peers(&self) -> Option<String> {
        let ip = match self.address.ip() {
            ip if ip.is_unspecified() => std::env::var("POD_IP").ok()?.parse().ok()?,
            ip => ip,
        };
        Some(SocketAddr::new(ip, self.address.port()).to_string())
    }

    /// `waiting` says what the host waits for, and nothing when it is ready.
    pub(crate) async fn serve(self, replica: Replica, waiting: impl Fn() -> Vec<String> + Send + Sync + 'static) {
        let Self { socket, debug_from_anywhere, allocator, .. } = self;
        let routes = Arc::new(Routes { replica, waiting: Box::new(waiting), debug_from_anywhere, allocator });
        let connections = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        loop {
            let permit = connections.clone().acquire_owned().await;
            let Ok((stream, peer)) = socket.accept().await else {
                // Probably out of descriptors, which trying again at once would not mend.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let routes = routes.clone();
            let service = service_fn(move |request| {
                let (routes, (head, _)) = (routes.clone(), Request::<Incoming>::into_parts(request));
                async move { Ok::<_, Infallible>(routes.answer(&head, peer).await) }
            });
            let connection = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
            tokio::spawn(async move { drop((tokio::time::timeout(TIMEOUT, connection).await, permit)) });
        }
    }
}
