//! Volatile key-value memory, for one object or for the whole plugin.

use std::collections::{BTreeMap, BTreeSet};

use wopf_contract::{CallError, Expect, Millis};
use wopf_object::Now;

use crate::{Key, deadline::Deadline};

const OBJECT_QUOTA: usize = 64 * 1024;
/// For all objects and the plugin together.
const PLUGIN_QUOTA: usize = 16 * 1024 * 1024;
/// Roughly what an entry costs beside its text.
const OVERHEAD: usize = 128;

/// The plugin's own entries stand under [`Key::PLUGIN`].
#[derive(Debug, Default)]
pub struct Memo {
    entries: BTreeMap<(Key, String), Entry>,
    expiries: BTreeSet<(Deadline, (Key, String))>,
    bytes: usize,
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
    pub fn get(&mut self, owner: Key, name: String, now: Now) -> Option<String> {
        self.expire(now);
        self.entries.get(&(owner, name)).map(|entry| entry.value.clone())
    }

    /// Returns whether the present value was the expected one.
    pub fn set(
        &mut self,
        owner: Key,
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
        let check = |used: usize, quota: usize, whose: &str| match used - freed + needed {
            total if total > quota => Err(CallError::new(
                CallError::QUOTA,
                format!("{whose} memo would take {total} bytes, over its quota of {quota}"),
            )),
            _ => Ok(()),
        };
        if owner != Key::PLUGIN {
            check(
                self.of(owner).map(|((_, name), entry)| cost(name, &entry.value)).sum(),
                OBJECT_QUOTA,
                "the object's",
            )?;
        }
        check(self.bytes, PLUGIN_QUOTA, "the plugin's")?;
        self.remove(&id);
        let expires = expiry.map(|Millis(millis)| Deadline::after(now, millis));
        self.expiries.extend(expires.map(|expires| (expires, id.clone())));
        self.entries.insert(id, Entry { value, expires });
        self.bytes += needed;
        Ok(true)
    }

    fn of(&self, owner: Key) -> impl Iterator<Item = (&(Key, String), &Entry)> {
        self.entries.range((owner, String::new())..).take_while(move |((key, _), _)| *key == owner)
    }

    fn remove(&mut self, id: &(Key, String)) {
        if let Some((id, entry)) = self.entries.remove_entry(id) {
            self.bytes -= cost(&id.1, &entry.value);
            if let Some(expires) = entry.expires {
                self.expiries.remove(&(expires, id));
            }
        }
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
        self.entries.iter().fold(BTreeMap::new(), |mut sizes, ((owner, name), entry)| {
            *sizes.entry(*owner).or_default() += cost(name, &entry.value);
            sizes
        })
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}
