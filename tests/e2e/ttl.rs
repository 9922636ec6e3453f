//! plugins/ttl.

use jiff::Timestamp;

use crate::*;

const TTL: &str = "k8s-ttl-controller.twin.sh/ttl";
const REFRESHED_AT: &str = "k8s-ttl-controller.twin.sh/refreshed-at";

fn living(ttl: &str) -> Value {
    json!({"metadata": {"annotations": {TTL: ttl}}})
}

fn refreshed(time: impl ToString) -> Value {
    json!({"metadata": {"annotations": {REFRESHED_AT: time.to_string()}}})
}

fn ttl(scene: &Scene, config: Value) -> Launch {
    scene.wopf().plugin_as("ttl", "ttl", config)
}

fn of_config_maps(scene: &Scene) -> Launch {
    ttl(scene, json!({"resources": ["configmaps"]}))
}

#[test]
fn objects_of_any_kind_go_when_they_expire_and_others_cost_nothing() {
    const LATER: &str = "mortal.wopf.dev/v1/Mayfly";
    let (scene, proxy) = (Scene::default(), Server::proxy());
    let plain = scene.create(CONFIG_MAP, "plain", json!({}));
    let lasting = scene.create(CONFIG_MAP, "lasting", living("1w2d3h"));
    scene.create(SECRET, "old", living("-1h"));
    let host = ttl(&scene, json!({})).through(&proxy).start();
    install_crd(LATER, json!({}));
    scene.create(LATER, "new", living("0s"));
    scene.await_gone(SECRET, "old");
    scene.await_gone(LATER, "new");
    host.await_metric("wopf_objects", 1);
    assert_eq!((host.metric("wopf_timers"), scene.list(CONFIG_MAP)), (1, vec![lasting, plain]));
    scene.await_event("DeletedExpiredTTL", "-1h");

    let options = proxy.requests("DELETE /secrets/old")[0].json();
    assert!(options["preconditions"]["uid"].is_string() && options["preconditions"]["resourceVersion"].is_string());
    assert_eq!((&options["propagationPolicy"], proxy.requests("/configmaps?limit").len()), (&json!("Background"), 1));
    assert!(proxy.requests("/configmaps/plain").is_empty());
}

#[test]
fn it_counts_from_a_refresh_and_is_never_early() {
    let scene = Scene::default();
    let _host = of_config_maps(&scene).start();
    let start = Timestamp::now() + std::time::Duration::from_secs(1);
    scene.create(CONFIG_MAP, "a", merged([living("1.5s"), refreshed(start)]));
    scene.await_gone(CONFIG_MAP, "a");
    assert!(now_millis() >= start.as_millisecond() + 1500);
}

#[test]
fn a_refresh_while_the_delete_is_on_its_way_saves_the_object() {
    let (scene, proxy) = (Scene::default(), Server::proxy());
    let host = of_config_maps(&scene).through(&proxy).start();
    let held = proxy.always("DELETE", Fault::Hold);
    scene.create(CONFIG_MAP, "a", merged([living("1h"), refreshed("2020-01-01T00:00:00Z")]));
    held.await_hits(1);
    scene.patch(CONFIG_MAP, "a", refreshed(Timestamp::now()));
    drop(held);
    host.settle();
    assert_eq!((scene.names(CONFIG_MAP).len(), host.metric("wopf_timers")), (1, 1));
}

#[test]
fn an_invalid_value_never_deletes_and_gets_one_event_even_across_edits_and_restarts() {
    let scene = Scene::default();
    scene.create(CONFIG_MAP, "a", living("1h 30m"));
    scene.create(CONFIG_MAP, "b", merged([living("0s"), refreshed("yesterday")]));
    for round in 0..2 {
        let host = of_config_maps(&scene).start();
        host.settle();
        scene.patch(CONFIG_MAP, "a", json!({"data": {"round": round.to_string()}}));
        host.settle();
        host.terminate();
    }
    assert_eq!(
        ["\"1h 30m\"", "\"yesterday\""].map(|value| scene.await_event("InvalidTTL", value)["count"].clone()),
        [1, 1]
    );
    assert_eq!((scene.events("InvalidTTL").len(), scene.names(CONFIG_MAP).len()), (2, 2));
}

#[test]
fn the_config_narrows_the_kinds_and_the_namespaces_and_can_make_it_a_dry_run() {
    let (scene, proxy) = (Scene::default(), Server::proxy());
    let spared = scene.sibling("spared");
    spared.open(json!({})).create(CONFIG_MAP, "a", living("0"));
    scene.create(CONFIG_MAP, "a", living("0"));
    scene.create(SECRET, "a", living("0"));
    let config =
        json!({"resources": ["configmaps", "things.probe.wopf.dev", "misspelt"], "excludeNamespaces": ["*-spared"]});
    let launch = |config| ttl(&scene, config).arguments(&["-n", &spared.namespace]).through(&proxy);
    let host = launch(merged([config.clone(), json!({"dryRun": true})])).start();
    scene.await_event("WouldDeleteExpiredTTL", "");
    host.await_log("no kind is called misspelt");
    drop(host);
    assert!(proxy.requests("DELETE").is_empty());

    launch(config).start().settle();
    assert_eq!(
        [scene.names(CONFIG_MAP), scene.names(SECRET), spared.names(CONFIG_MAP)].map(|names| names.len()),
        [0, 1, 1]
    );
    assert!(proxy.requests("/secrets").is_empty() && !proxy.requests("/things").is_empty());
}

