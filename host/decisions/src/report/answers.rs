//! The JSON of the reports.

use serde::{Deserialize, Serialize};

/// One plugin's bytes by owner. Those of trees are estimates, from the size of an entry and a usual fill.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Owners {
    /// With what is known of owned children.
    pub records: usize,
    pub bodies: usize,
    pub memo: usize,
    pub indexes: usize,
    pub timers: usize,
    pub queue: usize,
    /// As charged. Most of it lies outside the host's heap.
    pub instances: usize,
}

impl Owners {
    pub fn named(&self) -> [(&'static str, usize); 7] {
        [
            ("records", self.records),
            ("bodies", self.bodies),
            ("memo", self.memo),
            ("indexes", self.indexes),
            ("timers", self.timers),
            ("queue", self.queue),
            ("instances", self.instances),
        ]
    }

    pub fn total(&self) -> usize {
        self.named().iter().map(|(_, bytes)| bytes).sum()
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Survey {
    pub bytes: Owners,
    /// The few objects for which the most is held.
    pub largest: Vec<Holding>,
    /// The first few, those stuck in deletion before the others.
    pub troubles: Vec<Trouble>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Holding {
    pub object: String,
    pub bytes: Owners,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Trouble {
    pub object: String,
    pub stuck_in_deletion: bool,
    pub why: String,
}

/// One handler's standing with one object.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Standing {
    pub handler: String,
    pub r#type: String,
    /// `None` if it matches.
    pub mismatch: Option<String>,
    /// The last outcome since the host started, with its error.
    pub last: Option<String>,
    /// What it does or waits for now.
    pub next: Option<String>,
}
