//! What the scheduler learns of objects, from watches and from its own requests.

use wopf_contract::HandlerType;

use super::{
    DaemonId, Effect, Key, Scheduler, TableId,
    record::{Answer, Notice, Phase, Record},
    turn::Turn,
};
use crate::{
    Body, Digest, Now, Object, Seen,
    plan::{Stage, covers},
};

/// Objects that are gone, and still wait for an event handler or an optional delete handler.
const MAX_GONE_RECORDS: usize = 100_000;

impl Scheduler {
    pub fn handle_watch(&mut self, table: TableId, seen: &Seen, now: Now) {
        let state = &mut self.tables[table.index()];
        match seen {
            Seen::ListBegan => state.epoch = state.epoch.wrapping_add(1),
            Seen::Alive => {}
            Seen::Unavailable(_) => state.tried = true,
            Seen::Listed(object) => self.present(table, object, seen, now),
            Seen::Added(object) | Seen::Changed(object) | Seen::Deleted(object) => {
                state.version = object.version();
                if !matches!(seen, Seen::Deleted(_)) {
                    self.present(table, object, seen, now);
                } else {
                    self.child_gone(Key { table, uid: object.uid() }, now);
                    self.absent(Key { table, uid: object.uid() }, Some(object), now);
                }
                self.wake_plugin(table, now);
            }
            Seen::ListEnded => {
                let (epoch, relisted) = (state.epoch, state.tried);
                (state.listed, state.tried) = (true, true);
                let missing = self.keys_in(table).filter(|(_, record)| record.epoch != epoch).map(|(key, _)| *key);
                for key in missing.collect::<Vec<_>>() {
                    self.absent(key, None, now);
                }
                for key in self.children.missing(table, epoch) {
                    self.child_gone(key, now);
                }
                for key in self.children.rivals_in(table) {
                    self.release_rivals(key, now);
                }
                if relisted {
                    self.wake_plugin(table, now);
                }
            }
        }
        self.advance(now);
    }

    /// Drops a table's objects: as deleted, or because another table now has them in another version.
    pub fn empty_table(&mut self, table: TableId, deleted: bool, now: Now) {
        for key in self.keys_in(table).map(|(key, _)| *key).filter(|_| !deleted).collect::<Vec<_>>() {
            self.with(key, now, |turn| turn.record.slots.iter_mut().for_each(|slot| slot.matched = false));
        }
        [Seen::ListBegan, Seen::ListEnded].iter().for_each(|seen| self.handle_watch(table, seen, now));
    }

    /// Takes in what a handler read or wrote, so that no other handler runs on anything older. The result is the
    /// object's body, charged to the budget.
    pub fn handle_own_object(&mut self, key: Key, object: &Object, now: Now) -> Body {
        let body = self.budget.charge(object);
        self.with(key, now, |turn| {
            if !turn.record.gone && !object.version().is_before(turn.record.version) {
                turn.adopt(object, body.clone());
            }
        });
        body
    }

    fn present(&mut self, table: TableId, object: &Object, seen: &Seen, now: Now) {
        let (key, listed) = (Key { table, uid: object.uid() }, matches!(seen, Seen::Listed(_)));
        self.child_present(key, object, now);
        if !self.records.contains_key(&key) && !self.insert(key, object, matches!(seen, Seen::Added(_))) {
            return;
        }
        let (epoch, body) = (self.tables[table.index()].epoch, self.budget.charge(object));
        let revived = self.with(key, now, |turn| {
            let record = &mut *turn.record;
            let idle = record.busy.is_none() && record.places.iter().flatten().all(|place| place.is_held());
            if listed && idle {
                record.backlog = true;
            } else if !listed && turn.stage >= Stage::Run && object.version() != record.version {
                record.backlog = false;
            }
            // An event that overtakes a list stands in for the object's entry in it.
            let listed = listed || record.epoch != epoch;
            (record.epoch, record.watched) = (epoch, object.version());
            // Only a restored etcd brings a UID back.
            let revived = std::mem::take(&mut record.gone);
            if revived || !object.version().is_before(record.version) {
                record.stale |= revived;
                turn.adopt(object, body);
            } else if listed {
                // Either the list began before the host's last write, or versions went backwards. A read tells.
                (record.stale, record.asking, record.body) = (true, None, None);
            }
            revived
        });
        self.gone_records -= usize::from(revived == Some(true));
    }

