//! A timer's cron schedule, as deadlines on the host's clocks.

use wopf_contract::Millis;
use wopf_object::Now;

use crate::deadline::Deadline;

#[derive(Clone, Debug)]
pub(crate) struct Cron(wopf_contract::Cron);

impl Cron {
    pub fn parse(text: &str, time_zone: Option<&str>) -> Result<Self, String> {
        wopf_contract::Cron::parse(text, time_zone).map(Self)
    }

    /// The first run that lies more than `delay` milliseconds ahead. `None` if there is none, as on the 30th of February.
    pub fn next(&self, now: Now, delay: u64) -> Option<Deadline> {
        match self.0.period() {
            Some(Millis(period)) => Some(Deadline::after(now, period.saturating_add(delay))),
            None => self.0.next_after(now.wall.saturating_add_unsigned(delay)).map(Deadline::at),
        }
    }
}
