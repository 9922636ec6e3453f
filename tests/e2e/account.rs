//! What a plugin is charged for, and what happens when that does not fit.

use std::time::Instant;

use crate::*;

const MIB: u64 = 1024 * 1024;

fn things(scene: &Scene, count: usize, thing: Value) {
    in_parallel(count, |n| drop(scene.create(THING, &format!("t{n}"), thing.clone())));
}

#[test]
fn calls_that_do_not_fit_wait_and_top_says_for_what() {
    let (scene, web) = (Scene::default(), Server::web());
    let gate = web.always("", Fault::Hold);
    let config = json!({"enable": ["reconcile"], "scripts": {"reconcile": [{"leak": 20}, {"get": web.url("/")}]}});
    let launch = scene.wopf().probe_with(config).plugin_as("modest", "probe", json!({"enable": ["reconcile"]}));
    let host = launch.allow("probe", &web).arguments(&["--memory-limit=256Mi"]).start();
    things(&scene, 12, json!({}));
    host.await_metric("wopf_handler_runs_total plugin=modest outcome=done", 12);
    host.await_at_least("wopf_account_waiting plugin=probe resource=memory", 4);
    assert_eq!(host.metric("wopf_account_reserve plugin=modest resource=memory"), 24 * MIB);
    assert!(host.metric("wopf_account_available plugin=modest resource=memory") >= 23 * MIB);
    assert_eq!(host.metric("wopf_memory_limit_bytes"), 256 * MIB);
    let top = printed(wopf().args(["top", "--once", &host.address]));
    let mut rows = top.split_once("WAITS-FOR").unwrap().1.lines();
    assert!(rows.find(|row| row.starts_with("probe")).unwrap().ends_with(" memory"), "{top}");
    drop(gate);
    host.await_metric("wopf_handler_runs_total plugin=probe outcome=done", 12);
    assert_eq!(host.metric("wopf_handler_runs_total outcome=retry"), 0);
}

#[test]
fn large_objects_are_handled_a_few_at_a_time_and_none_fails() {
    let scene = Scene::default();
    things(&scene, 24, json!({"padding": "x".repeat(900_000)}));
    let config = json!({"enable": ["reconcile"]});
    let launch = (0..4).fold(scene.wopf(), |launch, n| launch.plugin_as(&format!("p{n}"), "probe", config.clone()));
    let host = launch.arguments(&["--host-memory=48Mi", "--body-budget=4Mi"]).start();
    host.await_metric("wopf_handler_runs_total outcome=done", 4 * 24);
    assert_eq!(host.metric("wopf_handler_runs_total outcome=retry"), 0);
    assert_eq!(host.lines_with("memory limit of"), Vec::<String>::new());
}

#[test]
fn a_list_that_would_pass_the_limit_of_a_reply_comes_in_smaller_pages() {
    let scene = Scene::default();
    let large = json!({"data": {"text": "x".repeat(1_000_000)}});
    in_parallel(20, |n| drop(scene.create(CONFIG_MAP, &format!("m{n}"), large.clone())));
    let host = scene.wopf().probe(&["requests"]).start();
    scene.create(THING, "a", scripted("requests", json!(["listAll"])));
    assert!(host.await_said(1)[0].as_u64() >= Some(20));
    assert_eq!(host.metric("wopf_handler_runs_total outcome=retry"), 0);
}

#[test]
fn an_instance_pays_for_the_pages_that_it_writes_and_not_for_its_whole_initial_memory() {
    let scene = Scene::default();
    let host = scene.wopf().plugin("snapshot").start();
    scene.create(THING, "clean", sized(0));
    host.await_log("written");
    assert!(host.metric("wopf_instance_bytes") < MIB);
    scene.create(THING, "dirty", sized(10));
    host.await_at_least("wopf_instance_bytes", 10 * MIB);
    assert!(host.metric("wopf_instance_bytes") < 12 * MIB);
}

#[test]
fn an_instance_that_writes_more_than_its_plugin_may_have_is_ended() {
    let scene = Scene::default();
    let _host = scene.wopf().plugin("snapshot").arguments(&["--plugin-memory=16Mi"]).start();
    scene.create(THING, "a", sized(30));
    scene.await_event("HandlerError", "16 MiB for all instances of the plugin");
}

