//! The host's functions as the rest of the SDK calls them: the real imports in WebAssembly, and the fake in a unit test.

use wopf_contract::CallError;

use crate::Error;
pub use crate::bindings::wopf::plugin::types;
#[cfg(target_arch = "wasm32")]
pub use crate::bindings::wopf::plugin::{connections, context, identity, kubernetes, memory, object, pods, waits};
#[cfg(not(target_arch = "wasm32"))]
pub use crate::fake::{
    calls::{context, kubernetes, memory, now, object, waits},
    outside::{connections, identity, pods},
};

/// The most reads or children that the host takes in one call.
pub const MAX_BATCH: usize = 256;

#[cfg(target_arch = "wasm32")]
pub fn now() -> jiff::Timestamp {
    jiff::Timestamp::now()
}

/// The result of a call to the host, with its error as the SDK's.
pub fn checked<T>(result: Result<T, types::Error>) -> crate::Result<T> {
    result.map_err(error_of)
}

pub fn error_of(types::Error { reason, message, status }: types::Error) -> Error {
    let mut error = CallError::new(&reason, message);
    error.status = status;
    Error::from(error)
}

/// The host answers each item of a batch, so this error is a fault of the host.
pub fn missing_reply() -> Error {
    Error::msg("the host gave fewer replies than it got requests")
}

struct Logger;

impl log::Log for Logger {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        let level = match record.level() {
            log::Level::Error => context::Level::Error,
            log::Level::Warn => context::Level::Warn,
            log::Level::Info => context::Level::Info,
            log::Level::Debug => context::Level::Debug,
            log::Level::Trace => context::Level::Trace,
        };
        context::log(level, &record.args().to_string());
    }

    fn flush(&self) {}
}

/// Sends log records and panics to the host.
pub fn connect() {
    if log::set_logger(&Logger).is_ok() {
        log::set_max_level(log::LevelFilter::Debug);
    }
    std::panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(|location| format!(" at {location}")).unwrap_or_default();
        context::abort(&format!("it panicked{place}: {}", panic.payload_as_str().unwrap_or("no message")));
    }));
}
