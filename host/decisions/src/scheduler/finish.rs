//! What the end of a job means for its record.

use wopf_contract::{Again, Due, HandlerType, Millis, Outcome, Target};

use super::{
    Lane, Report, Scheduler, Ticket, Verdict,
    job::Purpose,
    record::{Last, Notice, Phase, Record},
    turn::{SHORTEST_DELAY, Turn},
};
use crate::{
    Body, Digest, Now, Object, Version, backoff,
    plan::Role,
    state::{Edit, Open, Scope},
    time::Deadline,
};

const DEFAULT_BACKOFF: Millis = Millis(1000);
const DEFAULT_MAX_BACKOFF: Millis = Millis(300_000);
/// A conflict is retried at once, unless the object is rewritten this often in a row.
const CONFLICTS_IN_A_ROW: u32 = 8;
const MAX_TARGETS: usize = 10_000;

impl Scheduler {
    /// Returns a verdict for a call into the guest, and none for the host's own reads and writes.
    pub fn handle_result(&mut self, ticket: Ticket, report: Report, now: Now) -> Option<Verdict> {
        self.jobs -= 1;
        self.backlog_jobs -= usize::from(ticket.turn.class == super::Class::Backlog);
        self.queue.finish(ticket.turn);
        let spec = ticket.purpose.slot().map(|slot| ticket.kind.specs[slot]);
        let body = match &report {
            Report::Read(Some(object)) | Report::Written(object) => Some(self.budget.charge(object)),
            _ => None,
        };
        // A daemon that ends holds no worker, and so has no turn to pass on.
        let is_daemon = ticket.lane == Lane::Daemons && matches!(ticket.purpose, Purpose::Run { .. });
        self.daemons -= usize::from(is_daemon);
        let ran = spec.filter(|_| matches!(ticket.purpose, Purpose::Run { .. }));
        let verdict = self.with_priority(ticket.key, now, (!is_daemon).then_some((ticket.lane, ticket.turn)), |turn| {
            turn.record.busy.take_if(|_| !is_daemon);
            match (ticket.purpose, report) {
                (Purpose::Run { slot, change, essence }, report) => {
                    let run = Run { slot, change, essence, version: ticket.version, started: ticket.started };
                    Some(turn.ran(run, report))
                }
                _ if turn.record.gone => None,
                (Purpose::Ask(slot), report) => {
                    Some(turn.answered(slot, ticket.version, answer_of(report).and_then(|json| parse(&json))))
                }
                (purpose, report) => {
                    let read = turn.host_job_ended(&purpose, ticket.version, report).zip(body);
                    // A live read is the truth, even if versions went backwards, unless a newer event overtook it.
                    let unchanged = turn.record.version == ticket.version;
                    let (object, body) =
                        read.filter(|(object, _)| unchanged || !object.version().is_before(turn.record.version))?;
                    turn.adopt(&object, body);
                    None
                }
            }
        });
        if let (Some(spec), Some(Some(verdict))) = (ran, &verdict) {
            self.correct_after_run(ticket.key, spec, verdict, now);
        }
        self.advance(now);
        verdict.flatten()
    }
}

struct Run {
    slot: usize,
    change: Option<Box<Open>>,
    essence: Option<Digest>,
    version: Version,
    started: u64,
}

