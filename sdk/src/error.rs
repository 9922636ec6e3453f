use std::{any::Any, fmt, time::Duration};

use wopf_contract::CallError;

/// The result of a handler, and of its calls to the host.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a handler failed. `?` makes one of any error. The host retries it with backoff, unless it is permanent.
#[derive(Clone, Debug)]
pub struct Error {
    pub(crate) message: String,
    pub(crate) retry: Retry,
    call: Option<Box<CallError>>,
    reason: Option<Box<str>>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Retry {
    Backoff,
    After(Duration),
    Never,
}

impl Error {
    /// An error that is retried.
    pub fn msg(message: impl fmt::Display) -> Self {
        Self { message: format!("{message:#}"), retry: Retry::Backoff, call: None, reason: None }
    }

    /// An error that is not retried until the object, a related one, the module or the config changes.
    pub fn permanent(message: impl fmt::Display) -> Self {
        Self { retry: Retry::Never, ..Self::msg(message) }
    }

    /// The same error, retried after this delay in place of the backoff.
    pub fn retry_after(self, delay: Duration) -> Self {
        Self { retry: Retry::After(delay), ..self }
    }

    /// The same error, with the reason that the handler's `condition` gets: one word in CamelCase.
    pub fn with_reason(self, reason: &str) -> Self {
        Self { reason: Some(reason.into()), ..self }
    }

    /// The reason from [`Error::with_reason`], or else that of the failed call to the host, such as `NotFound`.
    pub fn reason(&self) -> Option<&str> {
        self.reason.as_deref().or(self.call.as_ref().map(|call| call.reason.as_str()))
    }

    /// Whether it is not retried.
    pub fn is_permanent(&self) -> bool {
        matches!(self.retry, Retry::Never)
    }

    /// Whether a call to the host failed for this reason, such as [`CallError::CONFLICT`].
    pub fn is(&self, reason: &str) -> bool {
        self.call.as_ref().is_some_and(|call| call.is(reason))
    }

    /// Whether it began as a failed call to the host.
    pub(crate) fn is_of_call(&self) -> bool {
        self.call.is_some()
    }

    /// The API server's Status, if the error is the server's.
    pub fn status(&self) -> Option<kube::core::Status> {
        serde_json::from_str(self.call.as_ref()?.status.as_ref()?).ok()
    }
}

impl<E: std::error::Error + 'static> From<E> for Error {
    fn from(error: E) -> Self {
        let causes = std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string);
        let message =
            causes.fold(
                error.to_string(),
                |text, cause| if text.contains(&cause) { text } else { format!("{text}: {cause}") },
            );
        let call = (&error as &dyn Any).downcast_ref().cloned().map(Box::new);
        Self { message, retry: Retry::Backoff, call, reason: None }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// Shapes errors on their way to `?`.
pub trait ResultExt<T>: Sized {
    /// Says what was being done. On `None`, this is the whole message.
    fn context(self, doing: impl fmt::Display) -> Result<T>;

    /// Marks the error as one that no retry can mend.
    fn permanent(self) -> Result<T>;
}

impl<T, E: Into<Error>> ResultExt<T> for Result<T, E> {
    fn context(self, doing: impl fmt::Display) -> Result<T> {
        self.map_err(Into::into).map_err(|error| Error { message: format!("{doing}: {}", error.message), ..error })
    }

    fn permanent(self) -> Result<T> {
        self.map_err(|error| Error { retry: Retry::Never, ..error.into() })
    }
}

impl<T> ResultExt<T> for Option<T> {
    fn context(self, missing: impl fmt::Display) -> Result<T> {
        self.ok_or_else(|| Error::msg(missing))
    }

    fn permanent(self) -> Result<T> {
        self.context("a value is missing").permanent()
    }
}

/// Gives the error of a result a reason on its way to `?`.
pub trait WithReason<T> {
    /// See [`Error::with_reason`].
    fn with_reason(self, reason: &str) -> Result<T>;
}

impl<T, E: Into<Error>> WithReason<T> for Result<T, E> {
    fn with_reason(self, reason: &str) -> Result<T> {
        self.map_err(|error| error.into().with_reason(reason))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reason_of_a_call_survives_context() {
        let failed: Result<(), _> = Err(CallError::new(CallError::CONFLICT, "it moved"));
        let error = failed.context("scaling").permanent().unwrap_err();
        assert_eq!(error.to_string(), "scaling: it moved");
        assert!(error.is(CallError::CONFLICT) && error.is_permanent());
    }

    #[test]
    fn a_given_reason_replaces_that_of_the_call() {
        let failed: Result<()> = Err(CallError::new(CallError::NOT_FOUND, "no such map").into());
        assert_eq!(failed.clone().unwrap_err().reason(), Some("NotFound"));
        let error = failed.with_reason("SettingsMissing").context("reading").unwrap_err();
        assert_eq!(error.reason(), Some("SettingsMissing"));
        assert!(error.is(CallError::NOT_FOUND));
    }
}
