//! One handler's standing with one object.

use wopf_object::{Digest, Now, Version};

use super::{
    matching::{Filtering, Match},
    phase::Phase,
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Slot {
    phase: Phase,
    filtering: Filtering,
    verdict: Match,
    progress: Progress,
    /// The version that the handler has accounted for: one that it ran on, or that its own writes made of that.
    seen: Version,
    /// Failures in a row, and the wall time of the first of those attempts.
    failures: u32,
    first_attempt: i64,
    last_run: Option<LastRun>,
    /// How often an index or mapping function has gone ahead of the handlers since one of them ran.
    times_first: u8,
}

/// What a slot remembers from one run to the next. Which variant applies depends on the handler's trigger.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Progress {
    #[default]
    None,
    /// The id of the stored change that a create or update handler works on.
    Change(Digest),
    /// The essence that a stateless update handler has last handled.
    Baseline(Digest),
    /// The monotonic time at which a timer first ran. At a fixed rate, later runs are aligned to it.
    FirstStart(u64),
    /// The generation that a reconcile last ran on, if only a new one is to run it.
    Generation(i64),
    /// An event handler has been told of this object, so further events are changes.
    EventSeen,
}

/// How a slot's last run ended.
#[derive(Clone, Copy, Debug)]
pub(crate) enum LastRun {
    Done,
    Again,
    Retry,
    Failed,
    Stopped,
}

impl Slot {
    /// A slot that matched under the plugin's previous version. A stateless update handler keeps its baseline.
    pub fn inherited(progress: Progress) -> Self {
        let matched = Self { filtering: Filtering::Passed, verdict: Match::Inherited, ..Self::default() };
        match progress {
            Progress::Baseline(_) => Self { phase: Phase::Idle, progress, ..matched },
            _ => matched,
        }
    }

    pub fn phase(&self) -> Phase {
        self.phase
    }

    /// For `RecordUpdate::enter` alone, which also moves the timer. Returns the phase before.
    pub(super) fn replace_phase(&mut self, phase: Phase) -> Phase {
        std::mem::replace(&mut self.phase, phase)
    }

    pub fn filtering(&self) -> Filtering {
        self.filtering
    }

    /// Whether the filter's selectors let the object through, whatever its `when` function says.
    pub(super) fn is_selected(&self) -> bool {
        self.filtering != Filtering::Excluded
    }

    pub fn is_undecided(&self) -> bool {
        self.filtering.is_undecided()
    }

    /// Takes in what the filter's selectors say. An answer of the `when` function about this version stands.
    pub(super) fn set_selected(&mut self, is_selected: bool) {
        self.filtering = match (is_selected, self.filtering) {
            (false, _) => Filtering::Excluded,
            (true, Filtering::Excluded) => Filtering::Passed,
            (true, known) => known,
        };
    }

    pub(super) fn set_answer(&mut self, answer: Filtering) {
        self.filtering = answer;
    }

    /// Makes the `when` function be asked again.
    pub(super) fn forget_answer(&mut self) {
        if self.is_selected() {
            self.filtering = Filtering::Passed;
        }
    }

    pub fn is_matched(&self) -> bool {
        matches!(self.verdict, Match::Matched | Match::Inherited)
    }

    pub(super) fn was_assessed(&self) -> bool {
        !matches!(self.verdict, Match::NotAssessed | Match::Inherited)
    }

    /// Whether an `on_unmatch` handler has to clean up, or has done so.
    pub(super) fn has_left(&self) -> bool {
        self.verdict == Match::Left
    }

    pub(super) fn set_match(&mut self, verdict: Match) {
        self.verdict = verdict;
    }

    pub fn progress(&self) -> Progress {
        self.progress
    }

    pub(super) fn set_progress(&mut self, progress: Progress) {
        self.progress = progress;
    }

    pub(super) fn seen(&self) -> Version {
        self.seen
    }

    pub(super) fn set_seen(&mut self, version: Version) {
        self.seen = version;
    }

    pub fn failures(&self) -> u32 {
        self.failures
    }

    /// In Unix milliseconds.
    pub(super) fn first_attempt(&self) -> i64 {
        self.first_attempt
    }

    pub(super) fn begin_attempt(&mut self, now: Now) {
        if self.failures == 0 {
            self.first_attempt = now.wall;
        }
    }

    pub(super) fn count_failure(&mut self) {
        self.failures = self.failures.saturating_add(1);
    }

    pub(super) fn reset_attempts(&mut self) {
        self.failures = 0;
    }

    pub(super) fn times_first(&self) -> u8 {
        self.times_first
    }

    pub(super) fn set_times_first(&mut self, times: u8) {
        self.times_first = times;
    }

    pub fn last_run(&self) -> Option<LastRun> {
        self.last_run
    }

    pub(super) fn set_last_run(&mut self, last_run: LastRun) {
        self.last_run = Some(last_run);
    }
}
