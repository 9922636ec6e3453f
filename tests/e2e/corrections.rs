//! A handler that has failed, and an object that it refers to.

use crate::*;

/// `referring` is woken by the ConfigMap that `spec.map` names, and may write it. No backoff ends by itself.
fn start(scene: &Scene) -> Host {
    let set = json!({"owns": [{"apiVersion": "v1", "kind": "ConfigMap"}], "retry": {"backoff": 3_600_000, "maxBackoff": 3_600_000}});
    scene.wopf().probe_with(json!({"enable": ["referring--0", "referring"], "set": {"referring": set}})).start()
}

fn referring(script: Value) -> Value {
    merged([json!({"spec": {"map": "settings"}}), scripted("referring", script)])
}

/// Two writes that each change the ConfigMap, whatever it holds.
fn rewrites() -> [Value; 2] {
    ["x", "y"].map(|value| json!({"api": ["merge", CONFIG_MAP, "settings", {"data": {"key": value}}]}))
}

#[test]
fn any_change_to_a_referred_object_ends_a_backoff_and_clears_a_failure() {
    for ending in ["fail", "failForGood"] {
        let scene = Scene::default();
        let host = start(&scene);
        scene.create(THING, "a", referring(json!([{ending: "the settings are wrong"}])));
        assert_eq!(host.settled_runs("referring").len(), 1);
        scene.create(CONFIG_MAP, "settings", json!({}));
        assert_eq!(host.settled_runs("referring").len(), 2, "{ending}");
        scene.patch(CONFIG_MAP, "settings", json!({"data": {"key": "mended"}}));
        assert_eq!(host.settled_runs("referring").len(), 3);
        scene.delete(CONFIG_MAP, "settings");
        assert_eq!(host.await_runs("referring", 4)[3].attempt, 1);
    }
}

#[test]
fn a_correction_that_comes_while_the_handler_runs_is_not_lost() {
    let (scene, proxy) = (Scene::default(), Server::proxy());
    let set = json!({"referring": {"owns": [{"apiVersion": "v1", "kind": "ConfigMap"}]}});
    let host =
        scene.wopf().probe_with(json!({"enable": ["referring--0", "referring"], "set": set})).through(&proxy).start();
    let held = proxy.always("/configmaps/gate", Fault::Hold);
    scene.create(THING, "a", referring(json!([{"api": ["get", CONFIG_MAP, "gate", null]}, {"failForGood": "wrong"}])));
    held.await_hits(1);
    scene.create(CONFIG_MAP, "settings", json!({}));
    eventually("the mapping to have run", || {
        (host.metric("wopf_objects") == 2 && host.metric("wopf_workers") == 1).then_some(())
    });
    drop(held);
    host.await_runs("referring", 2);
}

#[test]
fn the_writes_of_a_failing_handler_end_no_backoff_of_its_own_and_those_of_a_successful_run_do() {
    let scene = Scene::default();
    scene.create(CONFIG_MAP, "settings", json!({}));
    let host = start(&scene);
    let [first, second] = rewrites();
    scene.create(THING, "a", referring(json!([first, second, {"fail": "after writing"}])));
    assert_eq!(host.settled_runs("referring").len(), 1);

    // Two that fail would wake each other for ever, and the host would not settle.
    scene.create(THING, "b", referring(json!([first, second, {"fail": "after writing"}])));
    let before = host.settled_runs("referring").len();
    scene.create(THING, "c", scripted("referring", json!([first])));
    let runs = host.settled_runs("referring");
    assert!(["a", "b"].iter().all(|name| names(&runs[before..]).contains(name)), "{:?}", names(&runs));
}
