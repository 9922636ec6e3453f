//! Looks names up and opens TCP connections for a guest.
//!
//! A guest connects to an address, and the deployer allows names. So a call may connect only to an address that is
//! allowed itself, or that this same call was given for an allowed name.

use std::{
    collections::VecDeque,
    io,
    net::{IpAddr, SocketAddr},
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{
    sync::Semaphore,
    time::{Instant, sleep_until, timeout, timeout_at},
};
use tokio_rustls::TlsConnector;
use wopf_contract::CallError;
use wopf_object::lock;
use wopf_sandbox::{Connection, SocketFailure};

use super::{
    allowed::canonical,
    connection::CONNECTION_BYTES,
    gate::{Gate, Route},
    resolver::is_local,
    socket::{Charges, Socket},
    tls::{self, Server, Tls},
};
use crate::account::Tab;

/// For a lookup, for a connect with its wait for room, and for a handshake.
const TIMEOUT: Duration = Duration::from_secs(10);
const SOCKETS_OF_A_CALL: usize = 32;
/// Of one name.
const MAX_ADDRESSES: usize = 32;
/// The oldest are forgotten, and must be looked up again.
const MAX_REMEMBERED: usize = 256;

/// What one call has been given by its lookups, and how many more sockets it may open.
pub struct Lookups {
    /// Each address with its name, the newest first.
    given: Mutex<VecDeque<(IpAddr, Arc<str>)>>,
    sockets: Arc<Semaphore>,
}

impl Default for Lookups {
    fn default() -> Self {
        Self { given: Mutex::default(), sockets: Arc::new(Semaphore::new(SOCKETS_OF_A_CALL)) }
    }
}

impl Lookups {
    fn remember(&self, name: &str, addresses: &[IpAddr]) {
        let (mut given, name) = (lock(&self.given), Arc::<str>::from(name));
        given.retain(|(address, known)| *known != name || !addresses.contains(address));
        for address in addresses {
            given.push_front((*address, name.clone()));
        }
        given.truncate(MAX_REMEMBERED);
    }

    /// The names that have led to an address, and then the address itself.
    fn names_of(&self, address: IpAddr) -> Vec<String> {
        let given = lock(&self.given);
        let names = given.iter().filter(|(known, _)| *known == address).map(|(_, name)| name.to_string());
        names.chain([address.to_string()]).collect()
    }
}

/// A destination that has been checked.
pub struct Target {
    pub server: Server,
    address: SocketAddr,
    route: usize,
}

#[derive(Clone)]
pub struct Tcp(pub(super) Arc<Gate>);

impl Tcp {
    /// Fails at once for a name that is not allowed, so that no query carries it to a name server.
    pub fn look_up(
        &self,
        lookups: Arc<Lookups>,
        name: &str,
    ) -> Result<impl Future<Output = Result<Vec<IpAddr>, SocketFailure>> + use<>, CallError> {
        let (asked, name) = (name.to_owned(), canonical(name));
        let entries = self.0.routes.iter().map(|route| &route.allowed).filter(|entry| entry.allows_lookup(&name));
        let Some(is_exact) = entries.map(|entry| entry.is_exact()).max() else {
            return Err(not_allowed(&format!("{name}:PORT")));
        };
        let resolver = self.0.resolver(is_exact);
        Ok(async move {
            let found = timeout(TIMEOUT, resolver.look_up(asked)).await.unwrap_or_else(|late| Err(late.into()));
            let found = found.map_err(|error| unreachable(&format!("cannot look {name} up"), &error))?;
            let addresses: Vec<_> = found.iter().map(SocketAddr::ip).take(MAX_ADDRESSES).collect();
            lookups.remember(&name, &addresses);
            Ok(addresses)
        })
    }

    pub fn check(&self, lookups: &Lookups, address: SocketAddr) -> Result<Target, CallError> {
        let names = lookups.names_of(address.ip());
        for server in names.iter().map(|name| Server::new(name, address.port())) {
            if let Some(route) = self.0.routes.iter().position(|route| admits(route, &server, address.ip())) {
                return Ok(Target { server, address, route });
            }
        }
        Err(not_allowed(&Server::new(&names[0], address.port()).to_string()))
    }

    /// With `tls`, the connection begins with a handshake.
    pub async fn connect(
        self,
        lookups: Arc<Lookups>,
        tab: Arc<Tab>,
        Target { server, address, route }: Target,
        tls: Option<Arc<Tls>>,
    ) -> Result<Connection, SocketFailure> {
        let (gate, deadline) = (&self.0, Instant::now() + TIMEOUT);
        let full = |why: &str| SocketFailure {
            kind: io::ErrorKind::QuotaExceeded,
            error: CallError::new(CallError::QUOTA, format!("cannot connect to {server}: {why}")),
        };
        let of_call = lookups.sockets.clone().try_acquire_owned();
        let of_call = of_call.map_err(|_| full(&format!("the call has {SOCKETS_OF_A_CALL} connections open")))?;
        let turn = gate.routes[route].take_turn(deadline);
        sleep_until(turn.ok_or_else(|| full("its rate allows no more connections just now"))?).await;
        let descriptor = timeout_at(deadline, gate.account.sockets.take()).await;
        let descriptor = descriptor.map_err(|_| full("the plugin has all the sockets that the host can spare"))?;
        let buffers = tab.hold(CONNECTION_BYTES).await.map_err(|error| full(&error.message))?;
        gate.may_write()?;

        let charges = Charges { _of_call: of_call, _descriptor: descriptor, _buffers: buffers };
        let socket = timeout(TIMEOUT, Socket::connect(address, gate.clone(), charges)).await;
        let socket = socket.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()));
        let socket = socket.map_err(|error| unreachable(&format!("cannot connect to {server}"), &error))?;
        let plain = Connection { transport: Box::new(socket), host: server.host, port: server.port, has_tls: false };
        match tls {
            Some(tls) => self
                .start_tls(plain, &tls)
                .await
                .map_err(|error| SocketFailure { kind: io::ErrorKind::ConnectionAborted, error }),
            None => Ok(plain),
        }
    }

    pub async fn start_tls(&self, plain: Connection, tls: &Tls) -> Result<Connection, CallError> {
        let server = Server::new(&plain.host, plain.port);
        // Each layer would have buffers that nobody pays for.
        if plain.has_tls {
            return Err(CallError::bad_call(format!("the connection to {server} has TLS already")));
        }
        let route = self.0.routes.iter().find(|route| route.allowed.allows_tcp(&server.host, server.port));
        let config = tls.config(route.ok_or_else(|| not_allowed(&server.to_string()))?);
        let name = tls.server_name.clone().map_or_else(|| tls::name_of(&server.host), Ok)?;
        let why = match timeout(TIMEOUT, TlsConnector::from(config).connect(name, plain.transport)).await {
            Ok(Ok(secured)) => return Ok(Connection { transport: Box::new(secured), has_tls: true, ..plain }),
            Ok(Err(error)) => tls::cause_of(&error).map_or_else(|| error.to_string(), tls::explain),
            Err(_) => format!("the server did not finish it within {} s", TIMEOUT.as_secs()),
        };
        Err(CallError::new(CallError::TLS_FAILED, format!("the TLS handshake with {server} failed: {why}")))
    }
}

