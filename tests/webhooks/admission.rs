//! What validate and mutate handlers are given, and what they can do.

use rustix::process::Signal;

use crate::*;

const CREATE: [&str; 3] = ["create", "-f", "-"];

#[test]
fn a_validator_is_told_of_the_request_and_answers_with_warnings_and_fields() {
    let scene = Scene::default();
    let hooks = Hooks::new(&scene, json!({"check": {"operations": ["create", "update", "delete"]}}));
    let host = hooks.start(&scene);
    scene.create(CONFIG_MAP, "settings", json!({"data": {"key": "blue"}}));
    let map = |key: &str| {
        manifest("a", with_script(json!({"data": {"key": key}}), json!(["describe", {"read": "settings"}])))
    };

    let created = said(&scene, &CREATE, &map("1"));
    assert_contains(&created, "Warning: create by admin, old null, dry run false\nWarning: read \"blue\"");
    let replaced = said(&scene, &["replace", "--dry-run=server", "-f", "-"], &map("2"));
    assert_contains(&replaced, r#"update by admin, old "1", dry run true"#);
    assert_contains(&said(&scene, &["delete", "-f", "-"], &map("1")), "delete by admin, old null");

    let faults = json!([{"reject": ["data.a", "is too long"]}, {"reject": ["data.b", "is\nmissing"]}]);
    let refusal = scene.try_create(CONFIG_MAP, "b", scripted(faults)).unwrap_err();
    assert_eq!((&refusal["code"], &refusal["details"]["causes"][1]["field"]), (&json!(422), &json!("data.b")));
    assert_contains(&text(&refusal["message"]), "denied the request: data.a: is too long; data.b: is\nmissing");
    for (script, why) in [(json!([{"fail": "no way"}]), "no way"), (json!([{"read": "absent"}]), "absent")] {
        let refusal = scene.try_create(CONFIG_MAP, "b", scripted(script)).unwrap_err();
        assert_eq!(refusal["code"], 403);
        assert_contains(&refusal["message"], why);
    }
    assert_eq!(host.metric("wopf_webhook_reviews_total result=denied"), 3);
}

#[test]
fn a_mutator_leaves_the_fields_that_its_type_does_not_know() {
    let scene = Scene::default();
    let _host = Hooks::new(&scene, json!({"check": {}, "complete": {"operations": ["create"]}})).start(&scene);
    let parts = json!([{"name": "a", "colour": "red"}, {"name": "b", "size": 7, "deep": {"x": [1]}}]);
    let sent = json!({"spec": {"parts": parts, "other": 1}, "extra": {"a/b": true}});
    let stored = eventually("the mutator to be called", || {
        let stored = scene.create(THING, &random_text(8).to_lowercase(), sent.clone());
        (stored["spec"] != sent["spec"]).then_some(stored)
    });
    let parts = json!([{"name": "added"}, {"name": "a", "colour": "red", "size": 1}, parts[1]]);
    assert_eq!((&stored["spec"], &stored["extra"]), (&json!({"parts": parts, "other": 1}), &sent["extra"]));
}

#[test]
fn a_webhook_has_no_side_effects_and_its_failure_is_left_to_its_policy() {
    let (scene, web) = (Scene::default(), Server::web());
    let mut hooks = Hooks::new(&scene, json!({"check": {"failurePolicy": "Fail", "timeout": 3000}}));
    hooks.launch = hooks.launch.allow(&scene.namespace, &web);
    let host = hooks.start(&scene);
    let failures = [
        (json!("write"), "a webhook cannot write"),
        (json!("memo"), "a webhook has no memo"),
        (json!({"http": ["POST", web.url("/a")]}), "only GET and HEAD"),
        (json!("trap"), "the handler check failed on ConfigMap/"),
        (json!("spin"), "3s"),
    ];
    for (action, why) in &failures {
        let refusal = scene.try_create(CONFIG_MAP, "a", scripted(json!([action]))).unwrap_err();
        assert_contains(&refusal["message"], why);
    }
    assert!(web.requests("POST").is_empty() && scene.get(CONFIG_MAP, "written").is_null());
    assert_contains(
        &said(&scene, &CREATE, &manifest("a", scripted(json!([{"http": ["GET", web.url("/a")]}])))),
        "got ",
    );
    host.terminate();

    let host = Hooks::new(&scene, json!({"check": {}})).start(&scene);
    scene.create(CONFIG_MAP, "b", scripted(json!(["trap"])));
    host.await_log("the handler check failed");
}

#[test]
fn the_api_server_calls_only_for_what_passes_the_filter() {
    let scene = Scene::default();
    let filter = json!({
        "namespaces": ["t*"], "excludeNamespaces": ["x?y.*"], "labels": "tier in (a, b), !off", "annotations": "skip!=yes",
        "fields": "data.key", "unless": "data.key=spared, immutable=true",
    });
    let passing = json!({"metadata": {"labels": {"tier": "a"}}, "data": {"key": "spared"}});
    let host = Hooks::new(&scene, json!({"check": {"filter": filter}})).start_for(&scene, passing.clone());
    let reviews = || host.metric("wopf_webhook_reviews_total");
    let before = reviews();
    let misses = [
        ("/metadata", json!({"labels": {"tier": "c"}})),
        ("/metadata", json!({"labels": {"tier": "a", "off": ""}})),
        ("/metadata", json!({"labels": {"tier": "a"}, "annotations": {"skip": "yes"}})),
        ("/data", json!({})),
        ("", json!({"metadata": passing["metadata"], "data": passing["data"], "immutable": true})),
    ];
    for (position, (pointer, value)) in misses.into_iter().enumerate() {
        let mut object = passing.clone();
        *object.pointer_mut(pointer).unwrap() = value;
        scene.create(CONFIG_MAP, &format!("m{position}"), object);
    }
    scene.sibling("unwatched").open(json!({})).create(CONFIG_MAP, "a", passing.clone());
    assert_eq!(reviews(), before);

    // A validator also sees the edit by which an object leaves its filter.
    scene.create(CONFIG_MAP, "a", passing);
    scene.patch(CONFIG_MAP, "a", json!({"data": null}));
    assert_eq!((reviews(), host.metric("wopf_webhook_reviews_total result=skipped")), (before + 2, 0));
}

#[test]
fn handlers_that_all_wait_for_their_own_webhook_do_not_starve_it() {
    let scene = Scene::default();
    scene.create(CONFIG_MAP, "settings", json!({}));
    let host = Hooks::new(&scene, json!({"check": {"failurePolicy": "Fail", "timeout": 28_000}, "reconcile": {}}))
        .start(&scene);
    host.send(Signal::STOP);
    in_parallel(100, |n| drop(scene.create(THING, &format!("t{n}"), json!({}))));
    host.send(Signal::CONT);
    eventually("every child", || {
        (scene.names(CONFIG_MAP).iter().filter(|name| name.starts_with('t')).count() == 100).then_some(())
    });
    assert_eq!(host.metric("wopf_webhook_reviews_total result=failed"), 0);
    assert!(host.metric("wopf_webhook_reviews_total result=allowed") > 100);
}

#[test]
fn a_webhook_that_could_lock_the_cluster_out_is_refused() {
    let folder = scratch();
    for (kind, why) in [(["*", "*"], "names each of its kinds"), (["coordination.k8s.io/v1", "Lease"], "for Leases")] {
        let config = json!({"set": {"check": {"kinds": [{"apiVersion": kind[0], "kind": kind[1]}]}}});
        std::fs::write(folder.path().join("config"), config.to_string()).unwrap();
        let output =
            wopf().arg("inspect").arg(plugin("hooks")).arg("--config").arg(folder.path().join("config")).output();
        assert_contains(&String::from_utf8(output.unwrap().stderr).unwrap(), why);
    }
}

#[test]
fn wopf_dev_serves_the_webhooks_before_it_applies_the_samples() {
    let examples = ["cronjob", "sidecar"].map(|name| (plugin(name), repository().join("examples").join(name)));
    let host = Launch::dev(&examples.each_ref().map(|(_, folder)| folder.to_str().unwrap()));
    host.await_at_least("wopf_webhook_reviews_total plugin=sidecar result=mutated", 1);
    assert!(host.metric("wopf_webhook_reviews_total plugin=cronjob result=mutated") >= 1);
    host.terminate();
}
