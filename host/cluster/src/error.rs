//! From what the API server or a proxy answered, to an error whose reason callers can act on.

use http::StatusCode;
use serde_json::Value;
use wopf_contract::CallError;
use wopf_object::{guard_is_off, text};

/// For one object, and for one reply that is held whole. JSON escapes can make a 1.5 MiB object six times as long.
pub(crate) const MAX_REPLY: usize = 16 * 1024 * 1024;

/// The reason of a 404 that names no object. The path may be gone, or a proxy may have lost its route to the server.
/// It never leaves this crate: discovery turns it into `UNKNOWN_KIND` or `UNREACHABLE`.
pub(crate) const NO_SUCH_PATH: &str = "NoSuchPath";
/// The server has not reached the resourceVersion that was asked for.
pub(crate) const VERSION_TOO_LARGE: &str = "ResourceVersionTooLarge";

pub(crate) fn first_line(error: &(impl ToString + ?Sized)) -> String {
    error.to_string().lines().next().unwrap_or_default().to_owned()
}

pub(crate) fn root_cause(error: &dyn std::error::Error) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().map(first_line).unwrap_or_default()
}

pub(crate) fn too_large() -> CallError {
    CallError::new(CallError::QUOTA, format!("the reply passes the limit of {} MiB", MAX_REPLY >> 20))
}

pub(crate) fn unreadable(error: impl std::fmt::Display) -> CallError {
    CallError::new(CallError::UNREACHABLE, format!("the API server's reply cannot be read: {error}"))
}

/// The error for a reply that may be a Status, or any text from a proxy.
pub(crate) fn refusal(code: StatusCode, body: &str) -> CallError {
    let status = serde_json::from_str::<Value>(body).ok().filter(|status| status["kind"] == "Status");
    let Some(status) = status else {
        // Only the API server itself can say that an object is absent, or has another version.
        let reason = match code {
            StatusCode::NOT_FOUND => NO_SUCH_PATH.to_owned(),
            StatusCode::CONFLICT => CallError::UNREACHABLE.to_owned(),
            _ => code.canonical_reason().unwrap_or("Unknown").replace(' ', ""),
        };
        return CallError::new(&reason, format!("the API server answered {code}: {}", text::shorten(body.trim(), 200)));
    };
    let has_cause = |reason: &str| {
        status["details"]["causes"]
            .as_array()
            .is_some_and(|causes| causes.iter().any(|cause| cause["reason"] == reason))
    };
    let reason = [CallError::NAMESPACE_TERMINATING, VERSION_TOO_LARGE]
        .into_iter()
        .find(|reason| has_cause(reason) && !guard_is_off("23"));
    let unexplained = format!("the API server answered {code}, and gave no reason");
    let message = status["message"].as_str().unwrap_or(&unexplained);
    // An apply with a field that the schema lacks is answered with a bare 500, though no retry can mend it.
    let malformed = message.starts_with("failed to create typed patch object").then_some(CallError::INVALID);
    let pathless =
        (status["reason"] == CallError::NOT_FOUND && !status["details"]["name"].is_string()).then_some(NO_SUCH_PATH);
    let mut error =
        CallError::new(reason.or(malformed).or(pathless).or(status["reason"].as_str()).unwrap_or("Unknown"), message);
    error.status = Some(body.trim().to_owned());
    error
}
