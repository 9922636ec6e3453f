//! Volatile key-value memory, for one object or for the whole plugin.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use wopf_contract::{CallError, Expect, Millis};
use wopf_object::Now;

use crate::{
    Budget, Key,
    deadline::Deadline,
    quota::{Quota, Tenant},
};

const OBJECT_QUOTA: usize = 64 * 1024;
/// Roughly what an entry costs beside its text.
const OVERHEAD: usize = 128;

/// An object, or the plugin as a whole.
#[derive(Clone, Copy, Debug)]
pub struct MemoOwner(Key, Tenant);

impl MemoOwner {
    pub fn new(key: Key, namespace: Option<&str>) -> Self {
        Self(key, Tenant::of(namespace))
    }
}

/// The plugin's own entries stand under [`Key::PLUGIN`].
#[derive(Debug)]
pub struct Memo {
    entries: BTreeMap<(Key, String), Entry>,
    expiries: BTreeSet<(Deadline, (Key, String))>,
    quota: Quota,
}

#[derive(Debug)]
struct Entry {
    value: String,
    expires: Option<Deadline>,
}

fn cost(name: &str, value: &str) -> usize {
    OVERHEAD + 2 * name.len() + value.len()
}

impl Memo {
    pub(crate) fn new(budget: Arc<Budget>) -> Self {
        Self { entries: BTreeMap::new(), expiries: BTreeSet::new(), quota: Quota::new(budget) }
    }

    pub fn get(&mut self, MemoOwner(owner, _): MemoOwner, name: String, now: Now) -> Option<String> {
        self.expire(now);
        self.entries.get(&(owner, name)).map(|entry| entry.value.clone())
    }

    /// Returns whether the present value was the expected one.
    pub fn set(
        &mut self,
        MemoOwner(owner, tenant): MemoOwner,
        name: String,
        expect: &Expect,
        value: Option<(String, Option<Millis>)>,
        now: Now,
    ) -> Result<bool, CallError> {
        self.expire(now);
        let id = (owner, name);
        let present = self.entries.get(&id).map(|entry| &entry.value);
        match expect {
            Expect::Absent if present.is_some() => return Ok(false),
            Expect::Value(expected) if present != Some(expected) => return Ok(false),
            _ => {}
        }
        let freed = present.map_or(0, |present| cost(&id.1, present));
        let Some((value, expiry)) = value else {
            self.remove(&id);
            return Ok(true);
        };
        let needed = cost(&id.1, &value);
        let of_owner = self.quota.bytes_of(owner) - freed + needed;
        if owner != Key::PLUGIN && of_owner > OBJECT_QUOTA {
            let message = format!("the object's memo would take {of_owner} bytes, over its quota of {OBJECT_QUOTA}");
            return Err(CallError::new(CallError::QUOTA, message));
        }
        let replaced = self.quota.replace(owner, tenant, freed, needed);
        replaced.map_err(|full| CallError::new(CallError::QUOTA, format!("the memo {full}")))?;
        self.take_out(&id);
        let expires = expiry.map(|Millis(millis)| Deadline::after(now, millis));
        self.expiries.extend(expires.map(|expires| (expires, id.clone())));
        self.entries.insert(id, Entry { value, expires });
        Ok(true)
    }

    fn of(&self, owner: Key) -> impl Iterator<Item = (&(Key, String), &Entry)> {
        self.entries.range((owner, String::new())..).take_while(move |((key, _), _)| *key == owner)
    }

    fn remove(&mut self, id: &(Key, String)) {
        let freed = self.take_out(id);
        self.quota.give_back(id.0, freed);
    }

    /// Returns what the entry cost.
    fn take_out(&mut self, id: &(Key, String)) -> usize {
        let Some((id, entry)) = self.entries.remove_entry(id) else { return 0 };
        let freed = cost(&id.1, &entry.value);
        if let Some(expires) = entry.expires {
            self.expiries.remove(&(expires, id));
        }
        freed
    }

    pub(crate) fn forget(&mut self, owner: Key) {
        for id in self.of(owner).map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.remove(&id);
        }
    }

    pub(crate) fn next_expiry(&self, now: Now) -> Option<u64> {
        self.expiries.first().map(|(expires, _)| expires.remaining(now))
    }

    pub(crate) fn expire(&mut self, now: Now) {
        while self.next_expiry(now) == Some(0)
            && let Some((_, id)) = self.expiries.pop_first()
        {
            self.remove(&id);
        }
    }

    pub(crate) fn bytes_by_owner(&self) -> BTreeMap<Key, usize> {
        self.quota.bytes_by_object()
    }

    pub fn bytes(&self) -> usize {
        self.quota.bytes()
    }
}
