//! The list and watch of one kind, which lag behind the server.

use std::collections::VecDeque;

use wopf_decisions::{TableId, plan::KindPlan};
use wopf_object::{Object, Version, WatchEvent};

use crate::objects::{Objects, kind, kind_of};

pub struct Watch {
    pub id: TableId,
    pub kind: String,
    pub follows_shards: bool,
    whole: bool,
    /// The rest of a list, and how many of the server's events are behind it.
    listing: VecDeque<WatchEvent>,
    position: usize,
}

impl Watch {
    pub fn new(id: TableId, kind: &str, plan: &KindPlan, objects: &Objects) -> Self {
        let (whole, follows_shards) = (plan.watch_whole, plan.follows_shards());
        let mut watch =
            Self { id, kind: kind.to_owned(), follows_shards, whole, listing: VecDeque::new(), position: 0 };
        watch.relist(objects);
        watch
    }

    fn decode(&self, text: &str) -> Object {
        Object::decode(&kind(&self.kind), text, self.whole).unwrap()
    }

    /// What the watch had not delivered yet is lost, and so is the rest of an earlier list.
    pub fn relist(&mut self, objects: &Objects) {
        let items = objects.all().filter(|object| kind_of(object) == self.kind);
        let items = items.map(|object| WatchEvent::Listed(self.decode(&object.to_string()).into()));
        let end = [WatchEvent::ListedAt(Version::of(&objects.events.len().to_string())), WatchEvent::ListEnded];
        self.listing = [WatchEvent::ListBegan].into_iter().chain(items).chain(end).collect();
        self.position = objects.events.len();
    }

    pub fn has_news(&self, objects: &Objects) -> bool {
        !self.listing.is_empty() || objects.events[self.position..].iter().any(|event| event.kind == self.kind)
    }

    pub fn next(&mut self, objects: &Objects) -> WatchEvent {
        self.listing.pop_front().unwrap_or_else(|| {
            self.position +=
                objects.events[self.position..].iter().position(|event| event.kind == self.kind).unwrap() + 1;
            let event = &objects.events[self.position - 1];
            (if event.is_last { WatchEvent::Deleted } else { WatchEvent::Changed })(self.decode(&event.text).into())
        })
    }
}
