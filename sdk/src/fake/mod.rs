//! The host's stand-in outside WebAssembly. [`Test`](crate::testing::Test) and
//! [`TestHost`](crate::testing::TestHost) are its public faces.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod call;
pub mod calls;
mod children;
mod current;
pub mod outside;
mod recorded;
mod replay;
mod script;
mod server;
mod status;
mod world;

pub use self::{
    call::Call,
    children::as_leftover,
    current::enter,
    recorded::{Connection, Executed, HttpRequest, Write},
    script::Peer,
    world::World,
};
