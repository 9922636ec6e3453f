//! More work than the host can do at once, and a host that can do none.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpStream,
    process::Stdio,
    time::Duration,
};

use crate::*;

#[test]
fn edits_that_outrun_the_handlers_wait_within_the_budget_and_the_last_of_each_is_handled() {
    const OBJECTS: usize = 80;
    let (scene, web) = (Scene::default(), Server::web());
    let gate = web.always("", Fault::Hold);
    let config = json!({"enable": ["narrow"], "scripts": {"narrow": [{"get": web.url("/")}]}});
    let host = scene.wopf().probe_with(config).allow("probe", &web).arguments(&["--body-budget=128Ki"]).start();
    in_parallel(OBJECTS, |n| {
        scene.create(THING, &format!("t{n}"), json!({"padding": random_text(8192)}));
        (1..=4).for_each(|size| drop(scene.patch(THING, &format!("t{n}"), sized(size))));
    });
    host.await_metric("wopf_queued_objects", OBJECTS as u64 - 2);
    // Each of the two that run has the body that it started on, and the latest.
    assert!(host.metric("wopf_body_bytes") < (128 + 4 * 9) << 10);
    assert_eq!(host.get("/healthz").0, 200);
    drop(gate);
    let mut runs = host.settled_runs("narrow");
    assert!(runs.len() <= OBJECTS + 2 * 4, "{} runs", runs.len());
    runs.retain(|run| run.object["spec"]["size"] == 4);
    assert_eq!((runs.len(), host.metric("wopf_body_bytes")), (OBJECTS, 0));
}

#[test]
fn healthz_fails_while_the_host_is_wedged_on_a_log_that_nobody_reads() {
    let scene = Scene::default();
    let config = json!({"enable": ["capped"], "scripts": {"capped": [{"fail": "x".repeat(2000)}]}});
    let (mut command, _files) = scene.wopf().probe_with(config).command();
    // It dies with the pipe to its guard.
    let mut host = command.stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(host.stderr.take().unwrap()).lines().map_while(Result::ok);
    let address = log.find_map(|line| line.parse::<Value>().ok()?["address"].as_str().map(str::to_owned)).unwrap();
    let is_healthy = || {
        let request = ureq::get(format!("http://{address}/healthz")).config().proxy(None);
        request.timeout_global(Some(Duration::from_secs(15))).build().call().is_ok()
    };
    eventually("it to be healthy", || is_healthy().then_some(()));
    (0..8).for_each(|n| drop(scene.create(THING, &format!("t{n}"), json!({}))));
    eventually("it to be wedged", || (!is_healthy()).then_some(()));
    let reader = std::thread::spawn(move || log.count());
    eventually("it to be healthy again", || is_healthy().then_some(()));
    host.wait().unwrap();
    assert!(reader.join().unwrap() > 30);
}

#[test]
fn a_probe_does_not_wait_for_silent_connections_to_time_out() {
    const LIMIT: usize = 256;
    let host = Scene::default().wopf().probe(&["reconcile"]).start();
    let silent: Vec<_> = (0..LIMIT).map(|_| TcpStream::connect(&host.address).unwrap()).collect();
    assert_eq!(host.get("/healthz").0, 200);
    // They would have timed out together.
    let still_open = silent.iter().filter(|connection| gets_health(connection)).count();
    assert!((LIMIT / 2..LIMIT).contains(&still_open), "{still_open} are still open");
}

fn gets_health(mut connection: &TcpStream) -> bool {
    let is_sent = connection.write_all(b"GET /healthz HTTP/1.1\r\nhost: wopf\r\n\r\n").is_ok();
    let status = BufReader::new(connection).lines().next().and_then(Result::ok);
    is_sent && status.is_some_and(|status| status.starts_with("HTTP/1.1 200"))
}
