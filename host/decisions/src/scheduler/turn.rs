//! The moves of one handler's slot between its phases.

use wopf_contract::{HandlerType, Millis};

use super::{
    DaemonId, Effect, Key,
    corrections::RelatedChange,
    index::Indexes,
    record::{Answer, Notice, Phase, Record, Slot},
    timers::{ASK, HOST, Timers},
};
use crate::{
    Digest, Now, Version, backoff,
    plan::{KindPlan, Plan, Spec, Stage},
    time::Deadline,
};

/// No timer is shorter, in milliseconds, so that no handler can ask for a busy loop.
pub(super) const SHORTEST_DELAY: u64 = 50;
const DEFAULT_DEBOUNCE: Millis = Millis(1000);
/// The backoff of the host's own reads and writes, and of `when` functions.
pub(super) const SETBACK: (u64, u64) = (500, 60_000);

/// One record, and all else that a change to it may touch.
pub(super) struct Turn<'a> {
    pub key: Key,
    pub record: &'a mut Record,
    pub plan: &'a Plan,
    pub kind: &'a KindPlan,
    pub stage: Stage,
    pub timers: &'a mut Timers,
    pub indexes: &'a mut Indexes,
    pub effects: &'a mut Vec<Effect>,
    pub rng: &'a mut fastrand::Rng,
    /// Other records to wake afterwards: a mapping's spec, a name, and what happened to this record's object.
    pub wakes: Vec<(usize, Digest, RelatedChange)>,
    pub now: Now,
}

