use std::fmt;

/// Why a call to the host failed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CallError {
    /// One of the constants here, or the `reason` of the API server's Status.
    pub reason: String,
    /// What failed, for people.
    pub message: String,
    /// The API server's Status object as JSON, if the error is the server's.
    pub status: Option<String>,
}

impl CallError {
    /// The object does not exist.
    pub const NOT_FOUND: &str = "NotFound";
    /// An object of that name exists.
    pub const ALREADY_EXISTS: &str = "AlreadyExists";
    /// A precondition failed.
    pub const CONFLICT: &str = "Conflict";
    /// The server refused the content.
    pub const INVALID: &str = "Invalid";
    /// RBAC or admission refused the request.
    pub const FORBIDDEN: &str = "Forbidden";
    /// Nothing can be created in the namespace any more.
    pub const NAMESPACE_TERMINATING: &str = "NamespaceTerminating";
    /// The cluster does not serve the kind.
    pub const UNKNOWN_KIND: &str = "UnknownKind";
    /// No reply came. A write may have taken effect.
    pub const UNREACHABLE: &str = "Unreachable";
    /// The manifest does not declare the permission.
    pub const UNDECLARED: &str = "Undeclared";
    /// The call is malformed, or not for this type of handler.
    pub const BAD_CALL: &str = "BadCall";
    /// A quota or size limit would be passed. Nothing was changed.
    pub const QUOTA: &str = "Quota";
    /// The handler's own object was deleted.
    pub const OBJECT_GONE: &str = "ObjectGone";
    /// The child exists and is not this owner's, or cannot be.
    pub const NOT_OWNED: &str = "NotOwned";
    /// The child is being deleted. It can be made again once it has gone.
    pub const TERMINATING: &str = "Terminating";
    /// The daemon is asked to stop.
    pub const STOPPING: &str = "Stopping";
    /// The deployer does not allow the host, the port or the audience.
    pub const NOT_ALLOWED: &str = "NotAllowed";
    /// The TLS handshake failed, as when a certificate is not trusted.
    pub const TLS_FAILED: &str = "TlsFailed";

    /// An error of the host's own.
    pub fn new(reason: &str, message: impl Into<String>) -> Self {
        Self { reason: reason.to_owned(), message: message.into(), status: None }
    }

    /// An error with the reason [`Self::BAD_CALL`].
    pub fn bad_call(message: impl Into<String>) -> Self {
        Self::new(Self::BAD_CALL, message)
    }

    /// Whether it has this reason.
    pub fn is(&self, reason: &str) -> bool {
        self.reason == reason
    }
}

impl fmt::Display for CallError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for CallError {}
