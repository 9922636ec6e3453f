//! A child that has not drifted costs no request, and one that has is mended, also across a restart.

use crate::*;

fn web(name: &str) -> Value {
    let container = json!({
        "name": "main", "image": "one", "args": ["a", "b"], "ports": [{"containerPort": 53}, {"containerPort": 80}],
        "env": [{"name": "A", "value": "1"}, {"name": "B", "value": "2"}], "resources": {"limits": {"cpu": "1000m"}},
    });
    let spec = json!({"spec": {"replicas": 0, "template": {"spec": {"containers": [container]}}}});
    manifest(DEPLOYMENT, name, merged([deployment(), spec]))
}

fn kinds(kinds: &[&str]) -> Value {
    let split = kinds.iter().filter_map(|kind| kind.rsplit_once('/'));
    split.map(|(api_version, kind)| json!({"apiVersion": api_version, "kind": kind})).collect()
}

fn applies(proxy: &Server) -> Vec<String> {
    let name = |request: &Request| text(&request.json()["metadata"]["name"]);
    let mut names: Vec<_> = proxy.requests("PATCH force=true").iter().map(name).collect();
    names.sort();
    names
}

#[test]
fn the_usual_operator_sends_no_needless_request() {
    let (scene, proxy) = (Scene::default(), Server::proxy());
    let launch = usual(&scene, json!({"owns": kinds(&[CONFIG_MAP, JOB])})).through(&proxy);
    let pod = json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "one"}]}});
    let job = manifest(JOB, "job", json!({"spec": {"template": pod}}));
    let script =
        json!([{"require": "settings"}, {"ensure": [job, child("x", "1"), child("y", "1")]}, {"setStatus": {"n": 1}}]);
    scene.create(CONFIG_MAP, "settings", json!({}));
    let host = launch.start();
    scene.create(THING, "a", scripted("usual", script));
    scene.await_field(THING, "a", "/status/n", 1);
    assert_eq!(host.settled_runs("usual").len(), 1);

    scene.patch(THING, "a", labelled(json!({"new": "label"})));
    host.settle();
    scene.patch(JOB, "job/status", json!({"status": {"active": 1}}));
    assert_eq!(host.await_said(6)[5], json!([{"active": 1}, null, null]));
    host.terminate();
    assert_eq!(launch.start().settled_runs("usual").len(), 1);
    assert_eq!((gets(&proxy), proxy.requests("WRITE").len()), (vec![], 4));
}

/// Each Deployment drifts in another way while no host runs.
fn mends_only_drift(scene: &Scene, launch: Launch, script: impl Fn(Vec<Value>) -> Value) {
    let container = "/spec/template/spec/containers/0";
    let at = |rest: &str| format!("{container}{rest}");
    let drifts = [
        ("changed", json!([{"op": "replace", "path": at("/image"), "value": "two"}])),
        ("item-removed", json!([{"op": "remove", "path": at("/ports/0")}])),
        ("list-replaced", json!([{"op": "add", "path": at("/args/-"), "value": "c"}])),
        ("removed", json!([{"op": "remove", "path": at("/resources/limits")}])),
        ("reordered", json!([{"op": "move", "from": at("/env/1"), "path": at("/env/0")}])),
        ("wiped", json!([{"op": "replace", "path": "/metadata/managedFields", "value": [{}]}])),
    ];
    let harmless = [
        ("extended", json!([{"op": "add", "path": at("/env/1"), "value": {"name": "THEIRS", "value": "1"}}])),
        ("labelled", json!([{"op": "add", "path": "/metadata/labels", "value": {"theirs": "1"}}])),
        ("untouched", json!([])),
    ];
    let all = drifts.iter().chain(&harmless);
    // The controller then answers each edit with one write.
    let paused = |name| merged([web(name), json!({"spec": {"paused": true}})]);
    let await_controller = || {
        for (name, _) in drifts.iter().chain(&harmless) {
            let generation = scene.await_present(DEPLOYMENT, name)["metadata"]["generation"].take();
            scene.await_field(DEPLOYMENT, name, "/status/observedGeneration", generation);
        }
    };
    scene.create(THING, "a", script(all.clone().map(|(name, _)| paused(name)).collect()));
    let host = launch.start();
    await_controller();
    host.settle();
    host.terminate();

    let before = scene.get(DEPLOYMENT, "untouched")["spec"].take();
    for (name, patch) in all {
        scene.kubectl(&["patch", "deployment", name, "--type=json", "--patch", &patch.to_string()]);
    }
    await_controller();
    let proxy = Server::proxy();
    launch.through(&proxy).start().settle();
    let applied = applies(&proxy);
    assert_eq!(applied, drifts.each_ref().map(|(name, _)| *name));
    for (name, _) in drifts {
        assert_eq!(scene.get(DEPLOYMENT, name)["spec"], before, "{name}");
    }
}

#[test]
fn drift_made_while_the_host_was_down_is_mended() {
    let scene = Scene::default();
    let launch = usual(&scene, json!({"owns": kinds(&[DEPLOYMENT])}));
    mends_only_drift(&scene, launch, |children| scripted("usual", json!([{"ensure": children}])));
}

