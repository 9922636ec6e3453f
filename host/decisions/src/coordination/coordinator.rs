//! One replica's part: from the Leases that it has seen to the shards that it may use, and the writes that it should send.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    balance,
    members::{EXPIRY, Members},
    roster::Roster,
};
use crate::{ShardCount, ShardSet};

/// How the operator's version on this replica is meant to run. Only the leader's wish counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wish {
    /// No reconciler without shards runs here any more.
    Sharded(ShardCount),
    OnLeader,
}

/// What this replica has to say of one operator.
#[derive(Clone, Copy, Debug, Default)]
pub struct Seat {
    /// `None` if the operator is not to run.
    pub wish: Option<Wish>,
    /// It has a version with shards to run. A leader that has none still arranges them for the others.
    pub takes_shards: bool,
    /// The shards that it was last granted, and those on which it still has work in progress.
    pub in_use: ShardSet,
}

/// It may be lost, and may be sent again. Its result comes back only through the watch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Write {
    /// `version` is `None` for a new roster. One that `is_leaders` must pass the leader's write fence.
    Roster {
        operator: String,
        version: Option<String>,
        roster: Roster,
        is_leaders: bool,
    },
    /// Only the leader sends this.
    DeleteRoster {
        operator: String,
        version: String,
    },
    DeleteMember {
        member: String,
        version: String,
    },
}

#[derive(Debug, Default)]
pub struct Decision {
    /// By operator, the shards on which calls may start. An operator that is missing has none.
    pub grants: BTreeMap<String, ShardSet>,
    pub writes: Vec<Write>,
}

#[derive(Debug, Default)]
pub struct Coordinator {
    members: Members,
    rosters: BTreeMap<String, Seen>,
    /// By operator, when someone removed or damaged a roster that had holders. They need time to notice.
    lost_at: BTreeMap<String, u64>,
    /// The names of the members and of the rosters in the list that is under way.
    listing: Option<[BTreeSet<String>; 2]>,
    is_listed: bool,
    /// This replica's last name, under which it has no work in progress.
    former: Option<String>,
}

#[derive(Debug)]
struct Seen {
    version: String,
    roster: Roster,
    /// The shards that this replica has tried to free in this version. That write may yet succeed.
    freed: ShardSet,
}

/// What the watch of the Leases reports. `now` is monotonic, in milliseconds.
impl Coordinator {
    pub fn begin_list(&mut self) {
        self.listing = Some(Default::default());
    }

    pub fn end_list(&mut self, now: u64) {
        let [members, rosters] = self.listing.take().unwrap_or_default();
        self.members.keep_listed(&members, now);
        for operator in self.rosters.keys().filter(|name| !rosters.contains(*name)).cloned().collect::<Vec<_>>() {
            self.see_roster_gone(&operator, now);
        }
        self.is_listed = true;
    }

    pub fn see_member(&mut self, member: &str, version: &str, now: u64) {
        self.listing.iter_mut().for_each(|[members, _]| _ = members.insert(member.to_owned()));
        self.members.see(member, version, now);
    }

    pub fn see_member_gone(&mut self, member: &str) {
        self.members.see_gone(member);
    }

    /// `roster` is `None` if it cannot be read.
    pub fn see_roster(&mut self, operator: &str, version: &str, roster: Option<Roster>, now: u64) {
        self.listing.iter_mut().for_each(|[_, rosters]| _ = rosters.insert(operator.to_owned()));
        if self.rosters.get(operator).is_some_and(|seen| seen.version == version) {
            return;
        }
        self.lost_at.extend(roster.is_none().then(|| (operator.to_owned(), now)));
        let roster = roster.unwrap_or_else(|| Roster::closed(ShardCount::ONE));
        self.rosters.insert(operator.to_owned(), Seen { version: version.to_owned(), roster, freed: ShardSet::NONE });
    }

    pub fn see_roster_gone(&mut self, operator: &str, now: u64) {
        if self.rosters.remove(operator).is_some_and(|seen| !seen.roster.is_unheld()) {
            self.lost_at.insert(operator.to_owned(), now);
        }
    }

    /// This replica's hold has lapsed, and all its work has ended. So it need not wait for its own Lease to expire.
    pub fn retire(&mut self, identity: String) {
        self.former = Some(identity);
    }
}

impl Coordinator {
    /// Without the members that have gone silent.
    pub fn live_roster(&self, operator: &str, now: u64) -> Option<Roster> {
        let seen = &self.rosters.get(operator)?.roster;
        let mut roster = seen.clone();
        seen.members().filter(|member| self.members.is_silent(member, now)).for_each(|member| roster.remove(member));
        Some(roster)
    }

    /// Whether it has seen a whole list of the Leases.
    pub fn is_listed(&self) -> bool {
        self.is_listed
    }

    pub fn names(&self, member: &str) -> bool {
        self.rosters.values().any(|seen| seen.roster.holders.contains_key(member))
    }

