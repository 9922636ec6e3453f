//! Delete handlers and finalizers.

use crate::*;

const OTHER: &str = "example.com/other";

fn with_finalizers(names: &[&str]) -> Value {
    json!({"metadata": {"finalizers": names}})
}

#[test]
fn once_deletion_begins_only_the_delete_handler_runs_and_only_its_finalizer_goes() {
    let (scene, proxy) = (Scene::default(), Server::proxy());
    let host = scene.wopf().probe(&["reconcile", "update", "delete"]).through(&proxy).start();
    // Other finalizers come and go while each of the host's two writes is on its way.
    let held = proxy.next(1, "PATCH finalizers", Fault::Hold);
    scene.create(THING, "a", with_finalizers(&["example.com/first"]));
    held.await_hits(1);
    scene.patch(THING, "a", with_finalizers(&["example.com/first", OTHER]));
    drop(held);
    assert_eq!(host.sequence(), ["reconcile"]);
    assert_eq!(finalizers(&scene.get(THING, "a")), ["example.com/first", OTHER, FINALIZER]);

    let held = proxy.next(1, "PATCH finalizers", Fault::Hold);
    scene.delete(THING, "a");
    held.await_hits(1);
    scene.patch(THING, "a", merged([with_finalizers(&[OTHER, FINALIZER]), sized(2)]));
    drop(held);
    assert_eq!(host.sequence(), ["reconcile", "delete"]);
    assert_eq!(finalizers(&scene.get(THING, "a")), [OTHER]);
}

#[test]
fn no_create_runs_before_the_finalizer_is_confirmed() {
    let (scene, proxy) = (Scene::default(), Server::proxy());
    let host = scene.wopf().probe(&["create", "delete"]).through(&proxy).start();
    let held = proxy.always("PATCH finalizers", Fault::Hold);
    scene.create(THING, "gone", json!({}));
    scene.create(THING, "held", with_finalizers(&[OTHER]));
    held.await_hits(2);
    let refused = proxy.always("PATCH /refused finalizers", Fault::Answer(500, "no".into()));
    scene.create(THING, "refused", json!({}));
    refused.await_hits(2);
    scene.delete_all(THING);
    drop(held);
    assert_eq!(host.sequence(), [""; 0]);
    assert_eq!(finalizers(&scene.get(THING, "held")), [OTHER]);
}

#[test]
fn deletion_cancels_the_retries_of_create() {
    let scene = Scene::default();
    let host = scene.wopf().probe(&["create", "delete"]).start();
    scene.create(
        THING,
        "a",
        merged([with_finalizers(&[OTHER]), scripted("create", json!([{"retryAfter": 3_600_000}]))]),
    );
    host.await_metric("wopf_timers", 1);
    host.settle();
    scene.delete(THING, "a");
    assert_eq!((host.sequence(), host.metric("wopf_timers")), (vec!["create".into(), "delete".into()], 0));
}

#[test]
fn an_object_that_leaves_the_filter_is_cleaned_up_only_on_request_also_after_a_restart() {
    let scene = Scene::default();
    let launch = scene.wopf().probe(&["unmatch", "delete", "timer", "daemon"]);
    let sleeper = scripted("daemon", json!([{"sleep": u64::MAX}]));
    for name in ["live", "down"] {
        scene.create(THING, name, merged([labelled(json!({"on": ""})), sleeper.clone()]));
    }
    let host = launch.start();
    host.await_runs("daemon", 2);
    let leave = |name| scene.patch(THING, name, labelled(json!({"on": null, "off": ""})));
    leave("live");
    scene.await_field(THING, "live", "/metadata/finalizers", Value::Null);
    host.await_metric("wopf_objects", 1);
    assert_eq!((names(&host.runs("unmatch")), host.runs("delete").len()), (vec!["live"], 0));
    drop(host);

    leave("down");
    let host = launch.start();
    scene.await_field(THING, "down", "/metadata/finalizers", Value::Null);
    assert_eq!(host.sequence(), ["unmatch"]);
    assert_eq!(host.runs("unmatch")[0].reason, "unmatched");
    assert_eq!(["wopf_objects", "wopf_timers", "wopf_instances"].map(|name| host.metric(name)), [0; 3]);
}

#[test]
fn a_narrower_config_removes_the_finalizer_and_cleans_up_nothing() {
    for filter in [json!({"labels": "on, more"}), json!({"labels": "on", "excludeNamespaces": ["t*"]})] {
        let scene = Scene::default();
        scene.create(THING, "a", labelled(json!({"on": ""})));
        scene.wopf().probe(&["unmatch"]).start().settle();
        assert_eq!(finalizers(&scene.get(THING, "a")), [FINALIZER]);
        let host =
            scene.wopf().probe_with(json!({"enable": ["unmatch"], "set": {"unmatch": {"filter": filter}}})).start();
        assert_eq!((host.sequence().len(), finalizers(&scene.get(THING, "a")).len()), (0, 0));
    }
}

