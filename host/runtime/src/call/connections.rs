//! A call's ways out of the cluster: HTTP requests, TCP connections, and the TLS of both.

use std::{collections::BTreeMap, net::SocketAddr, sync::Arc, time::Duration};

use http::{Request, Response, uri::Scheme};
use wopf_contract::CallError;
use wopf_sandbox::{Connection, HostResult, HttpBody, HttpError, Level, Opening, PendingResponse};

use super::caller::{Caller, parse};
use crate::{
    account::Hold,
    egress::{Lookups, Outbound, Server, Tls},
};

/// The servers that one call may set TLS options for.
const MAX_SERVERS: usize = 32;

#[derive(Default)]
pub struct Connections {
    http: Outbound,
    /// Made on first use, since most calls have no TCP.
    lookups: Option<Arc<Lookups>>,
    tls: BTreeMap<Server, (Arc<Tls>, Hold)>,
}

impl Connections {
    pub fn send(&mut self, caller: &Caller, request: Request<HttpBody>, timeout: Option<Duration>) -> PendingResponse {
        PendingResponse::new(self.send_with(caller, request, timeout, None))
    }

    /// A request with TLS options of its own shares its connection with no other.
    pub fn send_with(
        &mut self,
        caller: &Caller,
        mut request: Request<HttpBody>,
        timeout: Option<Duration>,
        tls: Option<Tls>,
    ) -> impl Future<Output = Result<Response<HttpBody>, HttpError>> + use<> {
        wopf_cluster::add_traceparent(request.headers_mut());
        let is_secure = request.uri().scheme() != Some(&Scheme::HTTP);
        let (idle, tls) = match tls {
            Some(own) => (Outbound::default().idle_place(), Some(Arc::new(own))),
            None => (self.http.idle_place(), self.tls_for(&Server::of(request.uri())).filter(|_| is_secure)),
        };
        caller.plugin.egress.clone().send(caller.tab.clone(), idle, request, timeout, tls)
    }

    /// Closes the HTTP connection that waits for another request. TCP connections are the guest's to close.
    pub fn close_idle(&mut self) {
        self.http.close_idle();
    }

    pub fn look_up(&mut self, caller: &Caller, name: &str) -> Opening<Vec<std::net::IpAddr>> {
        let lookups = self.lookups.get_or_insert_default().clone();
        let begun = caller.plugin.egress.tcp().look_up(lookups, name).inspect_err(|error| report(caller, error));
        Opening::new(async { begun?.await })
    }

    pub fn connect(&mut self, caller: &Caller, address: SocketAddr) -> HostResult<Opening<Connection>> {
        let (tcp, lookups) = (caller.plugin.egress.tcp(), self.lookups.get_or_insert_default().clone());
        let target = tcp.check(&lookups, address).inspect_err(|error| report(caller, error))?;
        let tls = self.tls_for(&target.server);
        Ok(Opening::new(tcp.connect(lookups, caller.tab.clone(), target, tls)))
    }

    pub async fn start_tls(caller: &Caller, connection: Connection, options: String) -> HostResult<Connection> {
        let _parsed = caller.tab.hold(options.len()).await?;
        caller.plugin.egress.tcp().start_tls(connection, &read(&options)?).await
    }

    pub async fn set_tls(&mut self, caller: &Caller, server: String, options: Option<String>) -> HostResult<()> {
        let server = server.parse()?;
        // That connection was made under the options before.
        self.close_idle();
        self.tls.remove(&server);
        let Some(options) = options else { return Ok(()) };
        if self.tls.len() == MAX_SERVERS {
            return Err(CallError::new(CallError::QUOTA, format!("a call can set the TLS of {MAX_SERVERS} servers")));
        }
        let parsed = caller.tab.hold(options.len()).await?;
        self.tls.insert(server, (Arc::new(read(&options)?), parsed));
        Ok(())
    }

    fn tls_for(&self, server: &Server) -> Option<Arc<Tls>> {
        self.tls.get(server).map(|(tls, _)| tls.clone())
    }
}

fn read(options: &str) -> HostResult<Tls> {
    Tls::new(parse("TLS options", options)?)
}

/// A stock client shows only an error code, so the cause of a refusal goes to the log.
fn report(caller: &Caller, refusal: &CallError) {
    let line = caller.hide_secrets(refusal.message.clone());
    caller.log(Level::Warn, &line);
}
