//! Durations as Kubernetes spells them: `250ms`, `1h30m`, `1.5h`.

use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize};

const SECOND: u128 = 1_000_000_000;
const UNITS: [(&str, u128); 10] = [
    ("w", 604_800 * SECOND),
    ("d", 86_400 * SECOND),
    ("h", 3_600 * SECOND),
    ("m", 60 * SECOND),
    ("s", SECOND),
    ("ms", 1_000_000),
    ("us", 1_000),
    ("µs", 1_000),
    ("μs", 1_000),
    ("ns", 1),
];

/// Parses `0`, or number-unit pairs that are summed. The units are `ns us ms s m h d w`; the limit is 292 years.
pub fn parse(text: &str) -> Result<Duration, String> {
    nanoseconds(text)
        .map(Duration::from_nanos)
        .ok_or_else(|| format!("{text:?} is not a duration such as 250ms, 30s or 1h30m, of at most 292 years"))
}

fn nanoseconds(text: &str) -> Option<u64> {
    if text == "0" {
        return Some(0);
    }
    let in_number = |c: char| c.is_ascii_digit() || c == '.';
    let (mut rest, mut total) = (text, 0u128);
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !in_number(c))?);
        let (unit, tail) = tail.split_at(tail.find(in_number).unwrap_or(tail.len()));
        let (_, scale) = UNITS.iter().find(|(name, _)| *name == unit)?;
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
        let divisor = 10u128.checked_pow(fraction.len().try_into().ok()?)?;
        total = total.checked_add(digits.checked_mul(*scale)? / divisor)?;
        rest = tail;
        if rest.is_empty() {
            return i64::try_from(total).ok()?.try_into().ok();
        }
    }
}

/// A duration in a JSON document: whole milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(transparent)]
pub struct Millis(pub u64);

impl From<Duration> for Millis {
    /// Rounds up, so that nothing happens early.
    fn from(duration: Duration) -> Self {
        Self(duration.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(u64::MAX))
    }
}

impl From<Millis> for Duration {
    fn from(millis: Millis) -> Self {
        Duration::from_millis(millis.0)
    }
}

impl fmt::Display for Millis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 == 0 {
            return f.write_str("0s");
        }
        let mut rest = u128::from(self.0) * 1_000_000;
        for (unit, scale) in &UNITS[2..6] {
            if rest >= *scale {
                write!(f, "{}{unit}", rest / scale)?;
                rest %= scale;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pairs_are_summed_and_fractions_are_exact() {
        for (text, millis) in [("0", 0), ("250ms", 250), ("1h30m", 5_400_000), ("1.5h", 5_400_000), (".1s", 100)] {
            assert_eq!(parse(text), Ok(Duration::from_millis(millis)), "{text}");
        }
    }

    #[test]
    fn anything_else_is_refused_by_name() {
        for text in ["", "60", "1H", "1h 30m", "-1s", "s", ".s", "1..2s", "1h3", "300y", "106752d", "forever"] {
            assert!(parse(text).unwrap_err().contains(&format!("{text:?}")), "{text}");
        }
    }

    #[test]
    fn a_printed_duration_parses_to_itself() {
        for millis in [0, 1, 1_500, 5_400_000, 31_536_000_000] {
            assert_eq!(parse(&Millis(millis).to_string()), Ok(Duration::from_millis(millis)));
        }
    }
}
