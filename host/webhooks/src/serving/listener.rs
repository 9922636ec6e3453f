//! The socket of the webhooks, the bound on its connections, and the threads that serve them.

use std::{
    io,
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::Result;
use rustls::{
    ServerConfig,
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use tokio::{
    net::{TcpListener, TcpStream},
    runtime::{Builder, Handle, Runtime},
    sync::watch,
    task::JoinHandle,
    time::{Instant, sleep},
};

use super::{
    connection::{Connection, Life, Phase},
    crowd::next_to_close,
};
use crate::keeper::Order;

/// Each API server keeps up to 25 idle connections for each webhook. Past this, a new connection closes one that waits.
const MAX_CONNECTIONS: usize = 512;

pub struct Listener {
    socket: TcpListener,
    tls: Arc<ServerConfig>,
    leaf: watch::Receiver<Option<Arc<CertifiedKey>>>,
    orders: watch::Receiver<Order>,
    life: watch::Receiver<Life>,
    connections: Vec<(watch::Receiver<Phase>, JoinHandle<io::Result<()>>)>,
}

/// Each handshake gets the latest certificate.
#[derive(Debug)]
struct Latest(watch::Receiver<Option<Arc<CertifiedKey>>>);

impl ResolvesServerCert for Latest {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        self.0.borrow().clone()
    }
}

impl Listener {
    pub fn new(
        socket: std::net::TcpListener,
        leaf: watch::Receiver<Option<Arc<CertifiedKey>>>,
        orders: watch::Receiver<Order>,
        life: watch::Receiver<Life>,
    ) -> Result<Self> {
        socket.set_nonblocking(true)?;
        let tls = ServerConfig::builder_with_provider(Arc::new(crate::crypto::provider()))
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(Latest(leaf.clone())));
        Ok(Self {
            socket: TcpListener::from_std(socket)?,
            tls: Arc::new(tls),
            leaf,
            orders,
            life,
            connections: Vec::new(),
        })
    }

    /// Returns once the server is closing and its last connection has ended.
    pub async fn serve(mut self) {
        let mut life = self.life.clone();
        loop {
            let accepted = tokio::select! {
                biased;
                accepted = self.socket.accept() => accepted,
                () = async { drop(life.wait_for(|life| *life == Life::Closing).await) } => break,
            };
            if let Err(error) = accepted.and_then(|(stream, _)| self.take(stream)) {
                tracing::debug!("cannot take a connection for the webhooks: {error}");
                // Probably out of descriptors, which trying again at once would not mend.
                sleep(Duration::from_millis(100)).await;
            }
        }
        drop(self.socket);
        for (_, connection) in self.connections {
            _ = connection.await;
        }
    }

    fn take(&mut self, stream: TcpStream) -> io::Result<()> {
        if self.leaf.borrow().is_none() || !self.make_room() {
            return Ok(());
        }
        let (phase, watched) = watch::channel(Phase::Silent(Instant::now()));
        let connection =
            Connection { tls: self.tls.clone().into(), orders: self.orders.clone(), life: self.life.clone(), phase };
        self.connections.push((watched, threads()?.spawn(connection.serve(stream.into_std()?))));
        Ok(())
    }

    /// False if every connection has a review under way.
    fn make_room(&mut self) -> bool {
        self.connections.retain(|(_, task)| !task.is_finished());
        if self.connections.len() < MAX_CONNECTIONS {
            return true;
        }
        let phases = self.connections.iter().map(|(phase, _)| *phase.borrow());
        let Some(position) = next_to_close(phases) else { return false };
        self.connections.swap_remove(position).1.abort();
        true
    }
}

/// Reviews have threads of their own, so that they never stand in line behind a plugin's backlog. These are started with
/// the first connection, and last as long as the process.
fn threads() -> io::Result<&'static Runtime> {
    static THREADS: OnceLock<io::Result<Runtime>> = OnceLock::new();
    let count = Handle::current().metrics().num_workers();
    let start = || Builder::new_multi_thread().worker_threads(count).thread_name("webhooks").enable_all().build();
    THREADS.get_or_init(start).as_ref().map_err(|error| io::Error::other(error.to_string()))
}
