//! The names by which the scheduler knows objects.

use std::ops::RangeInclusive;

use wopf_object::{Digest, Object, Uid, Version};

use crate::plan::SlotId;

/// Names a *table*: the objects of one kind that one watch reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TableId(pub u16);

impl TableId {
    /// The table that holds only the record of the plugin as a whole.
    pub(crate) const PLUGIN: Self = Self(0);
}

/// An object's identity. A successor of the same name has another UID, and so another key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub(crate) table: TableId,
    pub uid: Uid,
}

impl Key {
    /// The record of the plugin as a whole, for the handlers that have no object.
    pub const PLUGIN: Self = Self { table: TableId::PLUGIN, uid: Uid::MIN };
    /// The ends of a range over all keys.
    pub(crate) const FIRST: Self = Self::PLUGIN;
    pub(crate) const LAST: Self = Self { table: TableId(u16::MAX), uid: Uid::MAX };

    pub(crate) fn of(table: TableId, object: &Object) -> Self {
        Self { table, uid: object.uid() }
    }

    pub(crate) fn all_in(table: TableId) -> RangeInclusive<Self> {
        Self { table, uid: Uid::MIN }..=Self { table, uid: Uid::MAX }
    }
}

/// One daemon handler on one object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DaemonId(pub(crate) Key, pub(crate) SlotId);

/// An object's `namespace/name` in one allocation. The namespace is empty for a cluster-scoped object.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct FullName(Box<str>);

impl FullName {
    pub fn new(namespace: Option<&str>, name: &str) -> Self {
        Self(format!("{}/{name}", namespace.unwrap_or_default()).into())
    }

    pub fn of(object: &Object) -> Self {
        Self::new(object.meta.namespace.as_deref(), &object.meta.name)
    }

    pub fn split(&self) -> (Option<&str>, &str) {
        let (namespace, name) = self.0.split_once('/').unwrap_or_default();
        (Some(namespace).filter(|namespace| !namespace.is_empty()), name)
    }

    /// What is kept of the names that a mapping returns.
    pub fn digest(&self) -> Digest {
        Digest::of([&*self.0])
    }

    pub fn bytes(&self) -> usize {
        self.0.len()
    }
}

/// One change to an object that a mapping relates to other objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RelatedChange {
    pub uid: Uid,
    /// `None` stands for the object's deletion.
    pub version: Option<Version>,
}
