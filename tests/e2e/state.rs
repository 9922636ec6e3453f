//! The state annotation, as untrusted input and within its bounds.

use crate::*;

fn with_state(state: impl Into<Value>) -> Value {
    json!({"metadata": {"annotations": {STATE: state.into()}}})
}

fn state_of(object: &Value) -> String {
    object["metadata"]["annotations"][STATE].as_str().unwrap_or_default().to_owned()
}

#[test]
fn state_that_was_copied_from_another_object_counts_as_absent() {
    let scene = Scene::default();
    let host = scene.wopf().probe(&["create", "update"]).start();
    scene.create(THING, "original", sized(1));
    host.settle();
    scene.create(THING, "copy", merged([sized(2), with_state(state_of(&scene.get(THING, "original")))]));
    assert_eq!((host.sequence(), host.writes()), (vec!["create".to_owned(); 2], 2));
    assert_eq!(host.runs("create")[1].reason, "stateCopied");
}

#[test]
fn a_deployments_annotations_on_its_replica_set_cause_no_loop() {
    const REPLICA_SET: &str = "apps/v1/ReplicaSet";
    let scene = Scene::default();
    let kinds = json!({"kinds": [{"apiVersion": "apps/v1", "kind": "Deployment"}, {"apiVersion": "apps/v1", "kind": "ReplicaSet"}]});
    let host = scene
        .wopf()
        .probe_with(json!({"enable": ["create", "update"], "set": {"create": kinds, "update": kinds}}))
        .start();
    scene.create(DEPLOYMENT, "d", deployment());
    // envtest has no controller manager, so the test copies the annotations itself too.
    let annotations = eventually("state", || {
        let annotations = scene.get(DEPLOYMENT, "d")["metadata"]["annotations"].clone();
        annotations["state.wopf.dev/probe.deployment"].is_string().then_some(annotations)
    });
    scene.create(REPLICA_SET, "copied", merged([deployment(), json!({"metadata": {"annotations": annotations}})]));
    let objects = 2 + usize::from(plane().programs.controller_manager.is_some());
    host.await_runs("create", objects);
    assert_eq!(host.sequence(), vec!["create"; objects]);
}

