//! Runs the wanted version of one plugin while this replica is active.

use std::sync::Arc;

use wopf_cluster::Role;
use wopf_runtime::{Handover, Plugin, Reconciler, Runtime};

pub struct Supervisor {
    runtime: Arc<Runtime>,
    current: Option<Current>,
}

struct Current {
    reconciler: Reconciler,
    /// The term of the Lease in which it was started.
    term: u64,
    /// It has been asked to stop, and whoever waited for that was cancelled.
    is_stopping: bool,
}

impl Supervisor {
    pub fn new(runtime: Arc<Runtime>) -> Self {
        Self { runtime, current: None }
    }

    pub fn reconciler(&self) -> Option<&Reconciler> {
        self.current.as_ref().map(|current| &current.reconciler)
    }

    /// Brings what runs in line with what is wanted, and says whether that changed anything. Two versions never run
    /// at once. It may be cancelled, and the next call goes on where it was.
    pub async fn follow(&mut self, plugin: Option<&Arc<Plugin>>, role: &Role) -> bool {
        let wanted = match role {
            Role::Active(term) => plugin.map(|plugin| (plugin, *term)),
            Role::Standby | Role::Unknown(_) => None,
        };
        let is_as_wanted = match (&self.current, wanted) {
            (Some(current), Some((plugin, term))) => {
                Arc::ptr_eq(current.reconciler.plugin(), plugin) && current.term == term && !current.is_stopping
            }
            (None, None) => true,
            (Some(_), None) | (None, Some(_)) => false,
        };
        if is_as_wanted {
            return false;
        }
        let previous_term = self.current.as_ref().map(|current| current.term);
        let handover = self.stop().await;
        if let Some((plugin, term)) = wanted {
            // After a lost Lease, another host may have handled what this one remembers.
            let handover = if previous_term == Some(term) { handover } else { Handover::default() };
            let reconciler = self.runtime.reconcile(plugin.clone(), handover);
            self.current = Some(Current { reconciler, term, is_stopping: false });
        }
        true
    }

    /// Returns when the plugin's guests have stopped, with what its next version should know.
    pub async fn stop(&mut self) -> Handover {
        let Some(current) = &mut self.current else { return Handover::default() };
        current.is_stopping = true;
        let handover = current.reconciler.stop().await;
        self.current = None;
        handover
    }
}
