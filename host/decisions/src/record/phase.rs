//! What one handler does, or waits for, on one object. docs/architecture.md has a diagram.

use crate::deadline::Deadline;

/// A slot has a timer exactly while its phase holds a deadline, so no slot can have two.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Phase {
    /// The handler does not apply to the object.
    #[default]
    Off,
    /// It applies, and has nothing to do.
    Idle,
    /// It should run as soon as it may.
    Due,
    /// With `rerun`, something woke it during this run, and it is woken again when the run ends.
    Running { rerun: bool },
    /// It is still running, but no longer applies. A daemon has been asked to stop.
    Cancelling,
    /// It waits for its period, or for the time that it asked for.
    Sleeping { until: Deadline, wake_on_change: bool },
    /// It asked to run again on the next change, and at no time.
    AwaitingChange,
    /// Its last run failed, and it waits to retry.
    Backoff { until: Deadline },
    /// It has failed permanently. Only a change gives it another try.
    Failed,
    /// It has finished with this object.
    Done,
}

impl Phase {
    pub fn deadline(self) -> Option<Deadline> {
        match self {
            Self::Sleeping { until, .. } | Self::Backoff { until } => Some(until),
            _ => None,
        }
    }

    /// Whether a call into the guest is in progress.
    pub fn is_running(self) -> bool {
        matches!(self, Self::Running { .. } | Self::Cancelling)
    }

    pub fn is_due_or_running(self) -> bool {
        self == Self::Due || self.is_running()
    }

    /// Whether it waits to run again after a run that did not fail.
    pub fn is_waiting(self) -> bool {
        matches!(self, Self::Sleeping { .. } | Self::AwaitingChange)
    }

    /// Whether the handler has asked that a change end its wait.
    pub fn wakes_on_change(self) -> bool {
        matches!(self, Self::Sleeping { wake_on_change: true, .. } | Self::AwaitingChange)
    }

    /// Whether it has no run in progress or ahead.
    pub fn is_at_rest(self) -> bool {
        matches!(self, Self::Off | Self::Idle | Self::Failed | Self::Done)
    }
}
