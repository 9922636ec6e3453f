//! From a file or a registry reference to a plugin that is compiled, configured and checked. No cluster is needed.
//!
//! Start reading at [`Loader`]. Work on untrusted input whose cost has no bound runs in a child process, where a limit
//! ends only that work. [`ChildTask`] lists those tasks.

mod child;
mod child_memory;
mod child_task;
mod config;
mod fetched;
pub mod files;
mod lines;
mod loader;
pub mod registry;
mod source;

pub use wopf_sandbox::{ComponentFile, MAX_MODULE_BYTES};

pub use self::{
    child_task::ChildTask,
    fetched::Fetched,
    loader::Loader,
    source::{ModuleDirectory, ModuleSource},
};
