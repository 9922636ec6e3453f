use super::*;

/// The next runs after a time, in Unix milliseconds.
fn runs(schedule: &Cron, from: i64) -> impl Iterator<Item = i64> {
    std::iter::successors(schedule.next_after(from), |run| schedule.next_after(*run))
}

fn next_three(cron: &str, zone: Option<&str>, from: &str, format: &str) -> Vec<String> {
    let (schedule, zone) = (Cron::parse(cron, zone).unwrap(), TimeZone::get(zone.unwrap_or("UTC")).unwrap());
    let show =
        |run| Timestamp::from_millisecond(run).unwrap().to_zoned_datetime(zone.clone()).strftime(format).to_string();
    runs(&schedule, from.parse::<Timestamp>().unwrap().as_millisecond()).take(3).map(show).collect()
}

fn next_days(cron: &str) -> Vec<String> {
    next_three(cron, None, "1970-01-01T00:00:00Z", "%a %H:%M")
}

#[test]
fn weekdays_count_as_in_a_cronjob() {
    assert_eq!(next_days("30 4 * * 1-5"), ["Thu 04:30", "Fri 04:30", "Mon 04:30"]);
    assert_eq!(next_days("0 1 * * 0"), ["Sun 01:00"; 3]);
    assert_eq!(next_days("0 1 * * 6-7"), ["Sat 01:00", "Sun 01:00", "Sat 01:00"]);
    assert_eq!(next_days("0 1 * * 1/2"), ["Fri 01:00", "Mon 01:00", "Wed 01:00"]);
    assert_eq!(next_days("0 1 * * mon/2"), next_days("0 1 * * 1/2"));
    assert_eq!(next_days("@daily"), ["Fri 00:00", "Sat 00:00", "Sun 00:00"]);
}

#[test]
fn every_schedule_of_a_cronjob_works() {
    // From a Saturday, and not from a whole second.
    for (cron, expected) in [
        ("* * * * * TUE", ["12-29 00:00:00", "12-29 00:00:01", "12-29 00:00:02"]),
        ("@annually", ["01-01 00:00:00"; 3]),
        ("@midnight", ["12-27 00:00:00", "12-28 00:00:00", "12-29 00:00:00"]),
        ("@every 1h30m", ["12-26 11:50:00", "12-26 13:20:00", "12-26 14:50:00"]),
        ("*/60 * * * *", ["12-26 11:00:00", "12-26 12:00:00", "12-26 13:00:00"]),
        ("*-5/60 +12 * * *", ["12-26 12:00:00", "12-27 12:00:00", "12-28 12:00:00"]),
        ("*/90 */48 * * *", ["12-27 00:00:00", "12-28 00:00:00", "12-29 00:00:00"]),
        ("5/20 ? ? ? ?", ["12-26 10:25:00", "12-26 10:45:00", "12-26 11:05:00"]),
        ("0 0 1 * MON", ["12-28 00:00:00", "01-01 00:00:00", "01-04 00:00:00"]),
        ("0 0 */10 * MON", ["12-28 00:00:00", "12-31 00:00:00", "01-01 00:00:00"]),
        ("0 0 1,*/1 * MON", ["12-28 00:00:00", "01-04 00:00:00", "01-11 00:00:00"]),
        ("CRON_TZ=Asia/Tokyo 0 9 * * *", ["12-27 00:00:00", "12-28 00:00:00", "12-29 00:00:00"]),
    ] {
        assert_eq!(next_three(cron, None, "2026-12-26T10:20:00.123Z", "%m-%d %T"), expected, "{cron}");
    }
    assert_eq!(runs(&Cron::parse("0 0 30 2 *", None).unwrap(), 0).next(), None);
}

#[test]
fn a_fixed_time_runs_once_on_the_days_on_which_clocks_change_and_a_wildcard_follows_real_time() {
    let (spring, autumn) = ("2027-03-28T00:15:00Z", "2027-10-30T23:45:00Z");
    for (cron, from, expected) in [
        ("30 2 * * *", spring, ["28 03:00+02", "29 02:30+02", "30 02:30+02"]),
        ("30 2,14 * * *", spring, ["28 03:00+02", "28 14:30+02", "29 02:30+02"]),
        ("30 * * * *", spring, ["28 01:30+01", "28 03:30+02", "28 04:30+02"]),
        ("30 2 * * *", autumn, ["31 02:30+02", "01 02:30+01", "02 02:30+01"]),
        ("30 2,14 * * *", autumn, ["31 02:30+02", "31 14:30+01", "01 02:30+01"]),
        ("30 * * * *", autumn, ["31 02:30+02", "31 02:30+01", "31 03:30+01"]),
        // A host that starts in the repeated hour does not run it again.
        ("30 2 * * *", "2027-10-31T01:10:00Z", ["01 02:30+01", "02 02:30+01", "03 02:30+01"]),
    ] {
        assert_eq!(next_three(cron, Some("Europe/Berlin"), from, "%d %H:%M%:::z"), expected, "{cron} {from}");
    }
}

