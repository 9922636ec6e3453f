//! What the host serves over HTTP.

mod connections;
mod debug;
mod listener;
mod peers;
mod process;
mod reply;
mod routes;
mod socket;

pub use self::{
    debug::MemoryReport,
    listener::{DEFAULT_ADDRESS, Listener},
    process::{Allocator, HeapUsage},
    socket::listen_on,
};
