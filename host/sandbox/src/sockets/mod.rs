//! `wasi:sockets` for outgoing TCP, as [`HostCall`](crate::HostCall)s. It takes the place of wasmtime's own, whose check
//! sees addresses and not names, and whose streams cannot be upgraded to TLS.
//!
//! The host opens each connection, and the instance's table of handles then owns it. No task reads or writes for it, so
//! a connection is closed when the instance is destroyed.

mod channel;
mod lookup;
mod network;
mod tcp;

use wasmtime::component::{HasData, Linker};
use wasmtime_wasi::p2::bindings::sockets::{ip_name_lookup, tcp as wasi_tcp, tcp_create_socket};

pub use self::network::{Network, Sockets};

struct HasNetwork;

impl HasData for HasNetwork {
    type Data<'a> = Network<'a>;
}

/// The linker must have WASI already.
pub fn replace_tcp<T: Send>(linker: &mut Linker<T>, network: fn(&mut T) -> Network<'_>) -> wasmtime::Result<()> {
    linker.allow_shadowing(true);
    wasi_tcp::add_to_linker::<_, HasNetwork>(linker, network)?;
    tcp_create_socket::add_to_linker::<_, HasNetwork>(linker, network)?;
    ip_name_lookup::add_to_linker::<_, HasNetwork>(linker, network)?;
    linker.allow_shadowing(false);
    Ok(())
}
