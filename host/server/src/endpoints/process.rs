//! What the system and the allocator say of this process. Without `/proc`, the system's figures are zero.

use std::fs;

use serde::{Deserialize, Serialize};
use wopf_runtime::HostGauge;

/// The program's memory allocator, which only the program knows.
pub trait Allocator: Sync {
    fn usage(&self) -> HeapUsage;

    /// The live allocations, in pprof's format.
    fn profile(&self) -> anyhow::Result<Vec<u8>>;
}

#[derive(Clone, Copy, Default)]
pub struct HeapUsage {
    pub allocated: usize,
    /// With the free memory that the allocator keeps.
    pub resident: usize,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Process {
    pub resident: usize,
    pub peak_resident: usize,
    /// The resident part of the host's code and of compiled plugins.
    pub mapped_files: usize,
    /// What the allocator holds, and the part of it that is in use.
    pub allocator_resident: usize,
    pub heap: usize,
    pub threads: usize,
    pub descriptors: usize,
    pub mappings: usize,
}

impl Process {
    pub fn now(allocator: &dyn Allocator) -> Self {
        let heap = allocator.usage();
        let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
        let field = |name: &str| {
            let value = status.lines().find_map(|line| line.strip_prefix(name));
            value.and_then(|value| value.split_whitespace().next()?.parse().ok()).unwrap_or(0_usize)
        };
        Self {
            resident: field("VmRSS:") << 10,
            peak_resident: field("VmHWM:") << 10,
            mapped_files: field("RssFile:") << 10,
            allocator_resident: heap.resident,
            heap: heap.allocated,
            threads: field("Threads:"),
            descriptors: fs::read_dir("/proc/self/fd").map_or(0, Iterator::count),
            mappings: 0,
        }
    }

    /// Counting mappings takes long with thousands of daemons, so a scrape leaves it out.
    pub fn with_mappings(self) -> Self {
        Self { mappings: fs::read_to_string("/proc/self/maps").map_or(0, |maps| maps.lines().count()), ..self }
    }

    /// For `/metrics`.
    pub fn gauges(&self) -> Vec<HostGauge> {
        vec![
            HostGauge::new("wopf_heap_bytes", "Memory that the host has allocated, instances apart.", self.heap),
            HostGauge::new("process_resident_memory_bytes", "Resident memory.", self.resident),
            HostGauge::new("process_open_fds", "Open descriptors.", self.descriptors),
            HostGauge::new("process_threads", "Threads.", self.threads),
        ]
    }
}
