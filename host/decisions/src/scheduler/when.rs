//! `when` functions. One that has not answered leaves its own handler as it stands, and holds up no other.

use wopf_contract::Millis;

use super::{
    Verdict,
    record::Answer,
    timers::ASK,
    turn::{SETBACK, Turn},
};
use crate::{Version, backoff, time::Deadline};

impl Turn<'_> {
    pub fn answered(&mut self, slot: usize, version: Version, answer: Result<bool, String>) -> Verdict {
        if version == self.record.version {
            self.slot(slot).answer =
                answer.as_ref().map_or(Answer::Failed, |yes| if *yes { Answer::Yes } else { Answer::No });
            self.record.asking = None;
        }
        let Err(message) = answer else { return Verdict::Done };
        let message = format!("its `when` function failed: {message}");
        self.record.set_error(ASK, Some(&format!("{}: {message}", self.spec(slot).handler.id)));
        let extra = self.record.extra();
        extra.failed_asks = extra.failed_asks.saturating_add(1);
        let delay = backoff::delay(SETBACK.0, SETBACK.1, extra.failed_asks, self.rng);
        self.timers.set(self.key, ASK, &mut extra.next_ask, Some(Deadline::after(self.now, delay)));
        Verdict::Retry { message, after: Millis(delay) }
    }

    pub fn ask_again(&mut self, which: Answer) {
        for slot in self.record.slots.iter_mut().filter(|slot| slot.answer == which && !self.record.gone) {
            (slot.answer, self.record.stale) = (Answer::Unasked, true);
        }
    }

    pub fn stop_asking(&mut self) {
        self.record.set_error(ASK, None);
        if let Some(extra) = &mut self.record.extra {
            extra.failed_asks = 0;
            self.timers.set(self.key, ASK, &mut extra.next_ask, None);
        }
    }
}
