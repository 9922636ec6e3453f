//! Reads from the host's cache, and the runs that they subscribe a handler to.

use crate::*;

fn holding(value: &str) -> Value {
    json!({"data": {"key": value}})
}

#[test]
fn a_read_costs_no_request_and_follows_the_object_through_its_life_and_a_restart() {
    let (scene, proxy) = (Scene::default(), Server::proxy());
    let launch = usual(&scene, json!({})).through(&proxy);
    let host = launch.start();
    scene.create(THING, "a", scripted("usual", json!([{"get": "settings"}])));
    host.await_said(1);
    scene.create(CONFIG_MAP, "settings", holding("1"));
    host.await_said(2);
    scene.create(CONFIG_MAP, "unrelated", holding("1"));
    scene.patch(CONFIG_MAP, "settings", holding("2"));
    host.await_said(3);
    scene.delete(CONFIG_MAP, "settings");
    host.await_said(4);
    scene.create(CONFIG_MAP, "settings", holding("3"));
    host.settle();
    assert_eq!(json!(host.await_said(5)), json!([null, "1", "2", null, "3"]));

    host.terminate();
    assert_eq!(launch.start().await_said(1), ["3"]);
    assert_eq!(gets(&proxy), [""; 0]);
}

#[test]
fn a_successful_run_replaces_what_it_follows_and_a_failed_one_adds_to_it() {
    let scene = Scene::default();
    for (name, value) in [("pointer", "x"), ("x", "1"), ("y", "2"), ("z", "3")] {
        scene.create(CONFIG_MAP, name, holding(value));
    }
    let host = usual(&scene, json!({})).start();
    scene.create(THING, "a", scripted("usual", json!([{"follow": "pointer"}])));
    host.await_said(1);
    scene.patch(CONFIG_MAP, "pointer", holding("y"));
    host.settle();
    scene.patch(CONFIG_MAP, "x", holding("unheeded"));
    host.settle();
    assert_eq!(host.await_said(2), ["1", "2"]);

    scene.patch(THING, "a", scripted("usual", json!([{"get": "z"}, {"fail": "Told"}])));
    host.settle();
    for (name, said) in [("y", 4), ("z", 5)] {
        scene.patch(CONFIG_MAP, name, holding("again"));
        host.settle();
        assert_eq!(host.await_said(said).len(), said);
    }
}

#[test]
fn a_handler_reads_its_own_writes_however_late_the_watch_is() {
    let (scene, proxy) = (Scene::default(), Server::proxy());
    scene.create(CONFIG_MAP, "edited", holding("old"));
    scene.create(CONFIG_MAP, "deleted", holding("old"));
    let script = json!([
        {"patch": ["edited", "new"]}, {"delete": "deleted"}, {"ensure": [child("made", "new"), child("brief", "new")]},
        {"delete": "brief"}, {"getAll": ["edited", "deleted", "made", "brief"]}, "owned",
        {"ensure": [child("brief", "new")]}, {"get": "brief"}, {"fail": "Enough"},
    ]);
    scene.create(THING, "a", scripted("usual", script));
    proxy.pause_watches(true);
    let said = usual(&scene, json!({})).through(&proxy).start().await_said(5);
    assert_eq!([&said[1], &said[2], &said[4]], [&json!(["new", null, "new", null]), &json!(["made"]), &json!("new")]);
}

#[test]
fn nothing_is_pruned_because_the_cache_lacks_an_object_that_exists() {
    let (scene, proxy) = (Scene::default(), Server::proxy());
    scene.create(CONFIG_MAP, "switch", holding("on"));
    scene.create(THING, "a", scripted("usual", json!([{"applyIfPresent": [child("c", "1"), "switch"]}, "prune"])));
    let host = usual(&scene, json!({})).through(&proxy).start();
    let made = scene.await_present(CONFIG_MAP, "c");
    host.settle();

    // The switch comes back while the host asks whether it is really gone, and the watch does not tell.
    let held = proxy.always("GET /configmaps/switch", Fault::Hold);
    scene.delete(CONFIG_MAP, "switch");
    held.await_hits(1);
    proxy.pause_watches(true);
    scene.create(CONFIG_MAP, "switch", holding("on"));
    drop(held);
    host.await_log("was read as absent and does exist");
    proxy.pause_watches(false);
    scene.await_field(THING, "a", "/status/conditions/0/status", "True");
    assert_eq!(scene.get(CONFIG_MAP, "c")["metadata"]["uid"], made["metadata"]["uid"]);

    scene.delete(CONFIG_MAP, "switch");
    scene.await_gone(CONFIG_MAP, "c");
}

