//! Children on the bad days: restored, copied, half deleted, or changed in ways that an apply alone cannot make.

use crate::*;

fn applying(children: &[Value]) -> Value {
    scripted("reconcile", children.iter().map(|child| json!({"apply": child})).chain([json!("prune")]).collect())
}

fn secret(string_data: Value) -> Value {
    manifest(SECRET, "s", json!({"stringData": string_data}))
}

/// Applies a child as wopf 0.1.0 did for the probe's reconcile.
fn apply_as_released(scene: &Scene, owner: &Value, child: Value) -> Value {
    let reference = json!({
        "apiVersion": owner["apiVersion"], "kind": "Thing", "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"], "controller": true,
    });
    let marks = json!({"annotations": {"applied.wopf.dev/eb67ec66569d721e": "wopf/probe/reconcile"}, "ownerReferences": [reference]});
    let (kind, name) =
        (format!("{}/{}", text(&child["apiVersion"]), text(&child["kind"])), text(&child["metadata"]["name"]));
    scene.apply_as("wopf/probe/reconcile", &kind, &name, merged([child, json!({"metadata": marks})]))
}

#[test]
fn a_key_that_leaves_string_data_leaves_the_secret() {
    let scene = Scene::default();
    let host = owning(&scene, &[SECRET]).start();
    scene.create(THING, "a", applying(&[secret(json!({"kept": "one", "dropped": "two", "empty": null}))]));
    scene.await_field(SECRET, "s", "/data", json!({"kept": "b25l", "dropped": "dHdv", "empty": ""}));
    scene.patch(SECRET, "s", json!({"data": {"theirs": "eA=="}}));
    scene.patch(THING, "a", applying(&[secret(json!({"kept": "one"}))]));
    host.settle();
    assert_eq!(scene.get(SECRET, "s")["data"], json!({"kept": "b25l", "theirs": "eA=="}));
}

#[test]
fn children_of_the_released_version_are_updated_and_pruned_and_copies_of_them_are_not() {
    let scene = Scene::default();
    let owner = scene.create(THING, "a", applying(&[secret(json!({"kept": "one"}))]));
    apply_as_released(&scene, &owner, secret(json!({"kept": "one", "dropped": "two"})));
    let old = apply_as_released(&scene, &owner, child("old", "1"));
    scene.create(CONFIG_MAP, "copy", exported(old));
    owning(&scene, &[SECRET, CONFIG_MAP]).start().settle();
    assert_eq!(scene.get(SECRET, "s")["data"], json!({"kept": "b25l"}));
    assert_eq!(scene.names(CONFIG_MAP), ["copy"]);
}

#[test]
fn neither_a_copy_of_a_child_nor_an_exempt_child_nor_one_whose_apply_failed_is_pruned() {
    let scene = Scene::default();
    let host = scene.wopf().probe(&["reconcile"]).start();
    scene.create(THING, "a", applying(&["exempt", "failing", "plain"].map(|name| child(name, "1"))));
    scene.create(CONFIG_MAP, "copy", exported(scene.await_present(CONFIG_MAP, "plain")));
    scene.patch(CONFIG_MAP, "exempt", annotated(json!({"wopf.dev/prune": "disbled"})));
    host.settle();
    let misplaced = merged([child("failing", "1"), json!({"metadata": {"namespace": "elsewhere"}})]);
    scene.patch(THING, "a", scripted("reconcile", json!([{"try": {"apply": misplaced}}, "prune"])));
    host.settle();
    assert_eq!(scene.names(CONFIG_MAP), ["copy", "exempt", "failing"]);
    scene.await_event("PruneSkipped", "it is a copy of a child");
    scene.await_event("PruneSkipped", "wopf.dev/prune");
}

