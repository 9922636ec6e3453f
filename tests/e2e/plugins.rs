//! Several plugins in one host, and their metrics.

use crate::{memory::play, *};

#[test]
fn plugins_share_a_watch_and_keep_their_own_state() {
    let (scene, proxy) = (Scene::default(), Server::proxy());
    let config = json!({"enable": ["create"]});
    let first_list = proxy.always("things", Fault::Hold);
    let host = scene.wopf().probe_with(config.clone()).plugin_as("other", "probe", config).through(&proxy).spawn();
    first_list.await_hits(1);
    host.await_metric("wopf_account_used resource=watches", 2);
    drop(first_list);
    host.await_ready();
    scene.create(THING, "a", json!({}));
    assert_eq!(host.sequence(), ["create"; 2]);
    let annotations = scene.get(THING, "a")["metadata"]["annotations"].clone();
    assert!(annotations[STATE].is_string() && annotations["state.wopf.dev/other.thing"].is_string());
    // Two watches would each come back after the cut.
    let before = proxy.requests("things watch=true").len();
    proxy.cut_watches();
    scene.create(THING, "b", json!({}));
    assert_eq!((host.sequence().len(), proxy.requests("things watch=true").len()), (4, before + 1));
}

#[test]
fn plugins_that_hang_with_a_backlog_do_not_hold_up_another() {
    let scene = Scene::default();
    let hanging = json!({"enable": ["reconcile"], "scripts": {"reconcile": [{"commit": "hang"}]}});
    in_parallel(50, |n| drop(scene.create(THING, &format!("t{n}"), json!({}))));
    let launch =
        ["a", "b", "c"].iter().fold(scene.wopf(), |launch, name| launch.plugin_as(name, "probe", hanging.clone()));
    let host = launch.probe(&["second_reconcile"]).start();
    eventually("every shared worker to hang", || (host.metric("wopf_instances") >= 76).then_some(()));
    scene.create(THING, "late", json!({}));
    host.await_metric("wopf_handler_runs_total plugin=probe outcome=done", 51);
}

#[test]
fn a_plugins_metrics_are_served_escaped_and_capped() {
    let scene = Scene::default();
    let host = scene.wopf().probe(&["reconcile"]).start();
    let script = json!([{"repeat": [2, [{"count": ["seen", "a\"b\\\n"]}]]}, {"gauge": ["level", 7]}, {"try": {"gauge": ["a b", 1]}}]);
    assert_eq!(play(&scene, &host, "reconcile", "a", script)[0]["reason"], "BadCall");
    assert_contains(&host.get("/metrics").1, r#"wopf_plugin_seen_total{plugin="probe",label="a\"b\\\n"} 2"#);
    assert_eq!(host.metric("wopf_plugin_level plugin=probe"), 7);

    let flood = json!([{"try": {"repeat": [100_000, [{"count": ["unique", ""]}]]}}]);
    assert_eq!(play(&scene, &host, "reconcile", "a", flood)[0]["reason"], "Quota");
    assert_eq!(host.get("/metrics").1.lines().filter(|line| line.starts_with("wopf_plugin_")).count(), 256);
}
