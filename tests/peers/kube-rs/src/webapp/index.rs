//! Finds the WebApps that a ConfigMap concerns. kube's stores have no indexes, and a scan for each event is quadratic.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use kube::{
    Resource, ResourceExt,
    runtime::{
        reflector::{ObjectRef, Store},
        watcher::Event,
    },
};

use crate::{cache::Cached, partial::WebApp};

/// The names of WebApps, by the namespace and name of their settings.
///
/// A WebApp that moves to other settings also stays under the old ones until the next relist. At worst that costs a
/// reconcile that finds nothing to do.
#[derive(Default)]
pub struct SettingsIndex(Mutex<BTreeMap<(String, String), Vec<String>>>);

impl SettingsIndex {
    /// Returns a function that must be given each event after the store has taken it in.
    pub fn follow<A: Cached<View = WebApp>>(self: Arc<Self>, store: Store<A>) -> impl FnMut(&Event<A>) + use<A> {
        move |event| match event {
            Event::Apply(app) => self.add(&app.view()),
            Event::Delete(app) => self.remove(&app.view()),
            Event::InitDone => {
                self.0.lock().unwrap().clear();
                for app in store.state() {
                    self.add(&app.view());
                }
            }
            Event::Init | Event::InitApply(_) => {}
        }
    }

    fn add(&self, app: &WebApp) {
        let mut index = self.0.lock().unwrap();
        let readers = index.entry(key(app)).or_insert_with(|| Vec::with_capacity(1));
        let name = app.name_any();
        if !readers.contains(&name) {
            readers.push(name);
        }
    }

    fn remove(&self, app: &WebApp) {
        let mut index = self.0.lock().unwrap();
        let mut readers = index.remove(&key(app)).unwrap_or_default();
        readers.retain(|reader| Some(reader) != app.metadata.name.as_ref());
        if !readers.is_empty() {
            index.insert(key(app), readers);
        }
    }

    /// One watch of ConfigMaps serves both the settings and the children.
    pub fn owners_and_readers<A: Cached, C: Resource>(&self, config_map: &C) -> Vec<ObjectRef<A>> {
        let namespace = config_map.namespace().unwrap_or_default();
        let index = self.0.lock().unwrap();
        let readers = index.get(&(namespace.clone(), config_map.name_any())).into_iter().flatten();
        let owners = config_map.owner_references().iter().filter(|owner| owner.kind == A::kind(&()));
        let names = owners.map(|owner| &owner.name).chain(readers);
        names.map(|name| ObjectRef::new(name).within(&namespace)).collect()
    }
}

fn key(app: &WebApp) -> (String, String) {
    (app.namespace().unwrap_or_default(), app.spec.settings.clone())
}
