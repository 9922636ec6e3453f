//! Which shard an object belongs to, and sets of shards.

use std::{fmt, str::FromStr};

use wopf_object::Uid;

const WORDS: usize = 4;

/// The number of shards of an operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(try_from = "i64", into = "i64")]
pub struct ShardCount(u16);

impl ShardCount {
    pub const ONE: Self = Self(1);
    pub const MAX: u16 = 64 * WORDS as u16;

    pub fn get(self) -> u16 {
        self.0
    }

    /// The shards are equal ranges of the FNV-1a 64 of the UID, as for Kubernetes' own `shardSelector`.
    pub fn shard_of(self, uid: Uid) -> u16 {
        if self == Self::ONE {
            return 0;
        }
        let mix = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
        let hash = uid.text().bytes().fold(0xcbf2_9ce4_8422_2325, mix);
        ((u128::from(hash) * u128::from(self.0)) >> 64) as u16
    }
}

impl TryFrom<i64> for ShardCount {
    type Error = String;

    fn try_from(count: i64) -> Result<Self, String> {
        let fitting = u16::try_from(count).ok().filter(|count| (1..=Self::MAX).contains(count));
        fitting.map(Self).ok_or_else(|| format!("the number of shards must be from 1 to {}, not {count}", Self::MAX))
    }
}

impl From<ShardCount> for i64 {
    fn from(count: ShardCount) -> Self {
        count.0.into()
    }
}

impl FromStr for ShardCount {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.trim()
            .parse::<i64>()
            .map_err(|_| format!("the number of shards must be a whole number, not {text:?}"))?
            .try_into()
    }
}

/// Some of an operator's shards. Sets of different counts have nothing in common, and there is only one empty set.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ShardSet {
    count: ShardCount,
    bits: [u64; WORDS],
}

impl Default for ShardSet {
    fn default() -> Self {
        Self::NONE
    }
}

impl ShardSet {
    pub const NONE: Self = Self { count: ShardCount::ONE, bits: [0; WORDS] };
    /// What a plugin without shards holds.
    pub const WHOLE: Self = Self { count: ShardCount::ONE, bits: [1, 0, 0, 0] };

    /// Numbers past the count are left out.
    pub fn of(count: ShardCount, shards: impl IntoIterator<Item = u16>) -> Self {
        let mut set = Self::NONE;
        for shard in shards.into_iter().filter(|shard| *shard < count.0) {
            set.count = count;
            set.bits[usize::from(shard / 64)] |= 1 << (shard % 64);
        }
        set
    }

    pub fn count(self) -> ShardCount {
        self.count
    }

    pub fn has(self, shard: u16) -> bool {
        self.bits.get(usize::from(shard / 64)).is_some_and(|word| word & (1 << (shard % 64)) != 0)
    }

    pub fn contains(self, uid: Uid) -> bool {
        self.has(self.count.shard_of(uid))
    }

    pub fn iter(self) -> impl Iterator<Item = u16> {
        (0..self.count.0).filter(move |shard| self.has(*shard))
    }

    pub fn len(self) -> usize {
        self.bits.iter().map(|word| word.count_ones() as usize).sum()
    }

    pub fn is_empty(self) -> bool {
        self == Self::NONE
    }

    pub fn intersection(self, other: Self) -> Self {
        Self::of(self.count, self.iter().filter(|shard| self.count == other.count && other.has(*shard)))
    }

    pub fn without(self, other: Self) -> Self {
        Self::of(self.count, self.iter().filter(|shard| self.count != other.count || !other.has(*shard)))
    }

    /// Of two sets with different counts, it is the first that is not empty.
    pub fn union(self, other: Self) -> Self {
        match self.count == other.count {
            true => Self { count: self.count, bits: std::array::from_fn(|word| self.bits[word] | other.bits[word]) },
            false if self.is_empty() => other,
            false => self,
        }
    }
}

impl fmt::Debug for ShardSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} of {}", self.iter().collect::<Vec<_>>(), self.count.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Replicas of different versions must agree on this.
    #[test]
    fn a_uid_always_falls_into_the_same_shard() {
        let uid = Uid::of("48e2e059-7c1b-4f0e-9a55-3d2f6b1c8e77");
        assert_eq!([1, 60, 256].map(|count| ShardCount(count).shard_of(uid)), [0, 7, 32]);
    }

    #[test]
    fn a_count_is_read_as_people_type_it() {
        assert_eq!(" 60".parse(), Ok(ShardCount(60)));
        for text in ["0", "257", "-1", "1.5", "many", ""] {
            assert!(text.parse::<ShardCount>().unwrap_err().contains("the number of shards must be"), "{text}");
        }
    }
}
