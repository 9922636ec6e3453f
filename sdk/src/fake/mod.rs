//! The host's stand-in outside WebAssembly. [`Test`](crate::testing::Test) is its public face.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

pub mod calls;
mod recorded;
mod world;

pub use self::{
    recorded::{HttpRequest, Write},
    world::World,
};
