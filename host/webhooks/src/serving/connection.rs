//! One connection, and how long it may stay in each phase.

use std::{
    convert::Infallible,
    io,
    pin::{Pin, pin},
    task::{Context, Poll},
    time::Duration,
};

use hyper::{
    header::{CONNECTION, HeaderValue},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
    sync::watch,
    time::{Instant, sleep_until, timeout},
};
use tokio_rustls::TlsAcceptor;

use super::routes;
use crate::keeper::Order;

/// For the TLS handshake, and for the head of a request from its first byte on.
const HEAD_TIMEOUT: Duration = Duration::from_secs(5);
/// The API server closes an idle connection after 90 s. If the host did so first, a request could be under way.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const READ_BUFFER: usize = 64 * 1024;

/// How far the server is on its way to a stop.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Life {
    Serving,
    /// Each reply ends its connection, so that the API server's next one leads to another replica.
    Draining,
    /// Only the requests that are under way are answered.
    Closing,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// It was accepted at this time, and has sent nothing.
    Silent(Instant),
    /// Its TLS handshake began at this time.
    Handshake(Instant),
    /// It waits for its first request since this time.
    Unused(Instant),
    /// The head of a request began to arrive at this time.
    Receiving(Instant),
    /// The request has its own deadlines.
    Answering,
    /// It sends the last reply, or waits for another request, since this time.
    Idle(Instant),
}

pub struct Connection {
    pub tls: TlsAcceptor,
    pub orders: watch::Receiver<Order>,
    pub life: watch::Receiver<Life>,
    pub phase: watch::Sender<Phase>,
}

impl Connection {
    pub async fn serve(self, stream: std::net::TcpStream) -> io::Result<()> {
        let Self { tls, orders, life, phase } = &self;
        let stream = TcpStream::from_std(stream)?;
        stream.set_nodelay(true)?;
        let handshake = async {
            stream.readable().await?;
            phase.send_replace(Phase::Handshake(Instant::now()));
            tls.accept(stream).await
        };
        let stream = timeout(HEAD_TIMEOUT, handshake).await??;
        phase.send_replace(Phase::Unused(Instant::now()));

        let service = service_fn(|request| async move {
            phase.send_replace(Phase::Answering);
            let mut response = routes::answer(orders, request).await;
            if *life.borrow() > Life::Serving {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            phase.send_replace(Phase::Idle(Instant::now()));
            Ok::<_, Infallible>(response)
        });
        let stream = TokioIo::new(Watched { stream, phase });
        let mut connection = pin!(http1::Builder::new().max_buf_size(READ_BUFFER).serve_connection(stream, service));
        let (mut life, mut is_closing) = (life.clone(), false);
        let mut overstay = pin!(overstay(phase.subscribe()));
        loop {
            tokio::select! {
                ended = &mut connection => return ended.map_err(io::Error::other),
                () = &mut overstay => return Err(io::ErrorKind::TimedOut.into()),
                () = async { drop(life.wait_for(|life| *life == Life::Closing).await) }, if !is_closing => {
                    is_closing = true;
                    connection.as_mut().graceful_shutdown();
                }
            }
        }
    }
}

/// Returns when the connection has been in one phase for too long. hyper's own limit for a head includes the idle time
/// before it.
async fn overstay(mut phase: watch::Receiver<Phase>) {
    loop {
        let deadline = match *phase.borrow_and_update() {
            Phase::Unused(since) | Phase::Idle(since) => since + IDLE_TIMEOUT,
            Phase::Silent(since) | Phase::Handshake(since) | Phase::Receiving(since) => since + HEAD_TIMEOUT,
            Phase::Answering => Instant::now() + IDLE_TIMEOUT,
        };
        tokio::select! {
            biased;
            Ok(()) = phase.changed() => {}
            () = sleep_until(deadline) => return,
        }
    }
}

/// A stream that notes when a request begins to arrive.
struct Watched<'a, Stream> {
    stream: Stream,
    phase: &'a watch::Sender<Phase>,
}

impl<Stream: AsyncRead + Unpin> AsyncRead for Watched<'_, Stream> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let polled = Pin::new(&mut self.stream).poll_read(context, buffer);
        if buffer.filled().len() > before && matches!(*self.phase.borrow(), Phase::Unused(_) | Phase::Idle(_)) {
            self.phase.send_replace(Phase::Receiving(Instant::now()));
        }
        polled
    }
}

impl<Stream: AsyncWrite + Unpin> AsyncWrite for Watched<'_, Stream> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
