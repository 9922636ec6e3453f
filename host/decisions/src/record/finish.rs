//! What the end of a job means for its record.

use wopf_contract::{Outcome, Target};
use wopf_object::{Object, Version, guard_is_off};

use super::{
    LastRun, Phase, RecordUpdate, changes,
    data::Notice,
    observe::take_version,
    outcome,
    transitions::{follow_version, turn_off, wake_slot},
    when,
};
use crate::{
    Body, Report, Ticket, Verdict,
    job::{Purpose, Subject},
    key::FullName,
    plan::{SlotId, Trigger},
    quota::Tenant,
    state::Edit,
    timers::Retried,
    writes::Precondition,
};

/// A write that meets a conflict is made again at once, unless that has happened this often in a row.
const CONFLICTS_IN_A_ROW: u32 = 8;
const MAX_TARGETS: usize = 10_000;

/// Returns a verdict for a call into the guest, and none for the host's own reads and writes. `body` is that of the
/// object in the report.
pub(crate) fn finish_job(
    update: &mut RecordUpdate,
    ticket: Ticket,
    report: Report,
    body: Option<Body>,
) -> Option<Verdict> {
    if !ticket.turn.is_running_daemon() {
        update.record.set_job(None);
    }
    let Ticket { purpose, version, started, .. } = ticket;
    let brought = match purpose {
        Purpose::Run { slot, subject } => {
            return Some(finish_run(update, Run { slot, subject, version, started }, report));
        }
        _ if update.record.is_gone() => return None,
        Purpose::Ask(slot) => {
            let answer = answer_of(report).and_then(|json| parse(&json));
            return Some(when::answered(update, slot, version, answer));
        }
        Purpose::Fetch => finish_fetch(update, report),
        Purpose::Write { saves, precondition } => {
            let base = Some(version).filter(|_| precondition == Precondition::Version);
            finish_write(update, saves, base, report)
        }
    };
    match brought.zip(body) {
        None => _ = update.back_off(Retried::Api),
        // A live read is the truth, even if versions went backwards, unless a newer event has overtaken it.
        Some((object, body)) => {
            if update.record.version() == version || !object.version().is_before(update.record.version()) {
                take_version(update, &object, body);
            }
        }
    }
    None
}

/// Returns the object, or `None` if the host should back off. That includes an object that is gone, which the watch is
/// about to report.
fn finish_fetch(update: &mut RecordUpdate, report: Report) -> Option<Object> {
    match report {
        Report::Read(Some(object)) => {
            if !update.record.has_edits() {
                update.forget_failures(Retried::Api);
            }
            return Some(object);
        }
        Report::Failed(message) => update.notice_once(Notice::Api, "ObjectNotRead", message),
        _ => {}
    }
    None
}

/// The same for a write. `base` is the version that it was tied to; without one, the result may hold others' edits.
fn finish_write(update: &mut RecordUpdate, saves: usize, base: Option<Version>, report: Report) -> Option<Object> {
    match report {
        Report::Written(object) => {
            update.forget_failures(Retried::Api);
            update.record.drop_saved(saves);
            update.record.set_wanted(Vec::new());
            update.record.mark_stale();
            // The host's own bookkeeping wakes no handler.
            for (slot, _) in update.kind.slots() {
                if Some(update.slot(slot).seen()) == base {
                    update.slot_mut(slot).set_seen(object.version());
                }
            }
            return Some(object);
        }
        // The write met a conflict. The unsaved results stay, and are written on the version that was read.
        Report::Read(Some(object)) => {
            if guard_is_off("18") {
                update.record.clear_unsaved();
            }
            update.record.mark_stale();
            let retry = update.record.retry_mut(Retried::Api);
            retry.failures += 1;
            retry.conflicts += 1;
            if retry.failures < CONFLICTS_IN_A_ROW {
                return Some(object);
            }
            update.record.set_body(None);
        }
        Report::Failed(message) => update.notice_once(Notice::Api, "StateNotWritten", message),
        _ => {}
    }
    None
}

struct Run {
    slot: SlotId,
    subject: Subject,
    /// The version that it started on, and the monotonic time.
    version: Version,
    started: u64,
}

