//! Watches the WasmOperators of the host's namespace, and keeps one task for each.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use tokio::{
    sync::{mpsc, watch},
    task::JoinHandle,
};
use wopf_cluster::{Detail, Tagged, WatchKey};
use wopf_contract::Kind;
use wopf_object::{Object, WatchEvent};

use super::{
    Modules,
    first_loads::FirstLoads,
    kind,
    prepare::{self, Preparer},
    task::{self, Order},
};
use crate::{RecordingPlace, Replica, Source};

pub struct Controller {
    replica: Replica,
    namespace: String,
    preparer: Arc<Preparer>,
    /// By name. A task outlives its WasmOperator until it has stopped the plugin, and may get a successor meanwhile.
    tasks: BTreeMap<String, TaskHandle>,
    /// The names that the list in progress has had so far.
    listed: BTreeSet<String>,
    /// Why the WasmOperators are not known yet.
    not_listed: watch::Sender<Option<String>>,
    first_loads: FirstLoads,
}

struct TaskHandle {
    orders: watch::Sender<Order>,
    task: JoinHandle<()>,
}

impl Source for Controller {
    fn waiting(&self) -> impl Fn() -> Vec<String> + Send + Sync + 'static {
        let (not_listed, first_loads) = (self.not_listed.subscribe(), self.first_loads.clone());
        move || not_listed.borrow().iter().cloned().chain(first_loads.waiting()).collect()
    }

    async fn run(&mut self) {
        let watch = |kind: Kind, detail, sender: mpsc::Sender<Tagged>| {
            let key = WatchKey { kind, namespace: Some(self.namespace.clone()), cluster_scoped: true, detail };
            self.replica.cluster.watch(key, sender)
        };
        let (to_operators, mut operators) = mpsc::channel(16);
        let (to_inputs, mut inputs) = mpsc::channel(16);
        let _subscriptions = [
            watch(kind(), Detail::Whole, to_operators),
            watch(Kind::new("v1", "Secret"), Detail::Metadata, to_inputs.clone()),
            watch(Kind::new("v1", "ServiceAccount"), Detail::Metadata, to_inputs),
        ];
        loop {
            tokio::select! {
                Some((_, event)) = operators.recv() => self.handle_operator(event),
                Some((_, event)) = inputs.recv() => self.handle_input(event),
            }
        }
    }

    async fn stop(self) {
        // A task stops when its sender is dropped, so all stop side by side.
        let tasks: Vec<_> = self.tasks.into_values().map(|handle| handle.task).collect();
        for task in tasks {
            _ = task.await;
        }
    }
}

impl Controller {
    pub fn new(replica: Replica, namespace: String, modules: Modules, recording: RecordingPlace) -> Self {
        Self {
            preparer: Arc::new(Preparer::new(replica.clone(), namespace.clone(), modules, recording)),
            tasks: BTreeMap::new(),
            listed: BTreeSet::new(),
            not_listed: watch::Sender::new(Some("waiting for the first list of WasmOperators".to_owned())),
            first_loads: FirstLoads::default(),
            replica,
            namespace,
        }
    }

    fn handle_operator(&mut self, event: WatchEvent) {
        match event {
            WatchEvent::ListBegan => self.listed.clear(),
            WatchEvent::Listed(operator) => {
                self.listed.insert(operator.meta.name.clone());
                self.pass_to_task(operator);
            }
            WatchEvent::Added(operator) | WatchEvent::Changed(operator) => self.pass_to_task(operator),
            WatchEvent::Deleted(operator) => self.retire(|name| *name == operator.meta.name),
            WatchEvent::ListedAt(_) => {}
            WatchEvent::ListEnded => {
                self.retire(|name| !self.listed.contains(name));
                self.not_listed.send_replace(None);
            }
            WatchEvent::Unavailable(why) => {
                if self.not_listed.borrow().is_some() {
                    self.not_listed.send_replace(Some(why.to_string()));
                }
            }
            WatchEvent::Alive => self.tasks.retain(|_, handle| !handle.task.is_finished()),
        }
    }

    /// For a Secret or a ServiceAccount.
    fn handle_input(&self, event: WatchEvent) {
        match event {
            WatchEvent::Added(input) | WatchEvent::Changed(input) | WatchEvent::Deleted(input) => {
                self.note_input_change(|operator| prepare::may_use(operator, &input.meta.name));
            }
            WatchEvent::ListEnded => self.note_input_change(|_| true),
            _ => {}
        }
    }

    /// A successor of the same name gets a task of its own, which waits for that of its predecessor.
    fn pass_to_task(&mut self, operator: Arc<Object>) {
        let name = operator.meta.name.clone();
        let is_same = |order: &Order| !order.is_retired && order.operator.meta.uid == operator.meta.uid;
        if let Some(handle) = self.tasks.get(&name).filter(|handle| is_same(&handle.orders.borrow())) {
            return handle.orders.send_modify(|order| order.operator = operator);
        }
        self.retire(|other| *other == name);
        let predecessor = self.tasks.remove(&name).map(|handle| handle.task);
        let (orders, received) = watch::channel(Order { operator, input_changes: 0, is_retired: false });
        let is_awaited = self.replica.webhooks.is_some() && self.not_listed.borrow().is_some();
        let first_load = is_awaited.then(|| self.first_loads.begin(&name));
        let task = task::run(self.replica.clone(), self.preparer.clone(), received, predecessor, first_load);
        let task = tokio::spawn(task);
        self.tasks.insert(name, TaskHandle { orders, task });
    }

    fn retire(&self, is_chosen: impl Fn(&String) -> bool) {
        for (_, handle) in self.tasks.iter().filter(|(name, _)| is_chosen(name)) {
            handle.orders.send_modify(|order| order.is_retired = true);
        }
    }

    fn note_input_change(&self, is_chosen: impl Fn(&Object) -> bool) {
        for handle in self.tasks.values().filter(|handle| is_chosen(&handle.orders.borrow().operator)) {
            handle.orders.send_modify(|order| order.input_changes += 1);
        }
    }
}
