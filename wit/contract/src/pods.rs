//! Commands in containers, and their logs.

use serde::{Deserialize, Serialize};

use crate::{Kind, Millis, Request, Verb, is_default};

/// The bytes that the host keeps of a command's stdout, and of its stderr.
pub const MAX_EXEC_OUTPUT: usize = 1024 * 1024;
/// The most bytes of a log that one call returns.
pub const MAX_LOG_BYTES: u32 = 8 * 1024 * 1024;

/// One container of one Pod.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Container {
    /// The Pod's namespace.
    pub namespace: String,
    /// The Pod's name.
    pub pod: String,
    /// It may be absent if the Pod has only one container.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: Option<String>,
}

impl Container {
    /// The only container of a Pod.
    pub fn of(namespace: &str, pod: &str) -> Self {
        Self { namespace: namespace.to_owned(), pod: pod.to_owned(), name: None }
    }

    fn request(&self, verb: Verb, subresource: &str) -> Request {
        let mut request = Request::new(verb, Kind::new("v1", "Pod"), Some(&self.namespace), Some(&self.pod));
        request.subresource = Some(subresource.to_owned());
        request
    }
}

/// A command to run in a container. No shell reads it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Exec {
    /// Where it runs.
    pub container: Container,
    /// The program and its arguments.
    pub command: Vec<String>,
    /// How long the host waits for its end. A minute by default.
    #[serde(default, skip_serializing_if = "is_default")]
    pub timeout: Option<Millis>,
}

impl Exec {
    /// What the manifest must allow for it.
    pub fn request(&self) -> Request {
        self.container.request(Verb::Create, "exec")
    }
}

/// Which part of a container's log to read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct LogQuery {
    /// Whose log.
    pub container: Container,
    /// Only this many lines from its end. 1,000 by default.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tail_lines: Option<u32>,
    /// Only the first so many bytes of those lines. 1 MiB by default, and at most [`MAX_LOG_BYTES`].
    #[serde(default, skip_serializing_if = "is_default")]
    pub limit_bytes: Option<u32>,
    /// Only lines of the last so many seconds.
    #[serde(default, skip_serializing_if = "is_default")]
    pub since_seconds: Option<u64>,
    /// The log of the container's run before its last restart.
    #[serde(default, skip_serializing_if = "is_default")]
    pub previous: bool,
    /// Each line starts with its time.
    #[serde(default, skip_serializing_if = "is_default")]
    pub timestamps: bool,
}

impl LogQuery {
    /// What the manifest must allow for it.
    pub fn request(&self) -> Request {
        self.container.request(Verb::Get, "log")
    }

    /// `tail_lines`, or its default.
    pub fn lines(&self) -> u32 {
        self.tail_lines.unwrap_or(1000)
    }

    /// `limit_bytes`, or its default.
    pub fn bytes(&self) -> u32 {
        self.limit_bytes.unwrap_or(1024 * 1024)
    }
}
