//! What to run, write and schedule.
//!
//! Nothing here does I/O, reads a clock or starts a task: time and results come in as arguments, and work goes out
//! as values. That is what lets tests drive the real logic through orders of events that a server rarely produces.

pub mod backoff;
mod body;
mod digest;
pub mod names;
mod object;
pub mod plan;
pub mod report;
mod reported;
pub mod scheduler;
mod secrets;
mod split;
pub mod state;
pub mod text;
mod time;
pub mod writes;

pub use body::{Body, BodyBudget};
pub use digest::Digest;
pub use object::{Meta, Object, OwnerRef, Seen, Uid, Version};
pub use reported::Reported;
pub use secrets::Secrets;
pub use split::Splitter;
pub use time::Now;
