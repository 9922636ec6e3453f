//! Slows the writes to an object that is rewritten without end, as when two controllers fight over it.

use std::{collections::BTreeMap, time::Duration};

use wopf_object::{Delay, Digest, Now, Rate, RateLimit, Version};

/// For the writes to one object.
const RATE: Rate = Rate { burst: 100, interval: Duration::from_millis(250) };
const MAX_TRACKED: usize = 10_000;

/// By a digest of each object's kind and name.
#[derive(Debug, Default)]
pub struct WriteLimiter(BTreeMap<Digest, Written>);

#[derive(Debug, Default)]
struct Written {
    limit: RateLimit,
    version: Version,
}

impl WriteLimiter {
    pub fn before_write(&mut self, object: Digest, now: Now) -> Delay {
        self.0.get_mut(&object).map(|written| written.limit.delay(RATE, now)).unwrap_or_default()
    }

    /// A write that left the version as it was does not count.
    pub fn after_write(&mut self, object: Digest, version: Version, now: Now) {
        if self.0.len() >= MAX_TRACKED && !self.0.contains_key(&object) {
            return;
        }
        let written = self.0.entry(object).or_default();
        if written.version != version {
            written.version = version;
            written.limit.spend(RATE, now);
        }
    }

    /// Forgets the objects that have come to rest. Returns whether any others are left.
    pub fn sweep(&mut self, now: Now) -> bool {
        self.0.retain(|_, written| !written.limit.is_rested(now));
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
            assert_eq!(limiter.before_write(idle, now), Delay::default());
            limiter.after_write(idle, Version::of("7"), now);
            let delay = limiter.before_write(fought, now);
            now.monotonic += delay.duration.as_millis() as u64;
            reports += u32::from(delay.is_first);
            limiter.after_write(fought, Version::of(&version.to_string()), now);
        }
        assert_eq!((now.monotonic, reports), ((500 - 100 - 1) * 250, 1));
        now.monotonic += 101 * 250;
        assert!(!limiter.sweep(now));
    }
}
