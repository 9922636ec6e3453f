//! What a plan finds out beside the changes: the calls that fail or cannot be followed, and the objects that are refused.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Mutex, MutexGuard},
};

use serde_json::Value;
use wopf_contract::ObjectRef;
use wopf_decisions::Secrets;
use wopf_object::{Digest, lock, text};

const MAX_MESSAGE: usize = 1024;
/// Past so many different messages, further ones are kept without their text.
const MAX_MESSAGES: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    /// The plan does not know all that would happen.
    Incomplete,
    /// A handler would fail.
    Failure,
    /// A webhook would refuse a stored object.
    Refusal,
    /// The host would warn of this in an Event.
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub topic: Topic,
    /// The handler's id, or a warning's reason. It is empty for the host's own work.
    pub source: String,
    pub message: String,
}

#[derive(Default)]
pub struct Found {
    /// Each with the objects that it is about.
    pub findings: BTreeMap<Finding, Vec<String>>,
    /// The runs of handlers so far, and the objects that wait for one.
    pub runs: usize,
    pub waiting: usize,
    /// The stored objects that webhooks have been asked about.
    pub reviewed: usize,
    /// The runs that would be followed by another, which a plan does not make.
    pub unfinished: usize,
    /// Of the texts that handlers have written and that quote a Secret.
    secret_texts: BTreeSet<Digest>,
}

impl Found {
    pub fn is_secret(&self, text: &str) -> bool {
        self.secret_texts.contains(&Digest::of([text]))
    }
}

#[derive(Default)]
pub struct Findings(Mutex<Found>);

impl Findings {
    pub fn so_far(&self) -> MutexGuard<'_, Found> {
        lock(&self.0)
    }

    pub fn add(&self, topic: Topic, source: &str, object: Option<&ObjectRef>, message: &str) {
        let mut found = self.so_far();
        let mut finding =
            Finding { topic, source: source.to_owned(), message: text::shorten(message, MAX_MESSAGE).into_owned() };
        if found.findings.len() >= MAX_MESSAGES && !found.findings.contains_key(&finding) {
            finding.message = format!("(a plan keeps only {MAX_MESSAGES} different messages)");
        }
        found.findings.entry(finding).or_default().extend(object.map(ToString::to_string));
    }

    /// A handler may copy a Secret's value into any object.
    pub(crate) fn note_secrets_in(&self, written: &Value, secrets: &Secrets) {
        match written {
            Value::String(text) if secrets.hide_in_whole(text).is_some() => {
                _ = self.so_far().secret_texts.insert(Digest::of([text]))
            }
            Value::Array(items) => items.iter().for_each(|item| self.note_secrets_in(item, secrets)),
            Value::Object(members) => {
                for (key, member) in members {
                    self.note_secrets_in(&key.as_str().into(), secrets);
                    self.note_secrets_in(member, secrets);
                }
            }
            _ => {}
        }
    }
}
