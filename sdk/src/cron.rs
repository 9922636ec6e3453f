use jiff::Timestamp;

use crate::{Error, Result};

/// A cron schedule, in the grammar of a CronJob and of a timer's `cron` option. It needs the SDK's feature `cron`.
///
/// ```
/// # use wopf::prelude::*;
/// let schedule = wopf::Cron::parse("30 4 * * MON", Some("Europe/Berlin"))?;
/// let next = schedule.next_after("2030-01-01T00:00:00Z".parse()?);
/// assert_eq!(next, Some("2030-01-07T03:30:00Z".parse()?));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Cron(wopf_contract::Cron);

impl Cron {
    /// Parses a schedule in an IANA time zone, or in UTC. The error is permanent, and says what is wrong.
    pub fn parse(schedule: &str, time_zone: Option<&str>) -> Result<Self> {
        wopf_contract::Cron::parse(schedule, time_zone).map(Self).map_err(Error::permanent)
    }

    /// The first run after this time. `None` if there is none, as on the 30th of February.
    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        Timestamp::from_millisecond(self.0.next_after(time.as_millisecond())?).ok()
    }

    /// All runs after this time, in order. Most schedules never end.
    pub fn runs_after(&self, time: Timestamp) -> impl Iterator<Item = Timestamp> {
        std::iter::successors(self.next_after(time), |run| self.next_after(*run))
    }
}
