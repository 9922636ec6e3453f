use std::sync::{Arc, Mutex};

use wopf_object::{guard_is_off, lock};

use crate::Plugin;

/// The plugins that have a reconciler, or those that have a reviewer. The metrics and the debug endpoints show these.
#[derive(Default)]
pub struct Registry(Mutex<Vec<Arc<Plugin>>>);

/// Keeps a plugin in the registry until it is dropped.
pub struct Registration {
    registry: Arc<Registry>,
    plugin: Arc<Plugin>,
}

impl Registry {
    /// The plugin takes the place of any other of its name.
    pub fn register(self: &Arc<Self>, plugin: &Arc<Plugin>) -> Registration {
        let mut plugins = lock(&self.0);
        plugins.retain(|other| other.name() != plugin.name());
        plugins.push(plugin.clone());
        Registration { registry: self.clone(), plugin: plugin.clone() }
    }

    pub fn plugins(&self) -> Vec<Arc<Plugin>> {
        lock(&self.0).clone()
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        lock(&self.registry.0).retain(|other| !Arc::ptr_eq(other, &self.plugin) || guard_is_off("31b"));
    }
}
