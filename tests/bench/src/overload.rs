//! More daemons, and more edits, than the default limits let run at once.

use std::{
    collections::BTreeSet,
    thread,
    time::{Duration, Instant},
};

use wopf_test_kit::*;

use crate::{MIB, check};

pub fn run() -> bool {
    daemons() & edits() & spinners()
}

/// The highest value of each metric until `is_over`.
fn highest<const N: usize>(host: &Host, metrics: [&str; N], is_over: impl Fn() -> bool) -> [u64; N] {
    let mut highest = [0; N];
    eventually_within(Duration::from_secs(900), "the work to drain", || {
        assert_eq!(host.get("/healthz").0, 200);
        highest = std::array::from_fn(|position| highest[position].max(host.metric(metrics[position])));
        is_over().then_some(())
    });
    highest
}

fn peak(host: &Host) -> f64 {
    host.memory()["process"]["peakResident"].as_f64().unwrap() / MIB
}

fn daemons() -> bool {
    const COUNT: u64 = 10_000;
    let scene = Scene::for_plugin("workflow");
    let workflow = || json!({"spec": {"input": random_text(4096), "steps": [{"name": "wait", "sleep": "15s"}]}});
    in_parallel(COUNT as usize, |n| drop(scene.create(WORKFLOW, &format!("w{n}"), workflow())));
    let host = scene.wopf().plugin("workflow").spawn();
    host.await_log("\"ready\"");
    let metrics = ["wopf_instances", "wopf_queued_daemons", "wopf_body_bytes"];
    let [live, waiting, bodies] =
        highest(&host, metrics, || host.metric("wopf_handler_runs_total outcome=done") == COUNT);
    let succeeded = scene.list(WORKFLOW).iter().filter(|workflow| workflow["status"]["phase"] == "Succeeded").count();
    let (bodies, peak) = (bodies as f64 / MIB, peak(&host));
    check(
        live <= 2048 && bodies < 33.0 && succeeded as u64 == COUNT,
        format!(
            "{succeeded} daemons succeeded; at most {live} live, {waiting} waiting, {bodies:.1} MiB of bodies, {peak:.0} MiB resident"
        ),
    )
}

fn edits() -> bool {
    const OBJECTS: usize = 4000;
    let (scene, web) = (Scene::default(), Server::web());
    let _slow = web.always("", Fault::Delay(Duration::from_millis(25)));
    let config = json!({"enable": ["narrow"], "scripts": {"narrow": [{"get": web.url("/")}]}});
    let host = scene.wopf().probe_with(config).allow("probe", &web).start();
    let [waiting, bodies] = thread::scope(|scope| {
        let load = scope.spawn(|| {
            in_parallel(OBJECTS, |n| {
                drop(scene.create(THING, &format!("t{n}"), json!({"padding": random_text(16_384)})))
            });
            in_parallel(OBJECTS, |n| drop(scene.patch(THING, &format!("t{n}"), json!({"spec": {"size": 1}}))));
        });
        let is_over = || load.is_finished() && host.metric("wopf_queued_objects") == 0;
        highest(&host, ["wopf_queued_objects", "wopf_body_bytes"], is_over)
    });
    let runs = host.settled_runs("narrow");
    let last: BTreeSet<_> = runs.iter().filter(|run| run.object["spec"]["size"] == 1).map(|run| &run.name).collect();
    let (bodies, peak) = (bodies as f64 / MIB, peak(&host));
    check(
        last.len() == OBJECTS && bodies < 33.0,
        format!(
            "{} events took {} runs, and {} objects had their last handled; at most {waiting} waiting, {bodies:.1} MiB of bodies, {peak:.0} MiB resident",
            2 * OBJECTS,
            runs.len(),
            last.len()
        ),
    )
}

fn spinners() -> bool {
    const COUNT: usize = 300;
    let scene = Scene::for_plugin("workflow");
    let config = json!({"enable": ["daemon"], "scripts": {"daemon": [{"commit": "spin"}]}});
    let host = scene.wopf().probe_with(config).plugin("workflow").start();
    in_parallel(COUNT, |n| drop(scene.create(THING, &format!("t{n}"), json!({}))));
    host.await_metric("wopf_instances plugin=probe", COUNT as u64);
    let began = Instant::now();
    scene.create(WORKFLOW, "a", json!({"spec": {}}));
    scene.await_field(WORKFLOW, "a", "/status/phase", "Succeeded");
    let took = began.elapsed();
    check(took.as_secs() < 1, format!("beside {COUNT} spinning daemons of another plugin, a Workflow took {took:.0?}"))
}
