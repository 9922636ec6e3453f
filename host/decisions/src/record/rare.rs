//! The parts of a record that few records have. They are boxed together, so that the others stay small.

use wopf_object::Digest;

use crate::{deadline::Deadline, plan::SlotId, state::Edit};

#[derive(Debug, Default)]
pub(super) struct Rare {
    /// The text of a UID that is not a UUID, and so cannot be printed from the key.
    pub odd_uid: Option<String>,
    /// The results of runs that are not written to the object yet. They outlast a conflict.
    pub unsaved: Vec<Edit>,
    /// What the last assessment found amiss, such as a missing finalizer. The next one works it out anew.
    pub wanted: Vec<Edit>,
    /// Of the host's own GETs and PATCHes of the object.
    pub api_retry: Retry,
    pub when_retry: Retry,
    /// The digests of the names that each mapping last returned for this object.
    pub targets: Vec<(SlotId, Vec<Digest>)>,
    /// The errors of the slots whose last run failed.
    pub errors: Vec<(SlotId, Box<str>)>,
}

/// The backoff of something that is not a handler's run.
#[derive(Debug, Default)]
pub(super) struct Retry {
    /// In a row.
    pub failures: u32,
    /// The failures among them that were conflicts of a write.
    pub conflicts: u32,
    pub until: Option<Deadline>,
    pub error: Option<Box<str>>,
}

impl Rare {
    pub fn has_edits(&self) -> bool {
        !self.unsaved.is_empty() || !self.wanted.is_empty()
    }

    pub fn has_error(&self) -> bool {
        !self.errors.is_empty() || self.api_retry.error.is_some() || self.when_retry.error.is_some()
    }

    pub fn is_empty(&self) -> bool {
        !self.has_edits()
            && !self.has_error()
            && self.odd_uid.is_none()
            && self.api_retry.failures == 0
            && self.targets.is_empty()
    }

    pub fn bytes(&self) -> usize {
        let targets = self.targets.iter().map(|(_, names)| names.len() * size_of::<Digest>());
        let edits = self.unsaved.iter().chain(&self.wanted).map(Edit::bytes);
        let errors = self.errors.iter().map(|(_, error)| error.len());
        size_of::<Self>() + targets.chain(edits).chain(errors).sum::<usize>()
    }
}
