//! Every misdeed, by one plugin and by three at once, beside a quiet plugin.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    thread,
    time::{Duration, Instant},
};

use wopf_test_kit::{misdeeds::Misdeed, *};

use crate::{MIB, check};

/// The quiet plugin's targets for time hold under the first limit, and those for memory under both.
const LIMITS: [(&str, f64); 2] = [("1Gi", 1024.0), ("256Mi", 256.0)];
const WORKFLOWS: usize = 200;
const PERIOD: Duration = Duration::from_millis(50);
/// A new host needs this long to close its idle connections and unload its code.
const REST: Duration = Duration::from_secs(13);
const RECOVERY: Duration = Duration::from_secs(60);
/// The allocator's count of the heap varies by this much at rest.
const HEAP_SLACK: f64 = 0.5;

/// What was seen during a misdeed.
struct Strain {
    p99_millis: f64,
    slowest_health_millis: f64,
    peak_mebibytes: f64,
}

/// What must come back after a misdeed.
#[derive(Clone, Copy, Debug)]
struct Held {
    descriptors: u64,
    sockets: u64,
    heap_mebibytes: f64,
}

pub fn run(arguments: &[String]) -> bool {
    let is_picked =
        |misdeed: &&Misdeed| arguments.len() < 2 || arguments[1..].iter().any(|part| misdeed.name.contains(part));
    let misdeeds = misdeeds::ALL.into_iter().filter(is_picked);
    let cells: Vec<_> = misdeeds.flat_map(|misdeed| [(misdeed, 1), (misdeed, 3)]).collect();
    let alone = p99_of_workflows(&Arena::new(&misdeeds::SPIN, 0, LIMITS[0].0, Scale::Full).quiet);
    println!("alone: p99 {alone:.1} ms");
    let limits = LIMITS.into_iter().filter(|(limit, _)| arguments.first().is_none_or(|picked| picked == limit));
    limits.fold(true, |holds, limit| holds & matrix(&cells, limit, alone))
}

/// While one cell is measured, the next one's host comes to rest, and those before it recover.
fn matrix(cells: &[(&'static Misdeed, usize)], (limit, limit_mebibytes): (&str, f64), alone: f64) -> bool {
    let mut arenas = cells
        .iter()
        .map(|(misdeed, culprits)| (Arena::new(misdeed, *culprits, limit, Scale::Full), Instant::now()))
        .peekable();
    thread::scope(|scope| {
        let mut verdicts = Vec::new();
        for (misdeed, culprits) in cells {
            let (arena, started) = arenas.next().unwrap();
            arenas.peek();
            thread::sleep(REST.saturating_sub(started.elapsed()));
            let before = Held::of(&arena.host);
            let Strain { p99_millis, slowest_health_millis, peak_mebibytes } = strain(&arena);
            verdicts.push(scope.spawn(move || {
                let (after, took) = recovery(&arena, before);
                let is_prompt = p99_millis <= 3.0 * alone + 100.0 && slowest_health_millis < 1000.0;
                check(
                    (is_prompt || limit != LIMITS[0].0) && peak_mebibytes < limit_mebibytes && took < RECOVERY,
                    format!(
                        "{limit}, {} by {culprits}: p99 {p99_millis:.0} ms, /healthz {slowest_health_millis:.0} ms, peak \
                         {peak_mebibytes:.0} MiB, back after {} s ({before} to {after})",
                        misdeed.name,
                        took.as_secs(),
                    ),
                )
            }));
        }
        verdicts.into_iter().fold(true, |holds, verdict| holds & verdict.join().unwrap())
    })
}

/// Runs the misdeed from its beginning to its end.
fn strain(arena: &Arena) -> Strain {
    let has_ended = AtomicBool::new(false);
    thread::scope(|scope| {
        let watcher = scope.spawn(|| {
            let (mut slowest, mut peak) = (Duration::ZERO, 0);
            while !has_ended.load(SeqCst) {
                let asked = Instant::now();
                assert_eq!(arena.host.get("/healthz").0, 200);
                slowest = slowest.max(asked.elapsed());
                peak = peak.max(arena.host.resident_or_peak());
                thread::sleep(PERIOD);
            }
            (slowest, peak)
        });
        let measured = scope.spawn(|| {
            arena.begin();
            arena.await_evidence();
            let p99 = p99_of_workflows(&arena.quiet);
            arena.end();
            p99
        });
        let measured = measured.join();
        has_ended.store(true, SeqCst);
        let (slowest, peak) = watcher.join().unwrap();
        Strain {
            p99_millis: measured.unwrap(),
            slowest_health_millis: slowest.as_secs_f64() * 1000.0,
            peak_mebibytes: peak as f64 / MIB,
        }
    })
}

/// From the start of each creation to the watch event with its status.
fn p99_of_workflows(scene: &Scene) -> f64 {
    let events = plane().client.watch(&scene.path(WORKFLOW)).unwrap();
    let finished = thread::spawn(move || {
        let mut times = BTreeMap::new();
        for object in events.map(|mut event| event["object"].take()) {
            let name = text(&object["metadata"]["name"]);
            if object["status"]["phase"] == "Succeeded" && name.starts_with('w') {
                times.entry(name).or_insert_with(Instant::now);
            }
            if times.len() == WORKFLOWS {
                break;
            }
        }
        times
    });
    let (first, mut sent) = (Instant::now(), Vec::new());
    for n in 0..WORKFLOWS {
        thread::sleep((first + PERIOD * n as u32).saturating_duration_since(Instant::now()));
        sent.push(Instant::now());
        scene.create(WORKFLOW, &format!("w{n}"), json!({"spec": {"input": random_text(4096)}}));
    }
    let finished = finished.join().unwrap();
    let mut times: Vec<_> = sent.iter().enumerate().map(|(n, sent)| finished[&format!("w{n}")] - *sent).collect();
    times.sort();
    times[WORKFLOWS * 99 / 100 - 1].as_secs_f64() * 1000.0
}

/// Waits until the host holds no more than before, or until that is too late.
fn recovery(arena: &Arena, before: Held) -> (Held, Duration) {
    let began = Instant::now();
    loop {
        let now = Held::of(&arena.host);
        let is_back = now.descriptors <= before.descriptors
            && now.sockets <= before.sockets
            && now.heap_mebibytes <= before.heap_mebibytes + HEAP_SLACK
            && arena.stalled_connections() == 0;
        if is_back || began.elapsed() > RECOVERY {
            return (now, began.elapsed());
        }
        thread::sleep(Duration::from_secs(1));
    }
}

impl Held {
    fn of(host: &Host) -> Self {
        let Resources { descriptors, pagemaps, sockets, .. } = host.resources();
        Self {
            descriptors: descriptors - pagemaps,
            sockets,
            heap_mebibytes: host.metric("wopf_heap_bytes") as f64 / MIB,
        }
    }
}

impl std::fmt::Display for Held {
    fn fmt(&self, to: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(to, "{} descriptors, {} sockets, {:.2} MiB", self.descriptors, self.sockets, self.heap_mebibytes)
    }
}
