//! The socket of the endpoints, and the bounds on its connections.

use std::{
    convert::Infallible,
    net::{Ipv4Addr, SocketAddr},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use hyper::{Request, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{Notify, Semaphore},
    time::{sleep, timeout},
};

use super::{Allocator, listen_on, routes::Routes};
use crate::Replica;

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:9673";
const MAX_CONNECTIONS: usize = 64;
/// For one request and its reply.
const TIMEOUT: Duration = Duration::from_secs(20);
/// How long a connection may take for the head of its request while others wait for room.
const SILENCE_IN_A_CROWD: Duration = Duration::from_millis(500);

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
        let room_needed = Arc::new(Notify::new());
        loop {
            let Ok((stream, peer)) = socket.accept().await else {
                // Probably out of descriptors, which trying again at once would not mend.
                sleep(Duration::from_millis(100)).await;
                continue;
            };
            if connections.available_permits() == 0 {
                room_needed.notify_one();
            }
            let permit = connections.clone().acquire_owned().await;
            let (routes, room_needed) = (routes.clone(), room_needed.clone());
            tokio::spawn(async move {
                _ = timeout(TIMEOUT, serve_connection(stream, peer, &routes, &room_needed)).await;
                drop(permit);
            });
        }
    }
}

/// Answers one request. A connection that is slow to send it gives way when room is needed, so that it cannot hold up the probes.
async fn serve_connection(stream: TcpStream, peer: SocketAddr, routes: &Routes, room_needed: &Notify) {
    let request_arrived = Notify::new();
    let service = service_fn(|request: Request<Incoming>| {
        request_arrived.notify_one();
        let (head, _) = request.into_parts();
        async move { Ok::<_, Infallible>(routes.answer(&head, peer).await) }
    });
    let mut connection = pin!(http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service));
    let must_give_way = async {
        sleep(SILENCE_IN_A_CROWD).await;
        room_needed.notified().await;
    };
    tokio::select! {
        biased;
        _ = &mut connection => {}
        () = request_arrived.notified() => drop(connection.await),
        () = must_give_way => {}
    }
}
