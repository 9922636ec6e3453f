//! Plugins in OCI registries, their signatures, and a bounded cache of what was pulled.

mod cache;
mod client;
mod docker_login;
mod download;
mod keyring;
mod manifest;
mod pull;
mod push;
mod signature;
mod trust;

pub use oci_client::Reference;

pub use self::{
    cache::digest_of,
    client::{Login, Registries, authorities_in, reference},
    docker_login::of_docker,
    keyring::of_secret,
    push::push,
    trust::{SignatureRefused, TrustedKeys},
};
pub(crate) use self::{
    cache::{MAX_CACHE_BYTES, open_blob, path_of},
    download::download,
    pull::pull,
};
