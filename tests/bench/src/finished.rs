//! What finished Workflows cost.

use std::{
    thread,
    time::{Duration, Instant},
};

use wopf_test_kit::*;

use crate::MIB;

const QUIET: Duration = Duration::from_secs(15);

pub fn run() -> bool {
    let count = 5000;
    let scene = Scene::for_plugin("workflow");
    let launch = scene.wopf().plugin("workflow");
    let measure = |host: &Host| {
        thread::sleep(QUIET);
        ["wopf_heap_bytes", "process_resident_memory_bytes"].map(|name| host.metric(name) as f64)
    };
    let [idle_heap, idle_resident] = measure(&launch.start());

    eprintln!("creating {count} Workflows");
    in_parallel(count, |n| {
        drop(scene.create(WORKFLOW, &format!("w{n}"), json!({"spec": {"input": random_text(4096)}})))
    });
    let (began, host) = (Instant::now(), launch.start());
    let finished = || host.metric("wopf_handler_runs_total outcome=done");
    let mut done = 0;
    while done < count as u64 {
        done = eventually("more Workflows to finish", || Some(finished()).filter(|now| *now > done));
        thread::sleep(Duration::from_millis(250));
    }
    let (took, [heap, resident]) = (began.elapsed(), measure(&host));
    let succeeded = scene.list(WORKFLOW).iter().filter(|workflow| workflow["status"]["phase"] == "Succeeded").count();
    assert_eq!(succeeded, count);

    let each = (heap - idle_heap) / count as f64;
    println!("{count} Workflows of 4 KiB finished in {took:.1?}, with {} writes", host.writes());
    println!(
        "heap       {:5.1} MiB, idle {:4.1} MiB: {each:.0} B each (target: under 1000)",
        heap / MIB,
        idle_heap / MIB
    );
    println!("resident   {:5.1} MiB, idle {:4.1} MiB (target: under 36)", resident / MIB, idle_resident / MIB);
    each < 1000.0 && resident < 36.0 * MIB
}
