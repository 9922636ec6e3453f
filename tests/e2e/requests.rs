//! A guest's own requests to the API server.

use crate::{memory::play, *};

#[test]
fn every_verb_patch_type_and_option_works() {
    let scene = Scene::default();
    let host = scene.wopf().probe_with(json!({"enable": ["requests"]})).start();
    let send = |method: &str, name: &str, body: Value| {
        play(&scene, &host, "requests", "a", json!([{"try": {"api": [method, CONFIG_MAP, name, body]}}])).remove(0)
    };
    let holding = |value: &str| json!({"data": {"key": value}});
    assert_eq!(send("dryRun", "", child("c", "0")), holding("0"));
    assert_eq!(send("get", "c", Value::Null), Value::Null);
    assert_eq!(send("create", "", child("c", "1")), holding("1"));
    assert_eq!(send("create", "", child("c", "2"))["code"], 409);
    assert_eq!(send("metadata", "c", Value::Null), json!({}));
    assert_eq!(send("replace", "", child("c", "2")), holding("2"));
    assert_eq!(send("merge", "c", holding("3")), holding("3"));
    assert_eq!(send("strategic", "c", holding("4")), holding("4"));
    assert_eq!(send("json", "c", json!([{"op": "replace", "path": "/data/key", "value": "5"}])), holding("5"));
    assert_eq!(scene.get(CONFIG_MAP, "c")["metadata"]["managedFields"][0]["manager"], "wopf/probe/requests");
    assert_eq!(send("apply", "other", child("c", "6"))["reason"], "Conflict");
    assert_eq!(send("force", "other", child("c", "6")), holding("6"));
    assert_eq!(send("delete", "c", json!("another-uid"))["reason"], "Conflict");
    assert_eq!([send("delete", "c", Value::Null), send("delete", "c", json!("any"))], [true, false]);
    assert_eq!(send("get", "../secrets/s", Value::Null)["reason"], "BadCall");

    in_parallel(7, |n| drop(scene.create(CONFIG_MAP, &format!("m{n}"), labelled(json!({"odd": (n % 2).to_string()})))));
    assert_eq!(send("list", "odd=1", Value::Null), json!(["m1", "m3", "m5"]));
}

#[test]
fn a_subresource_can_be_written() {
    let scene = Scene::default();
    let host = scene.wopf().probe(&["requests"]).start();
    scene.create(DEPLOYMENT, "d", deployment());
    play(&scene, &host, "requests", "a", json!([{"api": ["scale", DEPLOYMENT, "d", {"spec": {"replicas": 3}}]}]));
    assert_eq!(scene.get(DEPLOYMENT, "d")["spec"]["replicas"], 3);
}

#[test]
fn a_read_is_repeated_after_a_server_error_and_a_create_only_after_a_429() {
    let (scene, proxy) = (Scene::default(), Server::proxy());
    let host = scene.wopf().probe(&["requests"]).through(&proxy).start();
    let _rules = [
        proxy.next(1, "GET /configmaps/", Fault::Answer(503, "busy".into())),
        proxy.next(1, "POST first", Fault::Answer(429, "slow down".into())),
        proxy.next(1, "POST second", Fault::Answer(502, "<html>".into())),
    ];
    let create = |name| json!({"try": {"api": ["create", CONFIG_MAP, "", child(name, "1")]}});
    let said = play(
        &scene,
        &host,
        "requests",
        "a",
        json!([{"api": ["get", CONFIG_MAP, "c", null]}, create("first"), create("second")]),
    );
    assert_contains(&said[2]["error"], "502");
    assert_eq!(scene.names(CONFIG_MAP), ["first"]);
}
