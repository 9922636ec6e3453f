use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use hyper::body::{Body, Frame};
use tokio::{
    sync::OwnedSemaphorePermit,
    time::{Instant, Sleep, sleep_until},
};
use wopf_sandbox::HttpError;

/// A body that fails past a size or a deadline.
pub(super) struct Bounded<B> {
    body: B,
    deadline: Pin<Box<Sleep>>,
    limit: u64,
    size: u64,
    too_large: fn(u64) -> HttpError,
    _permit: Option<OwnedSemaphorePermit>,
}

impl<B> Bounded<B> {
    pub fn new(
        body: B,
        deadline: Instant,
        limit: u64,
        too_large: fn(u64) -> HttpError,
        permit: Option<OwnedSemaphorePermit>,
    ) -> Self {
        Self { body, deadline: Box::pin(sleep_until(deadline)), limit, size: 0, too_large, _permit: permit }
    }
}

impl<B: Body<Data = Bytes, Error = HttpError> + Unpin> Body for Bounded<B> {
    type Data = Bytes;
    type Error = HttpError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, HttpError>>> {
        if self.deadline.as_mut().poll(context).is_ready() {
            return Poll::Ready(Some(Err(HttpError::Timeout)));
        }
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        self.size += frame.iter().flatten().filter_map(Frame::data_ref).map(|data| data.len() as u64).sum::<u64>();
        Poll::Ready(if self.size > self.limit { Some(Err((self.too_large)(self.limit))) } else { frame })
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }
}
