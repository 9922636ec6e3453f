//! A recorded response, and the recorded peer of a connection.

use std::{
    collections::VecDeque,
    io,
    pin::Pin,
    task::{Context, Poll, Waker},
};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::Response;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use wopf_contract::recording::{End, Payload, Piece};
use wopf_sandbox::{HttpBody, HttpError};

pub fn response(
    status: u16,
    headers: Vec<(String, String)>,
    body: Option<Payload>,
    end: End,
) -> Result<Response<HttpBody>, HttpError> {
    let rest = match end {
        End::Failed(why) => stream::iter([Err(HttpError::Failed(why))]).boxed(),
        End::Open if body.is_some() => stream::pending().boxed(),
        End::Open | End::Closed => stream::empty().boxed(),
    };
    let first = Frame::data(Bytes::from(body.unwrap_or_default().0));
    let body = BodyExt::boxed_unsync(StreamBody::new(stream::iter([Ok(first)]).chain(rest)));
    let response = headers
        .into_iter()
        .fold(Response::builder().status(status), |response, (name, value)| response.header(name, value));
    response.body(body).map_err(|error| HttpError::Failed(format!("the recorded response is damaged: {error}")))
}

/// It sends each piece once the guest has written anything since the one before, if it had in the recording. A client
/// that is given an answer before it has asked would take that for a fault.
pub struct Peer {
    pieces: VecDeque<Piece>,
    end: End,
    /// The recorded count of written bytes at the last piece.
    answered: u64,
    has_heard: bool,
    reader: Option<Waker>,
}

impl Peer {
    /// Without pieces, it closes the connection at once.
    pub fn new(pieces: Option<Vec<Piece>>, end: End) -> Self {
        let end = if pieces.is_some() { end } else { End::Closed };
        Self { pieces: pieces.unwrap_or_default().into(), end, answered: 0, has_heard: false, reader: None }
    }
}

impl AsyncRead for Peer {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let peer = self.get_mut();
        match (peer.pieces.front_mut(), &peer.end) {
            (Some(piece), _) if piece.after <= peer.answered || peer.has_heard => {
                peer.has_heard &= piece.after <= peer.answered;
                peer.answered = piece.after;
                let length = buffer.remaining().min(piece.bytes.0.len());
                buffer.put_slice(piece.bytes.0.drain(..length).as_slice());
                peer.pieces.pop_front_if(|piece| piece.bytes.0.is_empty());
                Poll::Ready(Ok(()))
            }
            (None, End::Closed) => Poll::Ready(Ok(())),
            (None, End::Failed(why)) => Poll::Ready(Err(io::Error::other(why.clone()))),
            (Some(_), _) | (None, End::Open) => {
                peer.reader = Some(context.waker().clone());
                Poll::Pending
            }
        }
    }
}

impl AsyncWrite for Peer {
    fn poll_write(mut self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.has_heard = true;
        if let Some(reader) = self.reader.take() {
            reader.wake();
        }
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
