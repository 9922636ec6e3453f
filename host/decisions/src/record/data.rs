//! All that the host remembers of one object.

use wopf_contract::{Kind, ObjectRef};
use wopf_object::{Digest, Object, Version, text};

use super::{
    life::{Assessment, Hold, Known, Life},
    rare::{Rare, Retry},
    slot::Slot,
};
use crate::{
    Body, Key,
    deadline::Deadline,
    key::FullName,
    plan::{HandlerPlan, SlotId, Stage},
    queue::{Class, Lane, Place},
    size::in_tree,
    state::Edit,
    timers::Retried,
};

/// Of an error that is kept for the debug endpoints. The log and the Event have more of it.
const MAX_ERROR: usize = 256;

#[derive(Debug)]
pub(crate) struct Record {
    name: FullName,
    life: Life,
    hold: Hold,
    /// The newest version known, from the watch or from the host's own requests.
    version: Version,
    /// The last version from the watch. Until that has caught up, the record stays, so that older events are ignored.
    watched: Version,
    /// The number of the last list of its table that it was seen in or after.
    list: u32,
    /// It came with its table's first list, or with its shard.
    existed_at_start: bool,
    /// It was deleted with `--cascade=orphan`. The finalizer that shows this is soon removed.
    orphans_children: bool,
    body: Option<Body>,
    slots: Box<[Slot]>,
    job: Option<ActiveJob>,
    /// For each lane, where its pending work comes from, and where it waits.
    classes: [Class; 2],
    places: [Option<Place>; 2],
    /// The slot that ran last, while others are due. Those after it go first, so that the handlers take turns too.
    last_slot_run: Option<SlotId>,
    /// The [`Notice`]s that users have had, one bit for each.
    notices: u8,
    health: Health,
    rare: Option<Box<Rare>>,
}

/// The one job that an object may have at a time. Daemons run beside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ActiveJob {
    /// The host's own PATCH of state or finalizer.
    Write,
    /// A GET that has begun a daemon's turn. No daemon of the object starts meanwhile, or it would have two turns.
    ReadForDaemon,
    /// Any other GET, a query or a handler's run.
    ReadOrCall,
}

/// The subjects on which users are warned only once for each object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Notice {
    State = 1,
    Content = 2,
    /// A request of the host has failed. It is told again after one has succeeded.
    Api = 4,
    Kopf = 8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Health {
    Well,
    Failing,
    /// The plugin's finalizer holds it, and the work for that does not get done.
    Stuck,
}

/// Identity and size.
impl Record {
    /// The record of an object that a watch has just reported.
    pub fn new(object: &Object, slots: usize, existed_at_start: bool) -> Self {
        let mut record = Self::from_parts(FullName::of(object), vec![Slot::default(); slots]);
        record.existed_at_start = existed_at_start;
        record.life = Life::new(Assessment::Stale);
        if object.uid().text() != object.meta.uid {
            record.rare_mut().odd_uid = Some(object.meta.uid.clone());
        }
        record
    }

    /// The record of the plugin as a whole, or of an object that the plugin's previous version knew.
    pub fn from_parts(name: FullName, slots: Vec<Slot>) -> Self {
        Self {
            name,
            life: Life::new(Assessment::Current),
            hold: Hold::Held,
            version: Version::default(),
            watched: Version::default(),
            list: 0,
            existed_at_start: true,
            orphans_children: false,
            body: None,
            slots: slots.into(),
            job: None,
            classes: [Class::Live; 2],
            places: [None; 2],
            last_slot_run: None,
            notices: 0,
            health: Health::Well,
            rare: None,
        }
    }

    pub fn name(&self) -> &FullName {
        &self.name
    }

    pub fn reference(&self, key: Key, kind: &Kind) -> ObjectRef {
        let (namespace, name) = self.name.split();
        let uid = self.rare.as_ref().and_then(|rare| rare.odd_uid.clone()).unwrap_or_else(|| key.uid.text());
        ObjectRef::new(kind, namespace, name, &uid)
    }

    pub fn slot(&self, slot: SlotId) -> &Slot {
        &self.slots[slot.index()]
    }

    pub(super) fn slot_mut(&mut self, slot: SlotId) -> &mut Slot {
        &mut self.slots[slot.index()]
    }

    pub fn slots(&self) -> &[Slot] {
        &self.slots
    }

    /// False once nothing would be lost with it. An object that no handler selects costs no memory.
    pub fn is_needed(&self) -> bool {
        let has_work =
            self.job.is_some() || self.has_edits() || !self.slots.iter().all(|slot| slot.phase().is_at_rest());
        let is_selected = self.slots.iter().any(Slot::is_selected);
        let is_followed = self.is_stale() || self.watched.is_before(self.version) || is_selected;
        has_work || (is_followed && !self.is_gone())
    }

    /// Without its body.
    pub fn bytes(&self) -> usize {
        let own = size_of::<Self>() + self.name.bytes() + self.slots.len() * size_of::<Slot>();
        in_tree::<(Key, Box<Self>)>(1) + own + self.rare.as_deref().map_or(0, Rare::bytes)
    }

