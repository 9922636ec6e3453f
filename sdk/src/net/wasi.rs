//! One connection over wasi:sockets. No function here waits, except `connect` and `wait_for_any`.

use std::{
    io,
    sync::Arc,
    task::{Poll, ready},
    time::Duration,
};

use wasip2::{
    clocks::monotonic_clock,
    io::{
        poll::{Pollable, poll},
        streams::{InputStream, OutputStream, StreamError},
    },
    sockets::{
        instance_network::instance_network,
        ip_name_lookup::resolve_addresses,
        network::{ErrorCode, IpAddress, IpAddressFamily, IpSocketAddress, Ipv4SocketAddress, Ipv6SocketAddress},
        tcp::{ShutdownType, TcpSocket},
        tcp_create_socket::create_tcp_socket,
    },
};

use crate::{Error, Result, host};

pub struct Socket(Arc<Handles>);

struct Handles {
    input: InputStream,
    output: OutputStream,
    socket: TcpSocket,
}

/// Until a stream is ready, or its time is up.
pub struct Wait {
    ready: Pollable,
    timer: Pollable,
    /// A stream must outlive its pollable, and fields are dropped in this order.
    _handles: Arc<Handles>,
}

impl Wait {
    pub fn is_overdue(&self) -> bool {
        self.timer.ready()
    }
}

pub fn wait_for_any(waits: &[&Wait]) {
    poll(&waits.iter().flat_map(|wait| [&wait.ready, &wait.timer]).collect::<Vec<_>>());
}

impl Socket {
    /// Tries each address of the host in turn.
    pub fn connect(host: &str, port: u16) -> Result<Self> {
        let explain = |code: ErrorCode| match host::connections::take_failure() {
            // A lookup does not know the port that it is for.
            Some(mut failure) => {
                failure.message = failure.message.replace(":PORT", &format!(":{port}"));
                host::error_of(failure)
            }
            None => Error::msg(format_args!("cannot connect to {host}:{port}: {}", code.name())),
        };
        let lookup = resolve_addresses(&instance_network(), host).map_err(explain)?;
        lookup.subscribe().block();
        let mut first_error = None;
        while let Some(address) = lookup.resolve_next_address().map_err(explain)? {
            match open(address, port) {
                Ok(handles) => return Ok(Self(Arc::new(handles))),
                Err(code) => _ = first_error.get_or_insert(explain(code)),
            }
        }
        Err(first_error.unwrap_or_else(|| explain(ErrorCode::NameUnresolvable)))
    }

    pub fn local_port(&self) -> Result<u16> {
        Ok(match self.0.socket.local_address()? {
            IpSocketAddress::Ipv4(address) => address.port,
            IpSocketAddress::Ipv6(address) => address.port,
        })
    }

    pub fn read(&self, into: &mut [u8]) -> Poll<io::Result<usize>> {
        match self.0.input.read(into.len() as u64) {
            Ok(bytes) if bytes.is_empty() && !into.is_empty() => Poll::Pending,
            Ok(bytes) => {
                into[..bytes.len()].copy_from_slice(&bytes);
                Poll::Ready(Ok(bytes.len()))
            }
            Err(StreamError::Closed) => Poll::Ready(Ok(0)),
            Err(error) => Poll::Ready(Err(broken(error))),
        }
    }

    /// The same, since a real peer speaks when it likes.
    #[cfg(feature = "tokio")]
    pub fn read_unasked(&self, into: &mut [u8]) -> Poll<io::Result<usize>> {
        self.read(into)
    }

    pub fn write(&self, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let length = ready!(self.room())?.min(bytes.len());
        Poll::Ready(self.0.output.write(&bytes[..length]).map(|()| length).map_err(broken))
    }

    /// The host has room again when it has sent everything.
    pub fn flush(&self) -> Poll<io::Result<()>> {
        self.room().map_ok(drop)
    }

    fn room(&self) -> Poll<io::Result<usize>> {
        match self.0.output.check_write() {
            Ok(0) => Poll::Pending,
            room => Poll::Ready(room.map(|room| room as usize).map_err(broken)),
        }
    }

    pub fn end_writing(&self) -> io::Result<()> {
        self.0.socket.shutdown(ShutdownType::Send).map_err(io::Error::other)
    }

    pub fn readable(&self, timeout: Duration) -> Wait {
        self.wait(self.0.input.subscribe(), timeout)
    }

    pub fn writable(&self, timeout: Duration) -> Wait {
        self.wait(self.0.output.subscribe(), timeout)
    }

    fn wait(&self, ready: Pollable, timeout: Duration) -> Wait {
        let timer = monotonic_clock::subscribe_duration(timeout.as_nanos().try_into().unwrap_or(u64::MAX));
        Wait { ready, timer, _handles: self.0.clone() }
    }
}

fn open(address: IpAddress, port: u16) -> Result<Handles, ErrorCode> {
    let (family, to) = match address {
        IpAddress::Ipv4(address) => (IpAddressFamily::Ipv4, IpSocketAddress::Ipv4(Ipv4SocketAddress { port, address })),
        IpAddress::Ipv6(address) => {
            let to = Ipv6SocketAddress { port, address, flow_info: 0, scope_id: 0 };
            (IpAddressFamily::Ipv6, IpSocketAddress::Ipv6(to))
        }
    };
    let socket = create_tcp_socket(family)?;
    socket.start_connect(&instance_network(), to)?;
    socket.subscribe().block();
    let (input, output) = socket.finish_connect()?;
    Ok(Handles { input, output, socket })
}

fn broken(error: StreamError) -> io::Error {
    match error {
        StreamError::Closed => io::ErrorKind::BrokenPipe.into(),
        StreamError::LastOperationFailed(error) => {
            io::Error::other(error.to_debug_string().lines().next().unwrap_or_default())
        }
    }
}
