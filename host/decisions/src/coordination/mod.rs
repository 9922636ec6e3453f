//! Which replica holds which shards.
//!
//! Each replica renews one *member* Lease. Each sharded operator has one Lease with its [`Roster`], which is written only
//! when a shard changes hands. Every write names the version that it was based on, and these rules keep two replicas from
//! ever working on one object:
//!
//! - A replica claims only free shards, and works on them only once its watch has shown the claim.
//! - It frees a shard only after its work on that has ended, and never uses one that it has tried to free.
//! - It frees the shards of another member only when that member's Lease is gone, and has not changed for [`EXPIRY`].
//! - The count changes, and the roster is deleted, only while it is closed and nobody holds a shard. Only the leader does
//!   that, and it runs the operator without shards only while there is no roster.

mod balance;
mod coordinator;
mod members;
mod roster;
#[cfg(test)]
mod tests;

pub use self::{
    coordinator::{Coordinator, Decision, Seat, Wish, Write},
    members::EXPIRY,
    roster::Roster,
};
