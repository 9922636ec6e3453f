//! All that a guest can ask of the host, in types that name nothing of wasmtime.

use std::{
    any::Any,
    net::{IpAddr, SocketAddr},
    pin::Pin,
    time::Duration,
};

use wopf_contract::{CallError, Expect, MemoScope};

use crate::{Connection, ExecOutput, Fetched, HttpBody, Opening, PendingResponse};

pub type HostResult<T> = Result<T, CallError>;

/// Answers the guest of one call.
///
/// A guest has no other way out, so this is the place for whatever must see all that it does.
pub trait Host: Any + Send {
    fn call(&mut self, call: HostCall) -> Answer<'_>;
}

/// One request of a guest. wit/plugin.wit documents those that are functions there, and their strings are its JSON.
#[derive(Debug)]
pub enum HostCall {
    // The guest cannot wait for these, so they need an `Answer::Ready`.
    /// Beside its growth, the instance now takes this many bytes: pages that it has written, and its handles. An error
    /// ends it, and names the limit.
    Occupies(usize),
    /// A line of the guest's log, or of what it prints.
    Log {
        level: Level,
        line: String,
    },
    Config,
    TakeObject,
    Cause,
    Measure(String),
    /// The time since 1970.
    WallClock,
    /// The time since any fixed moment.
    MonotonicClock,
    /// The guest sets a WASI timer, as `std::thread::sleep` does. The reply is the time that the timer is set to.
    Timer(Duration),
    /// This many random bytes.
    Random(usize),
    /// The guest starts a request. The reply is the response to come.
    Http {
        request: Box<http::Request<HttpBody>>,
        timeout: Option<Duration>,
    },
    /// The guest starts to look a name up. The reply is the addresses to come.
    LookUp(String),
    /// The guest starts to connect. The reply is the connection to come.
    Connect(SocketAddr),

    // The guest waits for these.
    /// The instance is about to take this many more bytes of memory. An error ends it, and names the limit.
    Grow(usize),
    Request {
        request: String,
        body: Option<String>,
    },
    EmitEvent(String),
    ReadCached(Vec<String>),
    Latest,
    UpdateStatus(String),
    ApplyOwned {
        child: String,
        options: String,
    },
    PruneOwned,
    Leftovers,
    PruneNow,
    DetachOwned {
        child: String,
        heir: Option<String>,
    },
    EnsureOwned {
        children: Vec<String>,
        options: String,
    },
    CreateOwned(String),
    ListOwned(String),
    ReportStatus(String),
    Sleep(Duration),
    WaitForChange(Option<Duration>),
    MemoGet {
        scope: MemoScope,
        key: String,
    },
    MemoSet {
        scope: MemoScope,
        key: String,
        expect: Expect,
        value: Option<String>,
        expiry: Option<Duration>,
    },
    StoreGet(String),
    StoreSet {
        key: String,
        value: Option<String>,
    },
    StepGet(String),
    StepSet {
        name: String,
        value: String,
    },
    IndexGet {
        index: String,
        key: Option<String>,
    },
    IndexPage {
        index: String,
        next: Option<u64>,
    },
    /// The reply is the same connection, with TLS.
    StartTls {
        connection: Connection,
        options: String,
    },
    SetTls {
        server: String,
        options: Option<String>,
    },
    Fetch {
        request: String,
        body: Vec<u8>,
    },
    Exec {
        command: String,
        stdin: Option<Vec<u8>>,
    },
    Logs(String),
    Token(String),
}

impl HostCall {
    /// The texts that the guest has handed over, and that the host holds while the guest waits.
    pub fn texts(&self) -> impl Iterator<Item = &str> + Clone {
        let list = match self {
            Self::ReadCached(list) | Self::EnsureOwned { children: list, .. } => &list[..],
            _ => &[],
        };
        let texts = match self {
            Self::EmitEvent(text)
            | Self::UpdateStatus(text)
            | Self::EnsureOwned { options: text, .. }
            | Self::CreateOwned(text)
            | Self::ListOwned(text)
            | Self::ReportStatus(text)
            | Self::StoreGet(text)
            | Self::StepGet(text)
            | Self::StartTls { options: text, .. }
            | Self::Exec { command: text, .. }
            | Self::Fetch { request: text, .. }
            | Self::Logs(text)
            | Self::Token(text)
            | Self::MemoGet { key: text, .. }
            | Self::IndexPage { index: text, .. } => [Some(text), None, None],
            Self::ApplyOwned { child: first, options: second } | Self::StepSet { name: first, value: second } => {
                [Some(first), Some(second), None]
            }
            Self::Request { request: first, body: second }
            | Self::DetachOwned { child: first, heir: second }
            | Self::StoreSet { key: first, value: second }
            | Self::SetTls { server: first, options: second }
            | Self::IndexGet { index: first, key: second } => [Some(first), second.as_ref(), None],
            Self::MemoSet { key, value, expect: Expect::Value(expected), .. } => {
                [Some(key), value.as_ref(), Some(expected)]
            }
            Self::MemoSet { key, value, .. } => [Some(key), value.as_ref(), None],
            Self::Occupies(_)
            | Self::Log { .. }
            | Self::Measure(_)
            | Self::Config
            | Self::TakeObject
            | Self::Cause
            | Self::WallClock
            | Self::MonotonicClock
            | Self::Timer(_)
            | Self::Random(_)
            | Self::Http { .. }
            | Self::LookUp(_)
            | Self::Connect(_)
            | Self::Grow(_)
            | Self::ReadCached(_)
            | Self::Latest
            | Self::PruneOwned
            | Self::Leftovers
            | Self::PruneNow
            | Self::Sleep(_)
            | Self::WaitForChange(_) => [None; 3],
        };
        texts.into_iter().flatten().chain(list).map(String::as_str)
    }

