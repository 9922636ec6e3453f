use rustix::process::Signal;

use crate::*;

const FOR_EVER: u64 = u64::MAX;

#[test]
fn finished_daemons_leave_only_their_records() {
    const OBJECTS: u64 = 200;
    let scene = Scene::default();
    let script = json!([{"leak": 8}, {"sleep": 200}]);
    let host = scene.wopf().probe_with(json!({"enable": ["daemon"], "scripts": {"daemon": script}})).start();
    let done = "wopf_handler_runs_total outcome=done";
    let create = |n| drop(scene.create(THING, &format!("t{n}"), json!({"spec": {"text": "x".repeat(4096)}})));
    // The first run pages in the code.
    create(0);
    host.await_metric(done, 1);
    let before = host.metric("process_resident_memory_bytes");

    in_parallel(OBJECTS as usize - 1, |n| create(n + 1));
    host.await_metric(done, OBJECTS);
    host.settle();
    let held = ["wopf_instances", "wopf_instance_bytes", "wopf_body_bytes", "wopf_timers", "wopf_objects"];
    assert_eq!(held.map(|name| host.metric(name)), [0, 0, 0, 0, OBJECTS]);
    // Less than one of the 200 leaks.
    eventually("the memory to come back", || {
        (host.metric("process_resident_memory_bytes") < before + (8 << 20)).then_some(())
    });

    let runs = host.runs("daemon").len();
    in_parallel(OBJECTS as usize, |n| drop(scene.patch(THING, &format!("t{n}"), sized(2))));
    assert_eq!(host.settled_runs("daemon").len(), runs);
    assert_eq!(held.map(|name| host.metric(name)), [0, 0, 0, 0, OBJECTS]);
    scene.delete_all(THING);
    host.await_metric("wopf_objects", 0);
}

#[test]
fn a_daemon_sees_changes_to_its_object_and_its_children_but_not_its_own_writes() {
    let scene = Scene::default();
    let host = scene.wopf().probe(&["daemon"]).start();
    let script = json!([
        {"status": {"phase": "up"}}, {"waitForChange": 300},
        {"waitForChange": null}, "latest",
        {"apply": child("c", "1")}, {"waitForChange": null}, {"waitForChange": null},
    ]);
    scene.create(THING, "a", scripted("daemon", script));
    assert_eq!(host.await_said(1), [false]);
    scene.patch(THING, "a", sized(7));
    assert_eq!(host.await_said(4)[1..3], [json!(true), json!({"size": 7})]);
    scene.delete(CONFIG_MAP, "c");
    host.await_metric("wopf_handler_runs_total outcome=done", 1);
}

#[test]
fn a_wait_returns_at_once_for_a_change_that_came_before_it() {
    let (scene, web) = (Scene::default(), Server::web());
    let host = scene.wopf().probe(&["daemon"]).allow("probe", &web).start();
    let gate = web.always("", Fault::Hold);
    scene.create(THING, "a", scripted("daemon", json!([{"get": web.url("/")}, {"waitForChange": null}])));
    gate.await_hits(1);
    scene.patch(THING, "a", sized(1));
    host.settle();
    drop(gate);
    assert_eq!(host.await_said(2)[1], true);
}

#[test]
fn a_daemon_stops_when_its_object_unmatches_or_goes_and_starts_when_it_matches_anew() {
    let scene = Scene::default();
    let host = scene.wopf().probe(&["daemon"]).start();
    scene.create(THING, "a", scripted("daemon", json!([{"try": {"sleep": FOR_EVER}}])));
    host.await_runs("daemon", 1);
    assert_eq!(host.metric("wopf_instances"), 1);
    scene.patch(THING, "a", labelled(json!({"off": ""})));
    assert_eq!(host.await_said(1)[0]["reason"], "Stopping");
    host.await_metric("wopf_objects", 0);

    scene.patch(THING, "a", labelled(json!({"off": null})));
    host.await_runs("daemon", 2);
    scene.delete(THING, "a");
    assert_eq!(host.await_said(2)[1]["reason"], "Stopping");
    host.await_metric("wopf_objects", 0);
    assert_eq!([host.metric("wopf_instances"), host.writes()], [0, 0]);
}

