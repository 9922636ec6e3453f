//! From an object's content to what its handlers should do.

use wopf_contract::{HandlerType, Reason};

use super::{
    record::{Answer, Busy, Notice, Phase, Slot},
    timers::HOST,
    turn::Turn,
};
use crate::{
    Object,
    plan::{Spec, Stage},
    state::{Edit, Open, Progress, State},
};

impl Turn<'_> {
    pub fn assess_if_stale(&mut self) {
        if self.record.stale
            && self.record.asking.is_none()
            && let Some(body) = &self.record.body
        {
            self.assess(&body.parse());
        }
    }

    /// Leaves the record stale if it needs the whole object or the answer of a `when` function first.
    pub fn assess(&mut self, object: &Object) {
        // The echo of the host's write can overtake the reply, and would pass for someone else's edit.
        if self.record.busy == Some(Busy::Writing) {
            return;
        }
        self.record.deleting = object.is_deleting();
        // Nobody will read that progress, and if it cannot be written it would keep the finalizer from going.
        if self.record.deleting {
            self.record.extra().unsaved.clear();
        }
        for (slot, spec) in self.specs() {
            if !self.may_start(spec) {
                self.turn_off(slot);
            }
        }
        let Some(matches) = self.matches(object) else { return };
        let state = self.read_state(object);
        for ((slot, spec), matched) in self.specs().zip(matches) {
            let Some(matched) = matched else { continue };
            let was = std::mem::replace(&mut self.slot(slot).matched, matched);
            if spec.is(HandlerType::Delete) {
                let slot = self.slot(slot);
                slot.owed = spec.handler.on_unmatch && !matched && (was || slot.owed);
            } else if !matched || !self.may_start(spec) {
                self.turn_off(slot);
            } else {
                self.follow(slot, object, state.as_ref());
            }
            self.slot(slot).assessed = true;
        }
        if !self.record.slots.iter().any(Slot::is_undecided) {
            self.stop_asking();
        }
        let mut wanted = self.plan_finalizer(object, state.as_ref());
        wanted.extend(state.as_ref().and_then(|state| self.plan_change(object, state)));
        self.record.extra().wanted = wanted;
        if !self.record.has_edits() && self.record.error(HOST).is_some() {
            self.clear_setbacks();
        }
        self.record.stale = false;
    }

    fn may_start(&self, spec: &Spec) -> bool {
        !self.record.deleting || spec.observes() || spec.is(HandlerType::Delete)
    }

    fn matches(&mut self, object: &Object) -> Option<Vec<Option<bool>>> {
        let mut matches = Vec::new();
        for (slot, spec) in self.specs() {
            let declared = self.kind.matches(spec, object)?;
            let in_play = declared && self.may_start(spec);
            if in_play && !object.whole && spec.needs_whole() {
                return None;
            }
            self.slot(slot).declared = declared;
            if in_play && spec.handler.filter.when.is_some() && self.slot(slot).answer == Answer::Unasked {
                if spec.stage() <= self.stage && self.stage <= Stage::Run {
                    self.record.asking = Some(slot as u8);
                    return None;
                }
                self.slot(slot).answer = Answer::Postponed;
            }
            let slot = self.slot(slot);
            matches.push((!slot.is_undecided()).then_some(declared && slot.answer != Answer::No));
        }
        Some(matches)
    }

    /// `None` for state that must be left alone.
    fn read_state(&mut self, object: &Object) -> Option<State> {
        match State::read(&self.kind.annotation, object) {
            Err(newer) => {
                self.notice_once(Notice::State, "StateTooNew", newer.to_string());
                None
            }
            Ok(state) => {
                if state.origin == Some(Reason::StateUnreadable) {
                    let message =
                        format!("the annotation {} cannot be read, and counts as absent", self.kind.annotation);
                    self.notice_once(Notice::State, "StateUnreadable", message);
                }
                Some(state)
            }
        }
    }

    /// Brings the slot of a matching handler up to date.
    fn follow(&mut self, slot: usize, object: &Object, state: Option<&State>) {
        let spec = self.spec(slot);
        let fresh = self.phase(slot) == Phase::Off;
        if !fresh {
            self.follow_version(slot);
        } else {
            self.slot(slot).seen = self.record.version;
            if matches!(spec.handler.r#type, HandlerType::Create | HandlerType::Update) {
                self.enter(slot, Phase::Idle);
            } else if spec.handler.once && state.is_none_or(|state| state.finished.contains(&spec.handler.id)) {
                self.follow_finished_daemon(slot, state.is_some());
            } else {
                self.turn_on(slot);
            }
        }
        if spec.handler.stateless && self.phase(slot) == Phase::Idle {
            match self.kind.digest(&spec.scope, object) {
                Ok(digest) if fresh => self.slot(slot).mark = digest.0,
                Ok(digest) if digest.0 != self.slot(slot).mark => self.start_over(slot),
                Ok(_) => {}
                Err(error) => self.notice_once(Notice::Content, "ContentUnreadable", error),
            }
        }
    }

    /// A `once` daemon's mark holds across a restart, but not when the object has matched anew.
    fn follow_finished_daemon(&mut self, slot: usize, state_is_writable: bool) {
        if !state_is_writable || (self.record.existing && !self.slot(slot).assessed) {
            return self.enter(slot, Phase::Done);
        }
        let edit = Edit::finished(&self.spec(slot).handler.id, false);
        self.record.extra().unsaved.push(edit);
        self.turn_on(slot);
    }

    /// Makes the next create or update handler due, or returns the write that must come first.
    fn plan_change(&mut self, object: &Object, state: &State) -> Option<Edit> {
        let chain: Vec<_> =
            self.specs().filter(|(slot, spec)| spec.is_stateful() && self.phase(*slot) != Phase::Off).collect();
        if chain.is_empty()
            || self.record.has_unsaved()
            || self.specs().any(|(slot, spec)| spec.is_stateful() && self.record.slots[slot].is_undecided())
            || chain.iter().any(|(slot, _)| self.phase(*slot) == Phase::Running)
        {
            return None;
        }
        let (open, mut edit) = match Progress::of(self.plan, self.kind, state, object, self.record.existing, self.now) {
            Ok(Progress::Open(open)) => (Some(open), None),
            Ok(Progress::Write(edit)) => (None, Some(edit)),
            Ok(Progress::Settled) => (None, None),
            Err(error) => {
                self.notice_once(Notice::Content, "ContentUnreadable", error);
                (None, None)
            }
        };
        let mut found_next = false;
        for (slot, spec) in chain {
            match open.as_ref().filter(|open| open.awaits(spec)) {
                Some(open) if open.has_failed(spec) => self.enter(slot, Phase::Failed),
                Some(open) if !found_next => {
                    found_next = true;
                    let other_change =
                        std::mem::replace(&mut self.slot(slot).mark, open.stored.id.0) != open.stored.id.0;
                    if other_change || matches!(self.phase(slot), Phase::Idle | Phase::Failed) {
                        self.start_over(slot);
                    }
                }
                Some(_) => self.enter(slot, Phase::Idle),
                None => {
                    self.record.set_error(slot, None);
                    self.enter(slot, Phase::Idle);
                }
            }
        }
        if let Some(open) = open.filter(|open| self.is_finished(open)) {
            edit = Some(open.edit(true));
        }
        edit
    }

    pub fn is_finished(&self, open: &Open) -> bool {
        let takes_part = |slot: &Slot| slot.matched || slot.is_undecided();
        !self
            .specs()
            .any(|(slot, spec)| spec.is_stateful() && takes_part(&self.record.slots[slot]) && open.awaits(spec))
    }
}
