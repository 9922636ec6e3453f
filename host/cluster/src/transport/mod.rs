//! The only way to the API server. The connection is private to this module, so no request can bypass a layer.

mod connection;
mod fence;
mod layered;

pub use self::connection::{ConnectError, Target};
pub(crate) use self::{
    fence::Fence,
    layered::{Layer, Transport},
};
