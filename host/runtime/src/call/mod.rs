//! The host's side of one call into a guest.
//!
//! `invoke` runs the instance. `session` has each `HostCall` paid for through `charges`, and routes it to a capability.
//! Each of the other files is one capability: it owns the state that it needs, and is given the `Caller`.

mod absences;
mod access;
mod batch;
mod caller;
mod charges;
mod child_writes;
mod children;
mod connections;
mod deletes;
mod events;
mod exchange;
mod fetch;
mod gap;
mod growth;
mod indexes;
mod invoke;
mod memo;
mod own_object;
mod pending_write;
mod pods;
mod prune;
mod reads;
mod requests;
mod session;
mod status;
mod store;
mod sweep;
mod waits;

pub(crate) use self::{
    caller::Subject,
    invoke::{Invocation, MAX_MESSAGE},
    waits::Signal,
};
