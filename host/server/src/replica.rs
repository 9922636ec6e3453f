use std::sync::Arc;

use tokio::sync::watch;
use wopf_cluster::{Cluster, Role};
use wopf_runtime::{Runtime, Settings};
use wopf_webhooks::Webhooks;

/// What a source of plugins is given of this process.
#[derive(Clone)]
pub struct Replica {
    pub(crate) runtime: Arc<Runtime>,
    /// With a Lease, it writes only while this replica is active.
    pub(crate) cluster: Cluster,
    /// Without a Lease, it is always active.
    pub(crate) role: watch::Receiver<Role>,
    /// The host's own limits, which are the defaults for each plugin.
    pub(crate) settings: Settings,
    /// `None` if the deployer has not said where the API server finds them.
    pub(crate) webhooks: Option<Arc<Webhooks>>,
}
