//! `set_status`, the condition that stands for a handler's result, and runs on a new generation only.

use crate::*;

const READY: &str = "/status/conditions/0";

#[test]
fn the_fields_and_the_condition_are_one_write_however_the_run_ends() {
    let (scene, proxy) = (Scene::default(), Server::proxy());
    let host = usual(&scene, json!({})).through(&proxy).start();
    scene.create(THING, "a", json!({}));
    scene.await_field(THING, "a", &format!("{READY}/status"), "True");
    let endings = [
        (json!({"notReady": "Progressing"}), "Progressing"),
        (json!({"fail": "no such key"}), "NoSuchKey"),
        (json!({"require": "missing"}), "NotFound"),
        (json!("trap"), "Crashed"),
        (json!("prune"), "Succeeded"),
    ];
    for (n, (ending, reason)) in endings.into_iter().enumerate() {
        scene.patch(THING, "a", scripted("usual", json!([{"setStatus": {"n": -1}}, {"setStatus": {"n": n}}, ending])));
        let thing = scene.await_field(THING, "a", &format!("{READY}/reason"), reason);
        assert_eq!(thing["status"]["n"], n);
        assert_eq!(thing["status"]["conditions"][0]["status"], if reason == "Succeeded" { "True" } else { "False" });
        host.settle();
    }
    assert_eq!(proxy.requests("WRITE").iter().filter(|write| write.await_code() == 200).count(), 6);
}

#[test]
fn only_the_keys_that_the_handler_has_set_are_removed_also_after_a_restart() {
    let (scene, proxy) = (Scene::default(), Server::proxy());
    let launch = scene.wopf().plugin_as("usual", "usual", json!({"set": {"usual": {}, "second": {}}})).through(&proxy);
    let first = scripted("usual", json!([{"setStatus": {"kept": 1, "gone": 1, "map": {"a": 1, "b": 1}}}]));
    scene.create(THING, "a", merged([first, scripted("second", json!([{"setStatus": {"second": 1, "gone": null}}]))]));
    let host = launch.start();
    host.settle();
    host.terminate();
    assert_eq!(scene.get(THING, "a")["status"]["gone"], 1);

    scene.patch(THING, "a/status", json!({"status": {"theirs": 1, "map": {"theirs": 1}}}));
    scene.patch(THING, "a", scripted("usual", json!([{"setStatus": {"kept": 1, "map": {"a": 1}, "conditions": []}}])));
    launch.start().settle();
    let mut status = scene.get(THING, "a")["status"].take();
    assert_eq!(status.as_object_mut().unwrap().remove("conditions").unwrap()[0]["type"], "Ready");
    assert_eq!(status, json!({"kept": 1, "second": 1, "theirs": 1, "map": {"a": 1, "theirs": 1}}));
    assert_eq!(gets(&proxy), [""; 0]);
}

#[test]
fn fields_that_the_schema_defaults_are_neither_removed_in_every_run_nor_taken_from_others() {
    const DEFAULTED: &str = "probe.wopf.dev/v1/DefaultedThing";
    let map = json!({"type": "object", "additionalProperties": {"type": "string"}, "default": {}});
    let status = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": {
        "map": map, "phase": {"type": "string", "default": "New"},
    }});
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"status": status}}});
    install_crd(DEFAULTED, json!({"subresources": {"status": {}}, "schema": schema}));
    let (scene, proxy) = (Scene::default(), Server::proxy());
    let kinds = json!([{"apiVersion": "probe.wopf.dev/v1", "kind": "DefaultedThing"}]);
    let host = usual(&scene, json!({"kinds": kinds})).through(&proxy).start();
    scene.create(DEFAULTED, "a", scripted("usual", json!([{"setStatus": {"own": 1}}])));
    host.settle();
    scene.patch(DEFAULTED, "a/status", json!({"status": {"map": {"theirs": "1"}}}));
    host.settle();

    let writes = proxy.requests("WRITE").len();
    scene.patch(DEFAULTED, "a", labelled(json!({"new": "label"})));
    assert_eq!(host.settled_runs("usual").len(), 3);
    assert_eq!(proxy.requests("WRITE").len(), writes);
    let status = scene.get(DEFAULTED, "a")["status"].take();
    assert_eq!([&status["own"], &status["map"], &status["phase"]], [&json!(1), &json!({"theirs": "1"}), &json!("New")]);
}

#[test]
fn a_child_that_someone_else_deletes_ends_the_backoff() {
    let scene = Scene::default();
    let host = usual(&scene, json!({})).start();
    scene.create(THING, "a", scripted("usual", json!([{"ensure": [child("c", "1")]}, {"fail": "Told"}])));
    assert_eq!(host.settled_runs("usual").len(), 1);
    scene.delete(CONFIG_MAP, "c");
    scene.await_present(CONFIG_MAP, "c");

    let script = json!([{"ensure": [child("c", "1")]}, {"delete": "c"}, {"fail": "Told"}]);
    scene.patch(THING, "a", scripted("usual", script));
    scene.await_gone(CONFIG_MAP, "c");
    assert_eq!(host.settled_runs("usual").len(), 3);
}

#[test]
fn a_required_object_that_appears_ends_the_backoff() {
    let scene = Scene::default();
    let _host = usual(&scene, json!({"retry": {"backoff": 3_600_000, "maxBackoff": 3_600_000}})).start();
    scene.create(THING, "a", scripted("usual", json!([{"require": "settings"}])));
    let thing = scene.await_field(THING, "a", &format!("{READY}/reason"), "NotFound");
    assert_contains(&thing["status"]["conditions"][0]["message"], "settings");
    scene.create(CONFIG_MAP, "settings", json!({}));
    scene.await_field(THING, "a", &format!("{READY}/status"), "True");
}

#[test]
fn with_on_generation_only_the_spec_and_other_objects_run_the_handler() {
    let scene = Scene::default();
    let host = usual(&scene, json!({"onGeneration": true})).start();
    scene.create(THING, "a", scripted("usual", json!([{"get": "x"}])));
    host.settle();
    scene.patch(THING, "a", labelled(json!({"new": "label"})));
    scene.patch(THING, "a/status", json!({"status": {"theirs": 1}}));
    assert_eq!(host.settled_runs("usual").len(), 1);
    scene.patch(THING, "a", sized(2));
    assert_eq!(host.settled_runs("usual").len(), 2);
    scene.create(CONFIG_MAP, "x", json!({}));
    assert_eq!(host.settled_runs("usual").len(), 3);
}