    /// Only an object that a handler may match, or that holds the plugin's finalizer, gets a record.
    fn insert(&mut self, key: Key, object: &Object, is_new: bool) -> bool {
        let table = &self.tables[key.table.index()];
        let specs = || table.plan.specs.iter().map(|index| &self.plan.specs[*index]);
        let holds_finalizer = table.plan.handled && object.meta.finalizers.contains(&self.plan.finalizer);
        if !holds_finalizer && specs().all(|spec| table.plan.matches(spec, object) == Some(false)) {
            return false;
        }
        let mut record = Record::new(table.plan.specs.len());
        record.name = Record::name_of(object.meta.namespace.as_deref(), &object.meta.name).into();
        (record.existing, record.stale) = (!table.listed && !is_new, true);
        if key.uid.text() != object.meta.uid {
            record.extra().odd_uid = Some(object.meta.uid.clone());
        }
        if specs().any(|spec| !spec.handler.related.is_empty()) {
            self.by_name.insert((Digest::of([&*record.name]), key));
        }
        self.records.insert(key, Box::new(record));
        true
    }

    fn absent(&mut self, key: Key, last: Option<&Object>, now: Now) {
        if self.records.get(&key).is_none_or(|record| record.gone) {
            return;
        }
        self.gone_records += 1;
        let (body, crowded) = (last.map(|last| self.budget.charge(last)), self.gone_records > MAX_GONE_RECORDS);
        self.with(key, now, |turn| turn.bury(last, body, crowded));
    }

    fn wake_plugin(&mut self, table: TableId, now: Now) {
        if !self.tables[0].plan.specs.is_empty() {
            let plan = self.tables[table.index()].plan.clone();
            self.with(Key::PLUGIN, now, |turn| turn.nudge(|spec| covers(&spec.handler.watches, &plan.kind)));
        }
    }
}

impl Turn<'_> {
    /// Makes this the record's version and body.
    pub fn adopt(&mut self, object: &Object, body: Body) {
        let version = object.version();
        if version != self.record.version {
            self.resume();
            (self.record.version, self.record.stale, self.record.asking) = (version, true, None);
            for (slot, spec) in self.specs() {
                self.slot(slot).answer = Answer::Unasked;
                if self.phase(slot) == Phase::Running && spec.is(HandlerType::Daemon) {
                    self.effects.push(Effect::Changed(DaemonId(self.key, slot), version));
                }
            }
        } else if !object.whole && self.record.body.is_some() {
            return;
        }
        self.record.body = Some(body);
        if self.record.stale {
            self.assess(object);
        }
    }

    /// The object is gone. Only those who observe, and optional delete handlers, still have something to do.
    fn bury(&mut self, last: Option<&Object>, body: Option<Body>, crowded: bool) {
        self.clear_setbacks();
        self.stop_asking();
        let record = &mut *self.record;
        (record.gone, record.deleting, record.stale, record.asking, record.gated) = (true, true, false, None, false);
        (record.extra().unsaved, record.extra().wanted) = (Vec::new(), Vec::new());
        if body.as_ref().is_some_and(|body| body.is_whole() || record.body.is_none()) {
            record.body = body;
        }
        for (slot, spec) in self.specs() {
            let by_last =
                last.filter(|_| spec.handler.filter.when.is_none()).and_then(|last| self.kind.matches(spec, last));
            let matched = by_last.unwrap_or(self.slot(slot).matched);
            let maps = spec.stage() == Stage::Mapping;
            if !matched || !(maps || spec.is(HandlerType::Event) || spec.handler.optional) {
                self.turn_off(slot);
            } else if crowded {
                self.turn_off(slot);
                let message = format!("its deletion is not handled: {MAX_GONE_RECORDS} deleted objects wait already");
                self.notice_once(Notice::Setback, "DeletionDropped", message);
            } else {
                self.set_targets(slot, Vec::new(), self.record.version);
                match self.phase(slot) {
                    Phase::Off | Phase::Idle => self.start_over(slot),
                    // Nothing can change any more.
                    Phase::Waiting { .. } if self.slot(slot).due.is_none() => self.start_over(slot),
                    _ if spec.handler.optional => {}
                    Phase::Running => self.slot(slot).nudged = true,
                    _ => self.start_over(slot),
                }
            }
        }
    }
}
