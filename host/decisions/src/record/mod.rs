//! A *record* is all that the host remembers of one object. It has one *slot* for each handler of the object's kind.
//!
//! The types come first, and keep their fields private:
//!
//! - `slot`, `phase` and `matching`: one handler's standing with one object.
//! - `data`, `life` and `rare`: the record. `store` holds all of a plugin's records.
//! - `update`: mutable access to one record while one input is applied.
//!
//! The other modules are functions on a [`RecordUpdate`], in the order in which an event meets them:
//!
//! - `observe` takes in a new version of the object, or its deletion.
//! - `assess` decides which handlers match. `when`, `changes` and `deletion` are its parts.
//! - `transitions` moves slots between their phases, and `periods` says when a timer is due next.
//! - `moves` gives a record up when its shard goes, and takes one on.
//! - `requeue` brings the queue in line with what the record needs now, which `next_step` works out.
//! - `start` makes that step a job, and `finish` takes in the job's result. `outcome` judges a handler's run.

pub(crate) mod assess;
mod changes;
mod data;
mod deletion;
pub(crate) mod finish;
pub(crate) mod invariants;
mod kopf;
mod life;
mod matching;
pub(crate) mod moves;
mod next_step;
pub(crate) mod observe;
mod outcome;
mod periods;
mod phase;
mod precedence;
mod rare;
pub(crate) mod requeue;
mod rotation;
mod slot;
pub(crate) mod start;
mod store;
pub(crate) mod transitions;
mod update;
pub(crate) mod when;

pub(crate) use self::{
    data::{Health, Record},
    life::Hold,
    matching::Filtering,
    next_step::RecordView,
    phase::Phase,
    slot::{LastRun, Progress, Slot},
    store::Records,
    update::{MappedWake, RecordUpdate},
};
