//! The groups of flags that several commands share.

mod connection;
mod endpoints;
mod limits;
mod registries;
mod webhooks;

pub use self::{
    connection::Connection,
    endpoints::Endpoints,
    limits::Limits,
    registries::{RegistryFlags, TrustFlags},
    webhooks::{HostPlace, WebhookFlags, WebhookUrl, usual_destination},
};
