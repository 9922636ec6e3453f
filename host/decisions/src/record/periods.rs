//! When a handler that runs by the clock is due next.

use wopf_contract::Millis;

use super::{Phase, Progress, RecordUpdate};
use crate::{
    deadline::Deadline,
    plan::{Schedule, SlotId, TimerPlan, Trigger},
};

/// For a timer whose object has just begun to match.
pub(super) fn await_first_run(update: &mut RecordUpdate, slot: SlotId, timer: &TimerPlan) {
    let delay = timer.initial_delay.max(timer.idle);
    match (&timer.schedule, delay) {
        (Schedule::Cron(cron), _) => sleep_or_idle(update, slot, cron.next(update.now, delay.unwrap_or_default().0)),
        (_, Some(Millis(delay))) => update.sleep_until(slot, update.after(delay)),
        (_, None) => update.start_over(slot),
    }
}

/// After a successful run. A handler that has no period is idle from then on.
pub(super) fn await_next_period(update: &mut RecordUpdate, slot: SlotId) {
    let next = match &update.kind.handler(slot).trigger {
        Trigger::Reconcile { interval, .. } => interval.map(|Millis(interval)| update.after(interval)),
        Trigger::Timer(timer) => next_of_timer(update, slot, &timer.schedule),
        Trigger::Daemon { .. }
        | Trigger::Create
        | Trigger::Update { .. }
        | Trigger::Delete(_)
        | Trigger::Resume
        | Trigger::Event
        | Trigger::Index
        | Trigger::Mapping { .. }
        | Trigger::Startup
        | Trigger::Cleanup
        | Trigger::Admission
        | Trigger::Conversion => None,
    };
    sleep_or_idle(update, slot, next);
}

fn next_of_timer(update: &RecordUpdate, slot: SlotId, schedule: &Schedule) -> Option<Deadline> {
    match schedule {
        Schedule::Interval(Millis(interval)) => Some(update.after(*interval)),
        Schedule::FixedRate(Millis(interval)) => {
            let elapsed = match update.slot(slot).progress() {
                Progress::FirstStart(start) => update.now.monotonic.saturating_sub(start),
                _ => 0,
            };
            Some(update.after(interval - elapsed % interval))
        }
        Schedule::Cron(cron) => cron.next(update.now, 0),
        Schedule::AfterChange => None,
    }
}

/// The object has changed, so a timer with `idle` must wait at least that long from now.
pub(super) fn await_idleness(update: &mut RecordUpdate, slot: SlotId, Millis(idle): Millis) {
    let until = match update.phase(slot) {
        Phase::Sleeping { until, .. } if until.remaining(update.now) > idle => until,
        _ => update.after(idle),
    };
    update.sleep_until(slot, until);
}

/// Lets changes gather before a handler of the plugin as a whole runs. Further changes do not put the run off.
pub(super) fn await_debounce(update: &mut RecordUpdate, slot: SlotId) {
    let Millis(debounce) = update.kind.handler(slot).debounce;
    // A deadline lies one millisecond beyond its delay.
    let sooner =
        update.phase(slot).deadline().filter(|until| until.remaining(update.now) <= debounce.saturating_add(1));
    update.sleep_until(slot, sooner.unwrap_or(update.after(debounce)));
}

fn sleep_or_idle(update: &mut RecordUpdate, slot: SlotId, until: Option<Deadline>) {
    match until {
        Some(until) => update.sleep_until(slot, until),
        None => update.enter(slot, Phase::Idle),
    }
}
