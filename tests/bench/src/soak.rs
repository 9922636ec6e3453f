//! The loads under which operators have leaked.

use std::{
    fs,
    path::Path,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    thread,
    time::{Duration, Instant},
};

use wopf_test_kit::*;

use crate::{
    MIB,
    chart::{self, Panel},
};

const OBJECTS: usize = 20_000;
const RUNS: u64 = 10_000;
const TTL: &str = "k8s-ttl-controller.twin.sh/ttl";
/// Long enough for the allocator to give its pages back.
const QUIET: Duration = Duration::from_secs(12);

type Part = fn(&mut Soak);

#[derive(Default)]
struct Soak {
    panels: Vec<Panel>,
    missed: bool,
}

pub fn run(chosen: &[String]) -> bool {
    let mut soak = Soak::default();
    // ttl watches the whole cluster, and its objects stay, so it goes last.
    let all: [(&str, Part); 5] = [("certs", certs), ("sync", sync), ("leak", leak), ("churn", churn), ("ttl", ttl)];
    for (_, part) in all.iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|chosen| chosen == name)) {
        part(&mut soak);
    }
    if chosen.is_empty() {
        fs::write(repository().join("docs/soak.svg"), chart::over_time(&soak.panels)).unwrap();
    }
    !soak.missed
}

impl Soak {
    fn check(&mut self, holds: bool, figure: String) {
        self.missed |= !crate::check(holds, figure);
    }

    /// Charts the host's memory during `load` and the quiet after it.
    fn record(&mut self, title: &str, host: &Host, load: impl FnOnce()) {
        let (began, ended) = (Instant::now(), AtomicBool::new(false));
        let samples = thread::scope(|scope| {
            let sampler = scope.spawn(|| {
                let mut samples = Vec::new();
                while !ended.load(SeqCst) {
                    samples.push((began.elapsed().as_secs_f64(), memory(host)));
                    thread::sleep(Duration::from_secs(1));
                }
                samples
            });
            let loaded = std::panic::catch_unwind(std::panic::AssertUnwindSafe(load));
            thread::sleep(QUIET);
            ended.store(true, SeqCst);
            loaded.unwrap();
            sampler.join().unwrap()
        });
        let line = |which: usize| samples.iter().map(|(time, memory)| (*time, memory[which])).collect();
        self.panels.push(Panel { title: title.to_owned(), lines: vec![("resident", line(0)), ("heap", line(1))] });
    }

    /// `warm` is the memory before the load.
    fn check_flat(&mut self, name: &str, host: &Host, warm: [f64; 2]) {
        let [resident, heap] = memory(host);
        let figure =
            format!("{name}: heap {:.2} to {heap:.2} MiB, resident {:.1} to {resident:.1} MiB", warm[1], warm[0]);
        self.check(heap - warm[1] < 1.0, figure);
    }

    /// Twenty objects, each with a timer of 50 ms. Memory and resources are compared while nothing runs.
    fn repeat(&mut self, title: &str, host: &Host, scene: &Scene, kind: &str, object: impl Fn(usize) -> Value) {
        let round = |runs: u64| {
            let target = host.metric("wopf_handler_runs_total") + runs;
            (0..20).for_each(|n| drop(scene.create(kind, &format!("o{n}"), object(n))));
            host.await_count("wopf_handler_runs_total", target);
            assert_eq!(host.metric("wopf_handler_runs_total outcome=retry"), 0);
            scene.delete_all(kind);
            host.await_metric("wopf_objects", 0);
            eventually("the children to go", || scene.names(CONFIG_MAP).is_empty().then_some(()));
        };
        let (cold, files) = (host.resources(), count_files(&cache()));
        round(1000);
        thread::sleep(QUIET);
        let (warm, before) = (memory(host), host.resources());
        self.record(title, host, || round(RUNS));
        self.check_flat(title, host, warm);
        // wasmtime opens the process's pagemap once, for its first pool. Idle connections are closed after a while.
        let (descriptors, began) = (cold.descriptors + 1, Instant::now());
        while host.resources().descriptors > descriptors && began.elapsed() < Duration::from_secs(200) {
            thread::sleep(Duration::from_secs(1));
        }
        let (after, files_after) = (host.resources(), count_files(&cache()));
        let holds = after.descriptors <= descriptors
            && after.threads <= cold.threads
            && after.children <= cold.children
            && after.mappings <= before.mappings
            && files_after <= files;
        self.check(
            holds,
            format!("{title}: cold {cold:?}, warm {before:?}, end {after:?}; files {files} to {files_after}"),
        );
    }
}

/// Resident and heap, in MiB.
fn memory(host: &Host) -> [f64; 2] {
    ["process_resident_memory_bytes", "wopf_heap_bytes"].map(|name| host.metric(name) as f64 / MIB)
}

