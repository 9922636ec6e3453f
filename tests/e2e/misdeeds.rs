//! A short form of each cell of the benchmark `neighbours`. It asserts on what is held, and leaves times to the benchmark.

use wopf_test_kit::misdeeds::{self, Misdeed};

use crate::*;

const LIMIT: u64 = 256 << 20;

fn harms_nobody(misdeed: &'static Misdeed, culprits: usize) {
    let arena = Arena::new(misdeed, culprits, &LIMIT.to_string(), Scale::Short);
    let (host, watches) = (&arena.host, arena.host.metric("wopf_account_used resource=watches"));
    arena.begin();
    arena.await_evidence();
    arena.run_workflow("beside");
    assert_eq!(host.get("/healthz").0, 200);
    assert_eq!(host.metric("wopf_handler_runs_total plugin=quiet outcome=retry"), 0);
    for resource in ["memory", "bodies", "workers", "daemons", "connections", "sockets", "watches"] {
        let available = host.metric(&format!("wopf_account_available plugin=quiet resource={resource}"));
        assert!(available > 0, "the quiet plugin has no {resource} left");
    }
    arena.end();
    for resource in ["memory", "bodies", "workers", "daemons", "connections", "sockets", "requests"] {
        host.await_metric(&format!("wopf_account_used resource={resource}"), 0);
    }
    // Other tests add kinds, and a handler of all kinds follows them.
    if !matches!(misdeed.means, misdeeds::Means::Watches) {
        assert_eq!(host.metric("wopf_account_used resource=watches"), watches);
    }
    eventually("the stalled connections to be reset", || (arena.stalled_connections() == 0).then_some(()));
    assert!(host.resident_or_peak() < LIMIT, "the peak was {} MiB", host.resident_or_peak() >> 20);
}

macro_rules! cells {
    ($($name:ident: $misdeed:ident,)*) => {
        const _: () = assert!([$(stringify!($name)),*].len() == misdeeds::ALL.len());
        $(mod $name {
            #[test]
            fn by_one() {
                super::harms_nobody(&super::misdeeds::$misdeed, 1);
            }

            #[test]
            fn by_three() {
                super::harms_nobody(&super::misdeeds::$misdeed, 3);
            }
        })*
    };
}

cells! {
    spin: SPIN,
    spinning_daemons: SPINNING_DAEMONS,
    leak_and_hang: LEAK_AND_HANG,
    leak_and_return: LEAK_AND_RETURN,
    written_pages: WRITTEN_PAGES,
    stalled_upload: STALLED_UPLOAD,
    stalled_download: STALLED_DOWNLOAD,
    huge_downloads: HUGE_DOWNLOADS,
    unanswered_sockets: UNANSWERED_SOCKETS,
    unread_sockets: UNREAD_SOCKETS,
    flooded_sockets: FLOODED_SOCKETS,
    huge_scans: HUGE_SCANS,
    huge_lists: HUGE_LISTS,
    huge_arguments: HUGE_ARGUMENTS,
    held_bodies: HELD_BODIES,
    log_flood: LOG_FLOOD,
    failure_flood: FAILURE_FLOOD,
    event_flood: EVENT_FLOOD,
    request_flood: REQUEST_FLOOD,
    daemons: DAEMONS,
    watches: WATCHES,
    compiles: COMPILES,
}
