use wopf_object::Now;

/// A moment on one of the clocks. All wall deadlines sort after all monotonic ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Deadline(u64);

const WALL: u64 = 1 << 63;

impl Deadline {
    pub const FIRST_MONOTONIC: Self = Self(0);
    pub const FIRST_WALL: Self = Self(WALL);

    /// One millisecond is added, since `now` was rounded down.
    pub fn after(now: Now, millis: u64) -> Self {
        Self(now.monotonic.saturating_add(millis).saturating_add(1).min(WALL - 1))
    }

    pub fn at(wall: i64) -> Self {
        Self(WALL | wall.max(0).unsigned_abs())
    }

    pub fn remaining(self, now: Now) -> u64 {
        let clock = if self.0 & WALL == 0 { now.monotonic } else { now.wall.max(0).unsigned_abs() };
        (self.0 & !WALL).saturating_sub(clock)
    }
}