fn count_files(directory: &Path) -> usize {
    fs::read_dir(directory).map_or(1, |entries| entries.flatten().map(|entry| count_files(&entry.path())).sum())
}

fn config_map(annotated: bool) -> Value {
    let annotations = if annotated { json!({TTL: "1w"}) } else { json!({}) };
    json!({"metadata": {"annotations": annotations}, "data": {"key": random_text(8192)}})
}

fn ttl(soak: &mut Soak) {
    let scene = Scene::default();
    let mut peak_with = |present: usize, count: usize| {
        in_parallel(count - present, |n| {
            drop(scene.create(CONFIG_MAP, &format!("m{}", present + n), config_map(n % 100 == 0)))
        });
        let host = Launch::default().plugin("ttl").spawn();
        soak.record(&format!("ttl: start on {count} ConfigMaps"), &host, || {
            host.await_metric("wopf_timers", count as u64 / 100)
        });
        (
            host.memory()["process"]["peakResident"].as_f64().unwrap() / MIB,
            host.get("/metrics").1.matches("wopf_watch_version{").count(),
        )
    };
    let ((small, _), (large, kinds)) = (peak_with(0, OBJECTS / 10), peak_with(OBJECTS / 10, OBJECTS));
    let figure =
        format!("ttl on {kinds} kinds: peak resident {small:.1} MiB at 2,000 ConfigMaps, {large:.1} MiB at 20,000");
    soak.check(large < 64.0 && large <= small * 1.1, figure);
}

fn certs(soak: &mut Soak) {
    let scene = Scene::for_plugin("certs");
    let host = scene.wopf().plugin("certs").start();
    for n in 0..20 {
        scene.create(
            CERTIFICATE,
            &format!("c{n}"),
            json!({"spec": {"secretName": format!("s{n}"), "dnsNames": ["example.com"]}}),
        );
    }
    let patch = |count| {
        let annotated = || json!({"metadata": {"annotations": {"touched": random_text(8)}}});
        in_parallel(count, |n| drop(scene.patch(CERTIFICATE, &format!("c{}", n % 20), annotated())));
        host.settle();
    };
    patch(1000);
    thread::sleep(QUIET);
    let warm = memory(&host);
    soak.record("certs: 20,000 patches", &host, || patch(OBJECTS));
    soak.check_flat("certs", &host, warm);
    let (timers, runs) = (host.metric("wopf_timers"), host.metric("wopf_handler_runs_total"));
    soak.check(timers == 20, format!("certs: {timers} timers for 20 Certificates after {runs} runs"));
}

fn sync(soak: &mut Soak) {
    let (scene, web) = (Scene::for_plugin("sync"), Server::web());
    let host = scene.wopf().plugin("sync").allow("sync", &web).start();
    let document = |name: String| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"key": random_text(1024)}});
    let content = |n| (0..3).map(|part| format!("---\n{}\n", document(format!("m{n}-{part}")))).collect();
    let _content: Vec<_> = (0..20).map(|n| web.always(&format!("/{n}.yaml"), Fault::Answer(200, content(n)))).collect();
    let spec = |n| json!({"url": web.url(&format!("/{n}.yaml")), "interval": "50ms", "prune": true, "continueResyncOnCommitMatch": true});
    soak.repeat("sync: 10,000 resyncs", &host, &scene, STACK, |n| json!({"spec": spec(n)}));
}

fn leak(soak: &mut Soak) {
    let (scene, web) = (Scene::default(), Server::web());
    let script = json!([{"leak": 1}, {"get": web.url("/")}]);
    let config = json!({"enable": ["timer"], "set": {"timer": {"interval": 50}}, "scripts": {"timer": script}});
    let host = scene.wopf().probe_with(config).allow("probe", &web).start();
    soak.repeat("10,000 runs that leak 1 MiB each", &host, &scene, THING, |_| json!({}));
}

fn churn(soak: &mut Soak) {
    let scene = Scene::default();
    let host = scene.wopf().plugin_as("ttl", "ttl", json!({"resources": ["configmaps"]})).start();
    let round = |count: usize| {
        in_parallel(count, |n| {
            drop(scene.create(CONFIG_MAP, &format!("m{n}"), json!({"metadata": {"annotations": {TTL: "1w"}}})))
        });
        host.await_metric("wopf_timers", count as u64);
        let full = memory(&host);
        in_parallel(count, |n| scene.delete(CONFIG_MAP, &format!("m{n}")));
        host.await_metric("wopf_objects", 0);
        full
    };
    round(200);
    thread::sleep(QUIET);
    let (warm, mut full) = (memory(&host), [0.0; 2]);
    soak.record("20,000 objects come and go", &host, || full = round(OBJECTS));
    println!("       with 20,000 records and timers: heap {:.2} MiB, resident {:.1} MiB", full[1], full[0]);
    soak.check_flat("20,000 objects came and went", &host, warm);
}
