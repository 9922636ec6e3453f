//! The content of the writes that handlers ask for.
//!
//! Every write to a handler's own object names the resourceVersion that it was made for. That keeps it from a
//! successor of the same name, even on `/status`, where a UID does not. It also proves that the version which comes
//! back holds nobody else's edit, so its echo can be ignored.

mod child;
mod events;
mod guard;
mod limiter;
mod status;

pub use self::{
    child::Child,
    events::{EventQueue, PendingEvent},
    guard::{guard, guard_create},
    limiter::{Turn, WriteLimiter},
    status::{dropped_fields, status_patch},
};
