//! Keeping failed calls with their inputs, and running them again without a cluster.

mod failures;
mod folder;
mod log;
mod playback;
mod recorder;
mod redact;
mod replay;
mod tees;

pub(crate) use self::recorder::{Recorder, Start};
pub use self::{
    folder::{Recordings, Summary},
    replay::{Basis, Ending, Step, replay},
};