    /// `me` is this replica's name as a member, whose hold has not lapsed. `None` while a list is under way, and the
    /// grants then stay as they are.
    pub fn decide(&mut self, me: &str, is_leader: bool, seats: &BTreeMap<String, Seat>, now: u64) -> Option<Decision> {
        if !self.is_listed || self.listing.is_some() {
            return None;
        }
        self.members.follow_rosters(&self.rosters.values().flat_map(|seen| seen.roster.members()).collect(), now);
        self.lost_at.retain(|_, lost_at| now.saturating_sub(*lost_at) < EXPIRY);
        let mut decision = Decision::default();
        for (member, version) in self.members.expired(now).filter(|(member, _)| *member != me) {
            decision.writes.push(Write::DeleteMember { member: member.to_owned(), version: version.to_owned() });
        }

        let seat_of = |operator: &str| seats.get(operator).copied().unwrap_or_default();
        let present: Vec<_> =
            self.rosters.iter().map(|(name, seen)| self.as_present(seen, me, seat_of(name), now)).collect();
        let quotas = balance::quotas(present.iter());
        for (((operator, seen), present), quotas) in self.rosters.iter_mut().zip(&present).zip(quotas) {
            let seat = seat_of(operator);
            let (granted, mut next) = seen.take_part(present.clone(), me, quotas.get(me).copied().unwrap_or(0), seat);
            decision.grants.insert(operator.clone(), granted);
            let (operator, version) = (operator.clone(), seen.version.clone());
            let leads = is_leader && !self.lost_at.contains_key(&operator);
            if leads && is_needless(&next, seat.wish) && seen.roster.shards_of(me).is_empty() {
                decision.writes.push(Write::DeleteRoster { operator, version });
                continue;
            }
            let is_leaders = leads && follow_wish(&mut next, seat.wish);
            if next != seen.roster {
                decision.writes.push(Write::Roster { operator, version: Some(version), roster: next, is_leaders });
            }
        }

        // It is made closed, so that a write which lands late opens nothing.
        for (operator, seat) in seats.iter().filter(|_| is_leader) {
            if let Some(Wish::Sharded(count)) = seat.wish
                && !self.rosters.contains_key(operator)
                && !self.lost_at.contains_key(operator)
            {
                let (operator, roster) = (operator.clone(), Roster::closed(count));
                decision.writes.push(Write::Roster { operator, version: None, roster, is_leaders: true });
            }
        }
        Some(decision)
    }

    /// The roster without the dead, and with this replica's own willingness.
    fn as_present(&self, seen: &Seen, me: &str, seat: Seat, now: u64) -> Roster {
        let mut roster = seen.roster.clone();
        let is_dead = |member: &&str| self.former.as_deref() == Some(member) || self.members.is_dead(member, now);
        seen.roster.members().filter(|member| *member != me).filter(is_dead).for_each(|member| roster.remove(member));
        if seat.takes_shards {
            roster.holders.entry(me.to_owned()).or_default();
            roster.leaving.remove(me);
        } else if roster.holders.contains_key(me) {
            roster.leaving.insert(me.to_owned());
        }
        roster
    }
}

impl Seen {
    /// Returns the shards that this replica may use now, and the roster as it should be next.
    fn take_part(&mut self, mut roster: Roster, me: &str, quota: usize, seat: Seat) -> (ShardSet, Roster) {
        if !roster.holders.contains_key(me) {
            return (ShardSet::NONE, roster);
        }
        let (count, mine) = (roster.count, roster.shards_of(me));
        let usable = ShardSet::of(count, mine.without(self.freed).iter().take(quota));
        let kept = usable.union(mine.intersection(seat.in_use));
        self.freed = self.freed.union(mine.without(kept));
        // Work that is left from a roster that someone removed must end first.
        let is_clean = seat.in_use.without(mine).is_empty();
        let wanted = if is_clean { quota.saturating_sub(kept.len()) } else { 0 };
        let next = kept.union(ShardSet::of(count, roster.free().iter().take(wanted)));
        roster.holders.insert(me.to_owned(), next.iter().collect());
        if next.is_empty() && roster.leaving.contains(me) {
            roster.remove(me);
        }
        (if is_clean { usable } else { ShardSet::NONE }, roster)
    }
}

fn is_needless(roster: &Roster, wish: Option<Wish>) -> bool {
    match wish {
        Some(Wish::Sharded(_)) => false,
        Some(Wish::OnLeader) => !roster.is_open && roster.is_unheld(),
        None => roster.holders.is_empty(),
    }
}

/// Closes a roster that has the wrong count, and opens it with the right one once it is unheld. Returns whether it did either.
fn follow_wish(roster: &mut Roster, wish: Option<Wish>) -> bool {
    match wish {
        Some(wish) if roster.is_open && wish != Wish::Sharded(roster.count) => roster.is_open = false,
        Some(Wish::Sharded(count)) if !roster.is_open && roster.is_unheld() => {
            (roster.count, roster.is_open) = (count, true)
        }
        _ => return false,
    }
    true
}
