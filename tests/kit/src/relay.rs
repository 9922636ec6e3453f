//! The proxy's side of a watch.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, Incoming};
use tokio::sync::{mpsc, watch};

pub type Error = Box<dyn std::error::Error + Send + Sync>;

#[derive(Clone, Copy, Default)]
pub struct Watches {
    pub paused: bool,
    pub cuts: u32,
}

/// The body of a watch, which can be paused and cut.
pub struct Relay(mpsc::Receiver<Result<Frame<Bytes>, Error>>);

impl Relay {
    pub fn start(mut body: Incoming, mut watches: watch::Receiver<Watches>, cuts: u32) -> Self {
        let (sender, receiver) = mpsc::channel(1);
        tokio::spawn(async move {
            loop {
                let frame = tokio::select! {
                    frame = body.frame() => frame,
                    _ = watches.wait_for(|watches| watches.cuts != cuts) => None,
                };
                let open = watches.wait_for(|watches| !watches.paused).await.is_ok_and(|watches| watches.cuts == cuts);
                let frame = if open { frame.map(|frame| frame.map_err(Error::from)) } else { Some(Err("cut".into())) };
                let Some(frame) = frame else { return };
                if sender.send(frame).await.is_err() || !open {
                    return;
                }
            }
        });
        Self(receiver)
    }
}

impl Body for Relay {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        self.0.poll_recv(context)
    }
}
