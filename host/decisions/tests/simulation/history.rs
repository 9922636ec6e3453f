//! What the handlers saw, and the invariants over it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use wopf_contract::{Handler, HandlerType, Outcome};
use wopf_decisions::{Call, Counts, ShardSet};
use wopf_object::Uid;

use crate::{
    handlers::Handlers,
    objects::{FINALIZER, Objects, PART, SETTING, finalizers, is_deleting, names, size, uid, version},
};

#[derive(Default)]
pub struct History {
    /// By UID.
    objects: BTreeMap<String, Past>,
    /// An index then sees an object on each of them, beside its other handlers.
    pub has_replicas: bool,
}

/// Of one object.
#[derive(Default)]
struct Past {
    /// By handler: the size at its last run, and whether that failed for good.
    last: BTreeMap<String, (u64, bool)>,
    /// The server's newest version when its reconcile last began.
    reconciled_at: usize,
    /// The version of each Setting that its reconcile last read, or `None` for one that was absent.
    read: BTreeMap<&'static str, Option<usize>>,
    /// Its resume handler has succeeded since the host started.
    resumed: bool,
    succeeded: BTreeSet<String>,
    ever_failed: BTreeSet<String>,
    /// Handlers and the changes that they finished.
    finished: BTreeSet<(String, String)>,
    /// The handlers that run now.
    running: BTreeSet<String>,
    /// A create or update handler has begun since the host last wrote.
    unsaved: bool,
    /// The host died before it could store that. If the edit is then reverted, nothing shows that it ever was.
    forgotten: bool,
}

