//! Three ways to test a plugin with plain `cargo test`.
//!
//! - A [`TestHost`] runs a handler natively, as the host would. It stores what the handler writes, and fails the test on a
//!   request that the plugin did not declare. Start with this one.
//! - A [`Test`] gives a [`Context`](crate::Context) to any function, and records its writes without storing them.
//! - A [`Cluster`] runs the built plugin on a real API server, which also checks its CRDs and what wakes its handlers.
//!
//! A [`Replay`] turns a call that has failed in a cluster into a test.
//!
//! Everything here panics when it is misused or a step fails, and so fails the test.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod cluster;
mod filter;
mod generate;
mod host;
mod outside;
mod replay;
mod run;
mod unit;
mod webhooks;

pub use self::{
    cluster::Cluster,
    host::TestHost,
    replay::Replay,
    run::Run,
    unit::Test,
    webhooks::{Admitted, Sender},
};
pub use crate::fake::{Connection, Executed, HttpRequest, Write};
