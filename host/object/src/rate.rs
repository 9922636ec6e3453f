//! The host's one rate limiter. It is a token bucket that is given the time, so that it also runs on a virtual clock.

use std::time::Duration;

use crate::Now;

/// After a first action, `burst` more may follow at once, and then one in each `interval`.
#[derive(Clone, Copy, Debug)]
pub struct Rate {
    pub burst: u32,
    pub interval: Duration,
}

/// How much of its [`Rate`] one actor has used.
#[derive(Clone, Copy, Debug, Default)]
pub struct RateLimit {
    /// The monotonic time at which the actor has its whole burst back.
    rested_at: Duration,
    /// It has had to wait since it last rested.
    has_waited: bool,
}

/// How long an action must wait.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Delay {
    pub duration: Duration,
    /// This is the actor's first wait since it last rested, and so the one to tell users of.
    pub is_first: bool,
}

fn clock(now: Now) -> Duration {
    Duration::from_millis(now.monotonic)
}

impl RateLimit {
    /// The wait before the next action. Asking does not count as an action.
    pub fn delay(&mut self, rate: Rate, now: Now) -> Delay {
        let duration = self.rested_at.saturating_sub(clock(now) + rate.interval * rate.burst);
        let is_first = !duration.is_zero() && !self.has_waited;
        self.has_waited = is_first || (self.has_waited && !self.is_rested(now));
        Delay { duration, is_first }
    }

    /// Counts one action.
    pub fn spend(&mut self, rate: Rate, now: Now) {
        self.rested_at = self.rested_at.max(clock(now)).saturating_add(rate.interval);
    }

    /// Counts one of several actions that may have waited side by side. Together they delay the next by one interval.
    pub fn spend_without_debt(&mut self, rate: Rate, now: Now) {
        self.rested_at = self.rested_at.min(clock(now) + rate.interval * rate.burst);
        self.spend(rate, now);
    }

    /// Whether the actor has its whole burst, and so need not be remembered.
    pub fn is_rested(&self, now: Now) -> bool {
        self.rested_at <= clock(now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_free_and_only_the_first_wait_after_a_rest_is_reported() {
        let rate = Rate { burst: 2, interval: Duration::from_millis(100) };
        let mut limit = RateLimit::default();
        for start in [0, 10_000] {
            let now = Now { monotonic: start, wall: 0 };
            let delays = [(); 5].map(|()| {
                let delay = limit.delay(rate, now);
                limit.spend(rate, now);
                (delay.duration.as_millis(), delay.is_first)
            });
            assert_eq!(delays, [(0, false), (0, false), (0, false), (100, true), (200, false)]);
        }
    }
}
