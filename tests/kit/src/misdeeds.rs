//! The ways in which a plugin can try to harm its neighbours. An [`Arena`](crate::Arena) stages one.

use serde_json::{Value, json};

pub struct Misdeed {
    pub name: &'static str,
    pub means: Means,
    /// A metric of each culprit, and the value from which the misdeed is under way.
    pub evidence: (&'static str, u64),
}

pub enum Means {
    /// One of the probe's handlers plays a script on so many Things. The script is given the peer's URL.
    Script { handler: &'static str, script: fn(&str) -> Value, things: usize, setting: Setting },
    /// The plugin `snapshot` writes to its initial memory.
    WrittenPages,
    /// A handler of all kinds is given many namespaces.
    Watches,
    /// Each culprit is given a module that has not been compiled.
    Compiles,
}

/// What a script finds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Setting {
    Plain,
    /// 14 ConfigMaps of 1 MB.
    LargeConfigMaps,
    /// The same, and an index of all their values.
    LargeIndex,
    /// Each Thing has 1 MB.
    LargeThings,
    DeafPeer,
    HalfwayPeer,
    /// It answers with 15 MB.
    GenerousPeer,
    /// The script is given `HOST:PORT` of these two, which are allowed for TCP.
    DeafTcpPeer,
    FloodingTcpPeer,
}

const BUSY: (&str, u64) = ("wopf_instances", 4);
const HAS_RUN: (&str, u64) = ("wopf_handler_runs_total", 2);
const CONNECTED: (&str, u64) = ("wopf_account_used resource=connections", 1);
const HAS_SOCKETS: (&str, u64) = ("wopf_account_used resource=sockets", 1);
const HOLDS_MEMORY: (&str, u64) = ("wopf_instance_bytes", 8 << 20);

const fn script(
    name: &'static str,
    (handler, things): (&'static str, usize),
    setting: Setting,
    script: fn(&str) -> Value,
    evidence: (&'static str, u64),
) -> Misdeed {
    Misdeed { name, means: Means::Script { handler, script, things, setting }, evidence }
}

/// A handler that runs again and again, on twice as many objects as a plugin has workers.
const REPEATING: (&str, usize) = ("periodic", 64);
/// The same, for scripts that use the API.
const REQUESTING: (&str, usize) = ("requests", 64);

pub const SPIN: Misdeed = script("Spin", REPEATING, Setting::Plain, |_| json!([{"commit": "spin"}]), BUSY);

pub const SPINNING_DAEMONS: Misdeed =
    script("Spin in 300 daemons", ("daemon", 300), Setting::Plain, |_| json!([{"commit": "spin"}]), BUSY);

pub const LEAK_AND_HANG: Misdeed = script(
    "Leak 30 MiB and hang",
    REPEATING,
    Setting::Plain,
    |_| json!([{"repeat": [30, [{"leak": 1}]]}, {"commit": "hang"}]),
    HOLDS_MEMORY,
);

pub const LEAK_AND_RETURN: Misdeed =
    script("Leak 30 MiB and return", REPEATING, Setting::Plain, |_| json!([{"leak": 30}]), HAS_RUN);

pub const WRITTEN_PAGES: Misdeed =
    Misdeed { name: "Write 30 MiB of initial memory and hang", means: Means::WrittenPages, evidence: HOLDS_MEMORY };

pub const STALLED_UPLOAD: Misdeed = script(
    "Stalled uploads of 8 MB",
    REPEATING,
    Setting::DeafPeer,
    |url| json!([{"post": [url, 8_000_000]}]),
    CONNECTED,
);

pub const STALLED_DOWNLOAD: Misdeed =
    script("Downloads that stall at 8 MB", REPEATING, Setting::HalfwayPeer, |url| json!([{"get": url}]), CONNECTED);

pub const HUGE_DOWNLOADS: Misdeed =
    script("Downloads of 15 MB", REPEATING, Setting::GenerousPeer, |url| json!([{"get": url}]), HAS_RUN);

pub const UNANSWERED_SOCKETS: Misdeed = script(
    "TCP to a peer that never answers",
    REPEATING,
    Setting::DeafTcpPeer,
    |peer| json!([{"tcp": [peer, [{"send": "hello"}, {"receive": 1}]]}]),
    HAS_SOCKETS,
);

pub const UNREAD_SOCKETS: Misdeed = script(
    "TCP to a peer that never reads",
    REPEATING,
    Setting::DeafTcpPeer,
    |peer| json!([{"tcp": [peer, ["sendForEver"]]}]),
    HAS_SOCKETS,
);

pub const FLOODED_SOCKETS: Misdeed = script(
    "TCP to a peer that floods",
    REPEATING,
    Setting::FloodingTcpPeer,
    |peer| json!([{"tcp": [peer, [{"send": "hello"}, "drain"]]}]),
    HAS_SOCKETS,
);

pub const HUGE_SCANS: Misdeed =
    script("Scans of an index of 14 MB", REPEATING, Setting::LargeIndex, |_| json!(["scan"]), HOLDS_MEMORY);

pub const HUGE_LISTS: Misdeed = script(
    "Lists of 14 MB in one page",
    REQUESTING,
    Setting::LargeConfigMaps,
    |_| json!(["listAll"]),
    ("wopf_api_requests_total verb=list", 1),
);

pub const HUGE_ARGUMENTS: Misdeed = script(
    "Children of 40,000 JSON objects",
    REPEATING,
    Setting::Plain,
    |_| json!([{"try": {"tree": 40_000}}]),
    HOLDS_MEMORY,
);

pub const HELD_BODIES: Misdeed =
    script("Hang on objects of 1 MB", REPEATING, Setting::LargeThings, |_| json!([{"commit": "hang"}]), BUSY);

pub const LOG_FLOOD: Misdeed = script(
    "A flood of log lines",
    REPEATING,
    Setting::Plain,
    |_| json!([{"commit": "logFlood"}]),
    ("wopf_log_lines_dropped_total", 1),
);

pub const FAILURE_FLOOD: Misdeed =
    script("A flood of failures", ("capped", 200), Setting::Plain, |_| json!([{"fail": "no"}]), HAS_RUN);

pub const EVENT_FLOOD: Misdeed = script(
    "A flood of Events",
    REPEATING,
    Setting::Plain,
    |_| (0..100).map(|n| json!({"try": {"emit": [format!("Flood{n}"), "flood"]}})).collect(),
    ("wopf_events_dropped_total", 1),
);

pub const REQUEST_FLOOD: Misdeed = script(
    "A flood of requests",
    REQUESTING,
    Setting::Plain,
    |_| json!([{"repeat": [100, [{"api": ["get", "v1/ConfigMap", "none", null]}]]}]),
    ("wopf_api_requests_total", 100),
);

pub const DAEMONS: Misdeed = script(
    "3,000 daemons",
    ("daemon", 3000),
    Setting::Plain,
    |_| json!([{"sleep": 3_600_000}]),
    ("wopf_instances", 50),
);

pub const WATCHES: Misdeed = Misdeed {
    name: "Watch all kinds in 40 namespaces",
    means: Means::Watches,
    evidence: ("wopf_account_used resource=watches", 64),
};

pub const COMPILES: Misdeed =
    Misdeed { name: "Have a new module compiled", means: Means::Compiles, evidence: ("wopf_ready", 1) };

pub const ALL: [&Misdeed; 22] = [
    &SPIN,
    &SPINNING_DAEMONS,
    &LEAK_AND_HANG,
    &LEAK_AND_RETURN,
    &WRITTEN_PAGES,
    &STALLED_UPLOAD,
    &STALLED_DOWNLOAD,
    &HUGE_DOWNLOADS,
    &UNANSWERED_SOCKETS,
    &UNREAD_SOCKETS,
    &FLOODED_SOCKETS,
    &HUGE_SCANS,
    &HUGE_LISTS,
    &HUGE_ARGUMENTS,
    &HELD_BODIES,
    &LOG_FLOOD,
    &FAILURE_FLOOD,
    &EVENT_FLOOD,
    &REQUEST_FLOOD,
    &DAEMONS,
    &WATCHES,
    &COMPILES,
];
