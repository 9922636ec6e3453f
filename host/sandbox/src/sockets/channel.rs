//! The two streams of one connection.

use std::{
    future::poll_fn,
    io,
    pin::Pin,
    sync::{Arc, Mutex},
    task::{Context, Poll, Waker, ready},
};

use bytes::{Buf, Bytes};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use wasmtime_wasi::p2::{InputStream, OutputStream, Pollable, StreamError, StreamResult};
use wopf_contract::CallError;

use crate::{Connection, HostResult, lock::lock};

/// The most that the host holds for a connection in each direction, beside the buffers of TLS and the kernel.
const PIECE: usize = 16 * 1024;

/// The state of one direction.
enum Flow {
    Open,
    /// The guest is yet to be told.
    Failed(io::Error),
    Closed,
}

impl Flow {
    fn check(&mut self) -> StreamResult<()> {
        if matches!(self, Self::Open) {
            return Ok(());
        }
        match std::mem::replace(self, Self::Closed) {
            Self::Failed(error) => Err(StreamError::LastOperationFailed(error.into())),
            _ => Err(StreamError::Closed),
        }
    }
}

/// What a socket shares with its two streams.
pub(super) struct Channel {
    /// `None` during the handshake of TLS, and after one that failed.
    connection: Option<Connection>,
    unread: Bytes,
    unsent: Bytes,
    incoming: Flow,
    outgoing: Flow,
    /// The guest has shut its side down, and the peer is yet to be told.
    owes_shutdown: bool,
    failure: LatestFailure,
}

/// What `take-failure` returns. libc reports every failure of a stream as "I/O error".
pub(super) type LatestFailure = Arc<Mutex<Option<CallError>>>;

pub(super) type Shared = Arc<Mutex<Channel>>;

/// For a step that does what it can now. Each wait polls again with its own waker.
pub(super) fn without_waiting() -> Context<'static> {
    Context::from_waker(Waker::noop())
}

impl Channel {
    pub fn over(connection: Connection, failure: LatestFailure) -> Shared {
        Arc::new(Mutex::new(Self {
            connection: Some(connection),
            unread: Bytes::new(),
            unsent: Bytes::new(),
            incoming: Flow::Open,
            outgoing: Flow::Open,
            owes_shutdown: false,
            failure,
        }))
    }

    /// Ready once all that the guest has written is with the kernel, or never will be.
    pub fn poll_sent(&mut self, context: &mut Context<'_>) -> Poll<()> {
        if let Err(error) = ready!(self.send(context)) {
            self.unsent.clear();
            self.owes_shutdown = false;
            if matches!(self.outgoing, Flow::Open) {
                self.outgoing = self.failed(error);
            }
        }
        Poll::Ready(())
    }

    fn send(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut transport = Pin::new(&mut self.connection.as_mut().ok_or(io::ErrorKind::NotConnected)?.transport);
        while !self.unsent.is_empty() {
            match ready!(transport.as_mut().poll_write(context, &self.unsent))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => self.unsent.advance(written),
            }
        }
        if self.owes_shutdown {
            ready!(transport.poll_shutdown(context))?;
            self.owes_shutdown = false;
            return Poll::Ready(Ok(()));
        }
        transport.poll_flush(context)
    }

    /// Ready once there is something to read, or never will be.
    fn poll_received(&mut self, context: &mut Context<'_>) -> Poll<()> {
        // The peer may answer only when it has the rest of the request.
        _ = self.poll_sent(context);
        if !self.unread.is_empty() || !matches!(self.incoming, Flow::Open) {
            return Poll::Ready(());
        }
        let Some(connection) = &mut self.connection else {
            self.incoming = Flow::Failed(io::ErrorKind::NotConnected.into());
            return Poll::Ready(());
        };
        // Not on the stack, whose pages a sleeping daemon would keep.
        let mut piece = vec![0; PIECE];
        let mut buffer = ReadBuf::new(&mut piece);
        match ready!(Pin::new(&mut connection.transport).poll_read(context, &mut buffer)) {
            Ok(()) if buffer.filled().is_empty() => self.incoming = Flow::Closed,
            Ok(()) => self.unread = Bytes::copy_from_slice(buffer.filled()),
            Err(error) => self.incoming = self.failed(error),
        }
        Poll::Ready(())
    }

    fn failed(&self, error: io::Error) -> Flow {
        if let Some(Connection { host, port, .. }) = &self.connection {
            let message = format!("the connection to {host}:{port} failed: {error}");
            lock(&self.failure).get_or_insert(CallError::new(CallError::UNREACHABLE, message));
        }
        Flow::Failed(error)
    }

    pub fn close_incoming(&mut self) {
        self.unread.clear();
        self.incoming = Flow::Closed;
    }

    pub fn close_outgoing(&mut self) {
        self.owes_shutdown |= matches!(self.outgoing, Flow::Open);
        self.outgoing = Flow::Closed;
        _ = self.poll_sent(&mut without_waiting());
    }

    /// Gives the connection up for a handshake.
    pub fn lend(&mut self) -> HostResult<Connection> {
        let connection = self.connection.take().ok_or_else(|| CallError::bad_call("the connection is closed"))?;
        // The guest would take those bytes for the server's, though anyone on the way could have sent them.
        if !std::mem::take(&mut self.unread).is_empty() {
            let message = "the server has sent plain text that was not read before the handshake";
            return Err(CallError::new(CallError::TLS_FAILED, message));
        }
        Ok(connection)
    }

    pub fn take_back(&mut self, connection: Connection) {
        self.connection = Some(connection);
    }
}

impl Drop for Channel {
    /// With TLS, this tells the peer that nothing was cut off.
    fn drop(&mut self) {
        self.close_outgoing();
    }
}

pub(super) struct Reader(pub Shared);

#[async_trait::async_trait]
impl Pollable for Reader {
    async fn ready(&mut self) {
        poll_fn(|context| lock(&self.0).poll_received(context)).await;
    }
}

impl InputStream for Reader {
    fn read(&mut self, size: usize) -> StreamResult<Bytes> {
        let mut channel = lock(&self.0);
        _ = channel.poll_received(&mut without_waiting());
        if channel.unread.is_empty() {
            channel.incoming.check()?;
        }
        let size = size.min(channel.unread.len());
        Ok(channel.unread.split_to(size))
    }
}

pub(super) struct Writer(pub Shared);

#[async_trait::async_trait]
impl Pollable for Writer {
    async fn ready(&mut self) {
        poll_fn(|context| lock(&self.0).poll_sent(context)).await;
    }
}

impl OutputStream for Writer {
    fn check_write(&mut self) -> StreamResult<usize> {
        let mut channel = lock(&self.0);
        let has_room = channel.poll_sent(&mut without_waiting()).is_ready();
        channel.outgoing.check()?;
        Ok(if has_room { PIECE } else { 0 })
    }

    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        let mut channel = lock(&self.0);
        channel.outgoing.check()?;
        if channel.unsent.len() + bytes.len() > PIECE {
            return Err(StreamError::trap("it wrote more to a socket than check-write allowed"));
        }
        channel.unsent = [&channel.unsent[..], &bytes].concat().into();
        _ = channel.poll_sent(&mut without_waiting());
        Ok(())
    }

    /// Every write is flushed.
    fn flush(&mut self) -> StreamResult<()> {
        lock(&self.0).outgoing.check()
    }
}
