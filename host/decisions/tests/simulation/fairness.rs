//! Within its class and line, a due object waits for at most one run of each other due object.

use std::collections::{BTreeMap, BTreeSet};

use wopf_decisions::{Class, Job, Key, Lane, LineId, ShardSet, Task, Waiting};

#[derive(Default)]
pub struct Fairness(BTreeMap<(Key, Lane, Class), Wait>);

struct Wait {
    line: LineId,
    /// The objects that have had a run in its line since it began to wait. It changes its line when another of its
    /// handlers becomes the next one, and each line has an order of its own, so the line is noted too.
    passed_by: BTreeSet<(LineId, Key)>,
}

impl Fairness {
    /// Call this after every step. An object that is moved to the back without a job is still the same wait here.
    pub fn observe(&mut self, waiting: Vec<Waiting>) {
        let mut before = std::mem::take(&mut self.0);
        for Waiting { key, lane, line, class } in waiting {
            let passed_by = before.remove(&(key, lane, class)).map(|wait| wait.passed_by).unwrap_or_default();
            self.0.insert((key, lane, class), Wait { line, passed_by });
        }
    }

    /// An object leaves the queue with its shard. If an index still has work for it here, that is a new wait.
    pub fn end_waits_in(&mut self, leaving: ShardSet) {
        self.0.retain(|(key, ..), _| !leaving.contains(key.uid));
    }

    pub fn started(&mut self, job: &Job) {
        let started = job.ticket.waited_as();
        self.0.remove(&(started.key, started.lane, started.class));
        if !matches!(job.task, Task::Handle(_)) {
            return;
        }
        for ((key, _, class), wait) in &mut self.0 {
            if *class == started.class && wait.line == started.line {
                let is_first = wait.passed_by.insert((started.line, started.key));
                assert!(is_first, "{key:?} waits for a second run of {:?}", started.key);
            }
        }
    }
}
