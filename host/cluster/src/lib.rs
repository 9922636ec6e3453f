//! The connection to Kubernetes: discovery, requests, watches and the Lease. The only crate of the host that names kube.
//!
//! Each part uses only those above it:
//!
//! | Part | Adds |
//! |---|---|
//! | [`Proxy`] | The way through a proxy, which plugins' HTTP requests share |
//! | `transport` | The connection, and the layers that every request passes: impersonation and the write fence |
//! | `client` | Deadlines, retries and errors |
//! | `discovery` | The paths of kinds |
//! | `api` | Requests about objects, and the pages of lists |
//! | `rehearsal` | Writes as dry runs, whose results a `ledger` shows to later requests |
//! | `pods` | Commands in containers, and their logs |
//! | `watch` | One kind's list and watch |
//! | `hub` | Sharing a watch between plugins |
//! | [`Cluster`] | The handle that other crates hold |
//! | [`Lease`] | Leader election, which sets the write fence |
//! | [`Member`] | The Lease of a replica that holds shards, which sets their write fence |
//! | [`review`] | What the API server sends to a webhook, and the replies |
//!
//! kube supplies the config, TLS and credentials. Its typed API and its watcher are not used: they decode whole
//! pages into trees, and the host keeps objects as text.

mod api;
mod client;
mod cluster;
mod discovery;
mod discovery_documents;
mod error;
mod hub;
mod lease;
mod ledger;
mod list;
mod member;
mod meter;
mod pods;
mod proxy;
mod rehearsal;
mod resource;
pub mod review;
mod traceparent;
mod transport;
mod warnings;
mod watch;
mod wire;

pub use self::{
    cluster::Cluster,
    hub::Subscription,
    lease::{Lease, Role, lease_kind},
    ledger::{Change, Ledger, NOT_REHEARSED},
    list::{Page, PageEnd},
    member::{Group, Member, Standing},
    meter::ReplyMeter,
    pods::{EXEC_BUFFER_BYTES, Exited, Kept},
    proxy::{Hop, InvalidProxy, Proxy},
    resource::Resource,
    traceparent::{TRACEPARENT, add_traceparent},
    transport::{ConnectError, Target},
    warnings::Collected,
    watch::{Detail, Pace, Subscriber, Tagged, WatchKey},
    wire::MAX_PAGE,
};
