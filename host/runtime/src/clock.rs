use std::{
    sync::LazyLock,
    time::{Instant, SystemTime},
};

use wopf_decisions::Now;

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

pub fn now() -> Now {
    let wall = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    Now { monotonic: START.elapsed().as_millis() as u64, wall: wall.as_millis() as i64 }
}
