//! The values that every layer of the host shares: Kubernetes objects as text, what a watch reports of them, time, and
//! rate limits. Nothing here does I/O or reads a clock.

pub mod backoff;
mod cache;
mod digest;
mod guard;
mod identity;
mod lock;
mod members;
mod object;
mod rate;
mod reported;
mod split;
pub mod text;
mod time;
mod watch;

pub use self::{
    cache::cache_directory,
    digest::Digest,
    guard::guard_is_off,
    identity::{Uid, Version},
    lock::lock,
    members::Members,
    object::{Meta, Object, OwnerRef},
    rate::{Delay, Rate, RateLimit},
    reported::Reported,
    split::Splitter,
    time::Now,
    watch::WatchEvent,
};
