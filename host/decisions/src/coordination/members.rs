//! Which replicas are alive. Their clocks are not trusted: all times are those at which this replica saw something.

use std::collections::{BTreeMap, BTreeSet};

/// In milliseconds. A member stops its work well before this has passed since its last renewal.
pub const EXPIRY: u64 = 15_000;

#[derive(Debug, Default)]
pub(super) struct Members(BTreeMap<String, Member>);

#[derive(Debug)]
struct Member {
    /// That of its Lease. `None` if it has none.
    version: Option<String>,
    /// The last time at which it may have renewed.
    last_sign: u64,
}

impl Members {
    pub fn see(&mut self, name: &str, version: &str, now: u64) {
        if self.0.get(name).is_none_or(|member| member.version.as_deref() != Some(version)) {
            self.0.insert(name.to_owned(), Member { version: Some(version.to_owned()), last_sign: now });
        }
    }

    /// Whoever has deleted its Lease may not have waited for the expiry.
    pub fn see_gone(&mut self, name: &str) {
        if let Some(member) = self.0.get_mut(name) {
            member.version = None;
        }
    }

    /// One that a list lacks may have renewed until just before it.
    pub fn keep_listed(&mut self, listed: &BTreeSet<String>, now: u64) {
        for (_, member) in
            self.0.iter_mut().filter(|(name, member)| member.version.is_some() && !listed.contains(*name))
        {
            *member = Member { version: None, last_sign: now };
        }
    }

    /// Starts the clock for those that the rosters name, and forgets the dead that they do not.
    pub fn follow_rosters(&mut self, named: &BTreeSet<&str>, now: u64) {
        self.0.retain(|name, member| !member.is_dead(now) || named.contains(name.as_str()));
        for name in named {
            if !self.0.contains_key(*name) {
                self.0.insert((*name).to_owned(), Member { version: None, last_sign: now });
            }
        }
    }

    pub fn is_dead(&self, name: &str, now: u64) -> bool {
        self.0.get(name).is_some_and(|member| member.is_dead(now))
    }

    pub fn is_silent(&self, name: &str, now: u64) -> bool {
        self.0.get(name).is_none_or(|member| member.version.is_none() || member.has_expired(now))
    }

    /// Each with the version of its Lease. This replica's watch may be behind, so only a delete of that version proves it.
    pub fn expired(&self, now: u64) -> impl Iterator<Item = (&str, &str)> {
        let expired = self.0.iter().filter(move |(_, member)| member.has_expired(now));
        expired.filter_map(|(name, member)| Some((name.as_str(), member.version.as_deref()?)))
    }
}

impl Member {
    fn has_expired(&self, now: u64) -> bool {
        now.saturating_sub(self.last_sign) >= EXPIRY
    }

    fn is_dead(&self, now: u64) -> bool {
        self.version.is_none() && self.has_expired(now)
    }
}
