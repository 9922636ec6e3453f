//! Handlers that make and prune children without end, and one that may not prune.

use crate::*;

#[test]
fn a_slowed_prune_spares_a_child_that_is_wanted_again() {
    let scene = Scene::default();
    let host = usual(&scene, json!({})).start();
    let [with, without] = [json!([{"ensure": [child("c", "1")]}, "prune"]), json!(["prune"])];
    scene.create(THING, "a", json!({}));
    let spared = eventually("a prune to be slowed", || {
        scene.patch(THING, "a", scripted("usual", with.clone()));
        let made = scene.await_present(CONFIG_MAP, "c");
        scene.patch(THING, "a", scripted("usual", without.clone()));
        host.settle();
        (!scene.get(CONFIG_MAP, "c").is_null()).then_some(made)
    });
    scene.await_event("DeletesSlowed", "made again");
    scene.patch(THING, "a", scripted("usual", with));
    host.settle();
    assert_eq!(scene.get(CONFIG_MAP, "c")["metadata"]["uid"], spared["metadata"]["uid"]);
    assert_eq!(host.metric("wopf_timers"), 0);

    scene.patch(THING, "a", scripted("usual", without));
    scene.await_gone(CONFIG_MAP, "c");
}

#[test]
fn a_handler_that_creates_a_child_in_every_run_is_slowed_and_reported() {
    let scene = Scene::default();
    let _host = usual(&scene, json!({})).start();
    let generated = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"generateName": "c-"}});
    scene.create(THING, "a", scripted("usual", json!([{"createAnother": generated}])));
    assert_eq!(scene.await_event("CreatesSlowed", "cx.owned")["involvedObject"]["name"], "a");
}

#[test]
fn no_delete_holds_although_another_handler_may_delete_the_kind() {
    let scene = Scene::default();
    let second = json!({"owns": [{"apiVersion": "v1", "kind": "ConfigMap"}]});
    let config = json!({"set": {"usual": {"noDelete": true}, "second": second}});
    let _host = scene.wopf().plugin_as("usual", "usual", config).start();
    scene.create(THING, "a", scripted("usual", json!([{"ensure": [child("c", "1")]}])));
    scene.await_present(CONFIG_MAP, "c");
    scene.patch(THING, "a", scripted("usual", json!(["prune"])));
    let thing = scene.await_field(THING, "a", "/status/conditions/0/status", "False");
    assert_contains(&thing["status"]["conditions"][0]["message"], "has no_delete");
    assert!(!scene.get(CONFIG_MAP, "c").is_null());
}
