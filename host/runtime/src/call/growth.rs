//! A daemon's instance is the one place where a guest's leak can add up, so it is weighed at each wait.

use std::sync::Arc;

use wopf_decisions::{Key, plan::HandlerId};
use wopf_object::lock;

use super::caller::Caller;
use crate::Plugin;

/// A daemon counts as growing once it has grown between this many waits, and by this much in all. One that only
/// handles some larger object grows once or twice, and then reuses that memory.
const GROWTHS: u32 = 8;
const BYTES: usize = 1024 * 1024;

/// One daemon's memory since its first wait. It is in the plugin's figures until this is dropped.
pub struct Growth {
    plugin: Arc<Plugin>,
    daemon: (Key, HandlerId),
    first_bytes: usize,
    last_bytes: usize,
    growths: u32,
    is_reported: bool,
}

impl Growth {
    pub fn new(caller: &Caller, bytes: usize) -> Self {
        let daemon = (caller.key(), caller.handler().id);
        lock(&caller.plugin.daemon_bytes).insert(daemon, bytes);
        Self {
            plugin: caller.plugin.clone(),
            daemon,
            first_bytes: bytes,
            last_bytes: bytes,
            growths: 0,
            is_reported: false,
        }
    }

    pub fn weigh(&mut self, caller: &Caller, bytes: usize) {
        if bytes == self.last_bytes {
            return;
        }
        self.growths += 1;
        self.last_bytes = bytes;
        lock(&self.plugin.daemon_bytes).insert(self.daemon, bytes);
        if self.growths >= GROWTHS && bytes - self.first_bytes >= BYTES && !self.is_reported {
            self.is_reported = true;
            self.plugin.stats.growing_daemons.inc();
            let message = format!(
                "the memory of the daemon {} keeps growing, from {} KiB to {} KiB so far; at {} MiB it is restarted",
                caller.handler().name,
                self.first_bytes >> 10,
                bytes >> 10,
                self.plugin.settings.instance_memory >> 20,
            );
            caller.warn("DaemonGrowing", &message);
        }
    }
}

impl Drop for Growth {
    fn drop(&mut self) {
        lock(&self.plugin.daemon_bytes).remove(&self.daemon);
        self.plugin.stats.growing_daemons.dec_by(self.is_reported.into());
    }
}
