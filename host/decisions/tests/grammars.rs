//! Selectors, paths and durations, against what they are printed from.

use std::time::Duration;

use proptest::{collection, prelude::*, sample, test_runner::RngSeed};
use wopf_contract::{Millis, Path, Selector, duration};

const UNITS: [(&str, u64); 5] =
    [("ns", 1), ("µs", 1_000), ("ms", 1_000_000), ("m", 60_000_000_000), ("w", 604_800_000_000_000)];

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_selector_means_what_its_terms_say(
        terms in collection::vec(("[a-z][a-z./-]{0,5}", 0..6, collection::vec(".{0,2}", 1..3)), 1..4),
        space in " {0,2}",
        other in ".{0,2}",
    ) {
        let print = |(key, operator, set): &(String, i32, Vec<String>)| {
            let quoted: Vec<_> = set.iter().map(|value| serde_json::json!(value).to_string()).collect();
            match operator {
                0 => key.clone(),
                1 => format!("!{space}{key}"),
                2 => format!("{key}{space}={space}{}", quoted[0]),
                3 => format!("{key}{space}!={}", quoted[0]),
                4 => format!("{key} in{space}({})", quoted.join(",")),
                _ => format!("{key} notin ({space}{})", quoted.join(" , ")),
            }
        };
        let selector = Selector::of_keys(&terms.iter().map(print).collect::<Vec<_>>().join(&format!(",{space}"))).unwrap();
        prop_assert_eq!(selector.0.len(), terms.len());
        for (requirement, (key, operator, set)) in selector.0.iter().zip(&terms) {
            prop_assert_eq!(&requirement.key, key);
            for value in set.iter().chain([&other]).map(Some).chain([None]) {
                let found = value.is_some_and(|value| [true, *value == set[0], set.contains(value)][*operator as usize / 2]);
                prop_assert_eq!(requirement.accepts(value.map(String::as_str)), found == (operator % 2 == 0));
            }
        }
    }

    #[test]
    fn a_path_survives_printing(segments in collection::vec(prop_oneof![".{0,4}", "[0-9a.\"'\\[\\]\n]{0,3}"], 0..5)) {
        let path = Path::new(segments);
        prop_assert_eq!(path.to_string().parse(), Ok(path));
    }

    #[test]
    fn a_duration_is_the_sum_of_its_pairs_or_too_long(
        pairs in collection::vec((0..20_000_u64, 0..1000_u64, sample::select(&UNITS[..])), 1..4),
    ) {
        let text: String = pairs.iter().map(|(whole, part, (unit, _))| format!("{whole}.{part:03}{unit}")).collect();
        let sum: u128 = pairs.iter().map(|(whole, part, (_, scale))| u128::from(whole * 1000 + part) * u128::from(*scale) / 1000).sum();
        prop_assert_eq!(duration::parse(&text).ok().map(|parsed| parsed.as_nanos()), (sum <= i64::MAX as u128).then_some(sum));
    }

    #[test]
    fn milliseconds_are_never_early_and_survive_printing(nanoseconds in 0..i64::MAX as u64 / 2) {
        let (exact, rounded) = (Duration::from_nanos(nanoseconds), Millis::from(Duration::from_nanos(nanoseconds)));
        prop_assert!((exact..exact + Duration::from_millis(1)).contains(&rounded.into()));
        prop_assert_eq!(duration::parse(&rounded.to_string()), Ok(rounded.into()));
    }
}
