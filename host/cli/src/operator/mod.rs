//! `wopf serve`: one task for each WasmOperator of the host's namespace.

mod prepare;
mod resource;
mod status;
mod task;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::Arc,
};

use tokio::{
    sync::{mpsc, watch},
    task::JoinHandle,
};
use wopf_cluster::{Cluster, Role, WatchKey};
use wopf_contract::Kind;
use wopf_decisions::{Object, Seen};
use wopf_runtime::{Runtime, Settings};
use wopf_sandbox::Sandbox;

pub use self::resource::{Module, Spec, crd, kind};
use self::task::Order;
use crate::registry::Registries;

pub struct Host {
    /// It writes only while this host is active.
    pub cluster: Cluster,
    /// For asking who the host is, which takes a POST.
    pub reader: Cluster,
    pub namespace: String,
    pub sandbox: Sandbox,
    pub runtime: Arc<Runtime>,
    pub settings: Settings,
    pub module_directory: Option<PathBuf>,
    pub registries: Registries,
}

pub struct Controller {
    host: Arc<Host>,
    role: watch::Receiver<Role>,
    /// By name. A task outlives its WasmOperator until it has stopped the plugin, and may get a successor meanwhile.
    tasks: BTreeMap<String, (watch::Sender<Order>, JoinHandle<()>)>,
    /// Why the WasmOperators are not known yet.
    listing: watch::Sender<Option<String>>,
}

impl Controller {
    pub fn new(host: Arc<Host>, role: watch::Receiver<Role>) -> Self {
        let listing = watch::Sender::new(Some("waiting for the first list of WasmOperators".to_owned()));
        Self { host, role, tasks: BTreeMap::new(), listing }
    }

    pub fn listing(&self) -> watch::Receiver<Option<String>> {
        self.listing.subscribe()
    }

    pub async fn run(&mut self) {
        let watch = |kind: Kind, whole, sender: mpsc::Sender<_>| {
            let key = WatchKey { kind, namespace: Some(self.host.namespace.clone()), cluster_scoped: true, whole };
            self.host.cluster.watch(key, sender)
        };
        let ((to_operators, mut operators), (to_inputs, mut inputs)) = (mpsc::channel(16), mpsc::channel(16));
        let _subscriptions = [
            watch(kind(), true, to_operators),
            watch(Kind::new("v1", "Secret"), false, to_inputs.clone()),
            watch(Kind::new("v1", "ServiceAccount"), false, to_inputs),
        ];
        let mut listed = BTreeSet::new();
        loop {
            tokio::select! {
                Some((_, seen)) = operators.recv() => self.observe(seen, &mut listed),
                Some((_, seen)) = inputs.recv() => match seen {
                    Seen::Added(input) | Seen::Changed(input) | Seen::Deleted(input) => self.poke(|operator| prepare::may_use(operator, &input.meta.name)),
                    Seen::ListEnded => self.poke(|_| true),
                    _ => {}
                },
            }
        }
    }

    fn observe(&mut self, seen: Seen, listed: &mut BTreeSet<String>) {
        match seen {
            Seen::ListBegan => listed.clear(),
            Seen::Listed(object) => {
                listed.insert(object.meta.name.clone());
                self.present(object);
            }
            Seen::Added(object) | Seen::Changed(object) => self.present(object),
            Seen::Deleted(object) => self.retire(|name| *name == object.meta.name),
            Seen::ListEnded => {
                self.retire(|name| !listed.contains(name));
                self.listing.send_replace(None);
            }
            Seen::Unavailable(why) => {
                self.listing.send_modify(|listing| listing.iter_mut().for_each(|old| *old = why.to_string()))
            }
            Seen::Alive => self.tasks.retain(|_, (_, task)| !task.is_finished()),
        }
    }

    fn present(&mut self, object: Arc<Object>) {
        let name = object.meta.name.clone();
        let same = |order: &Order| !order.retired && order.operator.meta.uid == object.meta.uid;
        if let Some((orders, _)) = self.tasks.get(&name).filter(|(orders, _)| same(&orders.borrow())) {
            return orders.send_modify(|order| order.operator = object);
        }
        self.retire(|other| *other == name);
        let predecessor = self.tasks.remove(&name).map(|(_, task)| task);
        let (orders, received) = watch::channel(Order { operator: object, pokes: 0, retired: false });
        let task = tokio::spawn(task::run(self.host.clone(), received, self.role.clone(), predecessor));
        self.tasks.insert(name, (orders, task));
    }

    fn retire(&self, chosen: impl Fn(&String) -> bool) {
        for (_, (orders, _)) in self.tasks.iter().filter(|(name, _)| chosen(name)) {
            orders.send_modify(|order| order.retired = true);
        }
    }

    fn poke(&self, chosen: impl Fn(&Object) -> bool) {
        for (orders, _) in self.tasks.values().filter(|(orders, _)| chosen(&orders.borrow().operator)) {
            orders.send_modify(|order| order.pokes += 1);
        }
    }

    /// Returns when every guest has stopped.
    pub async fn stop(self) {
        for task in self.tasks.into_values().map(|(_, task)| task).collect::<Vec<_>>() {
            _ = task.await;
        }
    }
}
