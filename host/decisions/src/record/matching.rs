//! Whether a handler applies to an object.

/// How far the object's current version has come through one handler's filter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Filtering {
    /// Its namespace, labels, annotations or fields rule it out, or have not been looked at.
    #[default]
    Excluded,
    /// Those let it through. A `when` function, if there is one, has not been asked about this version.
    Passed,
    /// The `when` function cannot be asked before the handler's stage, since it may read an index.
    WhenPostponed,
    /// The `when` function failed, and is asked again after a backoff.
    WhenFailed,
    WhenAccepted,
    WhenRejected,
}

impl Filtering {
    /// Whether the `when` function still owes its answer. The slot's [`Match`] then stays what it was.
    pub fn is_undecided(self) -> bool {
        matches!(self, Self::WhenPostponed | Self::WhenFailed)
    }

    /// `None` while it is undecided.
    pub fn verdict(self) -> Option<bool> {
        match self {
            Self::Passed | Self::WhenAccepted => Some(true),
            Self::Excluded | Self::WhenRejected => Some(false),
            Self::WhenPostponed | Self::WhenFailed => None,
        }
    }
}

/// The last verdict of the whole filter. It outlasts the version on which it was reached.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Match {
    #[default]
    NotAssessed,
    /// It matched under the plugin's previous version, and this version has not assessed it yet.
    Inherited,
    Matched,
    NotMatched,
    /// An edit took it out of the filter of an `on_unmatch` handler, which must now clean up.
    Left,
}