/// A lookup gives a local address if any entry names the host exactly, and that entry may be for another port.
fn admits(route: &Route, server: &Server, address: IpAddr) -> bool {
    route.allowed.allows_tcp(&server.host, server.port) && (route.allowed.is_exact() || !is_local(address))
}

fn not_allowed(server: &str) -> CallError {
    let cure = format!("--allow-host NAME=tcp://{server}, or an entry of spec.allowedHosts with `protocol: tcp`");
    CallError::new(CallError::NOT_ALLOWED, format!("the connection is not allowed; the deployer allows it with {cure}"))
}

fn unreachable(what: &str, error: &io::Error) -> SocketFailure {
    SocketFailure { kind: error.kind(), error: CallError::new(CallError::UNREACHABLE, format!("{what}: {error}")) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Settings, account::Bank};

    /// Whether a call that was given these addresses may connect. Nothing is looked up or opened.
    fn may_connect(entries: &[&str], given: &[(&str, &str)], address: &str) -> bool {
        let account = Bank::new(&Settings::default()).open_account(&Settings::default());
        let entries = entries.iter().map(|entry| entry.parse().unwrap()).collect();
        let lookups = Lookups::default();
        for (name, address) in given {
            lookups.remember(name, &[address.parse().unwrap()]);
        }
        Tcp(Arc::new(Gate::new(entries, None, account))).check(&lookups, address.parse().unwrap()).is_ok()
    }

    #[test]
    fn an_address_is_reached_only_through_an_allowed_name_and_its_port() {
        let entries = ["tcp://db.test:5432", "tcp://cache.test:6379", "web.test:80"];
        let given = [("db.test", "192.0.2.1"), ("web.test", "192.0.2.3")];
        assert!(may_connect(&entries, &given, "192.0.2.1:5432"));
        for refused in ["192.0.2.1:6379", "192.0.2.2:5432", "192.0.2.3:80", "[::ffff:192.0.2.2]:5432"] {
            assert!(!may_connect(&entries, &given, refused), "{refused}");
        }
        assert!(!may_connect(&entries, &[], "192.0.2.1:5432"));
        assert!(may_connect(&["tcp://[2001:db8::1]:5432"], &[], "[2001:db8:0::1]:5432"));
    }

    #[test]
    fn a_glob_opens_no_address_and_no_local_one_that_a_name_leads_to() {
        let entries = ["tcp://*:80", "tcp://a.test:5432"];
        assert!(!may_connect(&entries, &[], "192.0.2.1:80"));
        assert!(may_connect(&entries, &[("a.test", "192.0.2.1")], "192.0.2.1:80"));
        for local in ["127.0.0.1", "169.254.169.254", "0.0.0.0", "::1", "fe80::1", "::ffff:127.0.0.1", "fd00:ec2::254"]
        {
            let to = |port| SocketAddr::new(local.parse().unwrap(), port).to_string();
            assert!(!may_connect(&entries, &[("a.test", local)], &to(80)), "{local}");
            assert!(may_connect(&entries, &[("a.test", local)], &to(5432)), "{local}");
        }
    }
}
