use std::time::Duration;

use jiff::Timestamp;

/// What should happen after a handler succeeded. `Ok(())` means [`Next::Done`].
///
/// An object and a handler have one timer, so asking again replaces it. A daemon that asks for another run is parked:
/// it has no instance until then, and runs from the top. A reconcile runs on a change in any case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Next {
    /// Nothing more to do.
    Done,
    /// Run again after this long.
    After(Duration),
    /// Run again at this time, and not before. A restart of the host may run the handler earlier.
    At(Timestamp),
    /// Run again when the object, or an owned or mapped one, changes.
    OnChange,
    /// Run again on a change or at this time, whichever comes first.
    OnChangeOrAt(Timestamp),
}
