//! What the lookups and the sockets of one instance share.

use std::{
    future::poll_fn,
    io,
    pin::Pin,
    sync::{Arc, Mutex, Weak},
    task::{Context, Poll, ready},
};

use wasmtime::component::{Resource, ResourceTable};
use wasmtime_wasi::p2::{SocketError, bindings::sockets::network::ErrorCode};
use wopf_contract::CallError;

use super::channel::{Channel, LatestFailure, Shared};
use crate::{HostCall, HostReply, HostResult, Opening, SocketFailure, door::Door, lock::lock};

/// The start of the range that systems pick local ports from.
const FIRST_PORT: u16 = 49152;

/// What an instance keeps of its sockets, outside its table of handles.
#[derive(Default)]
pub struct Sockets {
    /// The open connections, by the local port that the guest is told. It is not the real one, which is the host's affair.
    open: Vec<(u16, Weak<Mutex<Channel>>)>,
    pub(super) failure: LatestFailure,
}

impl Sockets {
    pub fn take_failure(&mut self) -> Option<CallError> {
        lock(&self.failure).take()
    }

    /// Returns its local port.
    pub(super) fn add(&mut self, channel: &Shared) -> u16 {
        self.open.retain(|(_, channel)| channel.strong_count() > 0);
        let is_free = |port: &u16| self.open.iter().all(|(taken, _)| taken != port);
        let port = (FIRST_PORT..=u16::MAX).find(is_free).unwrap_or_default();
        self.open.push((port, Arc::downgrade(channel)));
        port
    }

    /// Keeps the cause for `take-failure`, and returns its kind.
    pub(super) fn note(&mut self, failure: SocketFailure) -> ErrorCode {
        *lock(&self.failure) = Some(failure.error);
        match failure.kind {
            io::ErrorKind::NotFound => ErrorCode::NameUnresolvable,
            io::ErrorKind::HostUnreachable | io::ErrorKind::NetworkUnreachable => ErrorCode::RemoteUnreachable,
            io::ErrorKind::QuotaExceeded => ErrorCode::NewSocketLimit,
            kind => io::Error::from(kind).into(),
        }
    }
}

/// The parts of an instance that its socket functions work on.
pub struct Network<'a> {
    pub sockets: &'a mut Sockets,
    pub door: &'a mut Door,
    pub table: &'a mut ResourceTable,
}

impl Network<'_> {
    pub async fn start_tls(&mut self, local_port: u16, options: String) -> HostResult<()> {
        let found = self.sockets.open.iter().find(|(port, _)| *port == local_port);
        let channel = found.and_then(|(_, channel)| channel.upgrade());
        let channel = channel.ok_or_else(|| CallError::bad_call("no open connection has that local port"))?;
        poll_fn(|context| lock(&channel).poll_sent(context)).await;
        let connection = lock(&channel).lend()?;
        let secured = self.door.ask(HostCall::StartTls { connection, options }).await?;
        lock(&channel).take_back(secured);
        Ok(())
    }

    pub(super) fn begin<T>(&mut self, call: HostCall) -> Result<Attempt<T>, SocketError>
    where
        Opening<T>: TryFrom<HostReply, Error = CallError>,
    {
        self.sockets.take_failure();
        Ok(Attempt::UnderWay(self.door.ask_now(call).map_err(|error| self.sockets.note(error.into()))?))
    }
}

/// A lookup or a connect, and then its result.
pub(super) enum Attempt<T> {
    UnderWay(Opening<T>),
    Ended(Result<T, SocketFailure>),
}

impl<T> Attempt<T> {
    pub fn poll(&mut self, context: &mut Context<'_>) -> Poll<()> {
        if let Self::UnderWay(opening) = self {
            *self = Self::Ended(ready!(Pin::new(&mut opening.0).poll(context)));
        }
        Poll::Ready(())
    }
}

/// wasmtime's bindings name its own types for sockets and lookups, and the table holds ours under the same numbers. The
/// table checks the type at each use.
pub(super) fn retyped<From: 'static, To: 'static>(handle: &Resource<From>) -> Resource<To> {
    if handle.owned() { Resource::new_own(handle.rep()) } else { Resource::new_borrow(handle.rep()) }
}
