//! The three steps by which one CA replaces another, and their form in the Secret. docs/serving-webhooks.md describes it.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result};

use super::authority::{Authority, DAY};

const ROTATE_AFTER: Duration = DAY.saturating_mul(365);

#[derive(Clone, PartialEq, Eq)]
pub struct Rotation {
    /// The CA that signs.
    pub current: Authority,
    /// When it began to, since the Unix epoch.
    since: Duration,
    step: Step,
}

#[derive(Clone, PartialEq, Eq)]
enum Step {
    Steady,
    /// The API server is learning to trust the next CA, which signs nothing yet.
    Introducing(Authority),
    /// The replicas are replacing the certificates that the previous CA has signed. This is its own.
    Retiring(String),
}

/// What decides whether the next step may be taken.
#[derive(Clone, Copy, Default)]
pub struct Circumstances {
    /// Since the Unix epoch.
    pub now: Duration,
    /// A deployer has asked for a new CA.
    pub is_asked: bool,
    /// This step has lasted for a whole pause, with its bundle in every configuration and CRD.
    pub is_settled: bool,
}

impl Rotation {
    pub fn begin(now: Duration) -> Result<Self> {
        Ok(Self { current: Authority::generate()?, since: now, step: Step::Steady })
    }

    /// Every CA whose certificates a replica may show now or after the next step, as PEM.
    pub fn bundle(&self) -> String {
        match &self.step {
            Step::Steady => self.current.certificate.clone(),
            Step::Introducing(next) => format!("{}{}", self.current.certificate, next.certificate),
            // In the same order as before, since each change to a CRD makes the API server end its watches.
            Step::Retiring(previous) => format!("{previous}{}", self.current.certificate),
        }
    }

    pub fn is_steady(&self) -> bool {
        self.step == Step::Steady
    }

    /// The state after the next step, with a sentence for the log. `None` if no step is due.
    pub fn next(&self, circumstances: Circumstances) -> Result<Option<(Self, &'static str)>> {
        let Circumstances { now, is_asked, is_settled } = circumstances;
        Ok(Some(match &self.step {
            Step::Steady if is_asked || now.saturating_sub(self.since) >= ROTATE_AFTER => {
                (Self { step: Step::Introducing(Authority::generate()?), ..self.clone() }, "publishing a new CA")
            }
            Step::Introducing(next) if is_settled => {
                let step = Step::Retiring(self.current.certificate.clone());
                (Self { current: next.clone(), since: now, step }, "switching to the new CA")
            }
            Step::Retiring(_) if is_settled => (Self { step: Step::Steady, ..self.clone() }, "dropping the old CA"),
            _ => return Ok(None),
        }))
    }

    /// Every key of the format. Those with `None` must be absent.
    pub fn to_data(&self) -> BTreeMap<&'static str, Option<String>> {
        let (next, previous) = match &self.step {
            Step::Steady => (None, None),
            Step::Introducing(next) => (Some(next), None),
            Step::Retiring(previous) => (None, Some(previous.clone())),
        };
        BTreeMap::from([
            ("ca.crt", Some(self.current.certificate.clone())),
            ("ca.key", Some(self.current.key.clone())),
            ("since", Some(self.since.as_secs().to_string())),
            ("next.crt", next.map(|next| next.certificate.clone())),
            ("next.key", next.map(|next| next.key.clone())),
            ("previous.crt", previous),
        ])
    }

    pub fn from_data(data: &BTreeMap<String, String>) -> Result<Self> {
        let value = |key: &str| data.get(key).cloned().with_context(|| format!("it has no key {key}"));
        let authority = |name: &str| {
            anyhow::Ok(Authority { certificate: value(&format!("{name}.crt"))?, key: value(&format!("{name}.key"))? })
        };
        let step = match data.get("previous.crt") {
            Some(previous) => Step::Retiring(previous.clone()),
            None if data.contains_key("next.crt") => Step::Introducing(authority("next")?),
            None => Step::Steady,
        };
        let current = authority("ca")?;
        let since = value("since")?.parse().context("its key `since` is no number of seconds")?;
        Ok(Self { current, since: Duration::from_secs(since), step })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored(rotation: &Rotation) -> Rotation {
        let data = rotation.to_data().into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?)));
        Rotation::from_data(&data.collect()).unwrap()
    }

    #[test]
    fn a_ca_is_replaced_after_a_year_and_is_trusted_a_step_before_and_after_it_signs() {
        let first = Rotation::begin(DAY).unwrap();
        let early = Circumstances { now: ROTATE_AFTER, is_settled: true, ..Circumstances::default() };
        assert!(first.next(early).unwrap().is_none());

        let due = Circumstances { now: DAY + ROTATE_AFTER, ..early };
        let mut states = vec![first];
        while let Some((next, _)) = states[states.len() - 1].next(due).unwrap() {
            assert!(next.is_steady() || next.next(Circumstances { is_settled: false, ..due }).unwrap().is_none());
            assert!(stored(&next) == next);
            states.push(next);
        }
        assert_eq!(states.len(), 4);
        for pair in states.windows(2) {
            assert!(pair[0].bundle().contains(&pair[1].current.certificate));
            assert!(pair[1].bundle().contains(&pair[0].current.certificate));
        }
        assert!(!states[3].bundle().contains(&states[0].current.certificate));
    }
}
