//! The state annotation: what must survive the host. docs/state.md describes the format.
//!
//! It is untrusted input. It can vanish, rewind or be copied to another object, and none of that may do more harm
//! than to run a handler again.

mod change;
mod edit;
mod format;
mod json;
#[cfg(test)]
mod properties;
mod snapshot;

pub(crate) use self::change::{ChangeStatus, OpenChange, circumstances, essence_digest};
pub use self::{
    edit::{Edit, check_stored, patch, release},
    format::{FORMAT, MAX_BYTES, STORE_QUOTA, State},
};
