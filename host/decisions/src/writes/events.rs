use std::collections::{BTreeMap, VecDeque};

use serde_json::{Value, json};
use wopf_contract::{Event, Kind, ObjectRef, PatchType, Request, Verb};
use wopf_object::{Digest, Now, guard_is_off, text};

const MAX_MESSAGE: usize = 1024;
const MAX_REASON: usize = 128;
const MAX_WAITING: usize = 1024;
/// One object cannot fill the queue.
const MAX_WAITING_PER_OBJECT: usize = 64;
/// The host's records of deletions and adoptions wait apart, so that a large prune neither loses its record nor crowds out other Events.
const MAX_WAITING_RECORDS: usize = 10_000;
const MAX_REMEMBERED: usize = 1024;

/// Events on their way to the server. Repeats become one Event with a count.
#[derive(Debug, Default)]
pub struct EventQueue {
    waiting: VecDeque<PendingEvent>,
    records: VecDeque<PendingEvent>,
    /// While both kinds wait, they take turns.
    record_was_last: bool,
    /// Recent Events by content: when each was first sent, and its count.
    sent: BTreeMap<Digest, (i64, u32)>,
}

#[derive(Debug)]
pub struct PendingEvent {
    pub object: ObjectRef,
    /// The host made it to record a deletion, an adoption or the like.
    pub is_record: bool,
    event: Event,
    content: Digest,
    count: u32,
    first: i64,
    last: i64,
}

impl EventQueue {
    /// False if the queue is full.
    pub fn push(&mut self, object: ObjectRef, event: Event, now: Now) -> bool {
        let new = PendingEvent::new(object, event, now);
        let content = new.content;
        let is_known =
            || self.sent.contains_key(&content) || self.waiting.iter().any(|waiting| waiting.content == content);
        if new.event.once.is_some() && is_known() {
            return true;
        }
        if let Some(same) = self.waiting.iter_mut().find(|waiting| waiting.content == content) {
            (same.count, same.last) = (same.count.saturating_add(1), now.wall);
            return true;
        }
        let fits = self.waiting.len() < MAX_WAITING
            && self.waiting.iter().filter(|waiting| waiting.object == new.object).count() < MAX_WAITING_PER_OBJECT;
        if fits {
            self.waiting.push_back(new);
        }
        fits
    }

    /// False if the queue is full.
    pub fn push_record(&mut self, object: ObjectRef, event: Event, now: Now) -> bool {
        let fits = self.records.len() < MAX_WAITING_RECORDS;
        if fits {
            self.records.push_back(PendingEvent { is_record: true, ..PendingEvent::new(object, event, now) });
        }
        fits
    }

    pub fn bytes(&self) -> usize {
        let waiting = self
            .waiting
            .iter()
            .chain(&self.records)
            .map(|waiting| size_of::<PendingEvent>() + waiting.event.message.len() + 128);
        waiting.sum::<usize>() + self.sent.len() * 40
    }

    pub fn pop(&mut self) -> Option<PendingEvent> {
        self.record_was_last = !self.records.is_empty() && (self.waiting.is_empty() || !self.record_was_last);
        let line = if self.record_was_last { &mut self.records } else { &mut self.waiting };
        let mut next = line.pop_front()?;
        if line.is_empty() {
            line.shrink_to_fit();
        }
        if self.sent.len() >= MAX_REMEMBERED && !self.sent.contains_key(&next.content) {
            let oldest = self.sent.iter().min_by_key(|(_, (first, _))| *first).map(|(content, _)| *content);
            self.sent.retain(|content, _| Some(*content) != oldest);
        }
        let (first, count) = self.sent.entry(next.content).or_insert((next.first, 0));
        *count = count.saturating_add(next.count).min(i32::MAX.unsigned_abs());
        (next.first, next.count) = (*first, *count);
        Some(next)
    }
}

impl PendingEvent {
    fn new(object: ObjectRef, mut event: Event, now: Now) -> Self {
        event.message =
            text::shorten(&event.message, if guard_is_off("33") { usize::MAX } else { MAX_MESSAGE }).into_owned();
        event.reason = text::shorten(&event.reason, MAX_REASON).into_owned();
        event.once = event.once.map(|key| Digest::of([key]).to_string());
        let flavour = format!("{}{:?}", event.warning, event.once);
        let content = Digest::of([&object.to_string(), &object.uid, &flavour, &event.reason, &event.message]);
        Self { object, is_record: false, event, content, count: 1, first: now.wall, last: now.wall }
    }

    /// Events about cluster-scoped objects live in `default`.
    fn namespace(&self) -> &str {
        self.object.namespace.as_deref().unwrap_or("default")
    }

    /// Object names may hold characters that an Event's name may not, such as the colons in a ClusterRole's.
    fn name(&self, plugin: &str) -> String {
        let plain = self.object.name.chars().filter(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || *c == '-');
        let plain: String = plain.take(100).collect();
        let series = if self.event.once.is_some() { 0 } else { self.first };
        let unique = Digest::of([plugin, &self.content.to_string(), &series.to_string()]);
        format!("{}.{unique}", Some(plain.trim_matches('-')).filter(|name| !name.is_empty()).unwrap_or("event"))
    }

    /// An apply of the whole Event. It creates it or raises its count, and may be repeated.
    pub fn request(&self, plugin: &str) -> (Request, String) {
        let mut request =
            Request::new(Verb::Patch, Kind::new("v1", "Event"), Some(self.namespace()), Some(&self.name(plugin)));
        (request.patch_type, request.force, request.metadata_only) = (PatchType::Apply, true, true);
        request.field_manager = Some(format!("wopf/{plugin}"));
        (request, self.body(plugin).to_string())
    }

    fn body(&self, plugin: &str) -> Value {
        let time = |millis: i64| jiff::Timestamp::from_second(millis / 1000).ok();
        json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": self.name(plugin), "namespace": self.namespace()},
            "involvedObject": self.object,
            "type": if self.event.warning { "Warning" } else { "Normal" },
            "reason": self.event.reason,
            "message": self.event.message,
            "count": self.count,
            "firstTimestamp": time(self.first),
            "lastTimestamp": time(self.last),
            "source": {"component": plugin},
            "reportingComponent": format!("wopf.dev/{plugin}"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(name: &str) -> ObjectRef {
        ObjectRef::new(&Kind::new("v1", "Thing"), None, name, "uid")
    }

    #[test]
    fn repeats_raise_the_count_of_one_event() {
        let mut queue = EventQueue::default();
        let mut send = |times, wall| {
            (0..times)
                .for_each(|_| assert!(queue.push(object("a"), Event::normal("R", "m"), Now { monotonic: 0, wall })));
            queue.pop().unwrap().body("p")
        };
        let (first, second) = (send(3, 1000), send(2, 9000));
        assert_eq!((&first["count"], &second["count"]), (&json!(3), &json!(5)));
        assert_eq!(first["metadata"], second["metadata"]);
    }

    #[test]
    fn a_flood_about_one_object_leaves_room_for_others() {
        let mut queue = EventQueue::default();
        let taken = (0..5000).filter(|n| queue.push(object("a"), Event::normal("R", n.to_string()), Now::default()));
        assert_eq!(taken.count(), MAX_WAITING_PER_OBJECT);
        assert!(queue.push(object("b"), Event::normal("R", "m"), Now::default()));
    }
}
