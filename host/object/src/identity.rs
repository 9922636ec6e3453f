//! An object's UID and resourceVersion, in forms that are small enough to keep for every object.

use crate::Digest;

/// A UID in 16 bytes: the UUID itself, or a digest of any other text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Uid([u8; 16]);

impl Uid {
    pub const MIN: Self = Self([0; 16]);
    pub const MAX: Self = Self([0xff; 16]);

    pub fn of(text: &str) -> Self {
        let half = |salt| u128::from(Digest::of([salt, text]).bits());
        Self(
            uuid::Uuid::try_parse(text)
                .map_or_else(|_| (half("1") << 64 | half("2")).to_be_bytes(), |id| *id.as_bytes()),
        )
    }

    /// The text that it came from, if that was a UUID.
    pub fn text(self) -> String {
        uuid::Uuid::from_bytes(self.0).to_string()
    }
}

/// A resourceVersion. Those of kube-apiserver are numbers and can be ordered; any other can only be told apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Version(u64);

const OPAQUE: u64 = 1 << 63;

impl Version {
    pub fn of(text: &str) -> Self {
        Self(
            text.parse()
                .ok()
                .filter(|number| number & OPAQUE == 0)
                .unwrap_or_else(|| Digest::of([text]).bits() | OPAQUE),
        )
    }

    pub fn is_before(self, other: Self) -> bool {
        (self.0 | other.0) & OPAQUE == 0 && self.0 < other.0
    }

    pub fn number(self) -> Option<u64> {
        (self.0 & OPAQUE == 0).then_some(self.0)
    }

    pub fn text(self) -> Option<String> {
        self.number().map(|number| number.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_numeric_versions_are_ordered() {
        assert!(Version::of("9").is_before(Version::of("10")));
        assert!(!Version::of("9").is_before(Version::of("x")) && !Version::of("x").is_before(Version::of("9")));
    }
}
