//! How many shards of each operator each replica should hold.
//!
//! Each gets an equal part, and some one *extra*. The extras stay where they are unless that leaves one replica with two more
//! shards in all than another. So nothing moves that need not, and operators with one shard are spread too.

use std::{cmp::Reverse, collections::BTreeMap};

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
    while let Some((position, giver, taker)) = next_move(&divisions, &loads) {
        divisions[position].set_extra(giver, false, &mut loads);
        divisions[position].set_extra(taker, true, &mut loads);
    }
    divisions.iter().map(|division| division.quotas().collect()).collect()
}

/// The busiest replica gives up its first extra that it can. So it chooses the same ones however far the others have come.
fn next_move<'a>(divisions: &[Division<'a>], loads: &Quotas<'a>) -> Option<(usize, &'a str, &'a str)> {
    let least = *loads.values().min()?;
    let mut givers: Vec<_> = loads.iter().filter(|(_, load)| **load > least + 1).collect();
    givers.sort_by_key(|(_, load)| Reverse(**load));
    givers.into_iter().find_map(|(giver, load)| {
        let mut with_extra =
            divisions.iter().enumerate().filter(|(_, division)| division.has_extra.get(giver) == Some(&true));
        with_extra.find_map(|(position, division)| {
            let taker = division.least_loaded_without_extra(loads).filter(|taker| *load > loads[taker] + 1)?;
            Some((position, *giver, taker))
        })
    })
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

    fn least_loaded_without_extra(&self, loads: &Quotas) -> Option<&'a str> {
        let without = self.has_extra.iter().filter(|(_, has_extra)| !**has_extra).map(|(member, _)| *member);
        without.min_by_key(|member| loads[member])
    }

    fn set_extra(&mut self, member: &'a str, has_extra: bool, loads: &mut Quotas<'a>) {
        self.has_extra.insert(member, has_extra);
        let load = loads.entry(member).or_default();
        *load = if has_extra { *load + 1 } else { *load - 1 };
    }
}
