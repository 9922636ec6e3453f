//! The errors of HTTP and of sockets, as recorded replies and back.

use std::io::ErrorKind;

use wopf_contract::{CallError, recording::Reply};
use wopf_sandbox::{HttpError, SocketFailure};

/// Those that `wasi:sockets` tells apart.
const KINDS: [ErrorKind; 9] = [
    ErrorKind::ConnectionAborted,
    ErrorKind::ConnectionRefused,
    ErrorKind::ConnectionReset,
    ErrorKind::HostUnreachable,
    ErrorKind::NetworkUnreachable,
    ErrorKind::NotFound,
    ErrorKind::PermissionDenied,
    ErrorKind::QuotaExceeded,
    ErrorKind::TimedOut,
];

pub fn of_http(error: &HttpError) -> Reply {
    let (reason, limit) = match error {
        HttpError::Denied => ("Denied", None),
        HttpError::Timeout => ("Timeout", None),
        HttpError::RequestTooLarge(limit) => ("RequestTooLarge", Some(limit)),
        HttpError::ResponseTooLarge(limit) => ("ResponseTooLarge", Some(limit)),
        HttpError::Failed(_) => ("Failed", None),
    };
    Reply::Error { reason: reason.to_owned(), message: error.to_string(), status: limit.map(u64::to_string) }
}

pub fn as_http(error: CallError) -> HttpError {
    let limit = error.status.and_then(|limit| limit.parse().ok()).unwrap_or_default();
    match error.reason.as_str() {
        "Denied" => HttpError::Denied,
        "Timeout" => HttpError::Timeout,
        "RequestTooLarge" => HttpError::RequestTooLarge(limit),
        "ResponseTooLarge" => HttpError::ResponseTooLarge(limit),
        _ => HttpError::Failed(error.message),
    }
}

pub fn of_socket(SocketFailure { kind, error }: &SocketFailure) -> Reply {
    Reply::Error { reason: error.reason.clone(), message: error.message.clone(), status: Some(format!("{kind:?}")) }
}

pub fn as_socket(mut error: CallError) -> SocketFailure {
    let Some(name) = error.status.take() else { return error.into() };
    SocketFailure {
        kind: KINDS.into_iter().find(|kind| format!("{kind:?}") == name).unwrap_or(ErrorKind::Other),
        error,
    }
}
