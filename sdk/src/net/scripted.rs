//! One connection of a unit test. Its peer follows a script.

use std::{io, task::Poll, time::Duration};

use crate::{Result, fake::outside::tcp, host::checked};

/// Its position among the test's connections.
pub struct Socket(u16);

/// A peer that is silent stays so, so the time of a wait is up at once.
pub struct Wait;

impl Wait {
    pub fn is_overdue(&self) -> bool {
        true
    }
}

pub fn wait_for_any(_: &[&Wait]) {}

impl Socket {
    pub fn connect(host: &str, port: u16) -> Result<Self> {
        checked(tcp::connect(host, port)).map(Self)
    }

    pub fn local_port(&self) -> Result<u16> {
        Ok(self.0)
    }

    pub fn read(&self, into: &mut [u8]) -> Poll<io::Result<usize>> {
        Poll::Ready(Ok(tcp::read(self.0, into)))
    }

    /// An asynchronous client also reads while it expects nothing, and must not be given the reply to a request that it
    /// has not sent.
    #[cfg(feature = "tokio")]
    pub fn read_unasked(&self, into: &mut [u8]) -> Poll<io::Result<usize>> {
        if tcp::has_spoken(self.0) { Poll::Pending } else { self.read(into) }
    }

    pub fn write(&self, bytes: &[u8]) -> Poll<io::Result<usize>> {
        tcp::write(self.0, bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    pub fn flush(&self) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    pub fn end_writing(&self) -> io::Result<()> {
        Ok(())
    }

    pub fn readable(&self, _: Duration) -> Wait {
        Wait
    }

    pub fn writable(&self, _: Duration) -> Wait {
        Wait
    }
}
