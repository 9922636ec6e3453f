use std::{
    io::{self, Read, Write},
    task::Poll,
    time::Duration,
};

#[cfg(not(target_arch = "wasm32"))]
pub(super) use super::scripted::{Socket, Wait, wait_for_any};
#[cfg(target_arch = "wasm32")]
pub(super) use super::wasi::{Socket, Wait, wait_for_any};
use crate::{
    Result, Tls,
    host::{self, checked},
};

/// An open TCP connection. It is closed when it is dropped, and at the latest when the call ends.
pub struct Stream {
    pub(super) socket: Socket,
    pub(super) timeout: Duration,
    /// What a pending read and a pending write wait for.
    #[cfg(feature = "tokio")]
    pub(super) waits: [Option<std::sync::Arc<Wait>>; 2],
}

impl Stream {
    pub(crate) fn connect(host: &str, port: u16) -> Result<Self> {
        if host.matches(':').count() == 1 {
            return Err(crate::Error::permanent("give the host without a port, and the port beside it"));
        }
        Ok(Self {
            socket: Socket::connect(host, port)?,
            timeout: Duration::from_secs(30),
            #[cfg(feature = "tokio")]
            waits: Default::default(),
        })
    }

    /// Makes it a TLS connection. Go on to read and write it as before. After an error it is closed.
    pub fn start_tls(&mut self, tls: &Tls) -> Result<()> {
        checked(host::connections::start_tls(self.socket.local_port()?, &tls.to_json()?))
    }

    /// Tells the peer that nothing more will be written. The stream can still be read.
    pub fn end_writing(&mut self) -> io::Result<()> {
        self.socket.end_writing()
    }

    /// A read or write fails with `TimedOut` if the peer keeps it waiting for this long. The default is 30 s.
    pub fn set_timeout(&mut self, timeout: Duration) {
        self.timeout = timeout;
    }

    fn blocking<T>(
        &self,
        mut attempt: impl FnMut(&Socket) -> Poll<io::Result<T>>,
        wait: fn(&Socket, Duration) -> Wait,
    ) -> io::Result<T> {
        let mut waiting = None;
        loop {
            if let Poll::Ready(result) = attempt(&self.socket) {
                return result;
            }
            let wait = waiting.get_or_insert_with(|| wait(&self.socket, self.timeout));
            if wait.is_overdue() {
                return Err(self.timed_out());
            }
            wait_for_any(&[wait]);
        }
    }

    pub(super) fn timed_out(&self) -> io::Error {
        io::Error::new(io::ErrorKind::TimedOut, format!("the peer kept the connection waiting for {:?}", self.timeout))
    }
}

impl Read for Stream {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.blocking(|socket| socket.read(into), Socket::readable)
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.blocking(|socket| socket.write(bytes), Socket::writable)?;
        // As with any socket, what was written is sent even if the stream is dropped next.
        self.flush().map(|()| written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.blocking(Socket::flush, Socket::writable)
    }
}
