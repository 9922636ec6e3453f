//! jemalloc, set to give memory back. Dropping instances and bodies is not enough: glibc's malloc keeps the pages.

use tikv_jemalloc_ctl::{epoch, stats};

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// One arena and small thread caches, since each holds free memory of its own. The background thread returns pages a
/// second after they are freed, even when the process is idle; only Linux has it.
#[cfg(target_os = "linux")]
const OPTIONS: &[u8] =
    b"narenas:1,tcache_max:1024,thp:never,background_thread:true,dirty_decay_ms:1000,muzzy_decay_ms:0\0";
#[cfg(not(target_os = "linux"))]
const OPTIONS: &[u8] = b"narenas:1,tcache_max:1024,dirty_decay_ms:0,muzzy_decay_ms:0\0";

// SAFETY: jemalloc reads this symbol as a pointer to a C string, and nothing else defines it.
#[allow(unsafe_code)]
#[unsafe(export_name = "_rjem_malloc_conf")]
static MALLOC_CONF: &u8 = &OPTIONS[0];

/// Gauges for `/metrics`: name, help and value.
pub fn gauges() -> Vec<(&'static str, &'static str, usize)> {
    let heap = epoch::advance().and_then(|_| stats::allocated::read()).ok();
    let statm = std::fs::read_to_string("/proc/self/statm").unwrap_or_default();
    let resident = statm
        .split(' ')
        .nth(1)
        .and_then(|pages| pages.parse::<usize>().ok())
        .map(|pages| pages * rustix::param::page_size());
    let gauges = [
        ("wopf_heap_bytes", "Memory that the host has allocated, instances apart.", heap),
        ("process_resident_memory_bytes", "Resident memory.", resident),
    ];
    gauges.into_iter().filter_map(|(name, help, value)| Some((name, help, value?))).collect()
}