    fn rare_mut(&mut self) -> &mut Rare {
        self.rare.get_or_insert_default()
    }

    pub(super) fn shrink(&mut self) {
        self.rare.take_if(|rare| rare.is_empty());
    }
}

/// The object's life, versions and body.
impl Record {
    /// Also true once it is gone.
    pub fn is_deleting(&self) -> bool {
        !matches!(self.life, Life::Live(_))
    }

    pub fn is_gone(&self) -> bool {
        self.life == Life::Gone
    }

    pub(super) fn existed_at_start(&self) -> bool {
        self.existed_at_start
    }

    pub(super) fn set_existed_at_start(&mut self, existed: bool) {
        self.existed_at_start = existed;
    }

    pub fn hold(&self) -> Hold {
        self.hold
    }

    pub fn set_hold(&mut self, hold: Hold) {
        self.hold = hold;
    }

    /// Whether the handler is one that may run here for this object.
    pub(super) fn admits(&self, handler: &HandlerPlan) -> bool {
        self.hold != Hold::Foreign || handler.rules.stage != Stage::Run
    }

    pub(super) fn orphans_children(&self) -> bool {
        self.orphans_children
    }

    pub(super) fn note_propagation(&mut self, object: &Object) {
        self.orphans_children |= object.is_deleting() && object.meta.finalizers.iter().any(|name| name == "orphan");
    }

    pub(super) fn set_deleting(&mut self, is_deleting: bool) {
        if let Some(known) = self.life.known() {
            self.life = if is_deleting { Life::Deleting(known) } else { Life::Live(known) };
        }
    }

    /// There is nothing to write to any more, so pending edits are dropped.
    pub(super) fn set_gone(&mut self) {
        self.life = Life::Gone;
        self.clear_unsaved();
        self.set_wanted(Vec::new());
    }

    /// For an object that was gone and is back, as after etcd was restored.
    pub(super) fn revive(&mut self) {
        self.life = Life::Deleting(Known { assessment: Assessment::Stale, awaits_finalizer: false });
    }

    pub(super) fn assessment(&self) -> Assessment {
        self.life.known().map_or(Assessment::Current, |known| known.assessment)
    }

    pub(super) fn set_assessment(&mut self, assessment: Assessment) {
        if let Some(known) = self.life.known_mut() {
            known.assessment = assessment;
        }
    }

    pub fn is_stale(&self) -> bool {
        self.assessment() != Assessment::Current
    }

    /// Whether it is stale, and does not just wait for a `when` function.
    pub fn awaits_assessment(&self) -> bool {
        self.assessment() == Assessment::Stale
    }

    /// Has the object assessed again. A question to a `when` function stays open.
    pub(super) fn mark_stale(&mut self) {
        if !self.is_stale() {
            self.set_assessment(Assessment::Stale);
        }
    }

    pub fn awaits_finalizer(&self) -> bool {
        self.life.known().is_some_and(|known| known.awaits_finalizer)
    }

    pub(super) fn set_awaits_finalizer(&mut self, awaits: bool) {
        if let Some(known) = self.life.known_mut() {
            known.awaits_finalizer = awaits;
        }
    }

    pub fn version(&self) -> Version {
        self.version
    }

    /// What was found out about the version before no longer holds.
    pub(super) fn set_version(&mut self, version: Version) {
        self.version = version;
        self.set_assessment(Assessment::Stale);
        for slot in &mut self.slots {
            slot.forget_answer();
        }
    }

    pub fn list(&self) -> u32 {
        self.list
    }

    pub(super) fn set_watched(&mut self, version: Version, list: u32) {
        self.watched = version;
        self.list = list;
    }

    pub fn body(&self) -> Option<&Body> {
        self.body.as_ref()
    }

    pub(super) fn set_body(&mut self, body: Option<Body>) {
        self.body = body;
    }
}

/// Its job, and its places in the queue.
impl Record {
    pub(super) fn job(&self) -> Option<ActiveJob> {
        self.job
    }

    pub(super) fn set_job(&mut self, job: Option<ActiveJob>) {
        self.job = job;
    }

    pub(super) fn class(&self, lane: Lane) -> Class {
        self.classes[lane as usize]
    }

    pub(super) fn set_class(&mut self, lane: Lane, class: Class) {
        self.classes[lane as usize] = class;
    }

    pub(super) fn place(&self, lane: Lane) -> Option<Place> {
        self.places[lane as usize]
    }

    /// For the queue to fill in.
    pub(super) fn place_mut(&mut self, lane: Lane) -> &mut Option<Place> {
        &mut self.places[lane as usize]
    }

    pub(super) fn has_job_or_waits_for_one(&self) -> bool {
        self.has_work_for(Lane::Daemons)
    }

    /// Whether it has a job or waits for one, in this lane or ahead of it: the other jobs prepare a daemon's start.
    pub(super) fn has_work_for(&self, lane: Lane) -> bool {
        self.job.is_some() || self.places[..=lane as usize].iter().flatten().any(|place| !place.is_held())
    }

    pub(super) fn last_slot_run(&self) -> Option<SlotId> {
        self.last_slot_run
    }

