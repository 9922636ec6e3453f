//! The plugin's way from startup to cleanup.

use wopf_contract::HandlerType;

use super::{
    Key, Lane, Scheduler, Table, TableId,
    record::{Answer, Phase},
};
use crate::{Now, plan::Stage};

impl Scheduler {
    pub fn stage(&self) -> Stage {
        self.stage
    }

    /// Says that every kind known at start has its table.
    pub fn tables_complete(&mut self, now: Now) {
        (self.tables_complete, self.handover) = (true, Default::default());
        self.advance(now);
    }

    /// The error of a startup handler that has failed for good, or three times.
    pub fn startup_failure(&self) -> Option<&str> {
        let record = self.records.get(&Key::PLUGIN).filter(|_| self.stage == Stage::Startup)?;
        record.error(record.slots.iter().position(|slot| slot.phase == Phase::Failed || slot.failures >= 3)?)
    }

    pub fn is_listed(&self, table: TableId) -> bool {
        self.tables[table.index()].listed
    }

    pub fn is_tried(&self, table: TableId) -> bool {
        self.tables[table.index()].tried
    }

    /// Starts nothing more, stops the daemons, writes what is unsaved, and then runs the cleanup handlers.
    pub fn stop(&mut self, now: Now) {
        let started = self.stage > Stage::Startup;
        self.stage = self.stage.max(Stage::Stopping);
        for key in self.records.keys().copied().collect::<Vec<_>>() {
            self.with(key, now, |turn| {
                for (slot, spec) in turn.specs() {
                    // A daemon that has returned keeps that standing, or it would count as matching anew.
                    let may_run = spec.is(HandlerType::Daemon) && turn.phase(slot) != Phase::Done;
                    if may_run || (spec.is(HandlerType::Cleanup) && !started) {
                        turn.turn_off(slot);
                    }
                }
            });
        }
        self.advance(now);
    }

    pub(super) fn advance(&mut self, now: Now) {
        while let Some(next) = self.next_stage() {
            self.stage = next;
            let idle = next < Stage::Run && !self.plan.specs.iter().any(|spec| spec.stage() == next);
            let waiting: Vec<_> =
                if idle || next > Stage::Run { vec![Key::PLUGIN] } else { self.records.keys().copied().collect() };
            for key in waiting {
                self.with(key, now, |turn| turn.ask_again(Answer::Postponed));
            }
        }
    }

    fn next_stage(&self) -> Option<Stage> {
        let own_phases = || {
            let slots = self.records.get(&Key::PLUGIN).into_iter().flat_map(|record| &record.slots);
            let specs = self.tables[0].plan.specs.iter().map(|index| &self.plan.specs[*index]);
            slots.zip(specs).filter(|(_, spec)| spec.stage() == self.stage).map(|(slot, _)| slot.phase)
        };
        let (complete, next) = match self.stage {
            Stage::Startup => (own_phases().all(|phase| phase == Phase::Done), Stage::Index),
            Stage::Index => (self.has_worked_through(|table| table.listed), Stage::Mapping),
            Stage::Mapping => {
                let children_known = self.tables.iter().all(|table| table.tried || !table.plan.owned);
                (children_known && self.has_worked_through(|table| table.tried), Stage::Run)
            }
            Stage::Stopping => (self.jobs == 0 && !self.has_work(Lane::Handlers), Stage::Cleanup),
            Stage::Cleanup => (own_phases().all(|phase| !matches!(phase, Phase::Due | Phase::Running)), Stage::Stopped),
            Stage::Run | Stage::Stopped => return None,
        };
        complete.then_some(next)
    }

    /// Whether this stage's functions have seen every object of their first lists.
    fn has_worked_through(&self, loaded: impl Fn(&Table) -> bool) -> bool {
        let in_stage =
            |table: &&Table| table.plan.specs.iter().any(|index| self.plan.specs[*index].stage() == self.stage);
        let unread = |key: &Key, stale: bool| stale && in_stage(&&self.tables[key.table.index()]);
        let mut tables = self.tables.iter().filter(in_stage).peekable();
        self.tables_complete
            && (tables.peek().is_none()
                || (tables.all(loaded)
                    && self.backlog_jobs == 0
                    && !self.queue.has_backlog()
                    && !self.records.iter().any(|(key, record)| unread(key, record.stale && record.asking.is_none()))))
    }
}
