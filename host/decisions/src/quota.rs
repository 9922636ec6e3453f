//! The room of a plugin's memo, or of its indexes, and who has used it.
//!
//! Whoever can make objects can fill it. So a full quota has a *spare* quarter, which only small objects get, and only
//! those of a namespace whose small objects hold little. Those who filled the quota fail, and the others go on.

use std::{collections::BTreeMap, sync::Arc};

use wopf_object::Digest;

use crate::{Budget, Fraction, Key, Reach};

const QUOTA: usize = 16 * 1024 * 1024;
const SPARE: usize = QUOTA / 4;
const SMALL_OBJECT: usize = 8 * 1024;
const SMALL_NAMESPACE: usize = 1024 * 1024;
/// The host's pool has a spare part in the same way.
const WITHOUT_SPARE: Reach = Reach::up_to(Fraction(28));

/// An object's namespace, as its digest. Cluster-scoped objects and the plugin itself have the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Tenant(Digest);

impl Tenant {
    pub fn of(namespace: Option<&str>) -> Self {
        namespace.map(|namespace| Self(Digest::of([namespace]))).unwrap_or_default()
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Full {
    #[error("would take {0} bytes, over the plugin's quota of {QUOTA}")]
    Plugin(usize),
    #[error("would pass the plugin's part of the host's memory for memos and indexes; raise the host's memory limit")]
    Host,
}

#[derive(Debug)]
pub(crate) struct Quota {
    budget: Arc<Budget>,
    bytes: usize,
    by_object: BTreeMap<Key, (Tenant, usize)>,
    /// The bytes of each tenant's small objects.
    small_by_tenant: BTreeMap<Tenant, usize>,
}

impl Quota {
    pub fn new(budget: Arc<Budget>) -> Self {
        Self { budget, bytes: 0, by_object: BTreeMap::new(), small_by_tenant: BTreeMap::new() }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn bytes_of(&self, object: Key) -> usize {
        self.by_object.get(&object).map_or(0, |(_, bytes)| *bytes)
    }

    pub fn bytes_by_object(&self) -> BTreeMap<Key, usize> {
        self.by_object.iter().map(|(object, (_, bytes))| (*object, *bytes)).collect()
    }

    /// Makes room for `needed` bytes of an object in place of `freed`. What does not grow always fits.
    pub fn replace(&mut self, object: Key, tenant: Tenant, freed: usize, needed: usize) -> Result<(), Full> {
        if needed <= freed {
            self.give_back(object, freed - needed);
            return Ok(());
        }
        let growth = needed - freed;
        let size = self.bytes_of(object) + growth;
        let tenant_is_small = self.small_by_tenant.get(&tenant).is_none_or(|bytes| *bytes <= SMALL_NAMESPACE);
        let (limit, reach) =
            if size <= SMALL_OBJECT && tenant_is_small { (QUOTA + SPARE, Reach::ALL) } else { (QUOTA, WITHOUT_SPARE) };
        if self.bytes + growth > limit {
            return Err(Full::Plugin(self.bytes + growth));
        }
        if !self.budget.kept.try_take(growth, reach) {
            return Err(Full::Host);
        }
        self.resize(object, tenant, size);
        Ok(())
    }

    pub fn give_back(&mut self, object: Key, bytes: usize) {
        if let Some((tenant, size)) = self.by_object.get(&object).copied().filter(|_| bytes > 0) {
            self.budget.kept.give_back(bytes);
            self.resize(object, tenant, size - bytes);
        }
    }

    fn resize(&mut self, object: Key, tenant: Tenant, size: usize) {
        let before = self.bytes_of(object);
        self.bytes = self.bytes + size - before;
        let if_small = |size: usize| if size <= SMALL_OBJECT { size } else { 0 };
        let of_tenant = self.small_by_tenant.remove(&tenant).unwrap_or_default() + if_small(size) - if_small(before);
        if of_tenant > 0 {
            self.small_by_tenant.insert(tenant, of_tenant);
        }
        if size > 0 {
            self.by_object.insert(object, (tenant, size));
        } else {
            self.by_object.remove(&object);
        }
    }
}

impl Drop for Quota {
    fn drop(&mut self) {
        self.budget.kept.give_back(self.bytes);
    }
}

#[test]
fn a_tenant_that_fills_the_quota_with_small_objects_leaves_room_for_another() {
    let key = |n: usize| Key { table: crate::TableId(1), uid: wopf_object::Uid::of(&n.to_string()) };
    let (greedy, modest) = (Tenant::of(Some("greedy")), Tenant::of(Some("modest")));
    let mut quota = Quota::new(Budget::alone(0));
    let taken = (1..).take_while(|n| quota.replace(key(*n), greedy, 0, 4096).is_ok()).count();
    assert_eq!(taken * 4096, QUOTA);
    assert!(quota.replace(key(0), modest, 0, SMALL_OBJECT + 1).is_err());
    assert!(quota.replace(key(0), modest, 0, SMALL_OBJECT).is_ok());
    assert!(quota.replace(key(1), greedy, 4096, 4096).is_ok());
}
