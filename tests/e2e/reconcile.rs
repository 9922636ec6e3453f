//! Reconcile, resume, event, index, startup and cleanup handlers, and those of the plugin as a whole.

use crate::*;

const YEAR: u64 = 365 * 24 * 3_600_000;

#[test]
fn a_reconcile_runs_at_start_and_on_any_change() {
    let scene = Scene::default();
    scene.create(THING, "a", sized(1));
    let host = scene.wopf().probe(&["reconcile"]).start();
    host.await_runs("reconcile", 1);
    scene.patch(THING, "a/status", json!({"status": {"by": "another"}}));
    let runs = host.settled_runs("reconcile");
    assert_eq!((runs.len(), &runs[1].object["status"]["by"], host.writes()), (2, &json!("another"), 0));
}

#[test]
fn ten_thousand_requests_for_a_run_in_a_year_leave_one_timer() {
    let scene = Scene::default();
    let config = json!({"enable": ["reconcile"], "scripts": {"reconcile": [{"after": YEAR}]}});
    let host = scene.wopf().probe_with(config).arguments(&["--log-level=info"]).start();
    scene.create(THING, "a", json!({}));
    for size in 0..10_000 {
        scene.patch(THING, "a", sized(size));
    }
    host.settle();
    assert!(host.metric("wopf_handler_runs_total outcome=again") > 100);
    assert_eq!(["wopf_timers", "wopf_objects", "wopf_body_bytes"].map(|name| host.metric(name)), [1, 1, 0]);
    scene.delete(THING, "a");
    host.await_metric("wopf_timers", 0);
}

#[test]
fn a_run_that_was_asked_for_is_never_early_and_spends_no_attempt() {
    let scene = Scene::default();
    let host = scene.wopf().probe(&["limited"]).start();
    let at = now_millis() + 3000;
    scene.create(THING, "at", scripted("limited", json!([{"at": at}])));
    scene.create(THING, "never", scripted("limited", json!([{"after": u64::MAX}])));
    host.await_metric("wopf_handler_runs_total outcome=done", 1);
    let runs = host.settled_runs("limited");
    assert!(runs.len() <= 3 && runs.iter().rfind(|run| run.name == "at").unwrap().at >= at);

    scene.create(THING, "soon", scripted("limited", json!([{"after": 0}])));
    let runs = host.await_runs("limited", runs.len() + 6).split_off(runs.len());
    assert!(runs.windows(2).all(|pair| pair[1].at - pair[0].at >= 50 && pair[1].attempt == 1));
}

#[test]
fn handlers_of_one_object_run_one_at_a_time_in_their_order() {
    let (scene, web) = (Scene::default(), Server::web());
    let host = scene.wopf().probe(&["second_reconcile", "create", "reconcile"]).allow("probe", &web).start();
    let gate = web.always("", Fault::Hold);
    scene.create(THING, "a", scripted("second_reconcile", json!([{"get": web.url("/")}])));
    gate.await_hits(1);
    scene.create(THING, "b", json!({}));
    host.await_runs("reconcile", 1);
    let of_a = || host.all_runs().into_iter().filter(|run| run.name == "a").map(|run| run.handler).collect::<Vec<_>>();
    assert_eq!(of_a(), ["second_reconcile"]);
    drop(gate);
    host.settle();
    assert_eq!(of_a(), ["second_reconcile", "create", "reconcile"]);
}

#[test]
fn a_mapping_wakes_its_new_targets_and_its_former_ones() {
    let scene = Scene::default();
    ["a", "b", "c"].iter().for_each(|name| drop(scene.create(THING, name, json!({}))));
    let host = scene.wopf().probe(&["mapped"]).start();
    let mut counted = host.settled_runs("mapped").len();
    let mut woken = |least: usize| {
        host.await_runs("mapped", counted + least);
        let runs = host.settled_runs("mapped").split_off(counted);
        counted += runs.len();
        let mut names = names(&runs);
        names.dedup();
        names.join(" ")
    };
    scene.create(CONFIG_MAP, "other", json!({"data": {"c": ""}}));
    scene.create(CONFIG_MAP, "m", merged([labelled(json!({"maps": ""})), json!({"data": {"a": ""}})]));
    assert_eq!(woken(1), "a");
    scene.patch(CONFIG_MAP, "m", json!({"data": {"a": null, "b": ""}}));
    assert_eq!(woken(2), "a b");
    scene.delete(CONFIG_MAP, "m");
    assert_eq!(woken(1), "b");
}

