/// The stages through which a plugin passes, in order. Each starts once the work of the one before is complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// The startup handlers run, one after another.
    Startup,
    /// The index functions see every object of the first lists.
    Index,
    /// The mapping functions do the same. They may read the indexes.
    Mapping,
    /// All handlers run.
    Run,
    /// Nothing starts. Daemons are stopped, and results are saved.
    Stopping,
    /// The cleanup handlers run.
    Cleanup,
    Stopped,
}