#[test]
fn malformed_schedules_and_zones_are_refused_by_name() {
    for cron in
        ["", "* * *", "61 * * * *", "0 0 * * 8", "0 0 * * MONTAG", "*/0 * * * *", "@every", "@every day", ", * * * *"]
    {
        assert!(Cron::parse(cron, None).unwrap_err().contains(&format!("{cron:?}")), "{cron}");
    }
    assert!(Cron::parse("@daily", Some("Europe/Berln")).unwrap_err().contains("Europe/Berln"));
    assert!(Cron::parse("TZ=UTC @daily", Some("UTC")).is_err());
}

/// How the first release read a schedule.
fn released(text: &str) -> Option<jiff_cron::Schedule> {
    let by_name = |term: &str| {
        let (range, step) = term.split_once('/').map_or((term, None), |(range, step)| (range, Some(step)));
        let (first, last) = range.split_once('-').unwrap_or((range, if step.is_some() { "6" } else { range }));
        match (first.parse::<usize>(), last.parse::<usize>(), step.unwrap_or("1").parse::<usize>()) {
            (Ok(first), Ok(last @ ..8), Ok(step @ 1..)) if first <= last => {
                (first..=last).step_by(step).map(|day| WEEKDAYS[day % 7]).collect::<Vec<_>>().join(",")
            }
            _ => term.to_owned(),
        }
    };
    let mut fields: Vec<String> = text.split_whitespace().map(str::to_owned).collect();
    if fields.len() == 5 {
        fields.insert(0, "0".to_owned());
    }
    if let [_, _, _, day, _, weekday] = &mut fields[..] {
        [&*day, &*weekday].iter().find(|field| matches!(field.as_str(), "*" | "?"))?;
        *weekday = weekday.split(',').map(by_name).collect::<Vec<_>>().join(",");
    }
    fields.join(" ").parse().ok()
}

#[test]
fn schedules_that_the_first_release_accepted_keep_their_meaning() {
    const TERMS: [&str; 7] = [
        "0 30 */15 5/20",
        "* 0 7 */7 10-40/9 3/25 1-3",
        "* 0 23 */5 9-17 2/7",
        "* ? * ? 1 15 31 */2 ?/3 5/10 10-20/3",
        "* * * 2 */3 2/5 jan June mar-SEPTEMBER Feb-Nov/4",
        "* ? 0 1 7 1-5 5-7 0-7 */2 */3 1/2 2-7/2 sun Tues THURS saturday mon-fri SUN-SUN sun-sat/3",
        "* 2028 2027-2030 */3 2027/2",
    ];
    let (mut rng, mut compared) = (fastrand::Rng::with_seed(1), 0);
    let shortcuts = ["@yearly", "@monthly", "@weekly", "@daily", "@hourly"].map(String::from);
    let generated = std::iter::repeat_with(|| {
        let shape = rng.choice([1..6, 0..6, 0..7]).unwrap();
        let mut field = |terms: &&str| {
            let (terms, count): (Vec<_>, _) = (terms.split(' ').collect(), 1 + usize::from(rng.u8(..5) == 0));
            (0..count).map(|_| *rng.choice(&terms).unwrap()).collect::<Vec<_>>().join(",")
        };
        TERMS[shape].iter().map(&mut field).collect::<Vec<_>>().join(" ")
    });
    for text in shortcuts.into_iter().chain(generated.take(3000)) {
        let Some(old) = released(&text) else { continue };
        let from = jiff_cron::jiff::civil::date(2026, 12, 31).at(23, 59, 59, 0);
        let from = from.to_zoned(jiff_cron::jiff::tz::TimeZone::UTC).unwrap();
        let expected: Vec<_> = old.after(from.clone()).take(40).map(|run| run.timestamp().as_millisecond()).collect();
        let new = Cron::parse(&text, None).unwrap();
        let found: Vec<_> = runs(&new, from.timestamp().as_millisecond()).take(expected.len()).collect();
        assert_eq!(found, expected, "{text}");
        compared += 1;
    }
    assert!(compared > 1000, "only {compared} schedules were compared");
}
