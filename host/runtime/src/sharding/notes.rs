//! What the members tell each other through their Leases.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use wopf_decisions::{ShardCount, coordination::Roster};
use wopf_object::text;

/// Kubernetes allows an object 256 KiB of annotations.
const MAX_NOTE: usize = 200 * 1024;
const MAX_MESSAGE: usize = 256;

/// How to ask another replica's `/debug`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Peer {
    pub address: Option<String>,
    pub token: String,
}

/// One replica's part in one operator.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    /// Tells the operator's versions apart.
    pub version: String,
    /// Objects, failing objects, timers and instances.
    pub counts: [usize; 4],
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trouble: Option<Trouble>,
}

/// Why it is not ready, as a condition says it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trouble {
    pub reason: String,
    pub message: String,
}

impl Trouble {
    pub fn new(reason: &str, message: &str) -> Self {
        Self { reason: reason.to_owned(), message: text::shorten(message, MAX_MESSAGE).into_owned() }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Note {
    #[serde(flatten)]
    pub peer: Peer,
    pub operators: BTreeMap<String, Tally>,
}

impl Note {
    /// If it is too large, it keeps the troubles' reasons and drops their messages.
    pub fn into_text(mut self) -> String {
        let whole = serde_json::to_string(&self).unwrap_or_default();
        if whole.len() <= MAX_NOTE {
            return whole;
        }
        self.operators
            .values_mut()
            .filter_map(|tally| tally.trouble.as_mut())
            .for_each(|trouble| trouble.message.clear());
        let brief = serde_json::to_string(&self).unwrap_or_default();
        if brief.len() <= MAX_NOTE { brief } else { serde_json::to_string(&self.peer).unwrap_or_default() }
    }
}

/// One operator on all replicas.
#[derive(Clone, Debug, PartialEq)]
pub struct Spread {
    pub unheld: usize,
    /// By member: how many shards it holds, and what it has said of them, if anything yet.
    pub holders: BTreeMap<String, (usize, Option<Tally>)>,
    /// The versions that members which take shards have loaded from their latest spec, and have no trouble with.
    pub sound_versions: BTreeSet<String>,
}

impl Spread {
    /// Until the roster has the wanted count, none of those shards is held.
    pub(super) fn of(wanted: ShardCount, roster: Option<&Roster>, tally_of: impl Fn(&str) -> Option<Tally>) -> Self {
        let Some(roster) = roster.filter(|roster| roster.is_open) else {
            return Self { unheld: wanted.get().into(), holders: BTreeMap::new(), sound_versions: BTreeSet::new() };
        };
        let held =
            roster.members().map(|member| (member, roster.shards_of(member).len())).filter(|(_, held)| *held > 0);
        let holders = held.map(|(member, held)| (member.to_owned(), (held, tally_of(member)))).collect();
        let sound = roster.members().filter_map(tally_of).filter(|tally| tally.trouble.is_none());
        Self { unheld: roster.free().len(), holders, sound_versions: sound.map(|tally| tally.version).collect() }
    }
}
