//! Runs plugins as WebAssembly components. The only crate that names wasmtime.
//!
//! There are three lifetimes. A [`Sandbox`] is linked once, a [`Module`] is loaded once per plugin, and an instance
//! lives for one [`Module::call`], so that nothing a guest allocates can outlive the call.

mod bindings;
mod cache;
mod call;
mod code;
mod engine;
mod fault;
mod host;
mod http;
mod limits;
mod module;
mod output;
mod pool;
mod stack;
mod ticker;

pub use self::{
    cache::{Compiler, compile, trim},
    call::{Entry, Reply},
    fault::Fault,
    host::{Host, HostResult, Level, Log, Setting},
    http::{Http, HttpBody, HttpError},
    limits::{Limits, MAX_TRANSFER},
    module::{LoadError, MAX_MODULE_BYTES, Module, Sandbox},
};

fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