impl Turn<'_> {
    /// Returns the object, if the job brought it.
    fn host_job_ended(&mut self, purpose: &Purpose, base: Version, report: Report) -> Option<Object> {
        match (purpose, report) {
            (Purpose::Write(saved), Report::Written(object)) => {
                self.clear_setbacks();
                let extra = self.record.extra();
                extra.unsaved.drain(..(*saved).min(extra.unsaved.len()));
                extra.wanted.clear();
                self.record.stale = true;
                // The host's own bookkeeping wakes no handler.
                self.record
                    .slots
                    .iter_mut()
                    .filter(|slot| slot.seen == base)
                    .for_each(|slot| slot.seen = object.version());
                return Some(object);
            }
            (Purpose::Write(_), Report::Read(Some(object))) => {
                self.record.stale = true;
                self.record.extra().setbacks += 1;
                if self.record.extra().setbacks < CONFLICTS_IN_A_ROW {
                    return Some(object);
                }
                self.record.body = None;
            }
            (_, Report::Read(Some(object))) => {
                if !self.record.has_edits() {
                    self.clear_setbacks();
                }
                return Some(object);
            }
            (Purpose::Write(_), Report::Failed(message)) => {
                self.notice_once(Notice::Setback, "StateNotWritten", message)
            }
            (_, Report::Failed(message)) => self.notice_once(Notice::Setback, "ObjectNotRead", message),
            // The object is gone, which the watch is about to say.
            _ => {}
        }
        self.set_back();
        None
    }

    fn ran(&mut self, run: Run, report: Report) -> Verdict {
        let (slot, spec) = (run.slot, self.spec(run.slot));
        let cancelled = std::mem::take(&mut self.slot(slot).cancelled);
        let outcome = match report {
            Report::Ran { outcome, seen } => {
                self.slot(slot).seen = seen;
                outcome
            }
            _ if cancelled => Outcome::Done,
            report => answer_of(report)
                .and_then(|json| self.take_answer(slot, &json))
                .map_or_else(Outcome::retry, |()| Outcome::Done),
        };
        // A daemon that worked for a long time has not failed "in a row".
        if self.now.monotonic.saturating_sub(run.started)
            > spec.handler.retry.max_backoff.unwrap_or(DEFAULT_MAX_BACKOFF).0
            && spec.is(HandlerType::Daemon)
        {
            (self.slot(slot).failures, self.slot(slot).since) = (0, self.now.wall);
        }
        let verdict = self.apply_outcome(slot, outcome);
        let (last, error) = match &verdict {
            Verdict::Done => (Last::Done, None),
            Verdict::Again => (Last::Again, None),
            Verdict::Retry { message, .. } if !cancelled => (Last::Retry, Some(message.as_str())),
            Verdict::Failed(message) if !cancelled => (Last::Failed, Some(message.as_str())),
            _ => (Last::Stopped, None),
        };
        self.slot(slot).last = Some(last);
        self.record.set_error(slot, error);
        self.record.stale |= !self.record.gone && (self.kind.managed || (cancelled && self.record.slots[slot].matched));
        let cut_short = cancelled && spec.handler.once;
        if !self.record.deleting && !cut_short {
            self.note_progress(run, &verdict);
        }
        if cancelled {
            self.turn_off(slot);
            return match verdict {
                Verdict::Retry { message, .. } | Verdict::Failed(message) => Verdict::Stopped(message),
                verdict => verdict,
            };
        }
        if !self.record.gone {
            self.follow_version(slot);
        }
        if std::mem::take(&mut self.slot(slot).nudged) {
            self.nudge_slot(slot);
        }
        verdict
    }

    fn take_answer(&mut self, slot: usize, json: &str) -> Result<(), String> {
        if self.spec(slot).role == Role::Handler {
            return self.indexes.set(self.kind.specs[slot], self.key, parse(json)?);
        }
        let targets: Vec<Target> = parse(json)?;
        if targets.len() > MAX_TARGETS {
            return Err(format!("a mapping may name {MAX_TARGETS} objects, and this one named {}", targets.len()));
        }
        let names =
            targets.iter().map(|target| Digest::of([Record::name_of(target.namespace.as_deref(), &target.name)]));
        self.set_targets(slot, names.collect(), self.record.slots[slot].seen);
        Ok(())
    }

    fn apply_outcome(&mut self, slot: usize, outcome: Outcome) -> Verdict {
        use HandlerType::*;
        let spec = self.spec(slot);
        let (message, after, for_good) = match outcome {
            Outcome::Done => {
                self.slot(slot).failures = 0;
                match spec.handler.r#type {
                    Daemon | Delete | Resume | Startup | Cleanup => self.enter(slot, Phase::Done),
                    _ => self.await_next_period(slot, 0),
                }
                return Verdict::Done;
            }
            Outcome::Again(again) => {
                self.await_again(slot, again);
                return Verdict::Again;
            }
            Outcome::Retry { message, after } => (message, after, false),
            Outcome::Failed(message) => (message, None, true),
        };
        let retry = &spec.handler.retry;
        let now = self.now;
        let state = self.slot(slot);
        state.failures = state.failures.saturating_add(1);
        let (failures, age) = (state.failures, now.wall.saturating_sub(state.since).max(0).unsigned_abs());
        let exhausted =
            retry.attempts.is_some_and(|most| failures >= most) || retry.deadline.is_some_and(|most| age >= most.0);
        if matches!(spec.handler.r#type, Event | Cleanup) || (self.record.gone && spec.observes()) {
            self.enter(slot, Phase::Idle);
            return Verdict::Failed(message);
        }
        // Giving up on a delete handler would leave the finalizer for ever.
        if (for_good || exhausted) && !(spec.is(Delete) && spec.holds_finalizer()) {
            self.enter(slot, Phase::Failed);
            return Verdict::Failed(message);
        }
        let (first, max) = (retry.backoff.unwrap_or(DEFAULT_BACKOFF), retry.max_backoff.unwrap_or(DEFAULT_MAX_BACKOFF));
        let after = after.unwrap_or_else(|| Millis(backoff::delay(first.0.max(1), max.0, failures, self.rng)));
        self.enter_until(slot, Phase::Backoff, Some(self.after(after.0)));
        Verdict::Retry { message, after }
    }

    fn await_again(&mut self, slot: usize, again: Again) {
        let spec = self.spec(slot);
        // Time that the handler asked for does not count against its deadline.
        self.slot(slot).failures = 0;
        let due = again.due.map(|due| match due {
            Due::After(Millis(millis)) => self.after(millis),
            Due::At(wall) => Deadline::at(wall.max(self.now.wall.saturating_add_unsigned(SHORTEST_DELAY))),
        });
        if matches!(spec.handler.r#type, HandlerType::Event | HandlerType::Cleanup)
            || (self.record.gone && due.is_none())
        {
            return self.enter(slot, Phase::Idle);
        }
        self.enter_until(slot, Phase::Waiting { on_change: again.on_change || due.is_none() }, due);
    }

    /// Queues the write that keeps a finished handler from running again.
    fn note_progress(&mut self, run: Run, verdict: &Verdict) {
        let spec = self.spec(run.slot);
        let id = &spec.handler.id;
        let done = *verdict == Verdict::Done;
        let left =
            (run.change.is_some() || run.essence.is_some()).then(|| self.authored(run.slot, run.version)).flatten();
        let digest = |scope: &Scope| self.kind.digest(scope, left.as_ref()?).ok();
        if let Some(mut open) = run.change {
            open.ran(id);
            match verdict {
                Verdict::Done => open.succeeded(id, digest(&self.kind.scope)),
                Verdict::Failed(_) => {
                    open.failed(id, left.as_ref().and_then(|left| self.kind.circumstances(self.plan, left).ok()))
                }
                _ => {}
            }
            // If the object has left the filter meanwhile, the handlers after this one get their turn when it is back.
            let edit = open.edit(done && self.record.slots[run.slot].matched && self.is_finished(&open));
            self.record.extra().unsaved.push(edit);
        } else if done && spec.handler.once {
            self.record.extra().unsaved.push(Edit::finished(id, true));
        } else if done && let Some(essence) = run.essence {
            self.slot(run.slot).mark = digest(&spec.scope).unwrap_or(essence).0;
        }
    }

    /// The object as the handler's own writes left it, if nobody else has written since it started.
    fn authored(&self, slot: usize, started_on: Version) -> Option<Object> {
        let seen = self.record.slots[slot].seen;
        self.record
            .body
            .as_ref()
            .filter(|body| seen != started_on && body.version() == seen && body.is_whole())
            .map(Body::parse)
    }
}

fn answer_of(report: Report) -> Result<String, String> {
    match report {
        Report::Answered(answer) => answer,
        _ => Err("it gave no answer".to_owned()),
    }
}

fn parse<T: serde::de::DeserializeOwned>(json: &str) -> Result<T, String> {
    serde_json::from_str(json).map_err(|error| format!("its answer cannot be read: {error}"))
}
