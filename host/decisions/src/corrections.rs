//! A handler that has failed runs again at once when another object that it depends on is corrected.
//!
//! A change counts as a correction unless the handler made it itself, in a run that has not succeeded. A handler that
//! writes a related object and then fails would otherwise never rest.

use std::collections::{BTreeMap, VecDeque};

use crate::{
    Key, Verdict,
    key::RelatedChange,
    plan::{HandlerId, HandlerPlan},
    record::Phase,
};

/// Past this the oldest write is forgotten. The watch has long reported it by then.
const MAX_OWN_WRITES: usize = 4096;
/// With more changes than this during one run, one of them is taken to be a correction.
const MAX_UNJUDGED: usize = 16;

/// What may have removed the cause of a handler's failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Remedy {
    /// It counts unless the handler made it.
    Change(RelatedChange),
    /// The same for an object that the handler has read. What it wrote for another object counts.
    ChangeOfRead(RelatedChange),
    /// It always counts, as when the name of a child has become free.
    Certain,
}

/// One handler on one object.
type Writer = (Key, HandlerId);

#[derive(Debug, Default)]
pub(crate) struct Corrections {
    /// The writes to related objects by runs that are in progress or have failed.
    own_writes: VecDeque<(Writer, RelatedChange)>,
    /// What came while a handler ran. The watch can overtake the reply to a write, so it is judged after the run.
    unjudged: BTreeMap<Writer, Vec<Remedy>>,
}

/// What the end of a run leaves to judge.
pub(crate) enum AfterRun {
    /// The run failed. These came meanwhile, and are offered to the same handler on the same object.
    Unjudged(Vec<Remedy>),
    /// The run succeeded. What it wrote may be what the same handler waits for on another object.
    Written(Vec<RelatedChange>),
}

impl Corrections {
    pub fn note_write(&mut self, key: Key, handler: HandlerId, change: RelatedChange) {
        if self.own_writes.len() >= MAX_OWN_WRITES {
            self.own_writes.pop_front();
        }
        self.own_writes.push_back(((key, handler), change));
    }

    /// Offers a remedy to a handler that is in this phase on this object. Returns whether it should start over now.
    pub fn offer(&mut self, key: Key, handler: &HandlerPlan, phase: Phase, remedy: Remedy) -> bool {
        match phase {
            // The failure of a create or an update is stored on the object, and stands until the object changes.
            Phase::Failed if handler.rules.is_stateful => false,
            Phase::Backoff { .. } | Phase::Failed => self.is_correction((key, handler.id), remedy),
            Phase::Running { .. } | Phase::Cancelling if self.is_correction((key, handler.id), remedy) => {
                let unjudged = self.unjudged.entry((key, handler.id)).or_default();
                if unjudged.len() <= MAX_UNJUDGED && !unjudged.contains(&remedy) {
                    unjudged.push(if unjudged.len() < MAX_UNJUDGED { remedy } else { Remedy::Certain });
                }
                false
            }
            _ => false,
        }
    }

    pub fn finish_run(&mut self, key: Key, handler: HandlerId, verdict: &Verdict) -> AfterRun {
        let unjudged = self.unjudged.remove(&(key, handler)).unwrap_or_default();
        match verdict {
            Verdict::Retry { .. } | Verdict::Failed(_) => AfterRun::Unjudged(unjudged),
            Verdict::Done | Verdict::Again | Verdict::Stopped(_) => {
                AfterRun::Written(self.take_writes(|writer| writer == (key, handler)))
            }
        }
    }

    pub fn forget(&mut self, key: Key) {
        self.take_writes(|(of, _)| of == key);
    }

    fn is_correction(&self, (key, handler): Writer, remedy: Remedy) -> bool {
        let (Remedy::Change(change) | Remedy::ChangeOfRead(change)) = remedy else { return true };
        let is_own = |(of, writer): Writer| writer == handler && (of == key || matches!(remedy, Remedy::Change(_)));
        // All that happens to an object after a delete comes of that delete.
        let made_it = |own: &RelatedChange| *own == change || (own.uid == change.uid && own.version.is_none());
        !self.own_writes.iter().any(|(writer, own)| is_own(*writer) && made_it(own))
    }

    fn take_writes(&mut self, is_chosen: impl Fn(Writer) -> bool) -> Vec<RelatedChange> {
        let taken =
            self.own_writes.iter().filter(|(writer, _)| is_chosen(*writer)).map(|(_, change)| *change).collect();
        self.own_writes.retain(|(writer, _)| !is_chosen(*writer));
        if self.own_writes.is_empty() {
            self.own_writes.shrink_to_fit();
        }
        taken
    }
}
