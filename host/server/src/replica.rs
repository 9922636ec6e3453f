use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use tokio::sync::watch;
use wopf_cluster::{Cluster, Role};
use wopf_object::lock;
use wopf_runtime::{HostGauge, Runtime, Settings, ShardCount, Sharding};
use wopf_webhooks::Webhooks;

/// The only reason of a Ready condition that holds.
pub(crate) const RUNNING: &str = "Running";

/// What a source of plugins is given of this process.
#[derive(Clone)]
pub struct Replica {
    pub(crate) runtime: Arc<Runtime>,
    /// With a Lease, it writes only while this replica is active.
    pub(crate) cluster: Cluster,
    /// Without a Lease, it is always active.
    pub(crate) role: watch::Receiver<Role>,
    /// `None` without a Lease.
    pub(crate) sharding: Option<Arc<Sharding>>,
    /// The host's own limits, which are the defaults for each plugin.
    pub(crate) settings: Settings,
    /// `None` if the deployer has not said where the API server finds them.
    pub(crate) webhooks: Option<Arc<Webhooks>>,
    /// The reason of each WasmOperator's Ready condition, by name. One that does not load has no other series to alert on.
    pub(crate) operator_reasons: Arc<Mutex<BTreeMap<String, String>>>,
}

impl Replica {
    /// The handle whose write fence goes with the way in which a plugin runs.
    pub(crate) fn cluster_for(&self, shards: Option<ShardCount>) -> &Cluster {
        shards.and(self.sharding.as_ref()).map_or(&self.cluster, |sharding| sharding.cluster())
    }

    /// For `/metrics`. Only the active replica speaks of the operators.
    pub(crate) fn gauges(&self) -> Vec<HostGauge> {
        let is_active = matches!(*self.role.borrow(), Role::Active(_));
        let mut gauges = vec![HostGauge::new("wopf_active", "1 if this replica runs the plugins.", is_active.into())];
        if is_active {
            gauges.extend(lock(&self.operator_reasons).iter().map(|(operator, reason)| HostGauge {
                name: "wopf_operator_ready",
                help: "1 if the WasmOperator is Ready.",
                labels: vec![("operator", operator.clone()), ("reason", reason.clone())],
                value: (reason == RUNNING).into(),
            }));
        }
        gauges.extend(self.sharding.iter().flat_map(|sharding| sharding.gauges()));
        gauges
    }
}