fn is_stateful(handler: &Handler) -> bool {
    matches!(handler.r#type, HandlerType::Create | HandlerType::Update) && !handler.stateless
}

fn holds_finalizer(handler: &Handler) -> bool {
    handler.finalizer || (handler.r#type == HandlerType::Delete && !handler.optional)
}

impl History {
    fn of(&mut self, uid: &str) -> &mut Past {
        self.objects.entry(uid.to_owned()).or_default()
    }

    pub fn began(&mut self, handlers: &Handlers, handler: &Handler, call: &Call, given: &Value, newest: usize) {
        if self.has_replicas && handler.r#type == HandlerType::Index {
            return;
        }
        // A shard can go and come back between two steps.
        let may_resume_again = self.has_replicas;
        let past = self.of(uid(given));
        if handler.id == "reconcile" {
            past.reconciled_at = newest;
        }
        assert!(handler.id != "resume" || !past.resumed || may_resume_again, "it is resumed twice");
        let is_daemon = |id: &str| matches!(id, "daemon" | "once");
        assert!(is_daemon(&handler.id) || past.running.iter().all(|id| is_daemon(id)), "two runs at once");
        assert!(past.running.insert(handler.id.clone()), "one daemon twice");
        if is_stateful(handler) {
            let change = (handler.id.clone(), call.cause.change.as_ref().unwrap().id.clone());
            assert!(past.forgotten || !past.finished.contains(&change), "a finished handler runs again");
            assert!(
                !handlers.matching(given).any(holds_finalizer) || finalizers(given).contains(&FINALIZER),
                "no finalizer yet"
            );
            past.unsaved = true;
        }
        let observes = matches!(handler.r#type, HandlerType::Delete | HandlerType::Event | HandlerType::Index);
        assert!(observes || !is_deleting(given), "{} starts during deletion", handler.id);
    }

    pub fn ended(&mut self, handler: &Handler, call: &Call, given: &Value, outcome: &Outcome) {
        let past = self.of(uid(given));
        past.running.remove(&handler.id);
        if let Some(size) = given["spec"]["size"].as_u64() {
            past.last.insert(handler.id.clone(), (size, matches!(outcome, Outcome::Failed(_))));
        }
        past.ever_failed.extend(matches!(outcome, Outcome::Failed(_)).then(|| handler.id.clone()));
        if *outcome == Outcome::Done {
            past.resumed |= handler.id == "resume";
            past.succeeded.insert(handler.id.clone());
            past.finished.extend(call.cause.change.iter().map(|change| (handler.id.clone(), change.id.clone())));
        }
    }

    pub fn read(&mut self, uid: &str, versions: BTreeMap<&'static str, Option<usize>>) {
        self.of(uid).read = versions;
    }

    pub fn host_wrote(&mut self, handlers: &Handlers, before: &Value, after: &Value) {
        let past = self.of(uid(before));
        past.unsaved &= before["metadata"]["annotations"] == after["metadata"]["annotations"];
        let others = |object| finalizers(object).into_iter().filter(|name| *name != FINALIZER).collect::<Vec<_>>();
        assert_eq!(others(before), others(after), "another finalizer was touched");
        if finalizers(before).contains(&FINALIZER) && !finalizers(after).contains(&FINALIZER) {
            for handler in handlers.matching(before).filter(|handler| holds_finalizer(handler)) {
                let finished = if handler.finalizer {
                    !past.running.contains(&handler.id)
                } else {
                    past.succeeded.contains(&handler.id)
                };
                assert!(is_deleting(before) && finished, "the finalizer goes before {} has finished", handler.id);
            }
        }
    }

    pub fn crashed(&mut self) {
        self.lost(ShardSet::WHOLE);
    }

    /// The calls for these shards were ended by force.
    pub fn lost(&mut self, shards: ShardSet) {
        self.handed_over(shards);
        self.in_shards(shards).for_each(|past| past.running.clear());
    }

    /// The same for single objects, such as those that are gone, whose last handlers run where they were held.
    pub fn calls_ended(&mut self, uids: &[String]) {
        uids.iter().for_each(|uid| self.of(uid).running.clear());
    }

    /// A write that is in its backoff is not waited for.
    pub fn handed_over(&mut self, shards: ShardSet) {
        for past in self.in_shards(shards) {
            past.resumed = false;
            past.forgotten |= past.unsaved;
        }
    }

    fn in_shards(&mut self, shards: ShardSet) -> impl Iterator<Item = &mut Past> {
        self.objects.iter_mut().filter(move |(uid, _)| shards.contains(Uid::of(uid))).map(|(_, past)| past)
    }

    pub fn check_at_rest(&mut self, handlers: &Handlers, objects: &Objects, counts: Counts) {
        let mut timers = 0;
        for object in objects.all() {
            assert!(!is_deleting(object), "a deletion is stuck");
            assert_eq!(
                handlers.matching(object).any(holds_finalizer),
                finalizers(object).contains(&FINALIZER),
                "the finalizer is wrong"
            );
            let past = self.of(uid(object));
            let saw_it = |id: &str| past.last.get(id).is_some_and(|(seen, _)| *seen == size(object));
            let failed = |id: &str| past.last.get(id).is_some_and(|(_, failed)| *failed);
            let creates = || handlers.matching(object).filter(|handler| handler.r#type == HandlerType::Create);
            for handler in handlers.matching(object) {
                let id = handler.id.as_str();
                let is_content = match handler.r#type {
                    HandlerType::Reconcile | HandlerType::Event | HandlerType::Index => saw_it(id),
                    HandlerType::Create => {
                        past.succeeded.contains(id)
                            || (failed(id) && saw_it(id))
                            || (past.forgotten && past.ever_failed.contains(id))
                    }
                    HandlerType::Timer if handler.idle.is_some() => saw_it(id),
                    HandlerType::Timer => past.last.contains_key(id),
                    HandlerType::Update if handler.stateless => true,
                    HandlerType::Update if past.forgotten || creates().any(|create| failed(&create.id)) => true,
                    HandlerType::Update if past.last.contains_key(id) => saw_it(id),
                    HandlerType::Update => creates().all(|create| saw_it(&create.id)),
                    HandlerType::Daemon => past.running.contains(id) || past.last.contains_key(id),
                    _ => true,
                };
                assert!(is_content, "{id} has not seen the final content of {}", object["metadata"]["name"]);
                timers += usize::from(matches!(id, "reconcile" | "timer") && !failed(id));
                // Its own write does not clear a failure.
                for (name, read) in past.read.iter().filter(|_| !handler.reads.is_empty() && !failed(id)) {
                    assert_eq!(
                        *read,
                        objects.named(SETTING, name).map(version),
                        "{id} was not woken for Setting {name}"
                    );
                }
                // A change to a child does not clear a failure, and one to a related object does.
                let child = objects.named(PART, uid(object)).filter(|_| !handler.owns.is_empty() && !failed(id));
                let names_it = |other: &&Value| other["kind"] == SETTING && object["metadata"]["name"] == names(other);
                // But a handler that reads also writes Settings, and its own write does not clear its failure.
                let follows = !handler.related.is_empty() && (handler.reads.is_empty() || !failed(id));
                for other in objects.all().filter(|other| follows && names_it(other)).chain(child) {
                    assert!(past.reconciled_at >= version(other), "{id} was not woken for {other}");
                }
            }
        }
        assert_eq!(counts.timers, timers, "each reconcile and interval has one timer, and nothing else has any");
    }
}
