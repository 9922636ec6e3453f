use std::collections::BTreeMap;

use crate::{Digest, Now, Version};

/// One object takes this many writes at full speed, and then one in each `INTERVAL`.
const BURST: u64 = 100;
const INTERVAL: u64 = 250;
const MAX_TRACKED: usize = 10_000;

/// Slows the writes to an object that is rewritten without end, as when two controllers fight over it.
#[derive(Debug, Default)]
pub struct WriteLimiter(BTreeMap<Digest, Pace>);

#[derive(Debug)]
struct Pace {
    /// When the object will have its whole burst back.
    rested: u64,
    version: Version,
    reported: bool,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Turn {
    pub wait_millis: u64,
    /// True the first time that a write to this object must wait.
    pub report: bool,
}

impl WriteLimiter {
    pub fn before_write(&mut self, object: Digest, now: Now) -> Turn {
        let Some(pace) = self.0.get_mut(&object) else { return Turn::default() };
        let wait_millis = pace.rested.saturating_sub(now.monotonic + BURST * INTERVAL);
        Turn { wait_millis, report: wait_millis > 0 && !std::mem::replace(&mut pace.reported, true) }
    }

    /// A write that left the version as it was does not count.
    pub fn after_write(&mut self, object: Digest, version: Version, now: Now) {
        if self.0.len() >= MAX_TRACKED && !self.0.contains_key(&object) {
            return;
        }
        let pace = self.0.entry(object).or_insert(Pace { rested: 0, version: Version::default(), reported: false });
        if std::mem::replace(&mut pace.version, version) != version {
            pace.rested = pace.rested.max(now.monotonic) + INTERVAL;
        }
    }

    /// Forgets the objects that have come to rest. Returns whether any others are left.
    pub fn sweep(&mut self, now: Now) -> bool {
        self.0.retain(|_, pace| pace.rested > now.monotonic);
        !self.0.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endless_rewrites_are_slowed_and_reported_once_and_no_ops_are_not() {
        let (mut limiter, mut now, mut reports) = (WriteLimiter::default(), Now::default(), 0);
        let [fought, idle] = ["a", "b"].map(|name| Digest::of([name]));
        for version in 1..=500 {
            assert_eq!(limiter.before_write(idle, now), Turn::default());
            limiter.after_write(idle, Version::of("7"), now);
            let turn = limiter.before_write(fought, now);
            now.monotonic += turn.wait_millis;
            reports += u32::from(turn.report);
            limiter.after_write(fought, Version::of(&version.to_string()), now);
        }
        assert_eq!((now.monotonic, reports), ((500 - BURST - 1) * INTERVAL, 1));
        now.monotonic += (BURST + 1) * INTERVAL;
        assert!(!limiter.sweep(now));
    }
}
