use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use wopf_contract::CallError;
use wopf_object::{guard_is_off, lock};

/// The *write fence*: the time until which this host may write. Each renewal of the Lease moves it forward.
#[derive(Default)]
pub(crate) struct Fence(Mutex<Option<Instant>>);

impl Fence {
    /// `None` while the host may not write.
    pub fn time_left(&self) -> Option<Duration> {
        lock(&self.0).and_then(|end| end.checked_duration_since(Instant::now()))
    }

    pub fn open_until(&self, end: Instant) {
        *lock(&self.0) = Some(end);
    }

    pub fn close(&self) {
        *lock(&self.0) = None;
    }

    pub fn check(&self) -> Result<(), CallError> {
        if self.time_left().is_none() && !guard_is_off("30") {
            return Err(CallError::new(CallError::STOPPING, "this host does not hold the Lease"));
        }
        Ok(())
    }
}
