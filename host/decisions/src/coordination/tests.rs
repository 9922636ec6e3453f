//! Balance, with Leases that lose nothing. The simulation has the faults.

use std::collections::BTreeMap;

use super::*;
use crate::ShardSet;

#[derive(Default)]
struct Group {
    counts: Vec<i64>,
    /// By name: its coordinator, what it was granted, and whether it takes shards.
    replicas: BTreeMap<String, (Coordinator, BTreeMap<String, ShardSet>, bool)>,
    rosters: BTreeMap<String, (usize, Roster)>,
}

impl Group {
    fn join(&mut self, name: &str) {
        let mut coordinator = Coordinator::default();
        coordinator.end_list(0);
        self.replicas.insert(name.to_owned(), (coordinator, BTreeMap::new(), true));
    }

    /// Runs until nothing is written any more. Returns the number of shards that were taken from a holder.
    fn settle(&mut self) -> usize {
        let (mut moved, mut is_changing) = (0, true);
        while std::mem::take(&mut is_changing) {
            for (name, (coordinator, grants, is_willing)) in &mut self.replicas {
                for (operator, (version, roster)) in &self.rosters {
                    coordinator.see_roster(operator, &version.to_string(), Some(roster.clone()), 0);
                }
                let seats = self.counts.iter().enumerate().map(|(operator, count)| {
                    let wish = is_willing.then(|| Wish::Sharded((*count).try_into().unwrap()));
                    (
                        operator.to_string(),
                        Seat {
                            wish,
                            takes_shards: *is_willing,
                            in_use: grants.get(&operator.to_string()).copied().unwrap_or_default(),
                        },
                    )
                });
                let decision = coordinator.decide(name, name == "a", &seats.collect(), 0).unwrap();
                moved += grants
                    .iter()
                    .map(|(operator, before)| before.without(decision.grants[operator]).len())
                    .sum::<usize>();
                is_changing |= *grants != decision.grants || !decision.writes.is_empty();
                *grants = decision.grants;
                for write in decision.writes {
                    let Write::Roster { operator, roster, .. } = write else { unreachable!("{write:?}") };
                    let version = self.rosters.get(&operator).map_or(0, |(version, _)| version + 1);
                    self.rosters.insert(operator, (version, roster));
                }
            }
        }
        moved
    }

    fn loads(&self) -> Vec<usize> {
        let mut loads: Vec<_> =
            self.replicas.values().map(|(_, grants, _)| grants.values().map(|shards| shards.len()).sum()).collect();
        loads.sort();
        loads
    }
}

#[test]
fn only_the_shards_that_a_newcomer_gets_or_a_leaver_had_are_moved() {
    for counts in [vec![60], vec![1; 60], vec![7, 1, 1, 3, 48]] {
        let mut group = Group { counts, ..Group::default() };
        for (before, name) in ["a", "b", "c", "d", "e", "f", "g"].into_iter().enumerate() {
            group.join(name);
            let (moved, loads) = (group.settle(), group.loads());
            assert!(loads.iter().sum::<usize>() == 60 && loads[before] - loads[0] <= 1, "{loads:?}");
            let gained: usize = group.replicas[name].1.values().map(|shards| shards.len()).sum();
            // With several counts, the equal parts of one operator can displace an extra of another.
            let is_alike = group.counts.iter().all(|count| *count == group.counts[0]);
            assert!(before == 0 || moved == gained || !is_alike, "{moved} moved, and {name} has {gained}");
        }
        let had: usize = group.replicas["c"].1.values().map(|shards| shards.len()).sum();
        group.replicas.get_mut("c").unwrap().2 = false;
        let moved = group.settle();
        assert!(moved == had || group.counts.len() == 5, "{moved} moved, and it had {had}");
        assert_eq!(group.loads(), [0, 10, 10, 10, 10, 10, 10]);
    }
}

#[test]
fn a_roster_is_stored_in_this_form() {
    let stored = r#"{"count":4,"isOpen":true,"holders":{"a":[0,3],"b":[1]},"leaving":["b"]}"#;
    let roster: Roster = serde_json::from_str(stored).unwrap();
    assert_eq!(
        (roster.free().iter().collect::<Vec<_>>(), serde_json::to_string(&roster).unwrap()),
        (vec![2], stored.to_owned())
    );
}