#[test]
fn a_stalled_upload_ends_with_its_call() {
    let (scene, tarpit) = (Scene::default(), Tarpit::deaf());
    let config = json!({
        "enable": ["reconcile"],
        "set": {"reconcile": {"timeout": 3000, "retry": {"attempts": 1}}},
        "scripts": {"reconcile": [{"post": [tarpit.url(), 8_000_000]}]},
    });
    let host =
        scene.wopf().probe_with(config).arguments(&["--allow-host", &format!("probe={}", tarpit.address)]).start();
    things(&scene, 4, json!({}));
    host.await_metric("wopf_handler_runs_total outcome=failed", 4);
    eventually("the connections to be reset", || (tarpit.open() == 0).then_some(()));
    assert_eq!(tarpit.accepted(), 4);
    host.await_metric("wopf_instance_bytes", 0);
}

#[test]
fn a_stalled_upload_ends_at_its_own_time_limit_while_its_call_goes_on() {
    let (scene, tarpit) = (Scene::default(), Tarpit::deaf());
    let script = json!([{"try": {"post": [tarpit.url(), 8_000_000]}}, {"commit": "hang"}]);
    let host =
        scene.wopf().probe(&["reconcile"]).arguments(&["--allow-host", &format!("probe={}", tarpit.address)]).start();
    scene.create(THING, "a", scripted("reconcile", script));
    assert_contains(&host.await_said(1)[0]["error"], "time limit");
    eventually("the connection to be reset", || (tarpit.open() == 0).then_some(()));
    assert_eq!((tarpit.accepted(), host.metric("wopf_instances")), (1, 1));
}

#[test]
fn the_lines_about_failures_count_against_the_rate_of_the_log() {
    let scene = Scene::default();
    let set = json!({"capped": {"retry": {"backoff": 1, "maxBackoff": 1}}});
    let config = json!({"enable": ["capped"], "set": set, "scripts": {"capped": [{"fail": "no"}]}});
    let began = Instant::now();
    let host = scene.wopf().probe_with(config).start();
    things(&scene, 200, json!({}));
    host.await_count("wopf_handler_runs_total", 5000);
    let lines = host.lines_with("\"plugin\":\"probe\"").len() as f64;
    assert!(lines <= 2510.0 + 200.0 * began.elapsed().as_secs_f64(), "{lines} lines in {:?}", began.elapsed());
}

#[test]
fn a_plugin_that_hangs_on_many_bodies_leaves_another_its_part_of_the_budget() {
    let scene = Scene::for_plugin("workflow");
    let config = json!({"enable": ["narrow"], "scripts": {"narrow": [{"commit": "hang"}]}});
    let host = scene.wopf().probe_with(config).plugin("workflow").arguments(&["--body-budget=1Mi"]).start();
    things(&scene, 40, json!({"padding": random_text(50_000)}));
    host.await_metric("wopf_queued_objects plugin=probe", 38);
    scene.create(WORKFLOW, "a", json!({"spec": {"input": random_text(60_000)}}));
    scene.await_field(WORKFLOW, "a", "/status/phase", "Succeeded");
    assert!(host.metric("wopf_account_available plugin=probe resource=bodies") < 51_000);
    assert_eq!(host.metric("wopf_api_requests_total plugin=workflow verb=get"), 0);
}

/// ttl in eight namespaces, under `ulimit` with these arguments.
fn ttl_under(scene: &Scene, ulimit: &str) -> Host {
    let others: Vec<_> = (0..7).map(|n| scene.sibling(&n.to_string()).open(json!({})).namespace.clone()).collect();
    let launch = others.iter().fold(scene.wopf(), |launch, namespace| launch.arguments(&["--namespace", namespace]));
    launch.plugin("ttl").probe(&["reconcile"]).under_ulimit(ulimit).start()
}

#[test]
fn a_low_soft_limit_on_descriptors_is_raised() {
    let scene = Scene::default();
    let host = ttl_under(&scene, "-S -n 128");
    scene.create(CONFIG_MAP, "a", annotated(json!({"k8s-ttl-controller.twin.sh/ttl": "1s"})));
    scene.await_gone(CONFIG_MAP, "a");
    assert!(host.resources().sockets > 128);
    assert_eq!(host.metric("wopf_account_waiting resource=watches"), 0);
}

#[test]
fn watches_that_pass_the_hard_limit_on_descriptors_wait_and_a_neighbour_works() {
    let scene = Scene::default();
    let host = ttl_under(&scene, "-n 200");
    host.await_log("no room for another watch");
    assert!(host.metric("wopf_account_waiting plugin=ttl resource=watches") > 0);
    scene.create(THING, "a", json!({}));
    host.await_metric("wopf_handler_runs_total plugin=probe outcome=done", 1);
    assert_eq!((host.get("/healthz").0, host.lines_with("open files (os error").len()), (200, 0));
}