    /// The length of what it has handed over that is no text.
    pub fn binary_bytes(&self) -> usize {
        match self {
            Self::Exec { stdin: Some(bytes), .. } | Self::Fetch { body: bytes, .. } => bytes.len(),
            _ => 0,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Trace,
    Debug,
    Info,
    Warn,
    Error,
}

/// The result of a [`HostCall`]. Each call has one form of reply: the type that its function in the WIT returns.
pub enum HostReply {
    Done(()),
    Flag(bool),
    Text(String),
    OptionalText(Option<String>),
    Several(Several),
    Time(Duration),
    Bytes(Vec<u8>),
    Response(PendingResponse),
    Addresses(Opening<Vec<IpAddr>>),
    Connecting(Opening<Connection>),
    Connection(Connection),
    Output(ExecOutput),
    Fetched(Fetched),
}

/// One result for each item of a call. It is `None` only for an object that was read and is absent.
pub struct Several(pub Vec<HostResult<Option<String>>>);

impl HostReply {
    /// The memory that it holds until the guest has it.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Text(text) | Self::OptionalText(Some(text)) => text.len(),
            Self::Several(Several(results)) => results.iter().flatten().flatten().map(String::len).sum(),
            Self::Bytes(bytes) | Self::Fetched(Fetched { body: bytes, .. }) => bytes.len(),
            Self::Output(output) => output.stdout.len() + output.stderr.len(),
            Self::Done(()) | Self::Flag(_) | Self::OptionalText(None) | Self::Time(_) | Self::Response(_) => 0,
            Self::Addresses(_) | Self::Connecting(_) | Self::Connection(_) => 0,
        }
    }
}

/// Makes a reply from its content, and the content from a reply.
macro_rules! reply_holds {
    ($($variant:ident($content:ty)),*) => {$(
        impl From<$content> for HostReply {
            fn from(content: $content) -> Self {
                Self::$variant(content)
            }
        }

        impl TryFrom<HostReply> for $content {
            type Error = CallError;

            fn try_from(reply: HostReply) -> HostResult<Self> {
                match reply {
                    HostReply::$variant(content) => Ok(content),
                    _ => Err(CallError::bad_call(concat!("the host's reply is not ", stringify!($variant)))),
                }
            }
        }
    )*};
}

reply_holds!(
    Done(()),
    Flag(bool),
    Text(String),
    OptionalText(Option<String>),
    Several(Several),
    Time(Duration),
    Bytes(Vec<u8>),
    Response(PendingResponse),
    Addresses(Opening<Vec<IpAddr>>),
    Connecting(Opening<Connection>),
    Connection(Connection),
    Output(ExecOutput),
    Fetched(Fetched)
);

/// A reply that is there at once, or one that the guest must wait for.
pub enum Answer<'a> {
    Ready(HostResult<HostReply>),
    Pending(Pin<Box<dyn Future<Output = HostResult<HostReply>> + Send + 'a>>),
}

impl<'a> Answer<'a> {
    pub fn with(reply: impl Into<HostReply>) -> Self {
        Self::Ready(Ok(reply.into()))
    }

    pub fn now(result: HostResult<impl Into<HostReply>>) -> Self {
        Self::Ready(result.map(Into::into))
    }

    /// Passes the result through a function, whenever it comes.
    pub fn map(self, change: impl FnOnce(HostResult<HostReply>) -> HostResult<HostReply> + Send + 'a) -> Self {
        match self {
            Self::Ready(result) => Self::Ready(change(result)),
            Self::Pending(result) => Self::Pending(Box::pin(async { change(result.await) })),
        }
    }

    pub fn later(result: impl Future<Output = HostResult<impl Into<HostReply>>> + Send + 'a) -> Self {
        Self::Pending(Box::pin(async move { result.await.map(Into::into) }))
    }
}
