//! What to run, write and schedule.
//!
//! Nothing here does I/O, reads a clock or starts a task: time and results come in as arguments, and work goes out
//! as values. That is what lets tests drive the real logic through orders of events that a server rarely produces.
//!
//! Start reading at [`Scheduler`]. It routes each input to the components, which own the data. docs/architecture.md
//! has a map and a glossary.

mod backpressure;
mod body;
mod budget;
mod cache;
mod call_scope;
mod children;
pub mod coordination;
mod corrections;
mod deadline;
mod dependencies;
mod handover;
mod holding;
mod index;
mod job;
mod key;
mod memo;
pub mod names;
pub mod plan;
mod pool;
mod queue;
mod quota;
mod record;
pub mod report;
mod scheduler;
mod secrets;
mod shard_set;
mod size;
mod stages;
pub mod state;
mod tables;
mod timers;
pub mod webhooks;
pub mod writes;

pub use self::{
    body::Body,
    budget::Budget,
    cache::{Lookup, ReadTicket, Written},
    call_scope::{CallScope, ChildStanding},
    children::KnownChild,
    handover::Handover,
    index::{Among, Scan},
    job::{Call, Effect, HostPatch, Job, Report, Task, Ticket, Verdict},
    key::{DaemonId, Key, TableId},
    memo::{Memo, MemoOwner},
    pool::{Fraction, Pool, Reach, Share, UNLIMITED},
    queue::{Class, Lane, LineId, Waiting},
    scheduler::{Counts, Gone, Scheduler},
    secrets::Secrets,
    shard_set::{ShardCount, ShardSet},
};
