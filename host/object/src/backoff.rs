//! Jittered exponential delays.

/// The delay in milliseconds after `failures` failures in a row: `first`, doubled each time up to `max`, less up
/// to a quarter at random so that objects that failed together do not retry together.
pub fn delay(first: u64, max: u64, failures: u32, rng: &mut fastrand::Rng) -> u64 {
    let full = first.saturating_mul(2u64.saturating_pow(failures.saturating_sub(1))).min(max);
    full - rng.u64(..=full / 4)
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_doubles_up_to_the_cap_and_never_overflows() {
        let mut rng = fastrand::Rng::with_seed(1);
        for (failures, full) in [(1, 1000), (2, 2000), (4, 8000), (20, 60_000), (u32::MAX, 60_000)] {
            assert!((full * 3 / 4..=full).contains(&super::delay(1000, 60_000, failures, &mut rng)));
        }
    }
}
