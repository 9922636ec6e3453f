//! Runs asynchronous client crates on a [`Stream`], without a runtime.

use std::{
    cell::RefCell,
    io,
    pin::{Pin, pin},
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll, Wake, Waker},
    time::Duration,
};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::stream::{Socket, Stream, Wait, wait_for_any};
use crate::{Error, Result};

thread_local! {
    /// The reads and writes that are pending. Each wait is owned by its stream.
    static PENDING: RefCell<Vec<(Weak<Wait>, Waker)>> = const { RefCell::new(Vec::new()) };
}

#[derive(Default)]
struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

/// Runs a future that waits only for [`Stream`]s. There is no tokio runtime, so it cannot use `spawn` or tokio's timers;
/// join or select futures instead.
pub fn block_on<T>(future: impl Future<Output = Result<T>>) -> Result<T> {
    let woken = Arc::new(Flag::default());
    let (mut future, waker) = (pin!(future), Waker::from(woken.clone()));
    loop {
        if let Poll::Ready(result) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return result;
        }
        while !woken.0.swap(false, Relaxed) {
            let pending = PENDING.take().into_iter().filter_map(|(wait, waker)| Some((wait.upgrade()?, waker)));
            let (waits, wakers): (Vec<_>, Vec<_>) = pending.unzip();
            if waits.is_empty() {
                return Err(Error::msg("block_on was given a future that waits for something other than a Stream"));
            }
            wait_for_any(&waits.iter().map(|wait| &**wait).collect::<Vec<_>>());
            for waker in wakers {
                waker.wake();
            }
        }
    }
}

#[derive(Clone, Copy)]
enum Direction {
    In,
    Out,
}

impl Stream {
    fn poll<T>(
        &mut self,
        context: &Context<'_>,
        direction: Direction,
        attempt: impl FnOnce(&Socket) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        let result = attempt(&self.socket);
        let earlier = self.waits[direction as usize].take();
        if result.is_ready() {
            return result;
        }
        // A wait that is still listed has not been waited for yet.
        let is_listed = |wait: &Arc<Wait>| Arc::weak_count(wait) > 0;
        let wait = match earlier {
            Some(wait) if !is_listed(&wait) && wait.is_overdue() => return Poll::Ready(Err(self.timed_out())),
            Some(wait) => wait,
            None => Arc::new(begin_wait(&self.socket, direction, self.timeout)),
        };
        PENDING.with_borrow_mut(|pending| {
            pending.retain(|(other, _)| other.strong_count() > 0 && other.as_ptr() != Arc::as_ptr(&wait));
            pending.push((Arc::downgrade(&wait), context.waker().clone()));
        });
        self.waits[direction as usize] = Some(wait);
        Poll::Pending
    }
}

fn begin_wait(socket: &Socket, direction: Direction, timeout: Duration) -> Wait {
    match direction {
        Direction::In => socket.readable(timeout),
        Direction::Out => socket.writable(timeout),
    }
}

impl AsyncRead for Stream {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let read = self.poll(context, Direction::In, |socket| socket.read_unasked(into.initialize_unfilled()));
        read.map_ok(|length| into.advance(length))
    }
}

impl AsyncWrite for Stream {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        // The time for an answer counts from the request.
        if self.waits[Direction::In as usize].take().is_some() {
            wake_pending();
        }
        self.poll(context, Direction::Out, |socket| socket.write(bytes))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll(context, Direction::Out, Socket::flush)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        std::task::ready!(self.as_mut().poll_flush(context))?;
        Poll::Ready(self.end_writing())
    }
}

/// Has the reader of a wait that was dropped begin a new one.
fn wake_pending() {
    let wakers: Vec<_> = PENDING.with_borrow_mut(|pending| {
        pending.extract_if(.., |(wait, _)| wait.strong_count() == 0).map(|(_, waker)| waker).collect()
    });
    for waker in wakers {
        waker.wake();
    }
}
