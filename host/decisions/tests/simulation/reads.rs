//! Cached reads and the writes beside them, and what a handler must see of both.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use wopf_contract::ObjectRef;
use wopf_decisions::{Key, Lookup, ReadTicket, Scheduler, Written, plan::HandlerId};
use wopf_object::{Object, Uid};

use crate::{
    objects::{SETTING, is_deleting, kind, names, uid, version},
    world::World,
};

/// The answer to a live read, on its way to the scheduler. Writes of other jobs can overtake it.
struct Answer {
    key: Key,
    ticket: ReadTicket,
    setting: ObjectRef,
    found: Option<Object>,
}

#[derive(Default)]
pub struct Reads {
    answers: Vec<Answer>,
    /// By name, the server's newest version just after this host last wrote that Setting.
    written: BTreeMap<String, usize>,
}

fn reference(name: &str) -> ObjectRef {
    ObjectRef::new(&kind(SETTING), Some("n"), name, "")
}

fn decode(setting: &Value) -> Object {
    Object::decode(&kind(SETTING), &setting.to_string(), true).unwrap()
}

impl Reads {
    pub fn has_answer(&self) -> bool {
        !self.answers.is_empty()
    }

    pub fn deliver(&mut self, scheduler: &mut Scheduler, world: &mut World) {
        let Answer { key, ticket, setting, found } = self.answers.swap_remove(world.rng.usize(..self.answers.len()));
        world.trace(|| format!("  the read of {setting} is answered"));
        scheduler.scope(key, world.now).note_read(ticket, &setting, found.as_ref());
    }

    /// What a handler does: it may write a Setting, reads the one that its object names, and then the one that that names.
    pub fn run(&mut self, scheduler: &mut Scheduler, reader: (Key, HandlerId), given: &Value, world: &mut World) {
        if world.one_in(3) {
            self.write(scheduler, reader, world);
        }
        let mut seen = BTreeMap::new();
        let first = self.read(scheduler, reader, names(given), world);
        if let Some(first) = &first {
            seen.insert(names(first), self.read(scheduler, reader, names(first), world).as_ref().map(version));
        }
        seen.insert(names(given), first.as_ref().map(version));
        world.history.read(uid(given), seen);
    }

    fn read(
        &mut self,
        scheduler: &mut Scheduler,
        (key, handler): (Key, HandlerId),
        name: &str,
        world: &World,
    ) -> Option<Value> {
        let setting = reference(name);
        let lookup = scheduler.scope(key, world.now).read(Some(handler), &setting).unwrap();
        world.trace(|| format!("  the handler reads {setting}: {lookup:?}"));
        let found = match lookup {
            Lookup::Hit(text) => Some(text.parse().unwrap()),
            Lookup::Absent => None,
            Lookup::Miss => {
                let found = world.objects.named(SETTING, name).cloned();
                let ticket = scheduler.scope(key, world.now).read_ticket();
                self.answers.push(Answer { key, ticket, setting, found: found.as_ref().map(decode) });
                found
            }
        };
        let since = self.written.get(name).copied().unwrap_or_default();
        assert!(
            world.objects.was_at_or_after(SETTING, name, found.as_ref(), since),
            "it read {found:?}, from before its write"
        );
        found
    }

    fn write(&mut self, scheduler: &mut Scheduler, (key, handler): (Key, HandlerId), world: &mut World) {
        let name = ["a", "b"][world.rng.usize(..2)];
        let before = world.objects.named(SETTING, name).cloned();
        let deletes = before.is_some() && world.rng.bool();
        let patch = match deletes {
            true => json!({"metadata": {"deletionTimestamp": "now", "finalizers": null}}),
            false => json!({"spec": {"size": world.rng.u8(..5)}}),
        };
        let stored = world.objects.patch(SETTING, name, &patch);
        world.trace(|| format!("  the handler wrote Setting {name}, version {}: {patch}", version(&stored)));
        let written = match before.filter(|_| deletes) {
            // The server answers the removal of the last finalizer with the object, in the version that it had before.
            Some(mut last) if is_deleting(&last) => {
                last["metadata"]["finalizers"] = json!([]);
                Written::Object { object: decode(&last), is_servable: true }
            }
            Some(_) => Written::Deleted(Uid::of(uid(&stored))),
            None => Written::Object { object: decode(&stored), is_servable: world.rng.bool() },
        };
        scheduler.scope(key, world.now).note_write(handler, &reference(name), &written);
        self.written.insert(name.to_owned(), version(&stored));
    }
}