    pub(super) fn set_last_slot_run(&mut self, slot: Option<SlotId>) {
        self.last_slot_run = slot;
    }
}

/// The edits of state and finalizer that the host has yet to write.
impl Record {
    pub(super) fn has_edits(&self) -> bool {
        self.rare.as_ref().is_some_and(|rare| rare.has_edits())
    }

    pub(super) fn unsaved(&self) -> &[Edit] {
        self.rare.as_ref().map_or(&[], |rare| &rare.unsaved)
    }

    pub(super) fn wanted(&self) -> &[Edit] {
        self.rare.as_ref().map_or(&[], |rare| &rare.wanted)
    }

    pub(super) fn push_unsaved(&mut self, edit: Edit) {
        self.rare_mut().unsaved.push(edit);
    }

    /// Drops the oldest unsaved edits, which a write has stored.
    pub(super) fn drop_saved(&mut self, count: usize) {
        if let Some(rare) = &mut self.rare {
            rare.unsaved.drain(..count.min(rare.unsaved.len()));
        }
    }

    pub(super) fn clear_unsaved(&mut self) {
        self.drop_saved(usize::MAX);
    }

    pub(super) fn set_wanted(&mut self, edits: Vec<Edit>) {
        if self.rare.is_some() || !edits.is_empty() {
            self.rare_mut().wanted = edits;
        }
    }
}

/// What its mappings returned.
impl Record {
    pub fn targets(&self) -> &[(SlotId, Vec<Digest>)] {
        self.rare.as_ref().map_or(&[], |rare| &rare.targets)
    }

    /// Returns the names that the mapping returned before.
    pub(super) fn replace_targets(&mut self, slot: SlotId, names: Vec<Digest>) -> Vec<Digest> {
        let position = self.targets().iter().position(|(of, _)| *of == slot);
        let former = position.map(|position| self.rare_mut().targets.remove(position).1);
        if !names.is_empty() {
            self.rare_mut().targets.push((slot, names));
        }
        former.unwrap_or_default()
    }
}

/// Errors and retries.
impl Record {
    /// The error of a slot's last run.
    pub fn error(&self, slot: SlotId) -> Option<&str> {
        self.rare.as_ref()?.errors.iter().find(|(of, _)| *of == slot).map(|(_, error)| &**error)
    }

    pub(super) fn set_error(&mut self, slot: SlotId, error: Option<&str>) {
        if let Some(rare) = &mut self.rare {
            rare.errors.retain(|(of, _)| *of != slot);
        }
        if let Some(error) = error {
            self.rare_mut().errors.push((slot, brief(error)));
        }
    }

    pub(super) fn has_error(&self) -> bool {
        self.rare.as_ref().is_some_and(|rare| rare.has_error())
    }

    fn retry(&self, retried: Retried) -> Option<&Retry> {
        self.rare.as_ref().map(|rare| match retried {
            Retried::Api => &rare.api_retry,
            Retried::When => &rare.when_retry,
        })
    }

    pub(super) fn retry_mut(&mut self, retried: Retried) -> &mut Retry {
        match retried {
            Retried::Api => &mut self.rare_mut().api_retry,
            Retried::When => &mut self.rare_mut().when_retry,
        }
    }

    pub(super) fn is_retrying(&self, retried: Retried) -> bool {
        self.retry(retried).is_some_and(|retry| retry.failures > 0 || retry.error.is_some())
    }

    pub fn retry_deadline(&self, retried: Retried) -> Option<Deadline> {
        self.retry(retried)?.until
    }

    /// How often the host's write has met a conflict since one last succeeded.
    pub(super) fn write_conflicts(&self) -> u32 {
        self.retry(Retried::Api).map_or(0, |retry| retry.conflicts)
    }

    pub fn retry_error(&self, retried: Retried) -> Option<&str> {
        self.retry(retried)?.error.as_deref()
    }

    pub(super) fn set_retry_error(&mut self, retried: Retried, error: &str) {
        self.retry_mut(retried).error = Some(brief(error));
    }

    /// An error that is not of any one slot's run.
    pub fn host_error(&self) -> Option<&str> {
        self.retry_error(Retried::Api).or(self.retry_error(Retried::When))
    }

    /// Returns whether users have not had this notice yet.
    pub(super) fn take_notice(&mut self, notice: Notice) -> bool {
        let is_new = self.notices & notice as u8 == 0;
        self.notices |= notice as u8;
        is_new
    }

    pub(super) fn renew_notice(&mut self, notice: Notice) {
        self.notices &= !(notice as u8);
    }

    pub fn health(&self) -> Health {
        self.health
    }

    pub(super) fn set_health(&mut self, health: Health) {
        self.health = health;
    }
}

fn brief(error: &str) -> Box<str> {
    text::shorten(error, MAX_ERROR).into()
}

/// Every matching object costs a record and its slots for as long as it exists.
#[test]
fn a_record_and_a_slot_stay_small() {
    assert!(size_of::<Record>() <= 112 && size_of::<Slot>() <= 56, "{} {}", size_of::<Record>(), size_of::<Slot>());
}