#[test]
fn mangled_state_is_reported_and_counts_as_absent() {
    let scene = Scene::default();
    let deep = format!(r#"{{"format":1,"store":{{"a":{}}}}}"#, "[".repeat(5000));
    let mangled = ["", "{", "[]", r#"{"format":"1"}"#, r#"{"format":1,"handled":3}"#, &deep];
    for (n, state) in mangled.iter().enumerate() {
        scene.create(THING, &format!("t{n}"), with_state(*state));
    }
    let host = scene.wopf().probe(&["create", "update"]).start();
    let runs = host.settled_runs("create");
    assert!(runs.len() == mangled.len() && runs.iter().all(|run| run.reason == "stateUnreadable"), "{runs:?}");
    scene.await_event("StateUnreadable", STATE);
    assert!(scene.list(THING).iter().all(|thing| state_of(thing).contains(&text(&thing["metadata"]["uid"]))));
}

#[test]
fn state_of_a_newer_format_is_reported_and_left_untouched_and_the_object_can_still_go() {
    let scene = Scene::default();
    let newer = r#"{"format":2,"later":true}"#;
    scene.create(THING, "a", with_state(newer));
    let host = scene.wopf().probe(&["create", "update", "delete"]).start();
    scene.await_event("StateTooNew", "upgrade wopf");
    scene.patch(THING, "a", sized(2));
    assert_eq!((host.sequence().len(), state_of(&scene.get(THING, "a"))), (0, newer.to_owned()));
    scene.delete(THING, "a");
    scene.await_gone(THING, "a");
}

#[test]
fn a_large_object_and_a_huge_error_leave_the_state_in_its_bound() {
    let scene = Scene::default();
    let many: Value = (0..3000).map(|n| (format!("key-{n}"), json!("v".repeat(100)))).collect();
    scene.create(THING, "a", json!({"spec": {"size": 1, "many": many, "text": "x".repeat(400_000)}}));
    let config = json!({"enable": ["update"], "scripts": {"update": [{"failForGood": "é".repeat(200_000)}]}});
    let host = scene.wopf().probe_with(config).start();
    host.settle();
    scene.patch(THING, "a", json!({"spec": {"size": 2, "text": "y"}}));
    assert_eq!(fields(&host.settled_runs("update")[0]), ["spec.size: 1 -> 2", r#"spec.text: ? -> "y""#]);
    assert!(state_of(&scene.get(THING, "a")).len() <= 16 << 10);
    assert!(text(&scene.await_event("HandlerFailed", "éé")["message"]).len() <= 1024);
}

#[test]
fn without_room_for_state_the_host_says_so_once_backs_off_and_still_lets_the_object_go() {
    let scene = Scene::default();
    let full = json!({"metadata": {"annotations": {"filler": "x".repeat((256 << 10) - 20)}}});
    scene.create(THING, "a", full.clone());
    scene.create(THING, "leaving", full.clone());
    scene.create(THING, "b", full);
    let host = scene.wopf().probe(&["create", "delete"]).start();
    scene.await_event("StateNotWritten", "no room");
    assert_eq!(host.sequence(), ["create"; 3]);
    assert_eq!([host.lines_with("no room").len() as u64, host.writes()], [3, 3]);
    scene.patch(THING, "leaving", labelled(json!({"off": ""})));
    scene.await_field(THING, "leaving", "/metadata/finalizers", Value::Null);
    scene.delete(THING, "a");
    scene.await_gone(THING, "a");

    scene.patch(THING, "b", json!({"metadata": {"annotations": {"filler": null}}}));
    assert_eq!(host.sequence(), ["create", "create", "create", "delete"]);
    assert!(!state_of(&scene.get(THING, "b")).is_empty());
}

#[test]
fn a_secrets_data_is_hidden_in_conditions_that_a_status_patch_carries() {
    let scene = Scene::default();
    scene.create(SECRET, "s", json!({"stringData": {"password": "hunter2"}}));
    let _host = owning(&scene, &[SECRET]).start();
    let failing = json!({"type": "Ready", "status": "False", "reason": "Refused", "message": "hunter2 is wrong"});
    let script = json!([{"api": ["get", SECRET, "s", null]}, {"status": {"conditions": [failing]}}]);
    scene.create(THING, "a", scripted("reconcile", script));
    scene.await_field(THING, "a", "/status/conditions/0/message", "[redacted] is wrong");
}

#[test]
fn a_secrets_data_reaches_no_annotation_event_log_or_metric() {
    let scene = Scene::default();
    let kinds = json!({"kinds": [{"apiVersion": "v1", "kind": "Secret"}]});
    let scripts = json!({"update": ["failWithContent"], "renamed": ["failWithContent"]});
    let config = json!({"enable": ["update", "renamed"], "set": {"update": kinds}, "scripts": scripts});
    scene.create(SECRET, "s", json!({"stringData": {"password": "first-hunter2"}}));
    let host = scene.wopf().probe_with(config).arguments(&["--log-level=trace"]).start();
    host.settle();
    scene.patch(SECRET, "s", json!({"stringData": {"password": "other-hunter2"}}));
    assert_eq!(fields(&host.await_runs("update", 1)[0]), ["data: ? -> ?"]);
    scene.await_event("HandlerError", "update failed");
    scene.await_event("HandlerError", "[redacted]");
    host.settle();
    let shown = json!([
        scene.get(SECRET, "s")["metadata"]["annotations"],
        scene.list("v1/Event"),
        host.log(),
        host.get("/metrics").1
    ]);
    for form in ["hunter2", "aHVudGVyMg", "104, 117, 110, 116"] {
        assert!(!shown.to_string().contains(form), "{form} is in {shown}");
    }
}

#[test]
fn a_write_that_is_accepted_and_not_stored_is_reported_and_does_not_loop() {
    let (scene, proxy) = (Scene::default(), Server::proxy());
    let unchanged = scene.create(THING, "a", json!({}));
    let swallowed = proxy.always("PATCH /things/a", Fault::Answer(200, unchanged.to_string()));
    let host = scene.wopf().probe(&["create"]).through(&proxy).start();
    scene.await_event("StateNotWritten", "did not store it");
    swallowed.await_hits(2);
    drop(swallowed);
    eventually("the state", || (!state_of(&scene.get(THING, "a")).is_empty()).then_some(()));
    assert_eq!(host.sequence(), ["create"]);
}
