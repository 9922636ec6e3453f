use std::{
    sync::{
        OnceLock,
        atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use crate::{
    Fault,
    limits::{LINE_COST, MAX_LOG},
};

/// What an instance has used since it last waited.
#[derive(Debug, Default)]
pub struct Meter {
    cpu_nanos: AtomicU64,
    log_bytes: AtomicUsize,
    /// It has been paused to let other tasks run, and waits for nothing else.
    pub is_preempted: AtomicBool,
    /// A limit that it has passed at a point where it could not be ended. It is ended at its next pause.
    pub passed: OnceLock<Fault>,
}

impl Meter {
    /// Returns the total.
    pub fn add_cpu(&self, used: Duration) -> Duration {
        let nanos = used.as_nanos() as u64;
        Duration::from_nanos(self.cpu_nanos.fetch_add(nanos, Relaxed) + nanos)
    }

    pub fn add_log(&self, bytes: usize) -> Result<(), Fault> {
        let cost = bytes.max(LINE_COST);
        if self.log_bytes.fetch_add(cost, Relaxed) + cost > MAX_LOG { Err(Fault::Log) } else { Ok(()) }
    }

    pub fn reset(&self) {
        self.cpu_nanos.store(0, Relaxed);
        self.log_bytes.store(0, Relaxed);
    }
}
