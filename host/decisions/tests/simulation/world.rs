//! All that outlasts a crash of the host.

use fastrand::Rng;
use wopf_object::{Digest, Now};

use crate::{handlers::Handlers, history::History, objects::Objects};

pub struct World {
    pub rng: Rng,
    pub now: Now,
    pub handlers: Handlers,
    pub objects: Objects,
    pub history: History,
    /// Requests and handlers may fail.
    pub faults: bool,
    /// A digest of every job so far, with its time.
    pub jobs: Digest,
    verbose: bool,
    /// The replica whose steps the trace shows.
    actor: String,
}

impl World {
    pub fn new(seed: u64, verbose: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self {
            handlers: Handlers::choose(&mut rng),
            rng,
            now: Now { monotonic: 1, wall: 1_800_000_000_000 },
            objects: Objects::default(),
            history: History::default(),
            faults: true,
            jobs: Digest::default(),
            verbose,
            actor: String::new(),
        }
    }

    pub fn one_in(&mut self, chances: u8) -> bool {
        self.faults && self.rng.u8(..chances) == 0
    }

    pub fn trace(&self, step: impl FnOnce() -> String) {
        if self.verbose {
            println!("{:>8} {}", self.now.monotonic, step());
        }
    }

    pub fn note_actor(&mut self, replica: &str) {
        if self.verbose && self.actor != replica {
            self.trace(|| format!("on {replica}:"));
            self.actor = replica.to_owned();
        }
    }

    pub fn note_job(&mut self, job: String) {
        self.trace(|| format!("  start {job}"));
        self.jobs = Digest::of([self.jobs.to_string(), self.now.monotonic.to_string(), job]);
    }

    pub fn pass(&mut self, millis: u64) {
        self.now = Now { monotonic: self.now.monotonic + millis, wall: self.now.wall + millis as i64 };
    }
}
