//! Every wasmtime setting, with its reason.

use wasmtime::{Config, Enabled, Engine, InstanceAllocationStrategy, PoolingAllocationConfig};

use crate::limits::{MAX_CORE_INSTANCES, MAX_TABLES, WASM_STACK};

/// The size of a pool. Each of the two keeps at most 16 MiB.
#[derive(Clone, Copy)]
pub struct Shape {
    /// For the calls that run at once. The rest are allocated on demand.
    pub slots: u32,
    /// A daemon may keep its slot for hours, so daemons get no more than these.
    pub slots_for_daemons: u32,
    /// The bytes of written pages that a slot keeps.
    pub kept: usize,
}

pub const FOR_LIGHT_MODULES: Shape = Shape { slots: 64, slots_for_daemons: 32, kept: 256 * 1024 };
/// For modules such as Python's, whose every instance writes to megabytes of its initial memory.
pub const FOR_HEAVY_MODULES: Shape = Shape { slots: 4, slots_for_daemons: 3, kept: 4 * 1024 * 1024 };
const KEPT_STACK: usize = 32 * 1024;

fn common() -> Config {
    let mut config = Config::new();
    config
        // Lets the host take the thread back from a guest that never calls it.
        .epoch_interruption(true)
        .max_wasm_stack(WASM_STACK)
        // Host calls run on the guest's stack, above the guest's own frames.
        .async_stack_size(WASM_STACK + 1024 * 1024)
        // A backtrace is for a log line.
        .wasm_backtrace_max_frames(std::num::NonZeroUsize::new(24))
        // Only native debuggers use it, and registering it makes loading a module slower and larger.
        .native_unwind_info(cfg!(windows));
    config
}

pub fn on_demand() -> wasmtime::Result<Engine> {
    Engine::new(&common())
}

pub fn pooled(Shape { slots, kept, .. }: Shape) -> wasmtime::Result<Engine> {
    let mut pool = PoolingAllocationConfig::new();
    // With each component held to its share, a free slot is always enough. A larger component runs on demand.
    pool.total_component_instances(slots)
        .total_stacks(slots)
        .max_memories_per_component(1)
        .total_memories(slots)
        .max_tables_per_component(MAX_TABLES / 2)
        .total_tables(slots * MAX_TABLES / 2)
        .max_core_instances_per_component(MAX_CORE_INSTANCES)
        .total_core_instances(slots * MAX_CORE_INSTANCES);
    // Pages that a guest wrote are reset in place, which is cheaper than to fault them in again. Without the scan,
    // the first pages would be kept instead, which few guests touch.
    if PoolingAllocationConfig::is_pagemap_scan_available() {
        pool.pagemap_scan(Enabled::Yes).linear_memory_keep_resident(kept);
    }
    pool.table_keep_resident(KEPT_STACK).async_stack_keep_resident(KEPT_STACK);
    let mut config = common();
    // Without this, a pooled stack keeps every page that any guest ever touched.
    config.async_stack_zeroing(true).allocation_strategy(InstanceAllocationStrategy::Pooling(pool));
    Engine::new(&config)
}
