//! The W3C header `traceparent` of the work that a task is doing, which its requests carry.

use http::{HeaderMap, HeaderValue};

tokio::task_local! {
    pub static TRACEPARENT: Option<HeaderValue>;
}

/// Leaves one that is there already.
pub fn add_traceparent(headers: &mut HeaderMap) {
    if let Ok(Some(value)) = TRACEPARENT.try_get() {
        headers.entry("traceparent").or_insert(value);
    }
}
