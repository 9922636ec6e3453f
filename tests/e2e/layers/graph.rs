//! Circles among modules. A folder counts as one module to those outside it.

use std::collections::{BTreeMap, BTreeSet};

use super::sources::ModulePath;

pub struct Graph(BTreeMap<String, BTreeSet<String>>);

impl Graph {
    /// Each import becomes an edge between two neighbours in the folder that holds both of its ends.
    pub fn of(imports: &[(ModulePath, ModulePath)]) -> Self {
        let mut edges = BTreeMap::<_, BTreeSet<_>>::new();
        for (from, to) in imports {
            let shared = from.iter().zip(to).take_while(|(one, other)| one == other).count();
            let node = |path: &ModulePath| match path.get(..=shared) {
                Some(neighbour) => neighbour.join("::"),
                None => format!("{}::self", path.join("::")),
            };
            edges.entry(node(from)).or_default().insert(node(to));
        }
        Self(edges)
    }

    pub fn circle(&self) -> Option<String> {
        let mut cleared = BTreeSet::new();
        self.0.keys().find_map(|start| self.search(start, &mut Vec::new(), &mut cleared))
    }

    fn search<'a>(
        &'a self,
        node: &'a str,
        trail: &mut Vec<&'a str>,
        cleared: &mut BTreeSet<&'a str>,
    ) -> Option<String> {
        if let Some(start) = trail.iter().position(|earlier| *earlier == node) {
            return Some(format!("{} -> {node}", trail[start..].join(" -> ")));
        }
        if cleared.contains(node) {
            return None;
        }
        trail.push(node);
        let found = self.0.get(node).into_iter().flatten().find_map(|next| self.search(next, trail, cleared));
        trail.pop();
        cleared.insert(node);
        found
    }
}
