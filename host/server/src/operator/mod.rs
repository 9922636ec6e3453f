//! `wopf serve`: the controller of WasmOperators.
//!
//! The `controller` watches them, and gives each a `task`. Its `versions` have `prepare` load what the spec asks for,
//! and choose what to run. The task runs that through a supervisor, and reports in the `status`.

mod config;
mod controller;
mod first_loads;
mod prepare;
mod resource;
mod spread;
mod status;
mod task;
mod versions;

pub use self::{
    config::{Config, config_of},
    controller::Controller,
    prepare::{LEASE, Modules},
    resource::{Spec, TakeOverKopf, crd, kind},
};
