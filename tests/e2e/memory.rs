//! The memo and the store.

use crate::*;

/// Plays a script on an object, which is created if need be, and returns its results.
pub fn play(scene: &Scene, host: &Host, handler: &str, name: &str, script: Value) -> Vec<Value> {
    let earlier = host.await_said(0).len();
    match scene.get(THING, name) {
        Value::Null => scene.create(THING, name, scripted(handler, script)),
        _ => scene.patch(THING, name, scripted(handler, script)),
    };
    host.settle();
    host.await_said(0).split_off(earlier)
}

#[test]
fn an_objects_memo_is_its_own_and_goes_with_it_and_the_plugins_is_shared() {
    let scene = Scene::default();
    let host = scene.wopf().probe(&["reconcile"]).start();
    let play = |name, script| json!(play(&scene, &host, "reconcile", name, script));
    let read = json!([{"read": ["object", "k"]}, {"read": ["plugin", "k"]}]);
    play("a", json!([{"write": ["object", "k", 1]}, {"write": ["plugin", "k", 2]}]));
    assert_eq!([play("a", read.clone()), play("b", read.clone())], [json!([1, 2]), json!([null, 2])]);
    play("b", json!([{"write": ["plugin", "k", null]}]));
    scene.delete(THING, "a");
    host.await_metric("wopf_memo_bytes", 0);
    assert_eq!((play("a", read), host.writes()), (json!([null, null]), 0));
}

#[test]
fn the_memo_compares_and_swaps_and_expires() {
    let scene = Scene::default();
    let host = scene.wopf().probe(&["reconcile"]).start();
    let swaps =
        json!([{"swap": ["k", null, 1]}, {"swap": ["k", null, 2]}, {"swap": ["k", 5, 2]}, {"swap": ["k", 1, 3]}]);
    assert_eq!(play(&scene, &host, "reconcile", "a", swaps), [true, false, false, true]);
    play(&scene, &host, "reconcile", "a", json!([{"write": ["expiring", "k", 1]}]));
    host.await_metric("wopf_memo_bytes", 0);
}

#[test]
fn past_a_quota_the_call_fails_and_what_was_stored_stays() {
    let scene = Scene::default();
    let host = scene.wopf().probe(&["reconcile"]).start();
    for (place, size) in [("object", 70_000), ("store", 5000)] {
        let script = json!([{"write": [place, "k", 1]}, {"try": {"fill": [place, "k", size]}}, {"read": [place, "k"]}]);
        let said = play(&scene, &host, "reconcile", "a", script);
        assert_eq!((&said[0]["reason"], &said[1]), (&json!("Quota"), &json!(1)), "{place}");
    }
    let fills = (0..6).map(|n| json!({"try": {"fill": ["plugin", n.to_string(), 3 << 20]}})).collect();
    let said = play(&scene, &host, "reconcile", "a", fills);
    assert_eq!((said.len(), &said[0]["reason"]), (1, &json!("Quota")));
}

#[test]
fn the_store_survives_a_crash_and_the_memo_does_not() {
    let scene = Scene::default();
    let launch = scene.wopf().probe(&["reconcile"]);
    let script = json!([
        {"read": ["store", "k"]}, {"read": ["object", "k"]},
        {"write": ["store", "k", {"ü": "\"\n"}]}, {"write": ["object", "k", 1]},
    ]);
    assert_eq!(play(&scene, &launch.start(), "reconcile", "a", script), [Value::Null, Value::Null]);
    let host = launch.start();
    host.settle();
    assert_eq!((host.await_said(2), host.writes()), (vec![json!({"ü": "\"\n"}), Value::Null], 0));
    let removal = json!([{"write": ["store", "k", null]}, {"read": ["store", "k"]}]);
    assert_eq!(play(&scene, &host, "reconcile", "a", removal), [Value::Null]);
}
