//! `wopf serve`: upgrades under load, the time of a takeover, and how promptly ttl deletes.

use std::{
    collections::BTreeSet,
    fs,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    thread,
    time::{Duration, Instant},
};

use wopf_test_kit::*;

use crate::{MIB, check};

const UPGRADES: usize = 100;

pub fn run() -> bool {
    upgrades() & takeovers() & expiry()
}

fn upgrades() -> bool {
    let scene = Scene::default();
    let installation = Installation::beside(&scene);
    let config =
        json!({"enable": ["create", "update", "optional", "daemon"], "scripts": {"daemon": [{"sleep": 86_400_000}]}});
    installation.add("probe", "probe", config, &["--watch-namespace", &scene.namespace]);
    // An empty custom section makes a second module of the same code.
    let mut other = fs::read(plugin("probe")).unwrap();
    other.extend([0, 2, 1, b'x']);
    fs::write(installation.modules().join("other.wasm"), other).unwrap();
    let host = installation.serve();
    let upgrade = |round: usize| {
        let module = format!("file://{}.wasm", ["probe", "other"][round % 2]);
        installation.change("probe", json!({"module": module, "config": {"scripts": {"round": [{"sleep": round}]}}}));
        installation.await_reason("probe", "Running");
    };
    let memory = || {
        thread::sleep(Duration::from_secs(12));
        let memory = ["wopf_heap_bytes", "process_resident_memory_bytes"].map(|name| host.metric(name) as f64 / MIB);
        (memory, host.resources().mappings)
    };
    // Each object is created, edited and deleted, each step once the one before is stored.
    let under_load = |prefix: &str, rounds: std::ops::Range<usize>| {
        let ended = AtomicBool::new(false);
        let life = |name: &String| {
            let stored = |size: u64| {
                let state = || text(&scene.get(THING, name)["metadata"]["annotations"]["state.wopf.dev/probe.thing"]);
                eventually("the state", || {
                    state().contains(&format!(r#""handled":[{{"spec":{{"size":{size}}}"#)).then_some(())
                });
            };
            scene.create(THING, name, json!({"spec": {"size": 1}}));
            stored(1);
            scene.patch(THING, name, json!({"spec": {"size": 2}}));
            stored(2);
            scene.delete(THING, name);
        };
        let (ended, life) = (&ended, &life);
        thread::scope(|scope| {
            let load = move |worker| {
                (0..).take_while(|_| !ended.load(SeqCst)).map(|n| format!("{prefix}{worker}-{n}")).inspect(life).count()
            };
            let workers: Vec<_> = (0..8).map(|worker| scope.spawn(move || load(worker))).collect();
            rounds.for_each(|round| {
                upgrade(round);
                thread::sleep(Duration::from_millis(200));
            });
            ended.store(true, SeqCst);
            workers.into_iter().map(|worker| worker.join().unwrap()).sum::<usize>()
        })
    };
    let mut objects = under_load("warm", 0..10);
    let warm = memory();
    objects += under_load("o", 10..10 + UPGRADES);
    let end = memory();
    let runs = ["create", "update", "optional"].map(|handler| host.runs(handler));
    let once_each = runs.iter().all(|runs| {
        runs.len() == objects && runs.iter().map(|run| &run.name).collect::<BTreeSet<_>>().len() == objects
    });
    let started = host.lines_with("started the module").len();
    check(
        once_each,
        format!(
            "{started} starts, {objects} objects: {:?} create, update and delete runs",
            runs.map(|runs| runs.len())
        ),
    ) & check(
        end.0[0] - warm.0[0] < 1.0,
        format!("[heap, resident] MiB and mappings over {UPGRADES} upgrades: {warm:.2?} to {end:.2?}"),
    )
}

fn takeovers() -> bool {
    let scene = Scene::for_plugin("workflow");
    let installation = Installation::beside(&scene);
    installation.add("workflow", "workflow", json!({}), &["--no-crds", "--watch-namespace", &scene.namespace]);
    let (mut active, mut holds) = (installation.serve(), true);
    for (round, kill) in [true, false].repeat(3).into_iter().enumerate() {
        active.await_log("\"ready\"");
        let standby = installation.serve();
        let sleeps = json!({"spec": {"steps": [{"name": "a", "sleep": "3s"}, {"name": "b", "sleep": "1s"}]}});
        in_parallel(100, |n| drop(scene.create(WORKFLOW, &format!("w{round}-{n}"), sleeps.clone())));
        thread::sleep(Duration::from_millis(700 * round as u64 / 2));
        let began = Instant::now();
        if !kill {
            active.terminate();
        }
        active = standby;
        active.await_log("\"ready\"");
        let (took, (signal, limit)) = (began.elapsed(), if kill { ("kill -9", 20) } else { ("SIGTERM", 3) });
        eventually("all to finish", || {
            scene.list(WORKFLOW).iter().all(|workflow| workflow["status"]["phase"] == "Succeeded").then_some(())
        });
        holds &=
            check(took.as_secs() < limit, format!("from {signal} to the standby's plugin being ready: {took:.1?}"));
    }
    holds
}

/// The TTLs are longer than ttl's grace, which would hold back a shorter one on purpose.
fn expiry() -> bool {
    let scene = Scene::default();
    let _host = scene.wopf().plugin("ttl").start();
    let late = std::sync::Mutex::new(Vec::new());
    in_parallel(40, |n| {
        let (name, ttl) = (format!("m{n}"), 12_000 + 37 * n as i64);
        let created = scene.create(
            CONFIG_MAP,
            &name,
            json!({"metadata": {"annotations": {"k8s-ttl-controller.twin.sh/ttl": format!("{ttl}ms")}}}),
        );
        let expiry =
            text(&created["metadata"]["creationTimestamp"]).parse::<jiff::Timestamp>().unwrap().as_millisecond() + ttl;
        while !scene.get(CONFIG_MAP, &name).is_null() {
            thread::sleep(Duration::from_millis(10));
        }
        late.lock().unwrap().push(now_millis() - expiry);
    });
    let mut late = late.into_inner().unwrap();
    late.sort();
    check(
        late[0] >= 0 && late[39] < 1000,
        format!("ttl: 40 objects were gone {} to {} ms after their expiry", late[0], late[39]),
    )
}