#[test]
fn a_parked_daemon_has_no_instance_and_runs_from_the_top_when_due() {
    let scene = Scene::default();
    let host = scene.wopf().probe(&["daemon"]).start();
    scene.create(THING, "a", scripted("daemon", json!(["onChange"])));
    host.await_metric("wopf_handler_runs_total outcome=again", 1);
    assert_eq!([host.metric("wopf_instances"), host.metric("wopf_timers")], [0, 0]);
    scene.patch(THING, "a", scripted("daemon", json!([{"after": 300}])));
    let runs = host.await_runs("daemon", 3);
    assert!(runs[2].at - runs[1].at >= 300 && runs[2].attempt == 1);
}

#[test]
fn a_daemon_that_fails_restarts_with_backoff_and_holds_no_instance_meanwhile() {
    let scene = Scene::default();
    let host = scene.wopf().probe(&["daemon"]).start();
    scene.create(THING, "a", scripted("daemon", json!([{"fail": "no"}])));
    let runs = host.await_runs("daemon", 3);
    assert!(runs[1].at - runs[0].at >= 750 && runs[2].at - runs[1].at >= 1500);
    host.await_metric("wopf_instances", 0);
}

#[test]
fn only_a_once_daemon_stays_finished_across_a_restart() {
    let scene = Scene::default();
    let launch = scene.wopf().probe(&["daemon", "once"]);
    scene.create(THING, "a", scripted("daemon", json!([{"sleep": FOR_EVER}])));
    let host = launch.start();
    host.await_metric("wopf_handler_runs_total outcome=done", 1);
    host.settle();
    host.terminate();

    let host = launch.start();
    host.await_runs("daemon", 1);
    assert_eq!((host.sequence(), host.writes()), (vec!["daemon".to_owned()], 0));
    scene.patch(THING, "a", labelled(json!({"off": ""})));
    host.settle();
    scene.patch(THING, "a", labelled(json!({"off": null})));
    host.await_runs("once", 1);
}

#[test]
fn a_daemon_with_a_finalizer_holds_its_object_until_it_has_stopped() {
    let (scene, web) = (Scene::default(), Server::web());
    let host = scene.wopf().probe(&["holding"]).allow("probe", &web).arguments(&["--grace-period=5m"]).start();
    let gate = web.always("", Fault::Hold);
    scene.create(THING, "a", scripted("holding", json!([{"try": {"sleep": FOR_EVER}}, {"get": web.url("/")}])));
    assert_eq!(finalizers(&host.await_runs("holding", 1)[0].object), [FINALIZER]);
    scene.delete(THING, "a");
    gate.await_hits(1);
    host.settle();
    assert_eq!(finalizers(&scene.get(THING, "a")), [FINALIZER]);
    drop(gate);
    scene.await_gone(THING, "a");
}

#[test]
fn daemons_past_the_cap_wait_visibly_and_leave_room_for_short_handlers() {
    let scene = Scene::default();
    let config = json!({"enable": ["daemon", "reconcile"], "scripts": {"daemon": [{"sleep": FOR_EVER}]}});
    let host = scene.wopf().probe_with(config).arguments(&["--plugin-daemons=2"]).start();
    in_parallel(5, |n| drop(scene.create(THING, &format!("t{n}"), json!({}))));
    host.await_runs("reconcile", 5);
    host.await_metric("wopf_queued_daemons", 3);
    scene.delete(THING, &host.await_runs("daemon", 2)[0].name);
    host.await_runs("daemon", 3);
    assert_eq!(host.metric("wopf_queued_daemons"), 2);
}

#[test]
fn sigterm_and_ctrl_c_stop_daemons_and_then_run_cleanup() {
    let scene = Scene::default();
    scene.create(THING, "a", scripted("daemon", json!([{"try": {"sleep": FOR_EVER}}, "stampStatus"])));
    for signal in [Signal::TERM, Signal::INT] {
        let host = scene.wopf().probe(&["daemon", "cleanup"]).start();
        host.await_runs("daemon", 1);
        let before = scene.version(THING, "a");
        assert!(host.signal(signal).success());
        let log = host.log();
        assert!(log.find("Stopping").unwrap() < log.find("\"cleanup\"").unwrap());
        assert_ne!(scene.version(THING, "a"), before);
    }
}
