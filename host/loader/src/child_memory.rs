//! Keeps the host and its children together under the memory limit.
//!
//! The kernel would end the whole container for a compiler that takes too much. So each child watches the sum, and the
//! largest ends itself before that. A limit on the child alone would have to assume the worst of the host.

use std::{fs, process, thread, time::Duration};

/// Tells a child the limit, in bytes.
pub const VARIABLE: &str = "WOPF_CHILD_MEMORY_LIMIT";
const PERIOD: Duration = Duration::from_millis(5);
/// For what the processes may take between two looks, and for the kernel's own share.
const MARGIN: usize = 24 * 1024 * 1024;

/// In a child, starts a thread that watches. It does nothing without a limit, or without `/proc`.
pub fn watch() {
    let Some(limit) = std::env::var(VARIABLE).ok().and_then(|limit| limit.parse::<usize>().ok()) else { return };
    let (own, parent) = (process::id(), std::os::unix::process::parent_id());
    thread::spawn(move || {
        loop {
            let of_own = resident(own);
            let siblings: Vec<_> = children_of(parent).filter(|child| *child != own).map(resident).collect();
            let of_others = resident(parent) + siblings.iter().sum::<usize>();
            if of_own + of_others + MARGIN > limit && siblings.iter().all(|sibling| *sibling <= of_own) {
                eprintln!(
                    "it needs more than the {} MiB that are free under the memory limit of {} MiB",
                    limit.saturating_sub(of_others + MARGIN) >> 20,
                    limit >> 20
                );
                process::exit(1);
            }
            thread::sleep(PERIOD);
        }
    });
}

fn resident(process: u32) -> usize {
    let sizes = fs::read_to_string(format!("/proc/{process}/statm")).unwrap_or_default();
    sizes.split(' ').nth(1).and_then(|pages| pages.parse().ok()).unwrap_or(0) * rustix::param::page_size()
}

fn children_of(process: u32) -> impl Iterator<Item = u32> {
    let threads = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    let lists = threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
    lists.flat_map(|list| list.split_whitespace().filter_map(|id| id.parse().ok()).collect::<Vec<_>>())
}
