//! Owned children.

use crate::*;

fn applying(children: &[&str]) -> Value {
    let applies = children.iter().map(|name| json!({"apply": child(name, "1")}));
    scripted("reconcile", applies.chain([json!("prune")]).collect())
}

#[test]
fn a_child_that_is_edited_or_deleted_is_restored_and_an_unchanged_one_is_not_written() {
    let scene = Scene::default();
    let host = scene.wopf().probe(&["reconcile"]).start();
    let owner = scene.create(THING, "a", applying(&["c"]));
    let reference = scene.await_present(CONFIG_MAP, "c")["metadata"]["ownerReferences"][0].clone();
    assert!(reference["uid"] == owner["metadata"]["uid"] && reference["controller"] == true);
    host.settle();
    scene.patch(THING, "a", sized(1));
    host.settle();
    assert_eq!(host.writes(), 1);

    scene.patch(CONFIG_MAP, "c", json!({"data": {"key": "2"}}));
    scene.await_field(CONFIG_MAP, "c", "/data/key", "1");
    scene.delete(CONFIG_MAP, "c");
    scene.await_present(CONFIG_MAP, "c");
}

#[test]
fn pruning_takes_only_the_handlers_own_children_and_only_after_a_successful_run() {
    let scene = Scene::default();
    let launch = scene.wopf().probe(&["reconcile", "second_reconcile"]);
    let other = scripted("second_reconcile", json!([{"apply": child("other", "1")}]));
    scene.create(THING, "a", merged([applying(&["x", "y"]), other]));
    launch.start().settle();

    scene.patch(THING, "a", scripted("reconcile", json!(["prune", {"apply": child("x", "1")}, {"failForGood": "no"}])));
    let host = launch.start();
    host.settle();
    assert_eq!(scene.names(CONFIG_MAP), ["other", "x", "y"]);
    scene.patch(THING, "a", applying(&["x"]));
    host.settle();
    assert_eq!(scene.names(CONFIG_MAP), ["other", "x"]);
}

#[test]
fn defaults_that_the_server_adds_to_a_child_cause_no_more_writes() {
    let scene = Scene::default();
    let service =
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "s"}, "spec": {"ports": [{"port": 80}]}});
    let owns = json!([{"apiVersion": "v1", "kind": "Service"}]);
    let host = scene.wopf().probe_with(json!({"enable": ["reconcile"], "set": {"reconcile": {"owns": owns}}})).start();
    scene.create(THING, "a", scripted("reconcile", json!([{"apply": service}])));
    assert_eq!(scene.await_present("v1/Service", "s")["spec"]["ports"][0]["protocol"], "TCP");
    host.settle();
    assert_eq!(host.writes(), 1);
}

#[test]
fn a_fight_over_a_child_is_slowed_and_reported() {
    let scene = Scene::default();
    let host = scene.wopf().probe(&["reconcile"]).start();
    scene.create(THING, "a", applying(&["c"]));
    scene.await_present(CONFIG_MAP, "c");
    eventually("writes to be slowed", || {
        (0..20).for_each(|_| {
            scene.patch(CONFIG_MAP, "c", json!({"data": {"key": "theirs"}}));
            scene.await_field(CONFIG_MAP, "c", "/data/key", "1");
        });
        (host.metric("wopf_writes_slowed_total") > 0).then_some(())
    });
    assert_eq!(scene.await_event("WritesSlowed", "rewritten without end")["involvedObject"]["name"], "c");
    scene.await_field(CONFIG_MAP, "c", "/data/key", "1");
    host.settle();
}

#[test]
fn a_child_is_refused_across_namespaces_and_under_a_name_that_is_taken() {
    let scene = Scene::default();
    let elsewhere = scene.sibling("other");
    elsewhere.open(json!({}));
    let rival = scene.create(THING, "rival", json!({}));
    let owner = json!({"apiVersion": rival["apiVersion"], "kind": "Thing", "name": "rival", "uid": rival["metadata"]["uid"], "controller": true});
    scene.create(CONFIG_MAP, "free", json!({}));
    scene.create(CONFIG_MAP, "owned", json!({"metadata": {"ownerReferences": [owner]}}));
    let before = scene.list(CONFIG_MAP);
    let host = scene.wopf().probe(&["reconcile"]).start();
    let abroad = merged([child("c", "1"), json!({"metadata": {"namespace": elsewhere.namespace}})]);
    let tries = [json!({"apply": abroad}), json!({"apply": child("free", "1")}), json!({"adopt": child("owned", "1")})];
    scene.create(THING, "a", scripted("reconcile", tries.map(|action| json!({"try": action})).into()));
    let whys = ["its owner's namespace", "has no controller", "controlled by Thing rival"];
    for (said, why) in host.await_said(3).iter().zip(whys) {
        assert_eq!(said["reason"], "NotOwned");
        assert_contains(&said["error"], why);
    }
    assert_eq!((scene.list(CONFIG_MAP), elsewhere.names(CONFIG_MAP).len()), (before, 0));

    scene.patch(THING, "a", scripted("reconcile", json!([{"adopt": child("free", "1")}])));
    scene.await_field(CONFIG_MAP, "free", "/metadata/ownerReferences/0/name", "a");
}

#[test]
fn an_object_that_takes_the_name_while_the_apply_is_on_its_way_is_untouched() {
    let (scene, proxy) = (Scene::default(), Server::proxy());
    let host = scene.wopf().probe(&["reconcile"]).through(&proxy).start();
    let held = proxy.always("PATCH /configmaps/c", Fault::Hold);
    scene.create(THING, "a", scripted("reconcile", json!([{"try": {"apply": child("c", "1")}}])));
    held.await_hits(1);
    let theirs = scene.create(CONFIG_MAP, "c", json!({}));
    drop(held);
    assert_eq!(host.await_said(1)[0]["reason"], "NotOwned");
    assert_eq!(scene.get(CONFIG_MAP, "c"), theirs);
}

#[test]
fn two_handlers_may_share_a_child_which_goes_when_both_have_pruned_it() {
    let scene = Scene::default();
    let host = scene.wopf().probe(&["reconcile", "second_reconcile"]).start();
    let other = merged([child("c", ""), json!({"data": null})]);
    let second = scripted("second_reconcile", json!([{"apply": merged([other, json!({"data": {"other": "2"}})])}]));
    scene.create(THING, "a", merged([applying(&["c"]), second]));
    host.settle();
    assert_eq!(scene.get(CONFIG_MAP, "c")["data"], json!({"key": "1", "other": "2"}));
    scene.patch(THING, "a", applying(&[]));
    scene.await_field(CONFIG_MAP, "c", "/data", json!({"other": "2"}));
    scene.patch(THING, "a", scripted("second_reconcile", json!(["prune"])));
    scene.await_gone(CONFIG_MAP, "c");
}