#[test]
fn a_child_that_is_put_back_while_it_is_being_deleted_is_made_again_once_it_has_gone() {
    let scene = Scene::default();
    // A create handler is not woken by its children, and this one would not be retried for an hour.
    let set = json!({"owns": [{"apiVersion": "v1", "kind": "ConfigMap"}], "retry": {"backoff": 3_600_000, "maxBackoff": 3_600_000}});
    let host = scene.wopf().probe_with(json!({"enable": ["update"], "set": {"update": set}})).start();
    let change = |size, script: Value| {
        scene.patch(THING, "a", merged([sized(size), scripted("update", script)]));
        host.settle();
    };
    scene.create(THING, "a", json!({}));
    host.settle();
    change(1, json!([{"apply": child("c", "1")}]));
    let first = scene.patch(CONFIG_MAP, "c", json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    change(2, json!(["prune"]));
    change(3, json!([{"apply": child("c", "1")}]));
    scene.await_event("HandlerError", "it is being deleted (its finalizers are example.com/hold)");
    scene.patch(CONFIG_MAP, "c", json!({"metadata": {"finalizers": null}}));
    assert_ne!(scene.await_present(CONFIG_MAP, "c")["metadata"]["uid"], first["metadata"]["uid"]);
}

#[test]
fn a_child_that_is_put_back_before_the_watch_has_reported_its_pruning_is_made_again() {
    let (scene, proxy) = (Scene::default(), Server::proxy());
    let apply = json!({"apply": child("c", "1")});
    let set = json!({"timer": {"owns": [{"apiVersion": "v1", "kind": "ConfigMap"}]}});
    let host = scene.wopf().probe_with(json!({"enable": ["timer"], "set": set})).through(&proxy).start();
    scene.create(THING, "a", scripted("timer", json!([apply])));
    scene.await_present(CONFIG_MAP, "c");
    let _deaf = proxy.always("configmaps watch=true", Fault::Hold);
    proxy.cut_watches();
    scene.patch(THING, "a", scripted("timer", json!(["prune"])));
    scene.await_gone(CONFIG_MAP, "c");
    scene.patch(THING, "a", scripted("timer", json!([apply])));
    scene.await_present(CONFIG_MAP, "c");
    drop(host);
}

#[test]
fn a_foreground_deletion_waits_for_the_children_and_other_owner_references_stay() {
    let scene = Scene::default();
    let _host = scene.wopf().probe(&["reconcile"]).start();
    let other = scene.create(SECRET, "other", json!({}));
    let other = json!({"apiVersion": "v1", "kind": "Secret", "name": "other", "uid": other["metadata"]["uid"]});
    let shared = merged([child("shared", "1"), json!({"metadata": {"ownerReferences": [other]}})]);
    let held = merged([child("held", "1"), json!({"metadata": {"finalizers": ["example.com/hold"]}})]);
    scene.create(THING, "a", applying(&[held, shared]));
    let references = scene.await_present(CONFIG_MAP, "shared")["metadata"]["ownerReferences"].take();
    assert_eq!((&references[0]["blockOwnerDeletion"], &references[1]), (&json!(true), &other));

    scene.kubectl(&["delete", "thing", "a", "--cascade=foreground", "--wait=false"]);
    eventually("the collector", || scene.get(CONFIG_MAP, "held")["metadata"]["deletionTimestamp"].as_str().map(drop));
    assert_eq!(finalizers(&scene.get(THING, "a")), ["foregroundDeletion"]);
    scene.patch(CONFIG_MAP, "held", json!({"metadata": {"finalizers": null}}));
    scene.await_gone(THING, "a");
    assert_eq!(scene.names(CONFIG_MAP), ["shared"]);
}

#[test]
fn an_account_that_may_not_block_deletion_still_makes_its_children_and_warns_once() {
    let scene = Scene::default();
    let installation = Installation::beside(&scene);
    installation.add("probe", "probe", json!({"enable": ["reconcile"]}), &["--watch-namespace", &scene.namespace]);
    let _first = installation.serve();
    installation.await_reason("probe", "Running");
    let blocks = |name: &str| {
        scene.create(THING, name, applying(&[child(name, "1")]));
        scene.await_present(CONFIG_MAP, name)["metadata"]["ownerReferences"][0]["blockOwnerDeletion"].take()
    };
    assert_eq!(blocks("a"), true);

    // These are the rights that the released `wopf manifests` printed.
    const ROLE: &str = "rbac.authorization.k8s.io/v1/Role";
    let role = scene.list(ROLE).remove(0);
    let mut rules = role["rules"].as_array().unwrap().clone();
    rules.retain(|rule| rule["resources"] != json!(["things/finalizers"]));
    scene.patch(ROLE, &text(&role["metadata"]["name"]), json!({"rules": rules}));
    let names = std::cell::Cell::new(0);
    let next = || blocks(&format!("b{}", names.replace(names.get() + 1)));
    eventually("RBAC to follow", || next().is_null().then_some(()));
    assert_eq!(next(), Value::Null);
    assert_eq!(scene.await_event("CannotBlockOwnerDeletion", "wopf manifests")["count"], 1);
    assert_eq!((scene.events("CannotBlockOwnerDeletion").len(), scene.events("HandlerError").len()), (1, 0));
    installation.await_reason("probe", "Running");
}

#[test]
fn a_child_can_change_a_type_whose_former_fields_the_server_had_defaulted() {
    const STATEFUL_SET: &str = "apps/v1/StatefulSet";
    for (kind, field, r#type) in [(DEPLOYMENT, "strategy", "Recreate"), (STATEFUL_SET, "updateStrategy", "OnDelete")] {
        let scene = Scene::default();
        let host = owning(&scene, &[kind]).start();
        let (plain, pointer) = (manifest(kind, "w", deployment()), format!("/spec/{field}"));
        scene.create(THING, "a", applying(std::slice::from_ref(&plain)));
        let before = scene.await_present(kind, "w");
        scene.patch(THING, "a", applying(&[merged([plain.clone(), json!({"spec": {field: {"type": r#type}}})])]));
        let after = scene.await_field(kind, "w", &pointer, json!({"type": r#type}));
        assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"]);
        scene.patch(THING, "a", applying(&[plain]));
        scene.await_field(kind, "w", &pointer, before["spec"][field].clone());
        drop(host);
    }
}

#[test]
fn a_restored_child_is_adopted_by_its_restored_owner_and_by_no_other() {
    let (scene, other) = (Scene::default(), Scene::default());
    let launch = scene.wopf().probe(&["reconcile"]).arguments(&["-n", &other.namespace]);
    let owner = scene.create(THING, "a", applying(&[child("c", "1")]));
    launch.start().settle();
    let backup = backed_up(scene.get(CONFIG_MAP, "c"));
    scene.delete(THING, "a");
    scene.delete_all(CONFIG_MAP);

    let restored = scene.create(CONFIG_MAP, "c", backup.clone());
    let strangers = [scene.create(CONFIG_MAP, "renamed", backup.clone()), other.create(CONFIG_MAP, "c", backup)];
    let tries = json!([{"try": {"apply": child("c", "2")}}, {"try": {"apply": child("renamed", "2")}}]);
    scene.create(THING, "b", scripted("reconcile", tries.clone()));
    other.create(THING, "a", exported(owner));
    let host = launch.start();
    host.settle();
    assert_eq!(scene.get(CONFIG_MAP, "c"), restored);

    let owner = scene.create(THING, "a", scripted("reconcile", tries));
    let adopted =
        scene.await_field(CONFIG_MAP, "c", "/metadata/ownerReferences/0/uid", owner["metadata"]["uid"].clone());
    assert_eq!((&adopted["metadata"]["uid"], &adopted["data"]["key"]), (&restored["metadata"]["uid"], &json!("2")));
    scene.await_event("Adopted", "/c: it had no controller");
    host.settle();
    assert_eq!([scene.get(CONFIG_MAP, "renamed"), other.get(CONFIG_MAP, "c")], strangers);
}

#[test]
fn a_run_in_flight_does_not_take_back_a_child_that_its_owners_deletion_has_orphaned() {
    let (scene, proxy) = (Scene::default(), Server::proxy());
    let host = scene.wopf().probe(&["reconcile"]).through(&proxy).start();
    let holding = json!({"metadata": {"finalizers": ["example.com/hold"]}});
    scene.create(THING, "a", merged([applying(&[child("c", "1")]), holding]));
    host.settle();
    let held = proxy.always("PATCH /configmaps/c", Fault::Hold);
    scene.patch(THING, "a", scripted("reconcile", json!([{"try": {"apply": child("c", "2")}}])));
    held.await_hits(1);
    scene.kubectl(&["delete", "thing", "a", "--cascade=orphan", "--wait=false"]);
    let orphan = scene.await_field(CONFIG_MAP, "c", "/metadata/ownerReferences", Value::Null);
    drop(held);
    host.await_said(1);
    assert_eq!(scene.get(CONFIG_MAP, "c"), orphan);
}

#[test]
fn a_field_that_leaves_an_adopted_or_restored_child_is_removed_whoever_wrote_it_before() {
    let scene = Scene::default();
    let workload = |names: &[&str]| {
        let env: Vec<_> = names.iter().map(|name| json!({"name": name, "value": "1"})).collect();
        let containers: Vec<_> = names.iter().map(|name| json!({"name": name, "image": "one", "env": env})).collect();
        merged([deployment(), json!({"spec": {"template": {"spec": {"containers": containers}}}})])
    };
    scene.create_as("helm", DEPLOYMENT, "w", merged([workload(&["a", "b"]), labelled(json!({"theirs": "1"}))]));
    scene.apply_as("kustomize-controller", DEPLOYMENT, "w", workload(&["a", "b"]));
    let host = owning(&scene, &[DEPLOYMENT]).start();
    let adopting = |names| scripted("reconcile", json!([{"adopt": manifest(DEPLOYMENT, "w", workload(names))}]));
    scene.create(THING, "a", adopting(&["a", "b"]));
    host.settle();
    scene.patch(THING, "a", adopting(&["a"]));
    host.settle();
    let adopted = scene.get(DEPLOYMENT, "w");
    let containers = adopted["spec"]["template"]["spec"]["containers"].as_array().unwrap();
    assert_eq!((containers.len(), &containers[0]["env"]), (1, &json!([{"name": "a", "value": "1"}])));
    assert_eq!(adopted["metadata"]["labels"]["theirs"], "1");
}

#[test]
fn a_child_that_one_handler_retains_has_no_owner_reference_whatever_the_other_applies() {
    let scene = Scene::default();
    let set = json!({"requests": {"owns": [{"apiVersion": "v1", "kind": "ConfigMap"}]}});
    let host = scene.wopf().probe_with(json!({"enable": ["reconcile", "requests"], "set": set})).start();
    let (apply, retain) = (json!([{"apply": child("c", "1")}]), json!([{"retain": child("c", "1")}]));
    scene.create(THING, "a", merged([scripted("reconcile", apply.clone()), scripted("requests", apply.clone())]));
    host.settle();
    scene.patch(THING, "a", scripted("requests", retain));
    host.settle();
    assert_eq!(scene.get(CONFIG_MAP, "c")["metadata"]["ownerReferences"], Value::Null);
    scene.patch(THING, "a", scripted("requests", apply));
    host.settle();
    assert_eq!(scene.get(CONFIG_MAP, "c")["metadata"]["ownerReferences"][0]["name"], "a");
}
