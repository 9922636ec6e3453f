//! Where each of a plugin's calls stands in its wait for memory.
//!
//! Calls that grow side by side can all get stuck halfway. So the last of the memory is kept for one of them, the *lead*,
//! which can then finish and free what it holds. If the lead is stuck too, one that asks for less takes its place. If none
//! can go on, the youngest gives way.

use std::collections::BTreeMap;

use wopf_decisions::Lane;

/// A call that holds more than this is *large*.
pub(super) const SMALL_CALL: usize = 2 * 1024 * 1024;

/// One call, as its plugin's memory knows it.
#[derive(Clone, Copy)]
pub(super) struct Holder {
    /// Younger calls have higher numbers.
    number: u64,
    pub lane: Lane,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    Running,
    /// It has done nothing yet, so nobody would gain if it gave way.
    WaitsToBegin,
    WaitsToGrow {
        held: usize,
        more: usize,
    },
}

impl Standing {
    fn is_stuck(self, room: usize) -> bool {
        matches!(self, Self::WaitsToGrow { more, .. } if more > room)
    }
}

#[derive(Default)]
pub(super) struct Calls {
    next_number: u64,
    /// All calls but daemons, which may hold their memory for hours, so that nobody can count on their end.
    handlers: BTreeMap<u64, Standing>,
    lead: Option<u64>,
    /// By lane.
    waiting: [usize; 2],
}

impl Calls {
    pub fn add(&mut self, lane: Lane) -> Holder {
        self.next_number += 1;
        if lane == Lane::Handlers {
            self.handlers.insert(self.next_number, Standing::Running);
        }
        Holder { number: self.next_number, lane }
    }

    pub fn remove(&mut self, holder: Holder) {
        self.handlers.remove(&holder.number);
        self.lead.take_if(|lead| *lead == holder.number);
    }

    pub fn has_handlers(&self) -> bool {
        !self.handlers.is_empty()
    }

    pub fn waiting(&self, lane: Lane) -> usize {
        self.waiting[lane as usize]
    }

    pub fn begin_wait(&mut self, holder: Holder, standing: Standing) {
        self.waiting[holder.lane as usize] += 1;
        self.handlers.entry(holder.number).and_modify(|own| *own = standing);
    }

    pub fn end_wait(&mut self, holder: Holder) {
        self.waiting[holder.lane as usize] -= 1;
        self.mark_running(holder);
    }

    pub fn mark_running(&mut self, holder: Holder) {
        self.handlers.entry(holder.number).and_modify(|own| *own = Standing::Running);
    }

    /// Makes the call the lead unless another is. Returns whether it leads. The lead could have `room` more bytes now.
    pub fn try_lead(&mut self, holder: Holder, more: usize, room: usize) -> bool {
        if holder.lane == Lane::Daemons {
            return false;
        }
        let lead_is_stuck = self.lead.and_then(|lead| self.handlers.get(&lead)).is_some_and(|lead| lead.is_stuck(room));
        if lead_is_stuck && more <= room && !self.is_any_running() {
            self.lead = None;
        }
        *self.lead.get_or_insert(holder.number) == holder.number
    }

    /// Whether this handler would be the only one at work.
    pub fn is_first_to_begin(&self, holder: Holder) -> bool {
        let mut others = self.handlers.iter().filter(|(number, _)| **number != holder.number);
        holder.lane == Lane::Handlers && others.all(|(_, standing)| *standing == Standing::WaitsToBegin)
    }

    pub fn is_any_running(&self) -> bool {
        self.handlers.values().any(|standing| *standing == Standing::Running)
    }

    /// Whether this call must end so that the others can go on. `room` is as for `try_lead`.
    pub fn must_give_way(&self, holder: Holder, room: usize) -> bool {
        let all_are_stuck = self.handlers.values().all(|call| *call == Standing::WaitsToBegin || call.is_stuck(room));
        let youngest_holding = |least: usize| {
            let holds = |standing: &Standing| matches!(standing, Standing::WaitsToGrow { held, .. } if *held > least);
            let mut others = self.handlers.iter().rev().filter(|(number, _)| Some(**number) != self.lead);
            others.find(|(_, standing)| holds(standing)).map(|(number, _)| *number)
        };
        all_are_stuck && youngest_holding(SMALL_CALL).or_else(|| youngest_holding(0)) == Some(holder.number)
    }
}
