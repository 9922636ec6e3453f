//! The only way to the API server. The connection is private to this module, so no request can bypass a layer.

mod clients;
mod connection;
mod error;
mod fence;
mod kubeconfig;
mod layered;
mod login;

pub use self::{error::ConnectError, kubeconfig::Target};
pub(crate) use self::{
    fence::Fence,
    layered::{Layer, Transport},
};
