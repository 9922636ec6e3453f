//! The host as a service. `wopf run`, `wopf dev` and `wopf serve` differ only in where their plugins come from.
//!
//! A [`Server`] holds the Lease, the endpoints and the signals, and runs a [`Source`] of plugins: a [`PluginList`], or
//! the [`Controller`] of WasmOperators. Either gives each plugin a `Supervisor`, which runs it while this replica is active.

pub mod endpoints;
pub mod machine;
pub mod operator;
mod plugin_list;
mod recording_place;
mod replica;
mod server;
mod signals;
mod size;
mod supervisor;

pub use self::{
    operator::Controller,
    plugin_list::{PluginList, Reach},
    recording_place::RecordingPlace,
    replica::Replica,
    server::{LeaseName, Server, Source},
    signals::Signals,
    size::{parse_instance_limit, parse_size},
};