#[test]
fn resume_runs_once_for_each_object_that_was_there_at_start() {
    let scene = Scene::default();
    scene.create(THING, "old", json!({}));
    let host = scene.wopf().probe(&["resume"]).start();
    scene.create(THING, "new", json!({}));
    scene.patch(THING, "old", sized(1));
    assert_eq!((names(&host.settled_runs("resume")), host.writes()), (vec!["old"], 0));
}

#[test]
fn an_event_handler_hears_why_and_is_not_retried() {
    let scene = Scene::default();
    scene.create(THING, "old", json!({}));
    let host = scene.wopf().probe(&["event"]).start();
    host.settle();
    scene.create(THING, "a", scripted("event", json!([{"fail": "no"}])));
    host.settle();
    assert_eq!(host.metric("wopf_timers"), 0);
    scene.patch(THING, "a", sized(1));
    host.settle();
    scene.delete(THING, "a");
    host.await_metric("wopf_objects", 1);
    let runs = host.runs("event");
    assert_eq!(runs.iter().map(|run| &run.reason).collect::<Vec<_>>(), ["existing", "new", "changed", "deleted"]);
    assert_eq!((&runs[3].object["spec"]["size"], host.writes()), (&json!(1), 0));
}

#[test]
fn an_index_is_complete_before_handlers_start_and_follows_its_objects() {
    let scene = Scene::default();
    in_parallel(40, |n| drop(scene.create(CONFIG_MAP, &format!("m{n}"), json!({"data": {"all": n.to_string()}}))));
    scene.create(CONFIG_MAP, "one", json!({"data": {"key": "1"}}));
    scene.create(THING, "a", scripted("reconcile", json!([{"lookUp": "key"}, {"lookUp": null}])));
    let host = scene.wopf().probe(&["reconcile", "by_key"]).start();
    let said = host.await_said(2);
    assert_eq!((&said[0], said[1].as_array().unwrap().len()), (&json!(["key=1"]), 41));

    scene.delete(CONFIG_MAP, "m0");
    scene.patch(CONFIG_MAP, "one", json!({"data": {"key": "2"}}));
    host.settle();
    scene.patch(THING, "a", sized(1));
    let said = host.await_said(4);
    assert_eq!((&said[2], said[3].as_array().unwrap().len()), (&json!(["key=2"]), 40));
}

#[test]
fn nothing_runs_before_startup_has_succeeded_and_cleanup_runs_last() {
    let scene = Scene::default();
    scene.create(THING, "a", json!({}));
    let scripts = json!({"startup": [{"failUntilAttempt": 3}]});
    let host =
        scene.wopf().probe_with(json!({"enable": ["cleanup", "reconcile", "startup"], "scripts": scripts})).start();
    assert_eq!(host.sequence(), ["startup", "startup", "startup", "reconcile"]);
    host.terminate();
    assert_eq!(host.all_runs().pop().unwrap().handler, "cleanup");
}

#[test]
fn a_handler_of_the_whole_plugin_is_woken_by_changes_after_its_debounce() {
    let scene = Scene::default();
    let host = scene.wopf().probe(&["whole"]).start();
    host.await_runs("whole", 1);
    let began = now_millis();
    in_parallel(20, |n| drop(scene.create(CONFIG_MAP, &format!("m{n}"), json!({}))));
    host.settle();
    host.await_metric("wopf_timers", 0);
    let runs = host.settled_runs("whole");
    assert!(runs[1].at - began >= 500 && runs.windows(2).all(|pair| pair[1].at - pair[0].at >= 500));
    assert_eq!(host.metric("wopf_objects"), 0);
}

#[test]
fn an_object_is_woken_by_what_it_refers_to_in_its_own_namespace() {
    let scene = Scene::default();
    let other = scene.sibling("other");
    other.open(json!({})).create(THING, "elsewhere", json!({"spec": {"map": "m"}}));
    ["m", "n"]
        .iter()
        .for_each(|name| drop(scene.create(THING, &format!("uses-{name}"), json!({"spec": {"map": name}}))));
    let host = scene.wopf().probe(&["referring", "referring--0"]).arguments(&["-n", &other.namespace]).start();
    host.settle();
    scene.create(CONFIG_MAP, "m", json!({}));
    assert_eq!(names(&host.settled_runs("referring")[3..]), ["uses-m"]);
    let explained = printed(wopf().args(["explain", "cm/m", "-n", &scene.namespace, "--address", &host.address]));
    assert_contains(&explained, "is not for this kind, but a mapping may wake it");
}
