use std::time::Duration;

use wasmtime::{Trap, WasmBacktrace, component::ResourceTableError};
use wopf_contract::Millis;

use crate::limits::{LINE_COST, MAX_HANDLES, MAX_LOG, MAX_TABLE_ELEMENTS, MAX_TRANSFER, WASM_STACK};

/// Why an instance ended without a result.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("it passed the CPU limit of {} without waiting", Millis::from(*.0))]
    Cpu(Duration),
    #[error("it passed the wall time limit of {}", Millis::from(*.0))]
    Wall(Duration),
    #[error("it passed the memory limit of {} for one instance", mebibytes(*.0))]
    Memory(usize),
    #[error("{0}")]
    SharedMemory(String),
    #[error("it passed the stack limit of {} KiB: a stack overflow", WASM_STACK / 1024)]
    Stack,
    #[error("it reached outside its memory, as happens in a stack overflow past the stack limit it was built with")]
    OutOfBounds,
    #[error("it passed the limit of {MAX_TABLE_ELEMENTS} table elements")]
    Tables,
    #[error("it passed the limit of {MAX_HANDLES} open handles")]
    Handles,
    #[error("it passed the transfer limit of {} for one value handed to the host", mebibytes(MAX_TRANSFER))]
    Transfer,
    #[error("it passed the log limit of {} or {} lines without waiting", mebibytes(MAX_LOG), MAX_LOG / LINE_COST)]
    Log,
    #[error("it ignored the request to stop past the grace period limit of {}", Millis::from(*.0))]
    Grace(Duration),
    /// The guest's own last words, such as a panic's message and location.
    #[error("{0}")]
    Aborted(String),
    #[error("it crashed: {0}")]
    Crashed(String),
}

fn mebibytes(bytes: usize) -> String {
    format!("{} MiB", bytes as f64 / 1048576.0)
}

impl Fault {
    /// The guest's innermost functions, without those that only report a panic or a failed allocation.
    pub(crate) fn backtrace(error: &wasmtime::Error) -> Option<String> {
        let frames = error.downcast_ref::<WasmBacktrace>()?.frames().iter().filter_map(|frame| frame.func_name());
        let is_noise = |name: &str| {
            ["panicking", "rust_begin_unwind", "short_backtrace", "wopf::host::", "abort", "wopf:plugin"]
                .iter()
                .any(|part| name.contains(part))
        };
        let mut names: Vec<_> = frames.map(demangled).skip_while(|name| is_noise(name)).collect();
        names.dedup();
        (!names.is_empty()).then(|| format!("backtrace: {}", names.join(" < ")))
    }

    pub(crate) fn of(error: &wasmtime::Error) -> Self {
        if let Some(fault) = error.downcast_ref::<Self>() {
            return fault.clone();
        }
        let cause = error.root_cause().to_string();
        match (error.downcast_ref(), error.downcast_ref()) {
            (Some(Trap::StackOverflow), _) => Self::Stack,
            (Some(Trap::MemoryOutOfBounds), _) => Self::OutOfBounds,
            (_, Some(ResourceTableError::Full)) => Self::Handles,
            // wasmtime keeps the types of these two errors private.
            _ if cause.contains("fuel allocated for hostcalls") => Self::Transfer,
            _ if cause.contains("handle limit exceeded") => Self::Handles,
            _ => Self::Crashed(cause),
        }
    }
}

fn demangled(name: &str) -> String {
    format!("{:#}", rustc_demangle::demangle(name))
}
