//! A daemon's instance is the one place where a guest's leak can add up, so it is weighed at each wait.

use super::Session;
use crate::plugin::lock;

/// It counts as growing once it has grown between this many waits, and by this much in all. A daemon that only
/// handles some larger object grows once or twice, and then reuses that memory.
const SPELLS: u32 = 8;
const BYTES: usize = 1024 * 1024;

#[derive(Default)]
pub(super) struct Growth {
    /// At the first wait and at the last.
    weights: Option<(usize, usize)>,
    spells: u32,
    reported: bool,
}

impl Session {
    pub(super) fn weigh(&mut self) {
        let (bytes, growth) = (self.admitted.bytes(), &mut self.growth);
        if growth.weights.is_some_and(|(_, last)| last == bytes) {
            return;
        }
        growth.spells += u32::from(growth.weights.is_some());
        let first = growth.weights.map_or(bytes, |(first, _)| first);
        growth.weights = Some((first, bytes));
        lock(&self.plugin.daemon_bytes).insert((self.key, self.spec), bytes);
        if growth.spells >= SPELLS && bytes - first >= BYTES && !std::mem::replace(&mut growth.reported, true) {
            self.plugin.stats.growing_daemons.inc();
            let (id, limit) = (&self.handler().id, self.plugin.settings.instance_memory >> 20);
            let message = format!(
                "the memory of the daemon {id} keeps growing, from {} KiB to {} KiB so far; at {limit} MiB it is restarted",
                first >> 10,
                bytes >> 10
            );
            self.cause.object.iter().for_each(|object| self.plugin.notice(object.clone(), "DaemonGrowing", &message));
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if self.growth.weights.is_some() {
            lock(&self.plugin.daemon_bytes).remove(&(self.key, self.spec));
            self.plugin.stats.growing_daemons.dec_by(self.growth.reported.into());
        }
    }
}
