use std::sync::Arc;

use tokio::sync::watch;
use wopf_cluster::{Cluster, Role};
use wopf_runtime::{Runtime, Settings};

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
}
