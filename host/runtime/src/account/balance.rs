//! What an account shows of itself.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde::{Deserialize, Serialize};
use wopf_decisions::{Reach, Share};

/// Where a plugin stands with one resource. docs/limits.md explains the resources and their units.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Balance {
    pub resource: String,
    pub used: usize,
    /// What no other plugin can take from it.
    pub reserve: usize,
    /// How much more it could have now.
    pub available: usize,
    /// The starts, calls or watches that wait for more.
    pub waiting: usize,
}

impl Balance {
    pub(super) fn of(resource: &str, share: &Share) -> Self {
        Self {
            resource: resource.to_owned(),
            used: share.used(),
            reserve: share.reserve(),
            available: share.available(Reach::ALL),
            waiting: 0,
        }
    }

    /// With a limit that the plugin has for itself.
    pub(super) fn within(self, limit: usize) -> Self {
        Self {
            reserve: self.reserve.min(limit),
            available: self.available.min(limit.saturating_sub(self.used)),
            ..self
        }
    }
}

/// Counts those who wait for a resource.
#[derive(Default)]
pub(super) struct Waiters(AtomicUsize);

/// One of them, until it is dropped.
pub(super) struct Waiter<'a>(&'a Waiters);

impl Waiters {
    pub fn join(&self) -> Waiter<'_> {
        self.0.fetch_add(1, Relaxed);
        Waiter(self)
    }

    pub fn count(&self) -> usize {
        self.0.load(Relaxed)
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, Relaxed);
    }
}
