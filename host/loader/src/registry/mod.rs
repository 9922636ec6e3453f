//! Plugins in OCI registries, and a bounded cache of what was pulled.

mod cache;
mod credentials;
mod pull;
mod transfer;

pub use oci_client::Reference;

pub use self::{
    cache::digest_of,
    credentials::{Login, of_docker, of_secret},
    transfer::{Registries, push, reference},
};
pub(crate) use self::{pull::pull, transfer::download};
