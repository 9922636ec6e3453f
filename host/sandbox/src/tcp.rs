//! The types of a guest's outbound TCP.

use std::{any::Any, fmt, io};

use tokio::io::{AsyncRead, AsyncWrite};
use wasmtime_wasi::runtime::AbortOnDropJoinHandle;
use wopf_contract::CallError;

/// The bytes of a connection, with or without TLS. Dropping it closes the connection.
pub trait Transport: Any + AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: Any + AsyncRead + AsyncWrite + Send + Unpin> Transport for T {}

/// An open TCP connection.
pub struct Connection {
    pub transport: Box<dyn Transport>,
    /// The name that was looked up for it, or else its address.
    pub host: String,
    pub port: u16,
    pub has_tls: bool,
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a connection to {}:{}", self.host, self.port)
    }
}

/// Why a lookup or a connect failed. `wasi:sockets` can tell the guest only the kind.
#[derive(Clone, Debug)]
pub struct SocketFailure {
    pub kind: io::ErrorKind,
    pub error: CallError,
}

impl From<CallError> for SocketFailure {
    fn from(error: CallError) -> Self {
        Self { kind: io::ErrorKind::PermissionDenied, error }
    }
}

/// A lookup or a connect on its way. It goes on beside the guest, and ends when this is dropped.
pub struct Opening<T>(pub(crate) AbortOnDropJoinHandle<Result<T, SocketFailure>>);

impl<T: Send + 'static> Opening<T> {
    pub fn new(result: impl Future<Output = Result<T, SocketFailure>> + Send + 'static) -> Self {
        Self(wasmtime_wasi::runtime::spawn(result))
    }

    /// Passes the result through a function, when it comes.
    pub fn map(
        self,
        change: impl FnOnce(Result<T, SocketFailure>) -> Result<T, SocketFailure> + Send + 'static,
    ) -> Self {
        Self::new(async { change(self.0.await) })
    }
}
