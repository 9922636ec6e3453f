//! One kind's list and watch, kept up for ever. Start reading at `WatchState` in `watcher`.

mod listing;
mod source;
mod subscribers;
mod watcher;

pub use self::{
    source::{Detail, WatchKey},
    subscribers::{Pace, Subscriber, Tagged},
};
pub(crate) use self::{subscribers::Member, watcher::Watcher};
