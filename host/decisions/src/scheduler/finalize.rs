//! Delete handlers, and the finalizer that holds the object for them.

use std::collections::BTreeMap;

use wopf_contract::HandlerType;

use super::{record::Phase, turn::Turn};
use crate::{
    Object,
    state::{Edit, State},
};

impl Turn<'_> {
    /// Makes the next delete handler due, and returns the edits that the finalizer and its bookkeeping need.
    pub fn plan_finalizer(&mut self, object: &Object, state: Option<&State>) -> Vec<Edit> {
        if !self.kind.handled {
            return Vec::new();
        }
        let finalizers = &object.meta.finalizers;
        let matched = |slot: usize| self.record.slots[slot].matched;
        let takes_over = self.specs().any(|(slot, spec)| !spec.observes() && matched(slot));
        let has_own = finalizers.contains(&self.plan.finalizer);
        let has_earlier = takes_over && finalizers.iter().any(|name| self.plan.manifest.takes_over.contains(name));
        let wants = !self.record.deleting && self.specs().any(|(slot, spec)| spec.holds_finalizer() && matched(slot));

        // Until it is known whether the finalizer is needed, it neither comes nor goes.
        if self.specs().any(|(slot, spec)| spec.holds_finalizer() && self.record.slots[slot].is_undecided()) {
            self.record.gated = !has_own;
            return Vec::new();
        }

        let mut edits = Vec::new();
        let in_use = self.plan_deletion(object, state, has_own || has_earlier, &mut edits);
        self.record.gated = wants && !has_own;
        if wants && (!has_own || has_earlier) {
            edits.push(Edit::finalizer(true, takes_over));
        } else if !wants && !in_use && (has_own || has_earlier) {
            edits.push(Edit::finalizer(false, takes_over));
        }
        edits
    }

    /// Returns whether anything still needs the finalizer.
    fn plan_deletion(
        &mut self,
        object: &Object,
        state: Option<&State>,
        held_back: bool,
        edits: &mut Vec<Edit>,
    ) -> bool {
        let deleting = self.record.deleting;
        let stopping = |slot: usize| self.phase(slot) == Phase::Running && self.record.slots[slot].cancelled;
        let mut in_use = self.specs().any(|(slot, spec)| spec.handler.finalizer && stopping(slot));
        // Cleaning up beside a daemon that still works would race with it.
        let mut blocked = self.specs().any(|(slot, spec)| spec.is(HandlerType::Daemon) && stopping(slot));
        let mut held = BTreeMap::new();

        for (slot, spec) in self.specs().filter(|(_, spec)| spec.is(HandlerType::Delete)) {
            let (id, optional) = (&spec.handler.id, spec.handler.optional);
            if self.slot(slot).is_undecided() {
                continue;
            }
            let matched = self.slot(slot).matched;
            // The filter is the one that matched before the restart, so it is the object that changed.
            let same_filter = state.and_then(|state| state.held.get(id)) == Some(&spec.filter_digest);
            let in_place = self.kind.reaches(spec, object) && spec.filter.admits_namespace(object);
            if spec.handler.on_unmatch && !matched && held_back && same_filter && in_place {
                self.slot(slot).owed = true;
            }
            let applies = if matched { deleting && (optional || held_back) } else { self.slot(slot).owed };
            if !applies {
                self.turn_off(slot);
            } else if self.phase(slot) != Phase::Off {
                self.follow_version(slot);
            } else if !blocked {
                self.slot(slot).seen = self.record.version;
                self.start_over(slot);
            }
            let pending = applies && !optional && self.phase(slot) != Phase::Done;
            in_use |= pending;
            blocked |= pending;
            if spec.handler.on_unmatch && (matched || pending) {
                held.insert(id.clone(), spec.filter_digest);
            }
            if !pending && !deleting && state.is_some_and(|state| state.steps.contains_key(id)) {
                edits.push(Edit::forget_steps(id));
            }
        }
        if !deleting && state.is_some_and(|state| state.held != held) {
            edits.push(Edit::held(held));
        }
        in_use
    }
}
