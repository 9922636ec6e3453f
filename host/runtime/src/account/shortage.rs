//! Tells a call why it gets no more memory, and its deployer what to change.

use std::{fmt, time::Duration};

use wopf_contract::CallError;
use wopf_decisions::Lane;

pub(super) enum Shortage {
    /// It would not fit even if it were the only call.
    TooLarge,
    Waited(Duration),
    TooManyWait,
    GaveWay,
    /// It took the memory without asking, by writing to its pages.
    Overdrawn,
}

/// The limit that a call has met, in bytes.
pub(super) enum Limit {
    OfPlugin(usize),
    /// The most that the plugin can have beside what its neighbours hold, and what is reserved for them.
    ShareOfHost(usize),
}

impl Shortage {
    /// `needed` is all that the call would hold.
    pub fn into_error(self, needed: usize, lane: Lane, limit: &Limit) -> CallError {
        let which = if lane == Lane::Daemons { "daemons" } else { "instances" };
        let (limit, cure) = match *limit {
            Limit::OfPlugin(bytes) => (Size(bytes), "raise --plugin-memory, or the operator's limits.memory"),
            Limit::ShareOfHost(bytes) => {
                (Size(bytes), "that is its share of the host at present, so raise the host's memory limit")
            }
        };
        let what = match self {
            Self::TooLarge => "which passes".to_owned(),
            Self::Waited(patience) => format!("and waited {} s in vain for room under", patience.as_secs()),
            Self::TooManyWait => "and too many other calls already wait for room under".to_owned(),
            Self::GaveWay => "and gave way to older calls, since all of them waited for room under".to_owned(),
            Self::Overdrawn => "and with the other calls that passes".to_owned(),
        };
        let needed = Size(needed);
        let message =
            format!("it needed {needed}, {what} the memory limit of {limit} for all {which} of the plugin; {cure}");
        CallError::new(CallError::QUOTA, message)
    }
}

struct Size(usize);

impl fmt::Display for Size {
    fn fmt(&self, to: &mut fmt::Formatter) -> fmt::Result {
        write!(to, "{} MiB", (self.0 as f64 / f64::from(1 << 20) * 10.0).round() / 10.0)
    }
}
