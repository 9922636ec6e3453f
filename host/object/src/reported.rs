//! What users have been told already.

use std::collections::BTreeSet;

use crate::Digest;

/// When this many are remembered, all are forgotten. So a new matter is always told, and an old one seldom again.
const MAX_REMEMBERED: usize = 4096;

#[derive(Debug, Default)]
pub struct Reported(BTreeSet<Digest>);

impl Reported {
    pub fn contains(&self, matter: Digest) -> bool {
        self.0.contains(&matter)
    }

    /// True the first time that it is asked about a matter.
    pub fn is_new(&mut self, matter: Digest) -> bool {
        if self.0.len() >= MAX_REMEMBERED && !self.0.contains(&matter) {
            self.0.clear();
        }
        self.0.insert(matter)
    }
}
