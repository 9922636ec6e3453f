/// A reading of both clocks, in milliseconds, rounded down.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Now {
    /// Since any fixed moment.
    pub monotonic: u64,
    /// Since 1970. It may jump.
    pub wall: i64,
}
