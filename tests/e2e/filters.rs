//! Which objects a handler runs for, and what it is given of them.

use crate::*;

#[test]
fn labels_annotations_and_fields_must_all_hold_and_other_objects_cost_nothing() {
    let scene = Scene::default();
    let matching =
        || json!({"metadata": {"labels": {"tier": "a"}, "annotations": {"wanted": ""}}, "spec": {"size": 1}});
    for (name, difference) in [
        ("match", json!({})),
        ("tier", labelled(json!({"tier": "c"}))),
        ("skip", labelled(json!({"skip": ""}))),
        ("annotation", json!({"metadata": {"annotations": null}})),
        ("field", json!({"spec": null})),
        ("unless", sized(0)),
    ] {
        scene.create(THING, name, merged([matching(), difference]));
    }
    let host = scene.wopf().probe(&["filtered"]).start();
    assert_eq!((names(&host.settled_runs("filtered")), host.metric("wopf_objects")), (vec!["match"], 1));
    scene.patch(THING, "unless", sized(2));
    assert_eq!(names(&host.settled_runs("filtered")), ["match", "unless"]);
}

#[test]
fn namespaces_are_chosen_by_globs_and_exclusions() {
    let scene = Scene::default();
    let mut launch = scene.wopf().probe(&["placed"]);
    for suffix in ["in", "in-not", "out"] {
        let other = scene.sibling(suffix);
        other.open(json!({})).create(THING, suffix, json!({}));
        launch = launch.arguments(&["--namespace", &other.namespace]);
    }
    assert_eq!(names(&launch.start().settled_runs("placed")), ["in"]);
}

#[test]
fn a_when_function_has_the_last_word() {
    let scene = Scene::default();
    let host = scene.wopf().probe(&["chosen"]).start();
    scene.create(THING, "odd", sized(1));
    scene.create(THING, "even", sized(2));
    assert_eq!(names(&host.settled_runs("chosen")), ["even"]);
    scene.patch(THING, "odd", sized(4));
    assert_eq!(names(&host.settled_runs("chosen")), ["even", "odd"]);
}

#[test]
fn a_when_function_that_fails_is_retried_and_never_means_no_match() {
    let scene = Scene::default();
    let config = json!({"enable": ["chosen", "unmatch"], "set": {"unmatch": {"filter": {"when": "chosen--0"}}}});
    let host = scene.wopf().probe_with(config).start();
    scene.create(THING, "a", sized(2));
    scene.await_field(THING, "a", "/metadata/finalizers/0", FINALIZER);
    host.settle();
    scene.patch(THING, "a", json!({"spec": {"size": "large"}}));
    eventually("a retry", || (host.lines_with("`when` function failed").len() >= 2).then_some(()));
    assert_eq!((finalizers(&scene.get(THING, "a")).len(), host.runs("unmatch").len()), (1, 0));
    scene.patch(THING, "a", sized(3));
    assert_eq!(host.await_runs("unmatch", 1)[0].reason, "unmatched");
}

#[test]
fn a_handler_may_name_several_kinds() {
    let scene = Scene::default();
    let host = scene.wopf().probe(&["several"]).start();
    scene.create(CONFIG_MAP, "map", merged([labelled(json!({"probed": ""})), json!({"data": {"a": "1"}})]));
    scene.create(SECRET, "secret", labelled(json!({"probed": ""})));
    let runs = host.settled_runs("several");
    assert_eq!(names(&runs), ["map", "secret"]);
    assert!(runs.iter().any(|run| run.object["kind"] == "ConfigMap" && run.object["data"]["a"] == "1"));
}

#[test]
fn a_handler_of_all_kinds_also_gets_those_that_come_later() {
    const LATER: &str = "later.wopf.dev/v1/Arrival";
    let scene = Scene::default();
    let probed = merged([labelled(json!({"probed": ""})), sized(1)]);
    scene.create(THING, "thing", probed.clone());
    scene.create("v1/ServiceAccount", "account", labelled(json!({"probed": ""})));
    let host = scene.wopf().probe(&["everything"]).start();
    install_crd(LATER, json!({}));
    scene.create(LATER, "later", probed);
    let runs = host.await_runs("everything", 3);
    assert_eq!(names(&runs), ["account", "later", "thing"]);
    assert!(runs.iter().all(|run| run.object["spec"].is_null() && run.object["kind"] != "PartialObjectMetadata"));
    assert_eq!(host.metric("wopf_objects"), 3);
}

#[test]
fn a_handler_of_metadata_is_given_nothing_more_and_nothing_more_is_read() {
    let (scene, proxy) = (Scene::default(), Server::proxy());
    scene.create(CONFIG_MAP, "a", json!({"data": {"key": "1"}}));
    let host = scene.wopf().probe(&["slim"]).through(&proxy).start();
    let seen = host.await_runs("slim", 1).remove(0).object;
    assert_eq!((&seen["typed"]["metadata"]["name"], &seen["latest"]["data"]), (&json!("a"), &Value::Null));
    assert!(proxy.requests("/configmaps/a").is_empty());
}

#[test]
fn a_when_function_that_fails_holds_up_no_other_handler_and_no_index() {
    let scene = Scene::default();
    scene.create(CONFIG_MAP, "m", json!({"data": {"key": "1"}}));
    let scripts = [scripted("daemon", json!([{"sleep": u64::MAX}])), scripted("reconcile", json!([{"lookUp": null}]))];
    scene.create(THING, "a", merged([merged(scripts), json!({"spec": {"size": "large"}})]));
    let kinds =
        json!([{"apiVersion": "v1", "kind": "ConfigMap"}, {"apiVersion": "probe.wopf.dev/v1", "kind": "Thing"}]);
    let host = scene
        .wopf()
        .probe_with(json!({"enable": ["chosen", "daemon", "reconcile", "by_key"], "set": {"chosen": {"kinds": kinds}}}))
        .start();
    assert_eq!(host.await_said(1), [json!(["key=1"])]);
    host.await_runs("daemon", 1);
    scene.patch(THING, "a", labelled(json!({"off": ""})));
    host.await_metric("wopf_handler_runs_total handler=daemon outcome=stopped", 1);
    assert_eq!((host.runs("chosen").len(), host.metric("wopf_failing_objects")), (0, 2));
    scene.patch(THING, "a", sized(2));
    scene.delete(CONFIG_MAP, "m");
    host.await_runs("chosen", 1);
    host.await_metric("wopf_timers", 0);
}
