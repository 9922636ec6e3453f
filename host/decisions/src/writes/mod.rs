//! The content of the writes that handlers ask for.
//!
//! A write to a handler's own object names the resourceVersion that it was made for. So it cannot reach a successor
//! of the same name, and it succeeds only if nobody else changed the object first. The watch event that follows then
//! holds only our own change, and does not run the handler again.
//!
//! An object that is edited all the time would refuse such a write for ever. After two conflicts, the write is therefore
//! tied to the object's UID and to the fields that it changes: see [`Precondition`].

mod child;
mod conditional;
mod defaults;
mod deletes;
mod drift;
mod events;
mod fields;
mod last_apply;
mod limiter;
mod ownership;
mod precondition;
mod retired_versions;
mod status;
mod writer;

pub(crate) use self::writer::Writer;
pub use self::{
    child::{Child, Placement, Taking},
    conditional::conditional_patch,
    defaults::StatusDefaults,
    deletes::{DeleteLimiter, Doomed},
    events::{EventQueue, PendingEvent},
    fields::ManagedFields,
    last_apply::{Evidence, LastApply},
    limiter::WriteLimiter,
    ownership::{Detachment, Origin, Ownership, detach_patch, marked_owner},
    precondition::{Precondition, Tied, tie, tie_create},
    retired_versions::without_retired_versions,
    status::{dropped_fields, own_status_patch, status_of, status_patch},
};
