//! All six plugins under random edits and random faults. After each fifth of the time they must converge.

mod users;

use std::{
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    thread,
    time::{Duration, Instant},
};

use rustix::process::Signal;
use wopf_test_kit::*;

use self::users::Users;
use crate::{MIB, check};

const ROUNDS: u32 = 5;
/// Beyond a handler's longest backoff.
const PATIENCE: Duration = Duration::from_secs(400);

pub fn run(arguments: &[String]) -> bool {
    let time = Duration::from_secs_f64(60.0 * arguments.first().map_or(20.0, |minutes| minutes.parse().unwrap()));
    let (proxy, web) = (Server::proxy(), Server::web());
    let users = Users::new(&web);
    let launch = users.launch().through(&proxy);
    let (mut host, mut heaps, mut faults, mut edits) = (launch.start(), Vec::new(), 0, 0);
    for round in 1..=ROUNDS {
        let (began, ended) = (Instant::now(), AtomicBool::new(false));
        thread::scope(|scope| {
            let editing = scope.spawn(|| (0..).take_while(|_| !ended.load(SeqCst)).map(|_| users.edit()).count());
            while began.elapsed() < time / ROUNDS {
                // Memory can only be compared within one process, so the crashes are in the first round.
                if round == 1 && fastrand::u8(..6) == 0 {
                    host.signal(Signal::KILL);
                    host = launch.spawn();
                }
                misbehave(&proxy, &web, &host);
                faults += 1;
            }
            ended.store(true, SeqCst);
            edits += editing.join().unwrap();
        });
        let calm = Instant::now();
        while let Some(what) =
            users.unconverged().or((host.metric("wopf_failing_objects") > 0).then(|| host.memory().to_string()))
        {
            assert!(calm.elapsed() < PATIENCE, "it does not converge: {what}");
            thread::sleep(Duration::from_secs(1));
        }
        let took = calm.elapsed();
        thread::sleep(Duration::from_secs(12));
        let [heap, resident] =
            ["wopf_heap_bytes", "process_resident_memory_bytes"].map(|name| host.metric(name) as f64 / MIB);
        println!(
            "       round {round}: converged in {took:.0?}; heap {heap:.2} MiB, resident {resident:.1} MiB, {:?}",
            host.resources()
        );
        heaps.push(heap);
    }
    let (runs, growth) = (host.metric("wopf_handler_runs_total"), heaps[heaps.len() - 1] - heaps[1]);
    check(
        growth < 1.0,
        format!(
            "{edits} edits, {faults} faults, {runs} runs since the last crash; the heap grew {growth:.2} MiB after round 2"
        ),
    )
}

/// One fault of up to two seconds, and a pause.
fn misbehave(proxy: &Server, web: &Server, host: &Host) {
    let wait = || thread::sleep(Duration::from_millis(fastrand::u64(..2000)));
    let pattern =
        fastrand::choice(["", "WRITE", "GET", "/status", "DELETE", "watch=true", "limit=500", "/events/"]).unwrap();
    let conflict = json!({"kind": "Status", "code": 409, "reason": "Conflict"}).to_string();
    let mut rules = Vec::new();
    match fastrand::u8(..101) {
        0..10 => rules.push(proxy.always(pattern, Fault::Hold)),
        10..20 => rules.push(proxy.always(pattern, Fault::Refuse)),
        20..35 => rules.push(proxy.always(pattern, Fault::DropReply)),
        35..45 => rules
            .push(proxy.always(pattern, Fault::Answer(fastrand::choice([401, 403, 500, 503]).unwrap(), "no".into()))),
        45..50 => rules.push(proxy.always(pattern, Fault::Throttle(1))),
        50..58 => rules.push(proxy.always(pattern, Fault::Delay(Duration::from_millis(fastrand::u64(..1500))))),
        58..64 => rules.push(proxy.always("PATCH", Fault::Answer(409, conflict))),
        64..72 => rules.push(web.always("", Fault::Refuse)),
        72..84 => proxy.pause_watches(true),
        84..88 => proxy.cut_watches(),
        88..94 => {
            proxy.pause_watches(true);
            wait();
            rules.push(proxy.always("watch=true", Fault::expire()));
            proxy.cut_watches();
        }
        94..100 => host.send(Signal::STOP),
        _ => proxy.go_silent(),
    }
    wait();
    host.send(Signal::CONT);
    proxy.pause_watches(false);
    drop(rules);
    wait();
}
