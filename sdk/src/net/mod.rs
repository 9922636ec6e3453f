//! TCP connections, to the hosts and ports that the deployer allows.
//!
//! `std::net::TcpStream` works in a plugin, and so do the client crates that use it. A [`Stream`] from
//! [`Context::connect`](crate::Context::connect) adds errors that name their cause, and a unit test can script it.
//!
//! ```
//! # use wopf::{prelude::*, testing::Test};
//! use std::io::{BufRead, BufReader, Write};
//!
//! fn ping(cx: &Context) -> Result<String> {
//!     let mut stream = cx.connect("cache.example.com", 6379)?;
//!     stream.write_all(b"PING\r\n")?;
//!     let mut line = String::new();
//!     BufReader::new(stream).read_line(&mut line)?;
//!     Ok(line)
//! }
//!
//! let test = Test::of_plugin();
//! assert_eq!(ping(&test.tcp_replies(["+PONG\r\n"]).cx())?, "+PONG\r\n");
//! assert_eq!(test.connections()[0].sent, b"PING\r\n");
//! # Ok::<(), Error>(())
//! ```

#[cfg(feature = "tokio")]
mod asynchronous;
#[cfg(not(target_arch = "wasm32"))]
mod scripted;
mod stream;
#[cfg(target_arch = "wasm32")]
mod wasi;

#[cfg(feature = "tokio")]
pub use self::asynchronous::block_on;
pub use self::stream::Stream;
use crate::{
    Result, Tls,
    host::{self, checked},
};

/// Makes a connection of the standard library a TLS connection. Go on to read and write it as before.
pub fn start_tls(stream: &std::net::TcpStream, tls: &Tls) -> Result<()> {
    checked(host::connections::start_tls(stream.local_addr()?.port(), &tls.to_json()?))
}

/// Has every connection to this server that `open` makes begin with a TLS handshake. It is for a client crate that opens
/// its own connections: tell that crate to use plain TCP.
///
/// If `open` fails because the host could not connect, the error is the host's, which names the cause.
pub fn with_tls<T, E: Into<crate::Error>>(
    host: &str,
    port: u16,
    tls: &Tls,
    open: impl FnOnce() -> Result<T, E>,
) -> Result<T> {
    let server = if host.contains(':') && !host.starts_with('[') { format!("[{host}]") } else { host.to_owned() };
    tls.around(&format!("{server}:{port}"), || explained(open))
}

/// Runs a client crate's own connect or request. If that fails because the connection did, the error is the host's, which
/// names the cause. The crate itself is told only a code, such as "permission denied".
pub fn explained<T, E: Into<crate::Error>>(open: impl FnOnce() -> Result<T, E>) -> Result<T> {
    host::connections::take_failure();
    open().map_err(|error| host::connections::take_failure().map_or_else(|| error.into(), host::error_of))
}
