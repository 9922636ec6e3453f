//! The connection to Kubernetes: discovery, requests and watches. The only crate of the host that names kube.
//!
//! kube supplies the config, TLS and credentials. Its typed API and its watcher are not used: they decode whole
//! pages into trees, and the host keeps objects as text.

mod client;
mod discovery;
mod hub;
mod list;
mod request;
mod split;
mod watch;

pub use self::{
    client::{Cluster, ConnectError, Target},
    discovery::Resource,
    hub::{Subscription, WatchKey},
    list::{Page, PageEnd},
};
