//! From what a handler returned to its slot's next phase.

use wopf_contract::{Again, Due, Millis, Outcome};
use wopf_object::{backoff, guard_is_off};

use super::{Phase, RecordUpdate, periods, update::SHORTEST_DELAY};
use crate::{
    Verdict,
    deadline::Deadline,
    plan::{AfterSuccess, Retries, SlotId},
};

pub(super) fn apply(update: &mut RecordUpdate, slot: SlotId, outcome: Outcome) -> Verdict {
    match outcome {
        Outcome::Done => {
            update.slot_mut(slot).reset_attempts();
            match update.kind.handler(slot).rules.after_success {
                AfterSuccess::Rests => periods::await_next_period(update, slot),
                AfterSuccess::Finishes => update.enter(slot, Phase::Done),
            }
            Verdict::Done
        }
        Outcome::Again(again) => {
            await_again(update, slot, again);
            Verdict::Again
        }
        Outcome::Retry { message, after } => fail(update, slot, message, Failure::Passing { after }),
        Outcome::Failed(message) => fail(update, slot, message, Failure::Permanent),
    }
}

fn await_again(update: &mut RecordUpdate, slot: SlotId, again: Again) {
    // Asking for another run is not a failure, and the time that it asks for does not count against its deadline.
    update.slot_mut(slot).reset_attempts();
    let until = again.due.map(|due| match due {
        Due::After(Millis(millis)) => update.after(millis),
        Due::At(wall) => Deadline::at(wall.max(update.now.wall.saturating_add_unsigned(SHORTEST_DELAY))),
    });
    let phase = match until {
        _ if update.kind.handler(slot).rules.retries == Retries::Never => Phase::Idle,
        Some(until) => Phase::Sleeping { until, wake_on_change: again.on_change },
        None if update.record.is_gone() => Phase::Idle,
        None => Phase::AwaitingChange,
    };
    update.enter(slot, phase);
}

#[derive(Clone, Copy, PartialEq)]
enum Failure {
    /// With the delay that the handler asked for, if it did.
    Passing {
        after: Option<Millis>,
    },
    Permanent,
}

fn fail(update: &mut RecordUpdate, slot: SlotId, message: String, failure: Failure) -> Verdict {
    let handler = update.kind.handler(slot);
    update.slot_mut(slot).count_failure();
    if handler.rules.retries == Retries::Never || (update.record.is_gone() && handler.rules.observes) {
        update.enter(slot, Phase::Idle);
        return Verdict::Failed(message);
    }

    let (policy, failures) = (handler.retry, update.slot(slot).failures());
    let age = update.now.wall.saturating_sub(update.slot(slot).first_attempt()).max(0).unsigned_abs();
    let is_exhausted =
        policy.attempts.is_some_and(|most| failures >= most) || policy.deadline.is_some_and(|most| age >= most.0);
    let may_give_up = handler.rules.retries == Retries::Limited || guard_is_off("24");
    if may_give_up && (failure == Failure::Permanent || is_exhausted) {
        update.enter(slot, Phase::Failed);
        return Verdict::Failed(message);
    }

    let after = match failure {
        Failure::Passing { after: Some(asked) } => asked,
        _ => Millis(backoff::delay(policy.backoff.0.max(1), policy.max_backoff.0, failures, update.rng)),
    };
    update.enter(slot, Phase::Backoff { until: update.after(after.0) });
    Verdict::Retry { message, after }
}
