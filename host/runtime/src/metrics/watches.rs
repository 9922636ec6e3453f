//! How far each of a plugin's watches has come.

use std::{collections::BTreeMap, sync::Mutex, time::Instant};

use wopf_cluster::WatchKey;
use wopf_contract::Kind;
use wopf_decisions::TableId;
use wopf_object::{Version, WatchEvent, lock};

use super::families::{Sink, Value};

#[derive(Default)]
pub struct Watches(Mutex<BTreeMap<TableId, Position>>);

struct Position {
    key: WatchKey,
    version: Version,
    heard: Instant,
}

impl Watches {
    pub fn add(&self, table: TableId, key: &WatchKey) {
        let new = || Position { key: key.clone(), version: Version::default(), heard: Instant::now() };
        lock(&self.0).entry(table).or_insert_with(new);
    }

    pub fn remove(&self, table: TableId) {
        lock(&self.0).remove(&table);
    }

    pub fn clear(&self) {
        lock(&self.0).clear();
    }

    /// The newest version that any watch of this kind has reported.
    pub fn newest(&self, kind: &Kind) -> Version {
        let all = lock(&self.0);
        let versions = all.values().filter(|position| position.key.kind.covers(kind)).map(|position| position.version);
        versions.max_by_key(|version| version.number()).unwrap_or_default()
    }

    pub fn note(&self, table: TableId, event: &WatchEvent) {
        let mut all = lock(&self.0);
        let Some(position) = all.get_mut(&table) else { return };
        match event {
            WatchEvent::Unavailable(_) => return,
            WatchEvent::ListBegan => return position.version = Version::default(),
            WatchEvent::Listed(object)
            | WatchEvent::Added(object)
            | WatchEvent::Changed(object)
            | WatchEvent::Deleted(object)
                if position.version.is_before(object.version()) =>
            {
                position.version = object.version();
            }
            _ => {}
        }
        position.heard = Instant::now();
    }

    pub(super) fn collect(&self, sink: &mut Sink) {
        for Position { key, version, heard } in lock(&self.0).values() {
            let kind = key.kind.to_string();
            let labels = [("kind", kind.as_str()), ("namespace", key.namespace.as_deref().unwrap_or_default())];
            let (version, age) = (version.number().unwrap_or(0) as f64, heard.elapsed().as_secs() as f64);
            sink.add("wopf_watch_version", "The newest resourceVersion taken in.", &labels, Value::Gauge(version));
            sink.add("wopf_watch_age_seconds", "Since a watch last heard from the server.", &labels, Value::Gauge(age));
        }
    }
}
