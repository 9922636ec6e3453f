//! The content of the writes that handlers ask for.
//!
//! Every write to a handler's own object names the resourceVersion that it was made for. That keeps it from a
//! successor of the same name, even on `/status`, where a UID does not. It also proves that the version which comes
//! back holds nobody else's edit, so its echo can be ignored.

mod child;
mod deletes;
mod events;
mod fields;
mod guard;
mod limiter;
mod ownership;
mod status;

pub use self::{
    child::{Child, Taking},
    deletes::{DeleteLimiter, Doomed},
    events::{EventQueue, PendingEvent},
    fields::ManagedFields,
    guard::{guard, guard_create},
    limiter::{Turn, WriteLimiter},
    ownership::{Detachment, Origin, Ownership, detach_patch},
    status::{dropped_fields, status_patch},
};
