//! Answers the API server's reviews with a plugin's webhooks. It needs no scheduler, and so works on a standby too.

mod admission;
mod conversion;
mod exchange;
mod reviewer;
pub(crate) mod stored;

pub use self::{
    exchange::{Exchange, Failure},
    reviewer::Reviewer,
};
