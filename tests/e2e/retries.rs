use crate::*;

fn failing(handler: &str) -> (Scene, Host) {
    let scene = Scene::default();
    let host = scene.wopf().probe(&[handler]).start();
    scene.create(THING, "a", scripted(handler, json!([{"fail": "the disk is full"}])));
    (scene, host)
}

fn attempts(runs: &[Run]) -> Vec<u64> {
    runs.iter().map(|run| run.attempt).collect()
}

#[test]
fn a_handler_out_of_attempts_shows_and_stays_failed_until_the_object_changes() {
    let (scene, host) = failing("limited");
    assert_eq!(scene.await_event("HandlerFailed", "the disk is full")["type"], "Warning");
    assert_eq!(attempts(&host.settled_runs("limited")), [1, 2, 3]);
    assert_eq!([host.metric("wopf_handler_runs_total outcome=failed"), host.metric("wopf_timers")], [1, 0]);
    scene.patch(THING, "a", sized(1));
    assert_eq!(attempts(&host.await_runs("limited", 6)), [1, 2, 3, 1, 2, 3]);
}

#[test]
fn a_failed_create_stays_failed_across_a_restart_until_the_config_changes() {
    let scene = Scene::default();
    scene.create(THING, "a", scripted("create", json!([{"failForGood": "never"}])));
    let launch = scene.wopf().probe(&["create"]);
    assert_eq!(launch.start().sequence(), ["create"]);
    assert_eq!(launch.start().sequence(), [""; 0]);
    let host = scene.wopf().probe_with(json!({"enable": ["create"], "scripts": {}})).start();
    assert_eq!(host.sequence(), ["create"]);
    scene.patch(THING, "a", scripted("create", json!([])));
    assert_eq!(host.sequence(), ["create", "create"]);
}

#[test]
fn the_backoff_doubles_up_to_its_cap_and_repeats_are_one_event() {
    let (scene, host) = failing("capped");
    host.await_runs("capped", 8);
    let delay = |line: &String| text(&line.parse::<Value>().unwrap()["retry_in"]).replace("ms", "").parse().unwrap();
    let delays: Vec<u64> = host.lines_with("retry_in").iter().map(delay).collect();
    for (delay, full) in delays.iter().zip([40, 80, 100, 100, 100, 100, 100]) {
        assert!((full * 3 / 4..=full).contains(delay), "{delays:?}");
    }
    eventually("the count to rise", || (scene.await_event("HandlerError", "")["count"].as_u64()? >= 8).then_some(()));
    assert_eq!(scene.events("HandlerError").len(), 1);
}

#[test]
fn a_deadline_ends_the_retries() {
    let began = now_millis();
    let (_scene, host) = failing("hurried");
    host.await_metric("wopf_handler_runs_total outcome=failed", 1);
    assert!(now_millis() - began >= 300);
    assert_eq!(host.metric("wopf_timers"), 0);
}

#[test]
fn a_change_ends_a_backoff() {
    let scene = Scene::default();
    let host = scene.wopf().probe(&["reconcile"]).start();
    scene.create(THING, "a", scripted("reconcile", json!([{"retryAfter": 3_600_000}])));
    assert_contains(&host.await_log("retry_in"), "\"1h\"");
    assert_eq!([host.metric("wopf_workers"), host.metric("wopf_body_bytes")], [0, 0]);
    scene.patch(THING, "a", sized(1));
    assert_eq!(attempts(&host.await_runs("reconcile", 2)), [1, 1]);
}

#[test]
fn a_timeout_ends_a_run() {
    let scene = Scene::default();
    let _host = scene.wopf().probe(&["timed"]).start();
    scene.create(THING, "a", scripted("timed", json!([{"commit": "hang"}])));
    scene.await_event("HandlerError", "the wall time limit of 300ms");
}

#[test]
fn concurrency_bounds_one_handler_and_not_the_others() {
    let (scene, web) = (Scene::default(), Server::web());
    let config = json!({"enable": ["reconcile", "narrow"], "scripts": {"narrow": [{"get": web.url("/")}]}});
    let host = scene.wopf().probe_with(config).allow("probe", &web).start();
    let gate = web.always("", Fault::Hold);
    in_parallel(8, |n| drop(scene.create(THING, &format!("t{n}"), json!({}))));
    host.await_runs("reconcile", 8);
    gate.await_hits(2);
    host.await_metric("wopf_workers", 2);
    assert_eq!(host.runs("narrow").len(), 2);
    drop(gate);
    host.await_runs("narrow", 8);
}

#[test]
fn a_handlers_own_write_does_not_clear_its_failure() {
    let scene = Scene::default();
    scene.create(THING, "a", sized(1));
    let scripts = json!({"inclusive": ["stampStatus", {"failForGood": "no"}]});
    let host = scene
        .wopf()
        .probe_with(json!({"enable": ["inclusive"], "set": {"inclusive": {"include": ["status"]}}, "scripts": scripts}))
        .start();
    for edits in 0..3 {
        assert_eq!(host.sequence().len(), edits);
        scene.patch(THING, "a", sized(2 + edits as u64));
    }
}
