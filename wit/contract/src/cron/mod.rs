//! Cron schedules. croner does the calendar's work; this module spells Kubernetes' dialect in croner's.

use croner::parser::{CronParser, FixedTimeRule};
use jiff::{Timestamp, tz::TimeZone};

use crate::{Millis, duration};

const WEEKDAYS: [&str; 7] = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"];
const MAX_LENGTH: usize = 1024;
/// Positions among the fields, once there is one for the seconds.
const WEEKDAY: usize = 5;
const YEAR: usize = 6;

/// A schedule as a CronJob takes it, or one of six fields with seconds first. Timers and plugins share this grammar.
#[derive(Clone, Debug)]
pub struct Cron(Schedule);

#[derive(Clone, Debug)]
enum Schedule {
    Calendar(Box<croner::Cron>, TimeZone),
    /// `@every 1h`, in milliseconds.
    Every(u64),
}

impl Cron {
    /// The time zone is an IANA name; UTC by default. The error is a sentence for whoever wrote the schedule.
    pub fn parse(text: &str, time_zone: Option<&str>) -> Result<Self, String> {
        let invalid = |why: String| format!("{text:?} is not a cron schedule such as \"30 4 * * MON\": {why}");
        if text.len() > MAX_LENGTH {
            return Err(format!("a cron schedule may have {MAX_LENGTH} characters"));
        }
        let (named_zone, schedule) = split_zone(text.trim());
        let zone = match (named_zone, time_zone) {
            (Some(_), Some(_)) => return Err(invalid("it names a time zone, and so does `time_zone`".to_owned())),
            (Some(name), None) | (None, Some(name)) => TimeZone::get(name)
                .ok()
                .filter(|zone| !zone.is_unknown())
                .ok_or_else(|| format!("{name:?} is not a time zone such as Europe/Berlin or UTC"))?,
            (None, None) => TimeZone::UTC,
        };
        if let Some(period) = schedule.strip_prefix("@every ") {
            // A CronJob counts whole seconds, and at least one.
            let seconds = duration::parse(period.trim()).map_err(invalid)?.as_secs().max(1);
            return Ok(Self(Schedule::Every(seconds * 1000)));
        }
        let fields = fields(schedule);
        // Seven fields are Quartz's form: Sunday is 1, and the day of the month and of the week must both hold.
        let is_quartz = fields.len() > YEAR;
        let parser = CronParser::builder()
            .sloppy_ranges(true)
            .alternative_weekdays(is_quartz)
            .dom_and_dow(is_quartz)
            .fixed_time_rule(FixedTimeRule::NoWildcard);
        let cron = parser.build().parse(&fields.join(" ")).map_err(|error| invalid(error.to_string()))?;
        Ok(Self(Schedule::Calendar(Box::new(cron), zone)))
    }

    /// The period of a schedule such as `@every 1h`, which does not follow the calendar.
    pub fn period(&self) -> Option<Millis> {
        match self.0 {
            Schedule::Every(period) => Some(Millis(period)),
            Schedule::Calendar(..) => None,
        }
    }

    /// The first run after a time, both in Unix milliseconds. `None` if there is none, as on the 30th of February.
    pub fn next_after(&self, time: i64) -> Option<i64> {
        match &self.0 {
            Schedule::Every(period) => time.checked_add_unsigned(*period),
            Schedule::Calendar(cron, zone) => {
                let from = Timestamp::from_second(time / 1000).ok()?.to_zoned_datetime(zone.clone());
                Some(cron.find_next_occurrence(&from, false).ok()?.timestamp().as_millisecond())
            }
        }
    }
}

/// Older CronJobs start their schedule with `CRON_TZ=Europe/Berlin`.
fn split_zone(text: &str) -> (Option<&str>, &str) {
    let named = text.strip_prefix("CRON_TZ=").or(text.strip_prefix("TZ=")).and_then(|rest| rest.split_once(' '));
    named.map_or((None, text), |(zone, schedule)| (Some(zone), schedule.trim_start()))
}

fn fields(schedule: &str) -> Vec<String> {
    if schedule.starts_with('@') {
        return vec![schedule.to_owned()];
    }
    let mut fields: Vec<String> = schedule.to_ascii_uppercase().split_whitespace().map(str::to_owned).collect();
    if fields.len() == 5 {
        fields.insert(0, "0".to_owned());
    }
    let is_quartz = fields.len() > YEAR;
    for (position, field) in fields.iter_mut().enumerate() {
        let terms = field.split(',').filter(|term| !term.is_empty());
        let terms: Vec<_> = terms.map(|term| spell_term(term, position, is_quartz)).collect();
        // A day field with a star anywhere restricts nothing, so the other day field alone decides.
        let has_star = terms.iter().any(|term| term == "*" || term == "*/1");
        if has_star {
            *field = "*".to_owned();
        } else if !terms.is_empty() {
            *field = terms.join(",");
        }
    }
    fields
}

/// One entry of a list, such as `MON-FRI/2`.
fn spell_term(term: &str, position: usize, is_quartz: bool) -> String {
    let (range, step) = term.split_once('/').map_or((term, None), |(range, step)| (range, Some(step)));
    let mut ends: Vec<String> = range.split('-').map(|end| spell_value(end, position, is_quartz)).collect();
    // A CronJob ignores the end of a range that starts with a star.
    if ends[0] == "*" {
        ends.truncate(1);
    }
    // An open range of weekdays ends on Saturday, where croner would go on to Sunday. Years start in 1970.
    match (position, &ends[..], step) {
        (WEEKDAY, [start], Some(_)) if start != "*" && start != "7" && !is_quartz => ends.push("6".to_owned()),
        (YEAR, [start], Some(_)) if start == "*" => ends = vec!["1970".to_owned()],
        _ => {}
    }
    ends.join("-") + &step.map(|step| format!("/{step}")).unwrap_or_default()
}

/// A number, a star, or the name of a month or a weekday, which may be spelled out.
fn spell_value(value: &str, position: usize, is_quartz: bool) -> String {
    const LONG_NAMES: &str = "SUNDAY MONDAY TUES TUESDAY WEDNESDAY THURS THURSDAY FRIDAY SATURDAY JANUARY FEBRUARY \
        MARCH APRIL JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER DECEMBER";
    let value = if LONG_NAMES.split(' ').any(|name| name == value) { &value[..3] } else { value };
    match WEEKDAYS.iter().position(|name| *name == value).filter(|_| position == WEEKDAY) {
        Some(day) => (day + usize::from(is_quartz)).to_string(),
        None if value == "?" => "*".to_owned(),
        None => value.strip_prefix('+').unwrap_or(value).to_owned(),
    }
}

#[cfg(test)]
mod tests;
