//! What the work on a large object will probably take.
//!
//! That much is set aside before a job starts. Otherwise a plugin would read dozens of large objects at once, and then
//! have no room to handle any of them.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// For smaller objects nothing is set aside.
const LARGE_OBJECT: usize = 64 * 1024;
/// The host's text, the guest's, its parsed form, and what the guest's allocator wastes on them.
const COPIES: usize = 5;

#[derive(Default)]
pub struct Estimate {
    /// The size of the plugin's recent objects. It rises at once, and falls a little with each job.
    object_bytes: AtomicUsize,
}

impl Estimate {
    pub fn for_object(bytes: usize) -> usize {
        if bytes > LARGE_OBJECT { COPIES * bytes } else { 0 }
    }

    pub fn note_object(&self, bytes: usize) {
        self.object_bytes.fetch_max(bytes, Relaxed);
    }

    pub fn object_bytes(&self) -> usize {
        self.object_bytes.load(Relaxed)
    }

    /// For a job that has not been picked yet.
    pub(super) fn for_next_job(&self) -> usize {
        Self::for_object(self.object_bytes.update(Relaxed, Relaxed, |bytes| bytes / 16 * 15))
    }
}
