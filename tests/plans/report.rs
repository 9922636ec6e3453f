//! What a plan tells.

use crate::*;

#[test]
fn objects_that_change_alike_are_grouped_and_restarts_and_failures_are_called_out() {
    let (_alone, scene) = (alone(), Scene::for_plugin("webapp"));
    scene.create(CONFIG_MAP, "settings", json!({}));
    let (names, launch) = (["a", "b", "c", "d", "e", "f", "g"], scene.wopf().plugin("webapp"));
    names.iter().for_each(|name| _ = scene.create(WEB_APP, name, web_app("shop:1")));
    launch.start().settle();
    names.iter().for_each(|name| _ = scene.patch(WEB_APP, name, web_app("shop:2")));
    scene.create(WEB_APP, "broken", json!({"spec": {"image": "shop:2", "replicas": -1, "settings": "settings"}}));

    let (code, printed) = plan_text(&launch);
    assert_eq!((code, printed.matches("shop:2").count()), (3, 1), "{printed}");
    for part in
        ["~ update 7 × Deployment", "and 2 more", "! 21 Pods would restart.", "! 1 call would fail.", "greater than"]
    {
        assert_contains(&printed, part);
    }
    assert!(!printed.contains('\u{1b}'));
    assert_contains(&plan_text(&launch.arguments(&["--color=always"])).1, "\u{1b}[");
}

#[test]
fn a_call_reads_its_own_writes_and_ends_at_its_first_side_effect() {
    let (_alone, scene, web) = (alone(), Scene::default(), Server::web());
    let map = |name: &str| json!({"api": ["create", CONFIG_MAP, "", {"metadata": {"name": name}}]});
    let script = json!([
        map("first"),
        {"api": ["merge", CONFIG_MAP, "first", {"data": {"key": "patched"}}]},
        {"emit": ["Seen", "it"]},
        {"write": ["store", "key", 1]},
        {"get": web.url("/read")},
        {"try": {"post": [web.url("/write"), 1]}},
        map("second"),
    ]);
    scene.create(THING, "a", scripted("requests", script));
    let planned = plan(&scene.wopf().probe(&["requests", "delete"]).allow("probe", &web));
    assert_eq!(changes(&planned), ["create ConfigMap first", "update Thing a"]);
    assert_contains(&planned["changes"], "metadata.finalizers");
    assert_contains(&planned["changes"], "patched");
    assert_contains(&planned["incomplete"][0]["message"], "POST");
    assert_eq!(web.requests("").iter().map(|request| request.method.as_str()).collect::<Vec<_>>(), ["GET"]);
}

#[test]
fn stored_objects_that_a_validator_would_refuse_are_named() {
    let (_alone, scene) = (alone(), Scene::default());
    let script = json!([{"reject": ["data.key", "it is too long"]}]).to_string();
    scene.create(CONFIG_MAP, "good", json!({}));
    scene.create(CONFIG_MAP, "bad", json!({"metadata": {"annotations": {"hooks/check": script}}}));
    let planned = plan(&scene.wopf().plugin_as("hooks", "hooks", json!({"set": {"check": {}}})));
    let [refusal] = &planned["refusals"].as_array().unwrap()[..] else { panic!("{planned}") };
    assert_contains(&refusal["message"], "data.key: it is too long");
    assert_eq!(refusal["objects"], json!([format!("ConfigMap/{}/bad", scene.namespace)]));
}

