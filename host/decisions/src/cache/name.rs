//! How the cache and its readers name an object.

use std::ops::RangeInclusive;

use wopf_object::{Digest, Object};

use crate::{TableId, key::FullName};

/// A place in a table, whichever object has it. Unlike a `Key`, it can stand for an object that does not exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Name {
    pub table: TableId,
    digest: Digest,
}

impl Name {
    /// The start of a range over all names.
    pub const FIRST: Self = Self { table: TableId::PLUGIN, digest: Digest::MIN };

    pub fn new(table: TableId, name: &FullName) -> Self {
        Self { table, digest: name.digest() }
    }

    pub fn of(table: TableId, object: &Object) -> Self {
        Self::new(table, &FullName::of(object))
    }

    pub fn all_in(table: TableId) -> RangeInclusive<Self> {
        Self { table, digest: Digest::MIN }..=Self { table, digest: Digest::MAX }
    }
}
