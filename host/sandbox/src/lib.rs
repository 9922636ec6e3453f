//! Runs plugins as WebAssembly components. The only crate that names wasmtime.
//!
//! There are three lifetimes. A [`Sandbox`] is linked once, a [`Module`] is loaded once per plugin, and an instance
//! lives for one [`Module::call`], so that nothing a guest allocates can outlive the call.
//!
//! All that a guest asks of the outside is a [`HostCall`], which the [`Host`] of that call answers.

mod bindings;
mod cache;
mod code;
mod component_file;
mod door;
mod engine;
mod error;
mod exec;
mod fault;
mod guest;
mod host;
mod http;
mod instance;
mod limits;
mod linker;
mod locate;
mod lock;
mod meter;
mod module;
mod output;
mod pages;
mod pool;
mod sandbox;
mod sockets;
mod stack;
pub mod system;
mod tcp;
mod ticker;
mod version;
mod wasi;

pub use self::{
    cache::{Compiler, compile, trim},
    component_file::ComponentFile,
    error::{CompileError, LoadError},
    exec::ExecOutput,
    fault::Fault,
    host::{Answer, Host, HostCall, HostReply, HostResult, Level, Several},
    http::{Fetched, HttpBody, HttpError, PendingResponse},
    instance::{Entry, Reply},
    limits::{Limits, MAX_MODULE_BYTES, MAX_TRANSFER},
    module::{Interfaces, KeptLoaded, Module},
    sandbox::{Compiled, Sandbox},
    tcp::{Connection, Opening, SocketFailure, Transport},
};
