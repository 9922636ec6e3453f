//! An API request reaches deeper into an instance's stack than a wait does, and those pages would stay for hours.

use std::time::Duration;

/// Faulting the pages in again is not worth it for less.
const LONG_WAIT: Duration = Duration::from_secs(1);

/// To be called on the instance's stack.
pub fn before_wait(timeout: Option<Duration>) {
    if timeout.is_none_or(|timeout| timeout >= LONG_WAIT) {
        #[cfg(target_os = "linux")]
        release_unused();
    }
}

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
#[inline(never)]
fn release_unused() {
    /// For this function's frame, those of the system call, and the red zone.
    const MARGIN: usize = 2048;
    const SPAN: usize = 64 * 1024;
    let (page, marker) = (rustix::param::page_size(), 0_u8);
    let end = (std::hint::black_box(&raw const marker).addr() - MARGIN) / page * page;
    // SAFETY: stacks grow downwards, so no frame lives in this range. It lies within the stack, which has a megabyte
    // more than a guest may use.
    _ = unsafe { rustix::mm::madvise((end - SPAN) as *mut _, SPAN, rustix::mm::Advice::LinuxDontNeed) };
}
