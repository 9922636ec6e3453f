//! One TCP connection of a guest, with what it is charged.

use std::{
    io,
    net::SocketAddr,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use socket2::{SockRef, TcpKeepalive};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::{TcpSocket, TcpStream},
    sync::OwnedSemaphorePermit,
};

use super::{
    connection::{RECEIVE_BUFFER, SEND_BUFFER},
    gate::Gate,
};
use crate::account::{Hold, Piece};

/// A daemon may wait on a connection for hours, and must learn that the peer's machine is gone.
const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(30)).with_interval(Duration::from_secs(10)).with_retries(3);

/// They are given back when the socket is closed.
pub(super) struct Charges {
    pub _of_call: OwnedSemaphorePermit,
    pub _descriptor: Piece,
    pub _buffers: Hold,
}

pub(super) struct Socket {
    stream: TcpStream,
    gate: Arc<Gate>,
    /// The latest write found the kernel's buffer full.
    is_stalled: bool,
    _charges: Charges,
}

impl Socket {
    pub async fn connect(address: SocketAddr, gate: Arc<Gate>, charges: Charges) -> io::Result<Self> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
        socket.set_nodelay(true)?;
        socket.set_send_buffer_size(SEND_BUFFER as u32)?;
        socket.set_recv_buffer_size(RECEIVE_BUFFER as u32)?;
        SockRef::from(&socket).set_tcp_keepalive(&KEEPALIVE)?;
        Ok(Self { stream: socket.connect(address).await?, gate, is_stalled: false, _charges: charges })
    }

    fn check_fence(&self) -> io::Result<()> {
        self.gate.may_write().map_err(|error| io::Error::new(io::ErrorKind::ConnectionAborted, error))
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        self.check_fence()?;
        Pin::new(&mut self.stream).poll_read(context, into)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.check_fence()?;
        // Unlike `poll_write`, this does not fail just because the task has used up its turn.
        let written = match self.stream.try_write(bytes) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                Pin::new(&mut self.stream).poll_write(context, bytes)
            }
            written => Poll::Ready(written),
        };
        self.is_stalled = written.is_pending();
        written
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

impl Drop for Socket {
    /// After a plain close, the kernel would keep what is unsent for as long as the peer does not read it.
    fn drop(&mut self) {
        _ = if self.is_stalled || self.check_fence().is_err() {
            self.stream.set_zero_linger()
        } else {
            limit_lingering(&self.stream)
        };
    }
}

/// Gives the kernel a few seconds to deliver what it still holds.
#[cfg(target_os = "linux")]
fn limit_lingering(stream: &TcpStream) -> io::Result<()> {
    SockRef::from(stream).set_tcp_user_timeout(Some(Duration::from_secs(5)))
}

/// Only Linux has the option.
#[cfg(not(target_os = "linux"))]
fn limit_lingering(_: &TcpStream) -> io::Result<()> {
    Ok(())
}
