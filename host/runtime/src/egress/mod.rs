//! Outbound HTTP, to what the deployer allows and nowhere else.

mod allowed;
mod bounded;
mod client;
mod connection;
mod dialer;
mod resolver;

pub use self::allowed::AllowedHost;
pub(crate) use self::{client::Egress, connection::Outbound};
