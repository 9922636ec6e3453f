//! The status of an operator with shards, from what each replica has said of its part.

use wopf_contract::Condition;
use wopf_runtime::{Spread, Trouble};

use super::resource::{Holder, Status};
use crate::replica::RUNNING;

/// `spread` is an error if this replica cannot use the Leases. `version` is the one that all should run.
pub fn ready(spread: &Result<Option<Spread>, String>, version: &str) -> Condition {
    let not_ready = |reason: &str, message: String| Condition::new("Ready", false, reason, message);
    let Spread { unheld, holders, .. } = match spread {
        Ok(Some(spread)) => spread,
        Ok(None) => return not_ready("Starting", "waiting for the Leases of its shards".to_owned()),
        Err(why) => {
            let advice = if why.contains("forbidden") { "; apply the present deploy/ folder or chart" } else { "" };
            return not_ready("ShardsUnheld", format!("the host cannot use the Leases of its shards: {why}{advice}"));
        }
    };
    let mut troubles = holders.iter().filter_map(|(name, (_, tally))| Some((name, tally.as_ref()?.trouble.as_ref()?)));
    if let Some((name, Trouble { reason, message })) = troubles.next() {
        return not_ready(reason, format!("on {name}: {message}"));
    }
    if *unheld > 0 {
        return not_ready("ShardsUnheld", format!("no living replica holds {unheld} of its shards"));
    }
    match holders.iter().find(|(_, (_, tally))| tally.as_ref().is_none_or(|tally| tally.version != version)) {
        Some((name, _)) => not_ready("Starting", format!("waiting for {name} to run this version")),
        None => {
            Condition::new("Ready", true, RUNNING, format!("its handlers run on {} of the replicas", holders.len()))
        }
    }
}

pub fn counts(spread: &Spread) -> Status {
    let (mut sums, mut replicas) = ([0; 4], Vec::new());
    for (name, (shards, tally)) in &spread.holders {
        let counts = tally.as_ref().map(|tally| tally.counts).unwrap_or_default().map(|count| count as i64);
        sums.iter_mut().zip(counts).for_each(|(sum, count): (&mut i64, _)| *sum = sum.saturating_add(count));
        replicas.push(Holder { name: name.clone(), shards: *shards as i64, objects: counts[0] });
    }
    let [objects, failing, timers, instances] = sums;
    Status { objects, failing, timers, instances, replicas: Some(replicas), ..Status::default() }
}
