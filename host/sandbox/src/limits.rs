//! What one instance may use. docs/limits.md lists these.

use std::time::Duration;

pub const MAX_MODULE_BYTES: u64 = 128 * 1024 * 1024;
pub const WASM_STACK: usize = 512 * 1024;
pub const MAX_CORE_INSTANCES: u32 = 64;
pub const MAX_TABLES: u32 = 8;
pub const MAX_TABLE_ELEMENTS: usize = 20_000;
pub const MAX_HANDLES: usize = 256;
/// Bytes in one call to the host, or in one result. An API request may hold 3 MiB.
pub const MAX_TRANSFER: usize = 4 * 1024 * 1024;
/// Bytes of log between waits, with each line counted as at least `LINE_COST`.
pub const MAX_LOG: usize = 1024 * 1024;
pub const LINE_COST: usize = 128;
/// Bytes in one request for random numbers.
pub const MAX_RANDOM: u64 = 1024 * 1024;
/// Bytes in the headers of one HTTP request.
pub const MAX_HEADERS: usize = 32 * 1024;

/// The limits that a deployer can set.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// All linear memories together.
    pub memory: usize,
    /// CPU time between waits.
    pub cpu: Duration,
    pub wall: Option<Duration>,
    /// A daemon, which may keep its instance for hours.
    pub long_lived: bool,
}
