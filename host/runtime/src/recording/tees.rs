//! A response's body and a connection, which copy what the guest reads into its recording.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use hyper::body::{Body, Frame};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use wopf_contract::recording::{End, Payload, Piece, Reply};
use wopf_sandbox::{HttpBody, HttpError, Transport};

use super::log::{ENTRY_BYTES, Log};

/// Where in a recording they write.
#[derive(Clone)]
pub struct Place {
    pub log: Log,
    pub position: usize,
    pub keeps_payload: bool,
}

impl Place {
    fn add(&self, after: u64, bytes: &[u8]) {
        if self.keeps_payload {
            self.log.amend(self.position, bytes.len() + ENTRY_BYTES, |reply| match reply {
                Reply::Response { body: Some(body), .. } => body.0.extend(bytes),
                Reply::Stream { pieces: Some(pieces), .. } => {
                    pieces.push(Piece { after, bytes: Payload(bytes.to_vec()) })
                }
                _ => {}
            });
        }
    }

    fn end(&self, how: End) {
        self.log.amend(self.position, 0, |reply| {
            if let Reply::Response { end, .. } | Reply::Stream { end, .. } = reply {
                *end = how;
            }
        });
    }
}

pub struct BodyTee(pub HttpBody, pub Place);

impl Body for BodyTee {
    type Data = Bytes;
    type Error = HttpError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, HttpError>>> {
        let frame = ready!(Pin::new(&mut self.0).poll_frame(context));
        match &frame {
            Some(Ok(frame)) => self.1.add(0, frame.data_ref().map_or(&[], |data| data)),
            Some(Err(error)) => self.1.end(End::Failed(error.to_string())),
            None => self.1.end(End::Closed),
        }
        Poll::Ready(frame)
    }
}

pub struct StreamTee {
    pub inner: Box<dyn Transport>,
    pub place: Place,
    pub written: u64,
}

impl AsyncRead for StreamTee {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let result = ready!(Pin::new(&mut self.inner).poll_read(context, buffer));
        match (&result, &buffer.filled()[before..]) {
            (Ok(()), []) => self.place.end(End::Closed),
            (Ok(()), bytes) => self.place.add(self.written, bytes),
            (Err(error), _) => self.place.end(End::Failed(error.to_string())),
        }
        Poll::Ready(result)
    }
}

impl AsyncWrite for StreamTee {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.inner).poll_write(context, bytes))?;
        self.written += written as u64;
        Poll::Ready(Ok(written))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_shutdown(context)
    }
}
