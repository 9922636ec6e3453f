//! Large indexes, and objects that do not fit into one.

use crate::{memory::play, *};

/// A ConfigMap with 250 values of 4,000 bytes.
fn megabyte(scene: &Scene, name: &str) {
    let data: Value = (0..250).map(|key| (format!("{name}-{key}"), "x".repeat(4000))).collect();
    scene.create(CONFIG_MAP, name, json!({"data": data}));
}

#[test]
fn a_value_that_is_too_large_fails_its_own_object_which_keeps_its_earlier_entries() {
    let scene = Scene::default();
    scene.create(CONFIG_MAP, "small", json!({"data": {"key": "1"}}));
    scene.create(CONFIG_MAP, "growing", json!({"data": {"other": "2"}}));
    let host = scene.wopf().probe(&["reconcile", "by_key"]).start();
    scene.patch(CONFIG_MAP, "growing", json!({"data": {"other": "x".repeat(5000)}}));
    assert_eq!(scene.await_event("HandlerError", "over the quota of 4096")["involvedObject"]["name"], "growing");
    assert_eq!(play(&scene, &host, "reconcile", "a", json!([{"lookUp": null}])), [json!(["key=1", "other=2"])]);
    scene.patch(CONFIG_MAP, "growing", json!({"data": {"other": "3"}}));
    host.await_metric("wopf_failing_objects", 0);
    assert_eq!(play(&scene, &host, "reconcile", "b", json!([{"lookUp": "other"}])), [json!(["other=3"])]);
}

#[test]
fn a_tenant_that_fills_the_index_does_not_keep_another_out() {
    let scene = Scene::default();
    let greedy = scene.sibling("greedy");
    greedy.open(json!({}));
    (0..18).for_each(|n| megabyte(&greedy, &format!("m{n}")));
    let host = scene.wopf().arguments(&["--namespace", &greedy.namespace]).probe(&["reconcile", "by_key"]).start();
    greedy.await_event("HandlerError", "over the plugin's quota");
    let before = host.metric("wopf_index_bytes");
    scene.create(CONFIG_MAP, "small", json!({"data": {"key": "1"}}));
    host.await_at_least("wopf_index_bytes", before + 1);
    scene.create(THING, "a", scripted("reconcile", json!([{"lookUp": "key"}])));
    assert_eq!(host.await_said(1), [json!(["key=1"])]);
}

#[test]
fn an_index_that_is_larger_than_an_instance_can_be_read_a_page_at_a_time() {
    let scene = Scene::default();
    (0..12).for_each(|n| megabyte(&scene, &format!("m{n}")));
    let host = scene.wopf().probe(&["reconcile", "by_key"]).arguments(&["--instance-memory=10Mi"]).start();
    scene.create(THING, "paged", scripted("reconcile", json!(["entries"])));
    assert_eq!(host.await_said(1), [3000]);
    scene.create(THING, "whole", scripted("reconcile", json!(["scan"])));
    scene.await_event("HandlerError", "10 MiB for one instance");
}

#[test]
fn a_reference_is_looked_up_only_among_the_owners_of_its_own_namespace() {
    let scene = Scene::default();
    let other = scene.sibling("other");
    other.open(json!({}));
    // Together their entries would not fit into an instance of the size below.
    in_parallel(1500, |n| {
        drop(other.create(THING, &format!("{n}-{}", "x".repeat(240)), json!({"spec": {"map": "config"}})))
    });
    scene.create(THING, "a", json!({"spec": {"map": "config"}}));
    let launch = scene.wopf().arguments(&["--namespace", &other.namespace, "--instance-memory=2Mi"]);
    let host = launch.probe(&["referring", "referring--0"]).start();
    host.await_count("wopf_handler_runs_total handler=referring outcome=done", 1501);
    scene.create(CONFIG_MAP, "config", json!({}));
    host.await_metric("wopf_handler_runs_total handler=referring outcome=done", 1502);
    assert_eq!(host.metric("wopf_failing_objects"), 0);
}