#[test]
fn rights_hosts_and_crds_are_compared_with_what_is_deployed() {
    let (_alone, scene) = (alone(), Scene::for_plugin("webapp"));
    let installation = Installation::beside(&scene);
    let flags = ["--no-crds", "--watch-namespace", &scene.namespace, "--allow-host", "old.example.com"];
    installation.add("shop", "probe", json!({"enable": ["renamed"]}), &flags);
    let (crds, crd) = ("apiextensions.k8s.io/v1/CustomResourceDefinition", "webapps.examples.wopf.dev");
    scene.patch(crds, crd, json!({"spec": {"names": {"singular": "app"}}}));
    scene.await_field(crds, crd, "/status/acceptedNames/singular", "app");

    let deployed = format!("--deployed={}", installation.system.namespace);
    let launch = Launch::default().plugin_as("shop", "webapp", json!({}));
    let planned = plan(&launch.arguments(&[&deployed, "--allow-host", "new.example.com"]));
    scene.patch(crds, crd, json!({"spec": {"names": {"singular": "webapp"}}}));
    scene.await_field(crds, crd, "/status/acceptedNames/singular", "webapp");
    assert_eq!(planned["allowedHosts"], json!({"added": ["new.example.com"], "removed": ["old.example.com"]}));
    assert_contains(&planned["rights"]["added"], "patch deployments.apps");
    assert_contains(&planned["rights"]["removed"], "watch secrets");
    assert_eq!(changes(&planned), [format!("update CustomResourceDefinition {crd}")]);
}

#[test]
fn a_server_that_cannot_be_reached_is_an_error_and_no_empty_plan() {
    let (_alone, scene, proxy) = (alone(), Scene::default(), Server::proxy());
    let launch = scene.wopf().probe(&["reconcile"]).through(&proxy);
    let forbidden = json!({"kind": "Status", "status": "Failure", "reason": "Forbidden", "code": 403, "message": "no"});
    let unlisted = proxy.always("/things", Fault::Answer(403, forbidden.to_string()));
    assert_eq!(plan(&launch)["result"], "incomplete");
    drop(unlisted);
    let _down = proxy.always("", Fault::Refuse);
    let (mut command, _directory) = launch.plan_command();
    assert_eq!(command.output().unwrap().status.code(), Some(1));
}

#[test]
fn a_namespace_that_does_not_exist_is_an_error() {
    let (_alone, scene) = (alone(), Scene::default());
    let (mut command, _directory) = scene.sibling("mistyped").wopf().probe(&["reconcile"]).plan_command();
    refused(&mut command, &["there is no namespace"]);
}

#[test]
fn a_secrets_value_is_hidden_as_a_name_and_as_a_key_and_an_object_that_wakes_a_handler_is_counted() {
    let (_alone, scene) = (alone(), Scene::default());
    scene.create(SECRET, "s", json!({"stringData": {"key": "hunter2"}}));
    let map = json!({"metadata": {"name": "of-hunter2"}, "data": {"hunter2": "x"}});
    let script = json!([{"api": ["get", SECRET, "s", null]}, {"api": ["create", CONFIG_MAP, "", map]}]);
    let secrets = json!({"kind": {"apiVersion": "v1", "kind": "Secret"}, "verbs": ["get"]});
    scene.create(THING, "a", json!({}));
    let config = json!({"enable": ["requests", "slim"], "scripts": {"requests": script}, "permissions": [secrets]});
    let planned = plan(&scene.wopf().probe_with(config));
    assert_eq!((changes(&planned), &planned["laterRuns"]), (vec!["create ConfigMap [redacted]".to_owned()], &json!(1)));
    assert!(!planned.to_string().contains("hunter2"), "{planned}");
}

#[test]
fn creating_an_object_again_while_a_finalizer_holds_it_cannot_be_followed() {
    let (_alone, scene) = (alone(), Scene::default());
    scene.create(CONFIG_MAP, "held", json!({"metadata": {"finalizers": ["example.com/other"]}}));
    let script = json!([{"api": ["delete", CONFIG_MAP, "held", null]}, {"api": ["create", CONFIG_MAP, "", {"metadata": {"name": "held"}}]}]);
    scene.create(THING, "a", scripted("requests", script));
    assert_contains(
        &plan(&scene.wopf().probe(&["requests"]))["incomplete"],
        "waits for the finalizer example.com/other",
    );
}
