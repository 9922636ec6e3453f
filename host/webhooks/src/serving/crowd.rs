//! Which connection makes room for a new one.

use super::connection::Phase;

/// The position of the connection that has waited longest in the phase that most connections wait in, or none if all have a
/// review under way.
///
/// The oldest of all would be one that the API server keeps. If that is closed just as a review is sent on it, the API server
/// does not send the review again, and the user's write fails.
pub fn next_to_close(phases: impl IntoIterator<Item = Phase>) -> Option<usize> {
    let [mut silent, mut handshakes, mut unused, mut receiving, mut idle] = [const { Vec::new() }; 5];
    for (position, phase) in phases.into_iter().enumerate() {
        match phase {
            Phase::Silent(since) => silent.push((since, position)),
            Phase::Handshake(since) => handshakes.push((since, position)),
            Phase::Unused(since) => unused.push((since, position)),
            Phase::Receiving(since) => receiving.push((since, position)),
            Phase::Idle(since) => idle.push((since, position)),
            Phase::Answering => {}
        }
    }
    let crowd = [silent, handshakes, unused, receiving, idle].into_iter().max_by_key(Vec::len)?;
    crowd.into_iter().min().map(|(_, position)| position)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::time::Instant;

    use super::*;

    #[test]
    fn a_crowd_in_one_phase_loses_its_own_oldest_and_no_connection_in_another_phase() {
        let start = Instant::now();
        let [first, second, third] = [1, 2, 3].map(|seconds| start + Duration::from_secs(seconds));
        let waits = [Phase::Silent, Phase::Handshake, Phase::Unused, Phase::Receiving, Phase::Idle];
        for crowd in waits {
            for other in waits.into_iter().filter(|other| other(start) != crowd(start)) {
                assert_eq!(next_to_close([other(first), crowd(third), crowd(second)]), Some(2));
            }
        }
    }

    #[test]
    fn a_review_under_way_is_never_closed() {
        assert_eq!(next_to_close([Phase::Answering, Phase::Answering, Phase::Idle(Instant::now())]), Some(2));
        assert_eq!(next_to_close([Phase::Answering; 2]), None);
    }
}
