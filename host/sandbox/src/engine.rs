//! Every wasmtime setting, with its reason.

use wasmtime::{Config, Enabled, Engine, InstanceAllocationStrategy, PoolingAllocationConfig};

use crate::limits::{MAX_CORE_INSTANCES, MAX_TABLES, WASM_STACK};

/// For the calls that run at once. The rest are allocated on demand.
pub const POOL_SLOTS: u32 = 64;
/// A daemon may keep its slot for hours, so daemons get no more than these.
pub const POOL_SLOTS_FOR_DAEMONS: u32 = 32;
const KEPT_MEMORY: usize = 256 * 1024;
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

pub fn pooled() -> wasmtime::Result<Engine> {
    let mut pool = PoolingAllocationConfig::new();
    // With each component held to its share, a free slot is always enough. A larger component runs on demand.
    pool.total_component_instances(POOL_SLOTS)
        .total_stacks(POOL_SLOTS)
        .max_memories_per_component(1)
        .total_memories(POOL_SLOTS)
        .max_tables_per_component(MAX_TABLES / 2)
        .total_tables(POOL_SLOTS * MAX_TABLES / 2)
        .max_core_instances_per_component(MAX_CORE_INSTANCES)
        .total_core_instances(POOL_SLOTS * MAX_CORE_INSTANCES);
    // Pages that a guest wrote are reset in place, which is cheaper than to fault them in again. Without the scan,
    // the first pages would be kept instead, which few guests touch.
    if PoolingAllocationConfig::is_pagemap_scan_available() {
        pool.pagemap_scan(Enabled::Yes).linear_memory_keep_resident(KEPT_MEMORY);
    }
    pool.table_keep_resident(KEPT_STACK).async_stack_keep_resident(KEPT_STACK);
    let mut config = common();
    // Without this, a pooled stack keeps every page that any guest ever touched.
    config.async_stack_zeroing(true).allocation_strategy(InstanceAllocationStrategy::Pooling(pool));
    Engine::new(&config)
}
