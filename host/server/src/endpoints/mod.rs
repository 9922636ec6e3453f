//! What the host serves over HTTP.

mod debug;
mod listener;
mod process;
mod reply;
mod routes;

pub use self::{
    debug::MemoryReport,
    listener::{DEFAULT_ADDRESS, Listener},
    process::{Allocator, HeapUsage},
};