#[test]
fn a_run_that_creates_what_it_found_absent_can_prune() {
    let scene = Scene::default();
    let host = usual(&scene, json!({})).start();
    scene.create(THING, "a", scripted("usual", json!([{"ensure": [child("old", "1")]}])));
    scene.await_present(CONFIG_MAP, "old");
    host.settle();

    let script = json!([{"get": "new"}, {"ensure": [child("new", "1")]}, "prune"]);
    scene.patch(THING, "a", scripted("usual", script));
    scene.await_gone(CONFIG_MAP, "old");
    host.settle();
    assert!(!host.log().contains("was read as absent"), "{}", host.log());
}

#[test]
fn a_change_that_only_a_relist_shows_wakes_the_reader() {
    let (scene, proxy) = (Scene::default(), Server::proxy());
    scene.create(CONFIG_MAP, "x", holding("1"));
    scene.create(CONFIG_MAP, "y", holding("1"));
    scene.create(THING, "a", scripted("usual", json!([{"getAll": ["x", "y"]}])));
    let host = usual(&scene, json!({})).through(&proxy).start();
    host.settle();
    proxy.pause_watches(true);
    scene.delete(CONFIG_MAP, "x");
    scene.patch(CONFIG_MAP, "y", holding("2"));
    let _expired = proxy.next(1, "GET configmaps watch=true", Fault::expire());
    proxy.cut_watches();
    eventually("the reader to see both", || (host.await_said(1).last()? == &json!([null, "2"])).then_some(()));
}

#[test]
fn what_does_not_fit_the_budget_is_read_live_and_all_at_once() {
    let (scene, proxy) = (Scene::default(), Server::proxy());
    for name in ["x", "y", "z"] {
        scene.create(CONFIG_MAP, name, json!({"data": {"key": name, "padding": random_text(100_000)}}));
    }
    let host = usual(&scene, json!({})).arguments(&["--body-budget", "256Ki"]).through(&proxy).start();
    let held = proxy.always("GET /configmaps/", Fault::Hold);
    scene.create(THING, "a", scripted("usual", json!([{"getAll": ["x", "y", "z"]}])));
    held.await_hits(3);
    drop(held);
    assert_eq!(host.await_said(1)[0], json!(["x", "y", "z"]));
    host.settle();
    assert!(host.metric("wopf_body_bytes") < 10_000);
}

#[test]
fn a_read_is_refused_outside_the_watched_namespaces_and_without_its_declaration() {
    let scene = Scene::default();
    let host = scene.wopf().plugin_as("usual", "usual", json!({"set": {"usual": {}, "second": {}}})).start();
    let abroad = scripted("usual", json!([{"try": {"getIn": ["default", "x"]}}, {"try": {"get": "a/b"}}]));
    scene.create(THING, "a", merged([abroad, scripted("second", json!([{"try": {"get": "x"}}]))]));
    let whys = ["outside the namespaces that the plugin watches", "cannot be the name", "add reads(ConfigMap)"];
    for (said, why) in host.await_said(3).iter().zip(whys) {
        assert_contains(said, why);
    }
}

#[test]
fn a_daemon_is_woken_by_what_it_has_read_and_its_status_is_written_when_it_waits() {
    let scene = Scene::default();
    let host = scene.wopf().plugin_as("usual", "usual", json!({"set": {"daemon": {}}})).start();
    let script = json!([{"get": "x"}, {"setStatus": {"waits": true}}, "wait", {"get": "x"}]);
    scene.create(THING, "a", scripted("daemon", script));
    scene.await_field(THING, "a", "/status/waits", true);
    scene.create(CONFIG_MAP, "x", holding("1"));
    assert_eq!(json!(host.await_said(2)), json!([null, "1"]));
}
