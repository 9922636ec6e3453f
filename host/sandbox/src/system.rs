//! The machine's own clocks and random numbers, for a [`Host`](crate::Host) to answer with.

use std::{
    sync::LazyLock,
    time::{Duration, Instant, SystemTime},
};

use wopf_contract::CallError;

use crate::{Answer, HostCall, HostResult, HttpError, PendingResponse};

pub fn wall_clock() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

pub fn monotonic_clock() -> Duration {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed()
}

/// The bytes are fit for keys.
pub fn random(length: usize) -> HostResult<Vec<u8>> {
    let mut bytes = vec![0; length];
    getrandom::fill(&mut bytes)
        .map_err(|error| CallError::bad_call(format!("there are no random numbers: {error}")))?;
    Ok(bytes)
}

/// The answer of a host that has no cluster, no object and no config, as when a plugin only describes itself.
pub fn answer_without_cluster(call: HostCall) -> Answer<'static> {
    match call {
        HostCall::Grow(_) | HostCall::Occupies(_) | HostCall::Log { .. } => Answer::with(()),
        HostCall::Config | HostCall::Cause => Answer::with("{}".to_owned()),
        HostCall::TakeObject => Answer::with(None),
        HostCall::WallClock => Answer::with(wall_clock()),
        HostCall::MonotonicClock => Answer::with(monotonic_clock()),
        HostCall::Timer(duration) => Answer::with(duration),
        HostCall::Random(length) => Answer::now(random(length)),
        HostCall::Http { .. } => Answer::with(PendingResponse::new(async { Err(HttpError::Denied) })),
        _ => Answer::Ready(Err(CallError::bad_call("the cluster cannot be reached while a plugin describes itself"))),
    }
}