#[test]
fn so_it_is_for_a_plugin_that_watches_only_the_metadata_of_its_children() {
    let scene = Scene::default();
    let script =
        |children: Vec<Value>| scripted("reconcile", children.iter().map(|one| json!({"apply": one})).collect());
    mends_only_drift(&scene, owning(&scene, &[DEPLOYMENT]), script);
}

#[test]
fn a_list_that_is_reordered_while_the_host_runs_is_mended() {
    let scene = Scene::default();
    let host = owning(&scene, &[DEPLOYMENT]).start();
    scene.create(THING, "a", scripted("reconcile", json!([{"apply": web("web")}])));
    scene.await_present(DEPLOYMENT, "web");
    host.settle();
    let env = "/spec/template/spec/containers/0/env";
    let patch = json!([{"op": "move", "from": format!("{env}/1"), "path": format!("{env}/0")}]);
    scene.kubectl(&["patch", "deployment", "web", "--type=json", "--patch", &patch.to_string()]);
    scene.await_field(DEPLOYMENT, "web", &format!("{env}/0/name"), "A");
}

#[test]
fn a_plugin_that_was_compiled_for_the_first_release_applies_nothing_after_a_restart() {
    let (scene, proxy) = (Scene::default(), Server::proxy());
    let file = repository().join("tests/fixtures/interface-1.0.0/released.wasm");
    let launch = scene.wopf().file_as("released", file, json!({"url": ""})).through(&proxy);
    scene.create(THING, "a", sized(1));
    for _ in 0..2 {
        let host = launch.start();
        scene.await_present(CONFIG_MAP, "size-1");
        host.settle();
        host.terminate();
    }
    assert_eq!(applies(&proxy), ["size-1"]);
}

#[test]
fn a_child_of_the_first_release_is_applied_once_more_and_its_pods_stay() {
    let (scene, proxy) = (Scene::default(), Server::proxy());
    let owner = scene.create(THING, "a", scripted("reconcile", json!([{"apply": web("web")}])));
    let reference = json!({
        "apiVersion": owner["apiVersion"], "kind": "Thing", "name": "a", "uid": owner["metadata"]["uid"], "controller": true,
    });
    let old = merged([web("web"), json!({"metadata": {"ownerReferences": [reference]}})]);
    let before = scene.apply_as("wopf/probe/reconcile", DEPLOYMENT, "web", old);
    scene.await_field(DEPLOYMENT, "web", "/status/conditions/1/status", "True");
    for _ in 0..2 {
        let host = owning(&scene, &[DEPLOYMENT]).through(&proxy).start();
        host.settle();
        host.terminate();
    }
    assert_eq!(proxy.requests("PATCH force=true").iter().filter(|apply| apply.await_code() == 200).count(), 1);
    assert_eq!(scene.get(DEPLOYMENT, "web")["spec"], before["spec"]);
    assert_eq!(scene.names("apps/v1/ReplicaSet").len(), 1);
}

#[test]
fn several_children_are_applied_at_once_and_one_that_fails_holds_back_no_other() {
    let (scene, proxy) = (Scene::default(), Server::proxy());
    let _host = usual(&scene, json!({})).through(&proxy).start();
    let held = proxy.always("PATCH /configmaps/", Fault::Hold);
    scene.create(
        THING,
        "a",
        scripted("usual", json!([{"ensure": [child("Not Valid", "1"), child("x", "1"), child("y", "1")]}])),
    );
    held.await_hits(3);
    drop(held);
    scene.await_field(THING, "a", "/status/conditions/0/reason", "Invalid");
    assert_eq!(scene.names(CONFIG_MAP), ["x", "y"]);
}

#[test]
fn a_child_with_a_generated_name_is_made_once_although_the_reply_is_lost_and_is_never_pruned() {
    let (scene, proxy) = (Scene::default(), Server::proxy());
    let nameless = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"generateName": "run-"}});
    scene.create(THING, "a", scripted("usual", json!([{"create": nameless}, "owned", "prune"])));
    proxy.pause_watches(true);
    let _lost = proxy.next(1, "POST /configmaps", Fault::DropReply);
    let host = usual(&scene, json!({})).through(&proxy).start();
    let said = host.await_said(1);
    proxy.pause_watches(false);
    host.settle();
    let names = scene.names(CONFIG_MAP);
    assert!(names.len() == 1 && names[0].starts_with("run-") && said[0] == json!(names), "{names:?} {said:?}");
}

#[test]
fn a_handler_without_the_right_to_delete_cannot_prune() {
    let scene = Scene::default();
    let host = usual(&scene, json!({"noDelete": true})).start();
    scene.create(THING, "a", scripted("usual", json!([{"ensure": [child("x", "1")]}])));
    scene.await_present(CONFIG_MAP, "x");
    scene.patch(THING, "a", scripted("usual", json!(["prune"])));
    host.await_log("has no_delete, and so cannot prune");
    assert_eq!(scene.names(CONFIG_MAP), ["x"]);
}
