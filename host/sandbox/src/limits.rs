//! What one instance may use. docs/limits.md lists these.

use std::{
    sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use wasmtime::ResourceLimiter;

use crate::{Fault, host::Guest};

pub const WASM_STACK: usize = 512 * 1024;
pub const MAX_CORE_INSTANCES: u32 = 64;
pub const MAX_TABLES: u32 = 8;
pub const MAX_TABLE_ELEMENTS: usize = 20_000;
pub const MAX_HANDLES: usize = 256;
/// Bytes in one call to the host, or in one result. An API request may hold 3 MiB.
pub const MAX_TRANSFER: usize = 4 * 1024 * 1024;
/// Bytes of log between waits, with each line counted as at least `LINE_COST`.
pub const MAX_LOG: usize = 1024 * 1024;
const LINE_COST: usize = 128;
/// A module's initial memory is mostly a stack that is never touched, and data that is shared with the file.
const UNCHARGED_MEMORY: usize = 2 * 1024 * 1024;

/// The limits that a deployer can set.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// All linear memories together.
    pub memory: usize,
    /// Between waits.
    pub cpu: Duration,
    pub wall: Option<Duration>,
    /// A daemon, which may keep its instance for hours.
    pub long_lived: bool,
}

/// What an instance has used since it last waited.
#[derive(Debug, Default)]
pub struct Meter {
    cpu_nanos: AtomicU64,
    log_bytes: AtomicUsize,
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

/// wasmtime's own `StoreLimits` counts each memory and table alone, and answers with a failed allocation that
/// would not name the limit.
impl ResourceLimiter for Guest {
    fn memory_growing(&mut self, current: usize, desired: usize, _maximum: Option<usize>) -> wasmtime::Result<bool> {
        let total = self.memory.saturating_add(desired - current);
        if total > self.limits.memory {
            return Err(Fault::Memory(self.limits.memory).into());
        }
        let free = if self.memory == 0 && current == 0 { UNCHARGED_MEMORY } else { 0 };
        self.host.grow((desired - current).saturating_sub(free)).map_err(Fault::SharedMemory)?;
        self.memory = total;
        Ok(true)
    }

    fn table_growing(&mut self, current: usize, desired: usize, _maximum: Option<usize>) -> wasmtime::Result<bool> {
        self.table_elements = self.table_elements.saturating_add(desired - current);
        if self.table_elements > MAX_TABLE_ELEMENTS { Err(Fault::Tables.into()) } else { Ok(true) }
    }

    fn instances(&self) -> usize {
        MAX_CORE_INSTANCES as usize
    }

    fn tables(&self) -> usize {
        MAX_TABLES as usize
    }

    /// Each takes 4 GiB of address space and several of the kernel's 65,530 mappings.
    fn memories(&self) -> usize {
        2
    }
}