fn finish_run(update: &mut RecordUpdate, run: Run, report: Report) -> Verdict {
    let (slot, handler, now) = (run.slot, update.kind.handler(run.slot), update.now);
    let phase = update.phase(slot);
    let is_cancelled = phase == Phase::Cancelling;
    let outcome = match report {
        Report::Ran { outcome, seen } => {
            update.slot_mut(slot).set_seen(seen);
            outcome
        }
        _ if is_cancelled => Outcome::Done,
        report => match answer_of(report).and_then(|json| take_answer(update, slot, &json)) {
            Ok(()) => Outcome::Done,
            Err(message) => Outcome::retry(message),
        },
    };
    // A daemon that worked for a long time before it failed has not failed "in a row".
    if handler.is_daemon() && now.monotonic.saturating_sub(run.started) > handler.retry.max_backoff.0 {
        update.slot_mut(slot).reset_attempts();
        update.slot_mut(slot).begin_attempt(now);
    }
    let verdict = outcome::apply(update, slot, outcome);
    note_last_run(update, slot, &verdict, is_cancelled);

    let matches_again = is_cancelled && update.slot(slot).is_matched();
    if update.kind.reassesses_after_runs || matches_again {
        update.record.mark_stale();
    }
    if !update.record.is_deleting() {
        save_progress(update, run, &verdict, is_cancelled);
    }
    if is_cancelled {
        turn_off(update, slot);
        return match verdict {
            Verdict::Retry { message, .. } | Verdict::Failed(message) => Verdict::Stopped(message),
            verdict => verdict,
        };
    }
    if !update.record.is_gone() {
        follow_version(update, slot);
    }
    if phase == (Phase::Running { rerun: true }) {
        wake_slot(update, slot);
    }
    verdict
}

fn note_last_run(update: &mut RecordUpdate, slot: SlotId, verdict: &Verdict, is_cancelled: bool) {
    let (last_run, error) = match verdict {
        Verdict::Done => (LastRun::Done, None),
        Verdict::Again => (LastRun::Again, None),
        Verdict::Retry { message, .. } if !is_cancelled => (LastRun::Retry, Some(message.as_str())),
        Verdict::Failed(message) if !is_cancelled => (LastRun::Failed, Some(message.as_str())),
        _ => (LastRun::Stopped, None),
    };
    update.slot_mut(slot).set_last_run(last_run);
    update.record.set_error(slot, error);
}

/// Notes what keeps a handler that has finished from running again for the same thing.
fn save_progress(update: &mut RecordUpdate, run: Run, verdict: &Verdict, is_cancelled: bool) {
    let handler = update.kind.handler(run.slot);
    match (run.subject, &handler.trigger) {
        (Subject::Change(open), _) => changes::save_result(update, run.slot, *open, run.version, verdict),
        _ if *verdict != Verdict::Done => {}
        (Subject::Essence(essence), Trigger::Update { scope, .. }) => {
            changes::move_baseline(update, run.slot, scope, essence, run.version);
        }
        // A daemon that was asked to stop has not finished its work.
        (_, Trigger::Daemon { once: true, .. }) if !is_cancelled => {
            update.record.push_unsaved(Edit::finished(&handler.name, true));
        }
        _ => {}
    }
}

/// Takes in what an index or a mapping function returned.
fn take_answer(update: &mut RecordUpdate, slot: SlotId, json: &str) -> Result<(), String> {
    let handler = update.kind.handler(slot);
    if !handler.is_mapping() {
        let tenant = Tenant::of(update.record.name().split().0);
        return update.indexes.set(handler.id, update.key, tenant, parse(json)?);
    }
    let targets: Vec<Target> = parse(json)?;
    if targets.len() > MAX_TARGETS {
        return Err(format!("a mapping may name {MAX_TARGETS} objects, and this one named {}", targets.len()));
    }
    let names = targets.iter().map(|target| FullName::new(target.namespace.as_deref(), &target.name).digest());
    update.set_targets(slot, names.collect(), update.slot(slot).seen());
    Ok(())
}

fn answer_of(report: Report) -> Result<String, String> {
    match report {
        Report::Answered(answer) => answer,
        _ => Err("it gave no answer".to_owned()),
    }
}

fn parse<'a, T: serde::Deserialize<'a>>(json: &'a str) -> Result<T, String> {
    serde_json::from_str(json).map_err(|error| format!("its answer cannot be read: {error}"))
}
