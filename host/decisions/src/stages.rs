//! When a plugin moves on to its next [`Stage`].

use crate::{
    Key, TableId,
    plan::Stage,
    queue::{Lane, Queue},
    record::{Phase, Records},
    tables::{Table, Tables},
};

/// A startup handler that has failed this often counts as broken, although it is retried.
const STARTUP_FAILURES: u32 = 3;

/// The stage after this one, if this one's work is complete.
pub(crate) fn next(stage: Stage, tables: &Tables, records: &Records, queue: &Queue) -> Option<Stage> {
    let (is_complete, next) = match stage {
        Stage::Startup => (own_phases(stage, tables, records).all(|phase| phase == Phase::Done), Stage::Index),
        Stage::Index => (has_seen_first_lists(stage, Table::is_loaded, tables, records, queue), Stage::Mapping),
        Stage::Mapping => {
            let cache_is_filled = tables.iter().all(|(_, table)| table.is_tried() || !table.plan().is_cached());
            (cache_is_filled && has_seen_first_lists(stage, Table::is_tried, tables, records, queue), Stage::Run)
        }
        Stage::Stopping => (queue.running().jobs == 0 && !queue.has_work(Lane::Handlers), Stage::Cleanup),
        Stage::Cleanup => (!own_phases(stage, tables, records).any(Phase::is_due_or_running), Stage::Stopped),
        Stage::Run | Stage::Stopped => return None,
    };
    is_complete.then_some(next)
}

/// The error of a startup handler that has failed permanently, or several times.
pub(crate) fn startup_failure<'a>(tables: &Tables, records: &'a Records) -> Option<&'a str> {
    let record = records.get(Key::PLUGIN)?;
    let is_broken =
        |slot| record.slot(slot).phase() == Phase::Failed || record.slot(slot).failures() >= STARTUP_FAILURES;
    let (slot, _) = tables.plan(TableId::PLUGIN).slots().find(|(slot, _)| is_broken(*slot))?;
    record.error(slot)
}

/// The phases of the startup handlers, or of the cleanup handlers.
fn own_phases(stage: Stage, tables: &Tables, records: &Records) -> impl Iterator<Item = Phase> {
    let slots = tables.plan(TableId::PLUGIN).slots().filter(move |(_, handler)| handler.rules.stage == stage);
    slots.filter_map(|(slot, _)| Some(records.get(Key::PLUGIN)?.slot(slot).phase()))
}

/// Whether this stage's functions have seen every object of their first lists.
fn has_seen_first_lists(
    stage: Stage,
    is_loaded: fn(&Table) -> bool,
    tables: &Tables,
    records: &Records,
    queue: &Queue,
) -> bool {
    if !tables.is_complete() {
        return false;
    }
    let mut involved = tables.iter().filter(|(_, table)| table.plan().has_handler_in(stage));
    if involved.clone().next().is_none() {
        return true;
    }
    involved.clone().all(|(_, table)| is_loaded(table))
        && queue.running().of_backlog == 0
        && !queue.has_backlog()
        && involved.all(|(id, _)| records.in_table(id).all(|(_, record)| !record.awaits_assessment()))
}
