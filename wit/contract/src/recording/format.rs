//! The file. docs/replay.md describes it. A later host must read every format that was released.

use base64::prelude::*;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use crate::{CallError, Millis};

/// The format that this version writes.
pub const FORMAT: u32 = 1;

/// One call. Its JSON documents are kept as the very text that the guest was given.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Recording {
    /// [`FORMAT`], when it was written.
    pub format: u32,
    /// The name that the plugin was deployed under.
    pub plugin: String,
    /// The module's digest.
    pub module: String,
    /// The handler's id.
    pub handler: String,
    /// The function that `query` was called with. `None` for a call of `handle`.
    pub function: Option<String>,
    /// When the call began, in Unix milliseconds.
    pub began_at: i64,
    /// The call's error.
    pub failure: String,
    /// The handler had succeeded, and the error is that of the status write or the prune that followed.
    pub failed_afterwards: bool,
    /// Nothing has been left out for being secret.
    pub has_secrets: bool,
    /// The call went on after the recording had reached its limit.
    pub is_cut: bool,
    /// Those that the call ran under.
    pub limits: Limits,
    /// The plugin's config.
    pub config: String,
    /// A [`Cause`](crate::Cause).
    pub cause: String,
    /// What `take-object` returned.
    pub input: Option<String>,
    /// The calls to the host, in their order.
    pub calls: Vec<Exchange>,
    /// Each reading of the clock, in nanoseconds since 1970.
    pub wall_clock: Vec<u64>,
    /// Each reading of the monotonic clock, in nanoseconds.
    pub monotonic_clock: Vec<u64>,
    /// Each reply to a request for random bytes.
    pub random: Vec<Payload>,
}

/// What an instance may use.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Limits {
    /// In bytes.
    pub memory: u64,
    /// Between waits.
    pub cpu: Millis,
    /// For the whole call.
    pub wall: Option<Millis>,
}

/// One call to the host. A call that takes a list of reads or children is one exchange for each item.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Exchange {
    /// The function's name in the WIT; or `http`, `look-up` or `connect`.
    pub call: String,
    /// An absent one is empty.
    pub arguments: Vec<String>,
    /// What the host answered.
    pub reply: Reply,
}

/// An answer of the host. A payload that is `None` was left out.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
#[allow(missing_docs, reason = "the variants are those of the WIT's results")]
pub enum Reply {
    /// The call was ended while it waited for this.
    Unanswered,
    Done,
    Absent,
    Flag(bool),
    Text(String),
    Texts(Vec<String>),
    Bytes(Option<Payload>),
    Error {
        reason: String,
        message: String,
        status: Option<String>,
    },
    Output {
        exit_code: i32,
        streams: Option<[Payload; 2]>,
        truncated: bool,
    },
    Response {
        status: u16,
        headers: Vec<(String, String)>,
        body: Option<Payload>,
        end: End,
    },
    /// What a TCP connection has received, without its TLS.
    Stream {
        host: String,
        pieces: Option<Vec<Piece>>,
        end: End,
    },
}

/// What one read of a connection returned.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Piece {
    /// The number of bytes that the guest had written by then.
    pub after: u64,
    /// Those that it read.
    pub bytes: Payload,
}

/// What followed the last byte that a guest has read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum End {
    /// Nothing, until the call ended.
    Open,
    /// The end of the data.
    Closed,
    /// This error.
    Failed(String),
}

/// Bytes, which are written in base64.
#[derive(Clone, Debug, Default)]
pub struct Payload(pub Vec<u8>);

impl Serialize for Payload {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Payload {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        BASE64_STANDARD.decode(String::deserialize(deserializer)?).map(Self).map_err(D::Error::custom)
    }
}

impl From<&CallError> for Reply {
    fn from(error: &CallError) -> Self {
        let CallError { reason, message, status } = error.clone();
        Self::Error { reason, message, status }
    }
}

impl Reply {
    /// Turns [`Reply::Error`] into an error.
    pub fn into_result(self) -> Result<Self, CallError> {
        match self {
            Self::Error { reason, message, status } => Err(CallError { reason, message, status }),
            reply => Ok(reply),
        }
    }

    /// Whether a payload was left out of it.
    pub fn is_withheld(&self) -> bool {
        matches!(
            self,
            Self::Bytes(None)
                | Self::Output { streams: None, .. }
                | Self::Response { body: None, .. }
                | Self::Stream { pieces: None, .. }
        )
    }
}

impl Recording {
    /// Forgets the reads of the Secrets that a test supplies itself, if their values were left out.
    pub fn forget_reads_of_secrets(&mut self, is_given: impl Fn(&str) -> bool) {
        let reads_given = |exchange: &Exchange| {
            let read: serde_json::Value =
                exchange.arguments.first().and_then(|read| read.parse().ok()).unwrap_or_default();
            let is_read = exchange.call == "read-cached" || (exchange.call == "request" && read["verb"] == "get");
            is_read && super::masks::is_about_secret(&read) && read["name"].as_str().is_some_and(&is_given)
        };
        self.calls.retain(|exchange| self.has_secrets || !reads_given(exchange));
    }

    /// The error completes a sentence that begins with the file's name.
    pub fn parse(text: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Format {
            format: Option<u32>,
        }
        let text = text.trim_start_matches('\u{feff}');
        let damaged = |error: serde_json::Error| match error.is_eof() {
            true => format!("is cut short ({error}); copy it again"),
            false => format!("is damaged, or is no recording: {error}"),
        };
        let recording: Self = match serde_json::from_str::<Format>(text).map_err(damaged)?.format {
            Some(FORMAT) => serde_json::from_str(text).map_err(damaged)?,
            Some(other) => {
                return Err(format!("has the format {other}, and this wopf reads only {FORMAT}; upgrade it"));
            }
            None => return Err("is no recording: it has no format".to_owned()),
        };
        serde_json::from_str::<crate::Cause>(&recording.cause)
            .map_err(|error| format!("is damaged in its cause: {error}"))?;
        Ok(recording)
    }
}
