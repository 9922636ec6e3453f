//! What kube-proxy does for a Service. The control plane's cluster IPs are on loopback, so a test can listen on one.

use std::{
    io,
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Mutex, Weak},
    thread,
};

/// Passes each new connection to one of the endpoints, and leaves open connections where they are.
pub struct Balancer {
    address: SocketAddr,
    endpoints: Arc<Mutex<Vec<SocketAddr>>>,
}

impl Balancer {
    pub fn on(address: &str) -> Self {
        let (socket, endpoints) = (TcpListener::bind(address).unwrap(), Arc::default());
        let (address, known) = (socket.local_addr().unwrap(), Arc::downgrade(&endpoints));
        thread::spawn(move || balance(&socket, &known));
        Self { address, endpoints }
    }

    pub fn set_endpoints(&self, endpoints: &[SocketAddr]) {
        *self.endpoints.lock().unwrap() = endpoints.to_vec();
    }
}

impl Drop for Balancer {
    fn drop(&mut self) {
        // The next connection finds the endpoints gone, and ends the thread.
        self.endpoints = Arc::default();
        _ = TcpStream::connect(self.address);
    }
}

/// An address on loopback whose port was free a moment ago.
pub fn free_address() -> SocketAddr {
    // The kernel takes the ports of outgoing connections from 127.0.0.1, so they cannot come in the way here.
    TcpListener::bind(format!("127.2.{}.{}:0", fastrand::u8(..), fastrand::u8(1..255))).unwrap().local_addr().unwrap()
}

fn balance(socket: &TcpListener, endpoints: &Weak<Mutex<Vec<SocketAddr>>>) {
    for client in socket.incoming().flatten() {
        let Some(endpoints) = endpoints.upgrade() else { return };
        let chosen = fastrand::choice(endpoints.lock().unwrap().clone());
        let Some(server) = chosen.and_then(|endpoint| TcpStream::connect(endpoint).ok()) else { continue };
        for (from, to) in [(&client, &server), (&server, &client)] {
            let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
            _ = to.set_nodelay(true);
            thread::spawn(move || {
                _ = io::copy(&mut from, &mut to);
                _ = to.shutdown(Shutdown::Write);
            });
        }
    }
}

/// A port of 127.0.0.1 for a server that is told its port, and may be restarted on it. It lies below the range that the
/// kernel gives to other sockets, so none of those can take it in between.
pub(crate) fn unused_port() -> u16 {
    let mut ports = std::iter::repeat_with(|| fastrand::u16(10_000..30_000));
    ports.find(|port| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}
