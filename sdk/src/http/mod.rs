//! A small HTTP client over wasi:http. The host opens the connections, and limits time and size.
//!
//! ```no_run
//! # use wopf::prelude::*;
//! # fn notify(cx: &Context) -> Result<()> {
//! let reply: Value = cx.http("POST", "https://example.com/hook").json(&json!({"a": 1}))?.send()?.ok()?.json()?;
//! # Ok(()) }
//! ```

mod parts;
mod request;
#[cfg(target_arch = "wasm32")]
mod wasi;

pub use self::request::Request;
pub use crate::response::Response;
