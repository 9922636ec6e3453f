//! The socket of the endpoints.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use tokio::{net::TcpListener, time::sleep};

use super::{Allocator, connections::Connections, listen_on, routes::Routes};
use crate::Replica;

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:9673";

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
            Some(address) => listen_on(address).with_context(|| format!("cannot listen on {address}"))?,
            // The default address is a convenience, so a second host on one machine takes any free port.
            None => listen_on(DEFAULT_ADDRESS).or_else(|_| listen_on("127.0.0.1:0"))?,
        };
        socket.set_nonblocking(true)?;
        let socket = TcpListener::from_std(socket)?;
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
        let mut connections = Connections::new(routes);
        loop {
            match socket.accept().await {
                Ok((stream, peer)) => connections.take(stream, peer).await,
                // Probably out of descriptors, which trying again at once would not mend.
                Err(_) => sleep(Duration::from_millis(100)).await,
            }
        }
    }
}
