//! Outbound HTTP and TCP, to what the deployer allows and nowhere else.

mod allowed;
mod bounded;
mod client;
mod connection;
mod dialer;
mod gate;
mod resolver;
mod socket;
mod tcp;
mod tls;

pub use self::allowed::{AllowedHost, Protocol};
pub(crate) use self::{
    client::Egress,
    connection::Outbound,
    tcp::Lookups,
    tls::{Server, Tls},
};
