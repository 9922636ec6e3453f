//! How many shards of each operator each replica should hold.
//!
//! Each gets an equal part, and some one *extra*. The extras stay where they are unless that leaves one replica with two more
//! shards in all than another. So nothing moves that need not, and operators with one shard are spread too.

use std::collections::BTreeMap;

use super::roster::Roster;

/// By member. One that is to hold none may be missing.
pub(super) type Quotas<'a> = BTreeMap<&'a str, usize>;

struct Division<'a> {
    part: usize,
    /// The extras that nobody has yet.
    spare: usize,
    has_extra: BTreeMap<&'a str, bool>,
}

/// In the order of the rosters, which must be the same on every replica.
pub(super) fn quotas<'a>(rosters: impl Iterator<Item = &'a Roster>) -> Vec<Quotas<'a>> {
    let mut divisions: Vec<_> = rosters.map(Division::as_held).collect();
    let mut loads = BTreeMap::<&str, usize>::new();
    for (member, quota) in divisions.iter().flat_map(Division::quotas) {
        *loads.entry(member).or_default() += quota;
    }
    for division in &mut divisions {
        for _ in 0..division.spare {
            if let Some(taker) = division.least_loaded_without_extra(&loads) {
                division.set_extra(taker, true, &mut loads);
            }
        }
    }
    // Each move makes the loads more even, so this ends.
    while divisions.iter_mut().map(|division| division.move_one(&mut loads)).filter(|has_moved| *has_moved).count() > 0
    {
    }
    divisions.iter().map(|division| division.quotas().collect()).collect()
}

impl<'a> Division<'a> {
    fn as_held(roster: &'a Roster) -> Self {
        let willing = roster.holders.iter().filter(|(member, _)| roster.is_open && !roster.leaving.contains(*member));
        let willing: Vec<_> = willing.map(|(member, shards)| (member.as_str(), shards.len())).collect();
        let (count, replicas) = (usize::from(roster.count.get()), willing.len().max(1));
        let mut division = Self { part: count / replicas, spare: count % replicas, has_extra: BTreeMap::new() };
        // By name, so that the choice stays the same while the shards move.
        for (member, held) in willing {
            let keeps_extra = held > division.part && division.spare > 0;
            division.spare -= usize::from(keeps_extra);
            division.has_extra.insert(member, keeps_extra);
        }
        division
    }

    fn quotas(&self) -> impl Iterator<Item = (&'a str, usize)> {
        self.has_extra.iter().map(|(member, has_extra)| (*member, self.part + usize::from(*has_extra)))
    }

    fn members(&self, with_extra: bool) -> impl Iterator<Item = &'a str> {
        self.has_extra.iter().filter(move |(_, has_extra)| **has_extra == with_extra).map(|(member, _)| *member)
    }

    fn least_loaded_without_extra(&self, loads: &Quotas) -> Option<&'a str> {
        self.members(false).min_by_key(|member| loads[member])
    }

    fn set_extra(&mut self, member: &'a str, has_extra: bool, loads: &mut Quotas<'a>) {
        self.has_extra.insert(member, has_extra);
        let load = loads.entry(member).or_default();
        *load = if has_extra { *load + 1 } else { *load - 1 };
    }

    fn move_one(&mut self, loads: &mut Quotas<'a>) -> bool {
        let giver = self.members(true).max_by_key(|member| loads[member]);
        let pair = giver.zip(self.least_loaded_without_extra(loads));
        let Some((giver, taker)) = pair.filter(|(giver, taker)| loads[giver] > loads[taker] + 1) else { return false };
        self.set_extra(giver, false, loads);
        self.set_extra(taker, true, loads);
        true
    }
}