#[test]
fn a_stripped_finalizer_is_restored_and_if_the_object_goes_without_it_everything_stops() {
    let (scene, web) = (Scene::default(), Server::web());
    let host = scene.wopf().probe(&["delete", "timer", "daemon"]).allow("probe", &web).start();
    let scripts = [scripted("daemon", json!([{"sleep": u64::MAX}])), scripted("delete", json!([{"fail": "no"}]))];
    scene.create(THING, "a", merged(scripts));
    host.await_runs("daemon", 1);
    scene.patch(THING, "a", with_finalizers(&[]));
    scene.await_field(THING, "a", "/metadata/finalizers/0", FINALIZER);
    scene.delete(THING, "a");
    host.await_runs("delete", 1);
    scene.patch(THING, "a", with_finalizers(&[]));
    host.await_metric("wopf_objects", 0);
    assert_eq!([host.metric("wopf_timers"), host.metric("wopf_instances")], [0, 0]);
}

#[test]
fn a_delete_handler_that_keeps_failing_keeps_the_finalizer_and_says_why() {
    let scene = Scene::default();
    let host = scene.wopf().probe(&["delete"]).start();
    scene.create(THING, "a", scripted("delete", json!([{"failForGood": "the bucket is not empty"}])));
    host.settle();
    scene.delete(THING, "a");
    host.await_runs("delete", 2);
    scene.await_event("HandlerError", "the bucket is not empty");
    assert!(host.metric("wopf_handler_runs_total handler=delete outcome=retry") >= 1);
    assert_eq!(finalizers(&scene.get(THING, "a")), [FINALIZER]);
    scene.patch(THING, "a", scripted("delete", json!([])));
    scene.await_gone(THING, "a");
}

#[test]
fn in_a_terminating_namespace_a_create_has_its_own_error_and_a_failed_event_blocks_nothing() {
    let scene = Scene::default();
    let host = scene.wopf().probe(&["delete", "requests"]).start();
    let script = json!([{"try": {"api": ["create", CONFIG_MAP, "", child("c", "1")]}}, {"emit": ["Bye", "bye"]}]);
    scene.create(THING, "a", scripted("delete", script));
    host.settle();
    scene.delete(NAMESPACE, &scene.namespace);
    scene.delete(THING, "a");
    assert_eq!(host.await_said(1)[0]["reason"], "NamespaceTerminating");
    scene.await_gone(THING, "a");
    host.await_metric("wopf_events_dropped_total", 1);
}

#[test]
fn an_optional_delete_handler_takes_no_finalizer_and_is_retried_after_the_object_is_gone() {
    let scene = Scene::default();
    let host = scene.wopf().probe(&["optional"]).start();
    scene.create(THING, "a", merged([sized(1), scripted("optional", json!([{"failUntilAttempt": 2}]))]));
    host.settle();
    scene.delete(THING, "a");
    assert_eq!(host.await_runs("optional", 2)[1].object["spec"]["size"], 1);
    host.await_metric("wopf_objects", 0);
    assert_eq!((host.runs("optional").len(), host.writes()), (2, 0));
}

#[test]
fn an_earlier_operators_finalizer_is_taken_over() {
    let scene = Scene::default();
    for name in ["live", "deleting"] {
        scene.create(THING, name, with_finalizers(&["earlier.example.com/finalizer"]));
    }
    scene.delete(THING, "deleting");
    let host = scene.wopf().probe(&["delete"]).start();
    assert_eq!(names(&host.settled_runs("delete")), ["deleting"]);
    assert_eq!((scene.names(THING).len(), finalizers(&scene.get(THING, "live"))), (1, vec![FINALIZER.to_owned()]));
}

#[test]
fn release_removes_one_plugins_finalizers_and_state_and_a_dry_run_removes_nothing() {
    let scene = Scene::default();
    scene.create(THING, "a", json!({"metadata": {"finalizers": [OTHER], "annotations": {"note": "x"}}}));
    scene.create(THING, "deleting", json!({}));
    let config = json!({"enable": ["create", "delete"]});
    scene.wopf().probe_with(config.clone()).plugin_as("probe-2", "probe", config).start().settle();
    scene.delete(THING, "deleting");
    let release = |arguments: &[&str]| {
        let mut command = wopf();
        command.arg("release").arg("--kubeconfig").arg(plane().kubeconfig()).args(["-n", &scene.namespace]);
        printed(command.args(arguments))
    };
    let before = scene.list(THING);
    assert_contains(&release(&["probe", "--dry-run"]), "would release 2 objects");
    assert_eq!(scene.list(THING), before);

    assert_contains(&release(&["probe"]), "deleting, which is being deleted");
    let object = scene.get(THING, "a");
    assert_eq!(finalizers(&object), [OTHER, "wopf.dev/probe-2"]);
    assert_eq!(object["metadata"]["annotations"].as_object().unwrap().len(), 3);
    release(&["probe-2"]);
    assert_eq!(
        (scene.names(THING).len(), &scene.get(THING, "a")["metadata"]["annotations"]),
        (1, &json!({"note": "x"}))
    );
}
