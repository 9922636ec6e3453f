//! 1,000 Databases of the postgres plugin, and what they leave in the host and on the server. They take 8 GB of disk.

use std::{thread, time::Duration};

use wopf_test_kit::*;

use crate::{MIB, check};

const DATABASES: usize = 1000;
const BATCH: usize = 250;
const PATIENCE: Duration = Duration::from_secs(900);
/// The host needs this long to close its idle connections and give its pages back.
const REST: Duration = Duration::from_secs(15);
/// Each Database has a record, and two cached objects.
const MOST_BYTES_EACH: f64 = 4096.0;

struct Sample {
    heap: f64,
    is_clean: bool,
}

pub fn run() -> bool {
    let (scene, server) = (Scene::for_plugin("postgres"), Postgres::start());
    scene.create(SECRET, "main", server.secret());
    let launch = scene.wopf().plugin_as("postgres", "postgres", json!({"checkInterval": "1h"}));
    let host = launch.arguments(&[&server.allowance()]).start();
    let await_all = |pointer: &str, value: &str| {
        eventually_within(PATIENCE, pointer, || {
            thread::sleep(Duration::from_secs(1));
            scene.list(DATABASE).iter().all(|database| database.pointer(pointer) == Some(&json!(value))).then_some(())
        });
    };
    println!("| After | Runs | Heap, MiB | Resident, MiB | Sockets held | Sessions |\n|---|---|---|---|---|---|");
    let sample = |after: String| {
        // Another run can follow the one that has written the status.
        let mut runs_before = None;
        eventually_within(PATIENCE, "the host to rest", || {
            let runs = host.metric("wopf_handler_runs_total");
            thread::sleep(REST);
            (runs_before.replace(runs) == Some(runs)).then_some(())
        });
        let [runs, heap, resident, sockets] = [
            "wopf_handler_runs_total",
            "wopf_heap_bytes",
            "process_resident_memory_bytes",
            "wopf_account_used resource=sockets",
        ]
        .map(|query| host.metric(query) as f64);
        let sessions = server.sessions();
        println!("| {after} | {runs} | {:.2} | {:.1} | {sockets} | {sessions} |", heap / MIB, resident / MIB);
        Sample { heap, is_clean: sockets == 0.0 && sessions == 0 }
    };

    let mut samples = Vec::new();
    for first in (0..DATABASES).step_by(BATCH) {
        in_parallel(BATCH, |n| {
            let name = format!("d{}", first + n);
            scene.create(DATABASE, &name, json!({"spec": {"server": "main", "name": name, "secretName": name}}));
        });
        await_all("/status/conditions/0/status", "True");
        samples.push(sample(format!("{} Databases", first + BATCH)));
    }
    let each = (samples[samples.len() - 1].heap - samples[0].heap) / (DATABASES - BATCH) as f64;
    for request in ["1", "2", "3"] {
        let patch = json!({"metadata": {"annotations": {"examples.wopf.dev/rotate": request}}});
        in_parallel(DATABASES, |n| drop(scene.patch(DATABASE, &format!("d{n}"), patch.clone())));
        await_all("/status/rotation", request);
        samples.push(sample(format!("Rotation {request} of all")));
    }
    let growth = (samples[samples.len() - 1].heap - samples[samples.len() - 3].heap) / MIB;
    check(each <= MOST_BYTES_EACH, format!("{each:.0} bytes of heap for each Database"))
        & check(growth <= 0.25, format!("the heap grew by {growth:.2} MiB over the last 2,000 rotations"))
        & check(samples.iter().all(|sample| sample.is_clean), "no socket or session is left at rest".to_owned())
}
