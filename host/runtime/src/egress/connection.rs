//! A connection that ends with its call, whatever the peer does.
//!
//! A pool's connections belong to nobody, and one that is stuck in a write stays for as long as the peer likes. So here
//! each has one owner at a time: the request, then the response's body, then the call, which may use it once more.

use std::{
    future::poll_fn,
    pin::Pin,
    sync::{Arc, Mutex, Weak},
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderValue, Request, Response, Uri, header};
use hyper::{
    body::{Body, Frame, Incoming, SizeHint},
    client::conn::http1,
};
use hyper_rustls::MaybeHttpsStream;
use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};
use wopf_cluster::Hop;
use wopf_object::lock;
use wopf_sandbox::HttpBody;

use super::bounded::Bounded;
use crate::account::{Hold, Piece};

/// The buffers of a connection: hyper's in each direction, and the kernel's, which are twice what is asked for.
pub(super) const CONNECTION_BYTES: usize = 2 * HYPER_BUFFER + 2 * (SEND_BUFFER + RECEIVE_BUFFER);
pub(super) const SEND_BUFFER: usize = 64 * 1024;
pub(super) const RECEIVE_BUFFER: usize = 128 * 1024;
const HYPER_BUFFER: usize = 64 * 1024;
/// How long a connection waits for its call's next request.
const IDLE: Duration = Duration::from_secs(1);

pub(super) type Stream = MaybeHttpsStream<Hop>;
type Upload = Bounded<HttpBody>;

/// Who reads the requests at the other end.
pub(super) enum Peer {
    /// Directly, or through a tunnel.
    Server,
    /// It needs the whole URL.
    Proxy { authorization: Option<HeaderValue> },
}

/// What a connection is open for, and until when.
#[derive(Clone, Copy)]
enum Lease {
    Request(Instant),
    Idle(Instant),
}

/// Dropping it closes the connection.
pub struct Connection {
    sender: http1::SendRequest<Upload>,
    /// The URL that it was opened for.
    opened_for: Uri,
    peer: Peer,
    lease: watch::Sender<Lease>,
}

impl Connection {
    /// The charges last until the socket is closed.
    pub(super) async fn over(
        stream: Stream,
        peer: Peer,
        opened_for: Uri,
        deadline: Instant,
        charges: (Piece, Hold),
    ) -> hyper::Result<Self> {
        let (sender, driver) = http1::Builder::new().max_buf_size(HYPER_BUFFER).handshake(stream).await?;
        let (lease, leased) = watch::channel(Lease::Request(deadline));
        tokio::spawn(async move {
            drive(driver, leased).await;
            drop(charges);
        });
        Ok(Self { sender, opened_for, peer, lease })
    }

    /// When the response has been read to its end, the connection goes to `idle`.
    pub(super) async fn send(
        mut self,
        mut request: Request<Upload>,
        deadline: Instant,
        idle: IdlePlace,
    ) -> hyper::Result<Response<Download>> {
        self.lease.send_replace(Lease::Request(deadline));
        match &self.peer {
            Peer::Server => {
                *request.uri_mut() = request.uri().path_and_query().cloned().map(Uri::from).unwrap_or_default();
            }
            Peer::Proxy { authorization } => {
                request.headers_mut().extend(authorization.clone().map(|login| (header::PROXY_AUTHORIZATION, login)));
            }
        }
        let response = self.sender.send_request(request).await?;
        Ok(response.map(|body| Download { body, connection: Some(self), idle }))
    }
}

/// Moves the bytes until the peer closes, the lease runs out, or the `Connection` is dropped.
async fn drive(mut driver: http1::Connection<Stream, Upload>, mut leased: watch::Receiver<Lease>) {
    let is_cut_off = loop {
        let lease = *leased.borrow_and_update();
        let (Lease::Request(until) | Lease::Idle(until)) = lease;
        let is_in_request = matches!(lease, Lease::Request(_));
        tokio::select! {
            biased;
            renewed = leased.changed() => if renewed.is_err() { break is_in_request },
            () = sleep_until(until) => break is_in_request,
            ended = poll_fn(|context| driver.poll_without_shutdown(context)) => break is_in_request || ended.is_err(),
        }
    };
    if is_cut_off {
        // After a plain close, the kernel would keep what is unsent for as long as the peer does not read it.
        let stream = driver.into_parts().io;
        let hop = match &stream {
            MaybeHttpsStream::Http(hop) => hop,
            MaybeHttpsStream::Https(tls) => tls.inner().get_ref().0.inner(),
        };
        _ = match hop {
            MaybeHttpsStream::Http(tcp) => tcp.inner().set_zero_linger(),
            MaybeHttpsStream::Https(tls) => tls.inner().get_ref().0.inner().inner().set_zero_linger(),
        };
    }
}

/// The connection that one call keeps between its requests.
#[derive(Default)]
pub struct Outbound(Option<Arc<Mutex<Option<Connection>>>>);

impl Outbound {
    pub fn idle_place(&mut self) -> IdlePlace {
        IdlePlace(Arc::downgrade(self.0.get_or_insert_default()))
    }

    pub fn close_idle(&mut self) {
        self.0 = None;
    }
}

/// Where a call keeps its idle connection, for as long as the call lasts.
pub struct IdlePlace(Weak<Mutex<Option<Connection>>>);

impl IdlePlace {
    /// The connection, if it leads to this URL's server and is still open. Any other is closed.
    pub(super) async fn take(&self, url: &Uri) -> Option<Connection> {
        let mut connection = lock(&*self.0.upgrade()?).take()?;
        let is_same =
            connection.opened_for.scheme() == url.scheme() && connection.opened_for.authority() == url.authority();
        (is_same && connection.sender.ready().await.is_ok()).then_some(connection)
    }

    fn put(&self, connection: Connection) {
        connection.lease.send_replace(Lease::Idle(Instant::now() + IDLE));
        if let Some(place) = self.0.upgrade() {
            *lock(&place) = Some(connection);
        }
    }
}

/// A response's body, which owns its connection until its end.
pub(super) struct Download {
    body: Incoming,
    connection: Option<Connection>,
    idle: IdlePlace,
}

impl Download {
    fn finish(&mut self) {
        if let Some(connection) = self.connection.take() {
            self.idle.put(connection);
        }
    }
}

impl Body for Download {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        if frame.is_none() {
            self.finish();
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        if self.body.is_end_stream() {
            self.finish();
        }
    }
}
