//! Slows a loop of deletes, in which something makes an object again each time that a handler deletes it.
//!
//! Such objects share a *lineage*: their controller, their `generateName`, or else their name. Deleting many objects of
//! one lineage is ordinary, so what counts is *rounds*. A new round begins with the deletion of an object that was made
//! after the round before began.

use std::{collections::BTreeMap, time::Duration};

use wopf_contract::{Kind, ObjectRef};
use wopf_object::{Delay, Digest, Now, Object, Rate, RateLimit, Uid, Version};

/// For the rounds of one lineage.
const RATE: Rate = Rate { burst: 3, interval: Duration::from_secs(8) };
/// A creation time is in whole seconds, and by the API server's clock.
const CLOCK_SLACK: i64 = 2000;
const MAX_TRACKED: usize = 10_000;

/// What is known of an object that is to be deleted.
#[derive(Clone, Debug)]
pub struct Doomed {
    pub lineage: Digest,
    pub uid: Option<Uid>,
    pub version: Option<Version>,
    /// In Unix milliseconds.
    created: Option<i64>,
}

impl Doomed {
    pub fn named(object: &ObjectRef) -> Self {
        let uid = (!object.uid.is_empty()).then(|| Uid::of(&object.uid));
        Self { lineage: lineage(object, &format!("name {}", object.name)), uid, version: None, created: None }
    }

    pub fn child(child: &ObjectRef, version: Version, owner_uid: &str) -> Self {
        Self {
            lineage: lineage(child, &format!("controller {owner_uid}")),
            version: Some(version),
            ..Self::named(child)
        }
    }

    pub fn of(kind: &Kind, object: &Object) -> Self {
        let reference = object.reference(kind);
        let mut doomed = match (object.controller(), object.field(&["metadata", "generateName"])) {
            (Some(controller), _) => Self::child(&reference, object.version(), &controller.uid),
            (None, Some(prefix)) => {
                Self { lineage: lineage(&reference, &format!("prefix {prefix}")), ..Self::named(&reference) }
            }
            (None, None) => Self::named(&reference),
        };
        let created = object.field(&["metadata", "creationTimestamp"]).and_then(|time| serde_json::from_str(time).ok());
        doomed.created = created.map(jiff::Timestamp::as_millisecond);
        doomed.version = Some(object.version());
        doomed
    }
}

fn lineage(object: &ObjectRef, maker: &str) -> Digest {
    Digest::of([object.to_kind().group(), &object.kind, object.namespace.as_deref().unwrap_or_default(), maker])
}

#[derive(Debug, Default)]
pub struct DeleteLimiter(BTreeMap<Digest, Round>);

/// The latest round of one lineage.
#[derive(Debug)]
struct Round {
    /// The object that began it, the wall time, and the newest version of the kind that had been seen by then.
    first: Option<Uid>,
    began: i64,
    horizon: Version,
    limit: RateLimit,
}

impl Round {
    fn is_followed_by(&self, doomed: &Doomed) -> bool {
        (doomed.uid.is_none() || doomed.uid != self.first)
            && doomed.version.is_none_or(|version| self.horizon.is_before(version))
            && doomed.created.is_none_or(|created| created + CLOCK_SLACK >= self.began)
    }
}

impl DeleteLimiter {
    pub fn before_delete(&mut self, doomed: &Doomed, now: Now) -> Delay {
        let round = self.0.get_mut(&doomed.lineage).filter(|round| round.is_followed_by(doomed));
        round.map(|round| round.limit.delay(RATE, now)).unwrap_or_default()
    }

    /// `horizon` and `sent` are from before the request, since the object may be made again before the reply comes.
    pub fn after_delete(&mut self, doomed: &Doomed, horizon: Version, sent: Now) {
        let mut limit = match self.0.get(&doomed.lineage) {
            Some(round) if round.is_followed_by(doomed) => round.limit,
            None if self.0.len() < MAX_TRACKED => RateLimit::default(),
            _ => return,
        };
        limit.spend_without_debt(RATE, sent);
        self.0.insert(doomed.lineage, Round { first: doomed.uid, began: sent.wall, horizon, limit });
    }

    /// Forgets the lineages that have come to rest. Returns whether any others are left.
    pub fn sweep(&mut self, now: Now) -> bool {
        self.0.retain(|_, round| !round.limit.is_rested(now));
        !self.0.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Deletes pods of one controller, one after another, and returns the time that this took and the reports.
    fn delete(pods: u64, horizon: impl Fn(u64) -> u64) -> (u64, u32) {
        let (mut limiter, mut now, mut reports) = (DeleteLimiter::default(), Now::default(), 0);
        for number in 1..=pods {
            let pod = ObjectRef::new(&Kind::new("v1", "Pod"), Some("n"), &format!("p{number}"), &number.to_string());
            let doomed = Doomed::child(&pod, Version::of(&number.to_string()), "owner");
            let delay = limiter.before_delete(&doomed, now);
            now.monotonic += delay.duration.as_millis() as u64;
            reports += u32::from(delay.is_first);
            limiter.after_delete(&doomed, Version::of(&horizon(number).to_string()), now);
        }
        (now.monotonic, reports)
    }

    #[test]
    fn objects_that_are_made_again_are_slowed_and_reported_once() {
        assert_eq!(delete(10, |number| number), ((10 - 1 - 3) * 8000, 1));
    }

    #[test]
    fn objects_that_were_all_there_at_the_start_are_not_slowed() {
        assert_eq!(delete(5000, |_| 5000), (0, 0));
    }
}
