//! The connection to Kubernetes: discovery, requests, watches and the Lease. The only crate of the host that names kube.
//!
//! kube supplies the config, TLS and credentials. Its typed API and its watcher are not used: they decode whole
//! pages into trees, and the host keeps objects as text.

mod client;
mod connection;
mod discovery;
mod hub;
mod lease;
mod list;
mod request;
mod warnings;
mod watch;

pub use self::{
    client::Cluster,
    connection::{ConnectError, Target},
    discovery::Resource,
    hub::{Subscriber, Subscription, WatchKey},
    lease::{Lease, Role},
    list::{Page, PageEnd},
    warnings::Collected,
};
