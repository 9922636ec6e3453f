//! An API request reaches deeper into an instance's stack than a wait does, and those pages would stay for hours.

use std::time::Duration;

/// Faulting the pages in again is not worth it for less.
const LONG_WAIT: Duration = Duration::from_secs(1);

/// Gives the unused pages of a daemon's stack back to the system. Its methods are called on that stack.
#[derive(Default)]
pub struct StackTrimmer {
    /// No request has used the stack since it was last trimmed.
    is_trimmed: bool,
}

impl StackTrimmer {
    pub fn before_request(&mut self) {
        self.is_trimmed = false;
    }

    pub fn before_wait(&mut self, timeout: Option<Duration>) {
        if !self.is_trimmed && timeout.is_none_or(|timeout| timeout >= LONG_WAIT) {
            self.is_trimmed = true;
            #[cfg(target_os = "linux")]
            release_unused(rustix::param::page_size());
        }
    }
}

/// A large local lies where deeper calls had their frames. So this function owns those pages, and may release them.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
#[inline(never)]
fn release_unused(page: usize) {
    const SPAN: usize = 48 * 1024;
    let mut unused = std::mem::MaybeUninit::<[u8; SPAN]>::uninit();
    let start = unused.as_mut_ptr().cast::<u8>();
    let skipped = start.addr().next_multiple_of(page) - start.addr();
    let length = SPAN.saturating_sub(skipped) / page * page;
    // SAFETY: the range is whole pages inside `unused`, which this frame owns and never reads. The advice only turns
    // their content into zeros.
    _ = unsafe { rustix::mm::madvise(start.wrapping_add(skipped).cast(), length, rustix::mm::Advice::LinuxDontNeed) };
}
