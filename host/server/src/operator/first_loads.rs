//! A replica that has just started is not ready before it has loaded its plugins, or it would be sent their reviews.

use std::{
    sync::{Arc, Mutex, Weak},
    time::{Duration, Instant},
};

use wopf_object::lock;

/// One plugin whose registry is down must not keep the webhooks of all others from being served.
const PATIENCE: Duration = Duration::from_secs(120);

/// Clones share the list.
#[derive(Clone, Default)]
pub struct FirstLoads(Arc<Mutex<Vec<Weak<FirstLoad>>>>);

/// Holds readiness back until it is dropped.
pub struct FirstLoad {
    plugin: String,
    began: Instant,
}

impl FirstLoads {
    pub fn begin(&self, plugin: &str) -> Arc<FirstLoad> {
        let load = Arc::new(FirstLoad { plugin: plugin.to_owned(), began: Instant::now() });
        let mut all = lock(&self.0);
        all.retain(|load| load.strong_count() > 0);
        all.push(Arc::downgrade(&load));
        load
    }

    /// A line for each plugin that is still awaited.
    pub fn waiting(&self) -> Vec<String> {
        let all = lock(&self.0);
        let awaited = all.iter().filter_map(Weak::upgrade).filter(|load| load.began.elapsed() < PATIENCE);
        awaited.map(|load| format!("{}: loading", load.plugin)).collect()
    }
}