impl<'a> Turn<'a> {
    pub fn spec(&self, slot: usize) -> &'a Spec {
        &self.plan.specs[self.kind.specs[slot]]
    }

    pub fn specs(&self) -> impl Iterator<Item = (usize, &'a Spec)> + use<'a> {
        let plan = self.plan;
        self.kind.specs.iter().map(move |index| &plan.specs[*index]).enumerate()
    }

    pub fn slot(&mut self, slot: usize) -> &mut Slot {
        &mut self.record.slots[slot]
    }

    pub fn phase(&self, slot: usize) -> Phase {
        self.record.slots[slot].phase
    }

    /// Moves a slot to a phase that has no timer.
    pub fn enter(&mut self, slot: usize, phase: Phase) {
        self.enter_until(slot, phase, None);
    }

    pub fn enter_until(&mut self, slot: usize, phase: Phase, due: Option<Deadline>) {
        self.record.slots[slot].phase = phase;
        self.timers.set(self.key, slot, &mut self.record.slots[slot].due, due);
    }

    pub fn wait_until(&mut self, slot: usize, due: Deadline) {
        self.enter_until(slot, Phase::Waiting { on_change: false }, Some(due));
    }

    pub fn after(&self, millis: u64) -> Deadline {
        Deadline::after(self.now, millis.max(SHORTEST_DELAY))
    }

    /// Makes a slot due, with its attempts starting over.
    pub fn start_over(&mut self, slot: usize) {
        self.slot(slot).failures = 0;
        self.enter(slot, Phase::Due);
    }

    pub fn timer_fired(&mut self, slot: usize) {
        match slot {
            HOST => self.resume(),
            ASK => self.ask_again(Answer::Failed),
            _ => self.enter(slot, Phase::Due),
        }
    }

    pub fn begin_plugin(&mut self) {
        for (slot, _) in self.specs() {
            self.slot(slot).matched = true;
            self.turn_on(slot);
        }
    }

    pub fn turn_on(&mut self, slot: usize) {
        let handler = &self.spec(slot).handler;
        self.slot(slot).mark = 0;
        match (handler.initial_delay.max(handler.idle), handler.r#type) {
            (delay, HandlerType::Timer) if handler.cron.is_some() => {
                self.await_next_period(slot, delay.unwrap_or_default().0)
            }
            (Some(delay), _) => self.wait_until(slot, self.after(delay.0)),
            (_, HandlerType::Resume) if !self.record.existing || self.record.slots[slot].assessed => {
                self.enter(slot, Phase::Done)
            }
            _ => self.start_over(slot),
        }
    }

    pub fn turn_off(&mut self, slot: usize) {
        let spec = self.spec(slot);
        if spec.handler.r#type == HandlerType::Index {
            self.indexes.remove(self.kind.specs[slot], self.key);
            self.set_targets(slot, Vec::new(), self.record.version);
        }
        if self.phase(slot) != Phase::Running {
            self.slot(slot).failures = 0;
            self.record.set_error(slot, None);
            self.enter(slot, Phase::Off);
        } else if !std::mem::replace(&mut self.slot(slot).cancelled, true) && spec.is(HandlerType::Daemon) {
            self.effects.push(Effect::Stop(DaemonId(self.key, slot)));
        }
    }

    /// Wakes a mapping's former targets and its new ones, for this version of the mapped object.
    pub fn set_targets(&mut self, slot: usize, targets: Vec<Digest>, version: Version) {
        let mapping = self.kind.specs[slot];
        let change = RelatedChange { uid: self.key.uid, version: (!self.record.gone).then_some(version) };
        self.wakes.extend(targets.iter().map(|name| (mapping, *name, change)));
        let all = &mut self.record.extra().targets;
        let former = all.extract_if(.., |(of, _)| *of == slot).flat_map(|(_, names)| names);
        self.wakes.extend(former.map(|name| (mapping, name, change)));
        if !targets.is_empty() {
            all.push((slot, targets));
        }
    }

    /// After a successful run: waits for the interval or the cron schedule, if there is one.
    pub fn await_next_period(&mut self, slot: usize, cron_delay: u64) {
        let spec = self.spec(slot);
        let due = if let Some(cron) = &spec.cron {
            cron.next(self.now, cron_delay)
        } else {
            let since_first_start = self.now.monotonic.saturating_sub(self.record.slots[slot].mark);
            let used = |interval| if spec.handler.fixed_rate { since_first_start % interval } else { 0 };
            spec.handler.interval.map(|Millis(interval)| self.after(interval - used(interval)))
        };
        match due {
            Some(due) => self.wait_until(slot, due),
            None => self.enter(slot, Phase::Idle),
        }
    }

    /// Reacts if the object has a version that the handler has not accounted for.
    pub fn follow_version(&mut self, slot: usize) {
        let (spec, phase, version) = (self.spec(slot), self.phase(slot), self.record.version);
        if phase == Phase::Running || std::mem::replace(&mut self.slot(slot).seen, version) == version {
            return;
        }
        self.slot(slot).failures = 0;
        let level_triggered = spec.is(HandlerType::Reconcile) || spec.observes();
        match (phase, spec.handler.idle) {
            (Phase::Off | Phase::Done, _) => {}
            (_, Some(Millis(idle))) => {
                let pending =
                    self.slot(slot).due.filter(|due| phase != Phase::Backoff && due.remaining(self.now) > idle);
                self.wait_until(slot, pending.unwrap_or(self.after(idle)));
            }
            (Phase::Backoff | Phase::Failed | Phase::Waiting { on_change: true }, _) => self.enter(slot, Phase::Due),
            _ if level_triggered => self.enter(slot, Phase::Due),
            _ => {}
        }
    }

    /// Tells the chosen handlers that another object changed. That alone does not end a backoff: a handler that writes
    /// a child and then fails would never rest. The module `corrections` decides which changes do.
    pub fn nudge(&mut self, chosen: impl Fn(&Spec) -> bool) {
        for (slot, spec) in self.specs().filter(|(_, spec)| spec.stage() == Stage::Run && chosen(spec)) {
            if self.phase(slot) == Phase::Running && spec.is(HandlerType::Daemon) {
                self.effects.push(Effect::Nudged(DaemonId(self.key, slot)));
            }
            self.nudge_slot(slot);
        }
    }

    pub fn nudge_slot(&mut self, slot: usize) {
        let spec = self.spec(slot);
        match self.phase(slot) {
            Phase::Running => self.slot(slot).nudged = true,
            // Without an object of its own, these changes are all that can give a failed handler another try.
            Phase::Idle | Phase::Waiting { .. } | Phase::Failed if self.key == Key::PLUGIN => {
                let debounce = spec.handler.debounce.unwrap_or(DEFAULT_DEBOUNCE).0;
                let sooner = self.record.slots[slot].due.filter(|due| due.remaining(self.now) <= debounce + 1);
                self.slot(slot).failures = 0;
                self.wait_until(slot, sooner.unwrap_or(self.after(debounce)));
            }
            Phase::Idle | Phase::Waiting { .. } if spec.is(HandlerType::Reconcile) || spec.observes() => {
                self.enter(slot, Phase::Due)
            }
            Phase::Waiting { on_change: true } => self.enter(slot, Phase::Due),
            _ => {}
        }
    }

    /// Pauses the host's own jobs on the record.
    pub fn set_back(&mut self) {
        let extra = self.record.extra();
        extra.setbacks = extra.setbacks.saturating_add(1);
        let delay = backoff::delay(SETBACK.0, SETBACK.1, extra.setbacks, self.rng);
        self.timers.set(self.key, HOST, &mut extra.paused, Some(Deadline::after(self.now, delay)));
    }

    pub fn resume(&mut self) {
        if let Some(extra) = &mut self.record.extra {
            self.timers.set(self.key, HOST, &mut extra.paused, None);
        }
    }

    pub fn clear_setbacks(&mut self) {
        self.resume();
        self.record.noticed &= !(Notice::Setback as u8);
        self.record.set_error(HOST, None);
        if let Some(extra) = &mut self.record.extra {
            extra.setbacks = 0;
        }
    }

    pub fn notice_once(&mut self, notice: Notice, reason: &'static str, message: impl Into<String>) {
        let message = message.into();
        if matches!(notice, Notice::Setback) {
            self.record.set_error(HOST, Some(&message));
        }
        if self.record.noticed & notice as u8 == 0 {
            self.record.noticed |= notice as u8;
            let object = self.record.reference(self.key, &self.kind.kind);
            self.effects.push(Effect::Notice { object, reason, message });
        }
    }
}