#[test]
fn a_forbidden_or_broken_kind_holds_up_no_other_and_recovers_alone() {
    let (scene, proxy) = (Scene::default(), Server::proxy());
    let forbidden = json!({"kind": "Status", "code": 403, "reason": "Forbidden", "message": "it is forbidden"});
    let faults = [
        // As a server without aggregated discovery, so that each API is asked by itself.
        proxy.always("GET /api$", Fault::Answer(200, json!({"kind": "APIVersions", "versions": ["v1"]}).to_string())),
        proxy.always("/secrets", Fault::Answer(403, forbidden.to_string())),
        proxy.always("/apis/probe.wopf.dev", Fault::Answer(503, "the API is down".into())),
        proxy.always("/apis/batch/v1", Fault::Hold),
        proxy.always("DELETE /configmaps/guarded", Fault::Answer(403, forbidden.to_string())),
    ];
    for (kind, name) in [(CONFIG_MAP, "a"), (CONFIG_MAP, "guarded"), (SECRET, "a"), (THING, "a")] {
        scene.create(kind, name, living("0"));
    }
    let _host = ttl(&scene, json!({"resources": ["configmaps", "secrets", "things"]})).through(&proxy).start();
    scene.await_gone(CONFIG_MAP, "a");
    assert_eq!(scene.await_event("FailedToDeleteExpiredTTL", "it is forbidden")["type"], "Warning");
    drop(faults);
    [(CONFIG_MAP, "guarded"), (SECRET, "a"), (THING, "a")].iter().for_each(|(kind, name)| scene.await_gone(kind, name));
}

#[test]
fn under_a_namespace_limit_no_namespace_is_deleted() {
    let scene = Scene::default();
    let other = scene.sibling("other");
    other.create(NAMESPACE, &other.namespace, living("0"));
    scene.create(CONFIG_MAP, "a", living("0"));
    let host = ttl(&scene, json!({"resources": ["namespaces", "configmaps"]})).start();
    scene.await_gone(CONFIG_MAP, "a");
    host.settle();
    assert!(other.get(NAMESPACE, &other.namespace)["metadata"]["deletionTimestamp"].is_null());
    host.await_log("no kind is called namespaces among the namespaced ones");
}

#[test]
fn an_old_object_survives_between_the_two_commands_that_give_it_a_new_life() {
    let scene = Scene::default();
    let host = of_config_maps(&scene).start();
    // An object cannot be made old, but it can have been refreshed long ago.
    scene.create(CONFIG_MAP, "a", refreshed("2020-01-01T00:00:00Z"));
    let began = now_millis();
    scene.patch(CONFIG_MAP, "a", living("1h"));
    scene.await_gone(CONFIG_MAP, "a");
    assert!(now_millis() - began >= 10_000);
    scene.await_event("CreatedExpired", "every replacement is deleted too");
    scene.await_event("DeletedExpiredTTL", "its TTL of 1h ended at 2020-01-01T01:00:00Z");
    host.await_log("its TTL of 1h ended");
}

#[test]
fn a_misspelt_refresh_deletes_nothing() {
    let scene = Scene::default();
    let _host = of_config_maps(&scene).start();
    for (name, key) in [
        ("a", "k8s-ttl-controller.twin.sh/refreshed_at"),
        ("b", "k8s-ttl-controler.twin.sh/refreshed-at"),
        ("c", "refreshed-at"),
    ] {
        scene.create(CONFIG_MAP, name, merged([living("0"), annotated(json!({key: "2999-01-01T00:00:00Z"}))]));
        scene.await_event("InvalidTTL", &format!("annotation {key} is unknown"));
    }
    assert_eq!(scene.names(CONFIG_MAP), ["a", "b", "c"]);
}

#[test]
fn a_replica_set_is_not_deleted_for_the_annotation_that_its_deployment_gave_it() {
    const REPLICA_SET: &str = "apps/v1/ReplicaSet";
    let scene = Scene::default();
    let uid = scene.create(SECRET, "s", json!({}))["metadata"]["uid"].take();
    let owner = json!({"apiVersion": "v1", "kind": "Secret", "name": "s", "uid": uid, "controller": true});
    let controlled = json!({"metadata": {"ownerReferences": [owner]}});
    scene.create(REPLICA_SET, "controlled", merged([deployment(), living("0"), controlled]));
    scene.create(REPLICA_SET, "loose", merged([deployment(), living("0")]));
    let host = ttl(&scene, json!({"resources": ["replicasets.apps"]})).start();
    scene.await_gone(REPLICA_SET, "loose");
    host.settle();
    assert_eq!(scene.names(REPLICA_SET), ["controlled"]);
}
