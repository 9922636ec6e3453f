use std::{
    thread,
    time::{Duration, Instant, SystemTime},
};

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(90);
const WRITERS: usize = 8;

#[track_caller]
pub fn eventually<T>(what: &str, check: impl FnMut() -> Option<T>) -> T {
    let patience = std::env::var("WOPF_TEST_PATIENCE").map_or(PATIENCE, |s| Duration::from_secs(s.parse().unwrap()));
    eventually_within(patience, what, check)
}

/// For what takes long by design.
#[track_caller]
pub fn eventually_within<T>(patience: Duration, what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = check() {
            return found;
        }
        assert!(began.elapsed() < patience, "gave up waiting for {what}");
        thread::sleep((began.elapsed() / 8).clamp(Duration::from_millis(10), Duration::from_millis(250)));
    }
}

pub fn in_parallel(count: usize, work: impl Fn(usize) + Sync) {
    let work = &work;
    thread::scope(|scope| {
        for first in 0..WRITERS {
            scope.spawn(move || (first..count).step_by(WRITERS).for_each(work));
        }
    });
}

pub fn now_millis() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}
