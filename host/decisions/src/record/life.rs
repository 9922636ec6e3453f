//! Where an object is in its life, as far as the host knows.

use crate::plan::SlotId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Life {
    Live(Known),
    /// It has a `deletionTimestamp`.
    Deleting(Known),
    /// The server no longer has it. The record stays until the handlers that hear of deletions have run.
    Gone,
}

/// What there is to know of an object that exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Known {
    pub assessment: Assessment,
    /// Handlers that could make something to clean up must wait until the finalizer is on.
    pub awaits_finalizer: bool,
}

/// Whether the slots reflect the object's newest version. No handler starts until they do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Assessment {
    Current,
    /// The object must be assessed, and first read if its body is not at hand.
    Stale,
    /// The assessment goes on when this slot's `when` function has answered.
    Asking(SlotId),
}

/// Whether the object is this replica's to handle. Without shards, it always is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Hold {
    Held,
    /// Its shard is taken away. Runs in progress end and their results are saved, as when the plugin stops.
    Leaving,
    /// Only indexes and mappings see it.
    Foreign,
}

impl Life {
    pub fn new(assessment: Assessment) -> Self {
        Self::Live(Known { assessment, awaits_finalizer: false })
    }

    pub fn known(self) -> Option<Known> {
        match self {
            Self::Live(known) | Self::Deleting(known) => Some(known),
            Self::Gone => None,
        }
    }

    pub fn known_mut(&mut self) -> Option<&mut Known> {
        match self {
            Self::Live(known) | Self::Deleting(known) => Some(known),
            Self::Gone => None,
        }
    }
}
