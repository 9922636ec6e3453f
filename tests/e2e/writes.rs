//! Writes to a handler's own object, and Events.

use crate::{memory::play, *};

#[test]
fn a_condition_has_its_generation_and_a_time_that_moves_only_with_its_status() {
    let scene = Scene::default();
    let host = scene.wopf().probe(&["reconcile"]).start();
    let set = |ready: bool, message: &str| {
        play(&scene, &host, "reconcile", "a", json!([{"ready": [ready, message]}]));
        scene.get(THING, "a")["status"]["conditions"][0].clone()
    };
    let mut first = set(true, "one");
    assert!(first["observedGeneration"] == 1 && first["status"] == "True");
    first["lastTransitionTime"] = "2020-01-01T00:00:00Z".into();
    scene.patch(THING, "a/status", json!({"status": {"conditions": [first]}}));
    scene.patch(THING, "a", sized(1));
    let second = set(true, "two");
    assert!(second["observedGeneration"] == 2 && second["lastTransitionTime"] == first["lastTransitionTime"]);
    assert_ne!(set(false, "two")["lastTransitionTime"], first["lastTransitionTime"]);
}

#[test]
fn a_handlers_write_wakes_the_others_and_not_itself_and_one_that_changes_nothing_is_skipped() {
    let scene = Scene::default();
    let host = scene.wopf().probe(&["second_reconcile", "reconcile"]).start();
    scene.create(
        THING,
        "a",
        scripted("reconcile", json!(["stampStatus", {"status": {"same": 1}}, {"status": {"same": 1}}])),
    );
    assert_eq!(host.sequence(), ["second_reconcile", "reconcile", "second_reconcile"]);
    assert_eq!(host.writes(), 2);
}

#[test]
fn status_writes_of_a_failing_handler_do_not_reset_its_backoff() {
    let scene = Scene::default();
    let host = scene.wopf().probe(&["reconcile", "create"]).start();
    let script = json!(["stampStatus", {"fail": "no"}]);
    scene.create(THING, "a", scripted("reconcile", script.clone()));
    scene.create(THING, "b", scripted("create", script));
    for (handler, name) in [("reconcile", "a"), ("create", "b")] {
        let runs = || host.runs(handler).into_iter().filter(|run| run.name == name).collect::<Vec<_>>();
        let runs = eventually("three attempts", || Some(runs()).filter(|runs| runs.len() >= 3));
        assert!(runs[2].attempt == 3 && runs[2].at - runs[0].at >= 2250, "{runs:?}");
    }
}

#[test]
fn status_goes_where_discovery_says_and_dropped_fields_are_reported_once() {
    const BARE: &str = "bare.wopf.dev/v1/Plain";
    const PRUNED: &str = "pruned.wopf.dev/v1/Trim";
    let status = json!({"type": "object", "properties": {"kept": {"type": "integer"}}});
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"status": status}}});
    install_crd(BARE, json!({}));
    install_crd(PRUNED, json!({"schema": schema, "subresources": {"status": {}}}));
    let scene = Scene::default();
    let kinds = [BARE, PRUNED]
        .map(|kind| kind.rsplit_once('/').map(|(group, kind)| json!({"apiVersion": group, "kind": kind})));
    let scripts = json!({"reconcile": [{"status": {"kept": 1, "lost": 1}}]});
    let host = scene
        .wopf()
        .probe_with(json!({"enable": ["reconcile"], "set": {"reconcile": {"kinds": kinds}}, "scripts": scripts}))
        .start();
    [(BARE, "a"), (PRUNED, "b"), (PRUNED, "c")]
        .iter()
        .for_each(|(kind, name)| drop(scene.create(kind, name, json!({}))));
    scene.await_event("FieldsDropped", "status.lost");
    assert_eq!((host.sequence().len(), host.writes(), host.lines_with("FieldsDropped").len()), (3, 3, 1));
    assert_eq!(scene.get(BARE, "a")["status"], json!({"kept": 1, "lost": 1}));
    assert_eq!(scene.get(PRUNED, "b")["status"], json!({"kept": 1}));
}

#[test]
fn nothing_meant_for_an_object_reaches_its_successor() {
    let (scene, proxy, web) = (Scene::default(), Server::proxy(), Server::web());
    let host = scene.wopf().probe(&["requests"]).allow("probe", &web).through(&proxy).start();
    let whole =
        json!({"apiVersion": "probe.wopf.dev/v1", "kind": "Thing", "metadata": {"name": "a"}, "spec": {"size": 9}});
    let writes = [
        json!({"status": {"by": "the old one"}}),
        json!({"write": ["store", "k", 1]}),
        json!({"api": ["merge", THING, "a", sized(9)]}),
        json!({"api": ["json", THING, "a", [{"op": "add", "path": "/spec", "value": {}}]]}),
        json!({"api": ["force", THING, "m", whole]}),
        json!({"api": ["replace", THING, "", whole]}),
        json!({"api": ["delete", THING, "a", null]}),
    ];
    let tries = writes.iter().map(|write| json!({"try": write}));
    let script = [json!({"get": web.url("/")})].into_iter().chain(tries).chain([json!({"after": 3_600_000})]).collect();
    let gate = web.always("", Fault::Hold);
    scene.create(THING, "a", scripted("requests", script));
    gate.await_hits(1);
    // The host does not hear of the deletion until the handler has tried every write.
    proxy.pause_watches(true);
    scene.delete(THING, "a");
    let successor = scene.create(THING, "a", json!({}));
    drop(gate);
    let reasons: Vec<_> = host.await_said(1 + writes.len())[1..].iter().map(|said| text(&said["reason"])).collect();
    assert_eq!(reasons, [["ObjectGone"; 6].as_slice(), &["Conflict"]].concat());
    proxy.pause_watches(false);
    assert_eq!(host.sequence().len(), 2);
    assert_eq!((scene.get(THING, "a"), host.metric("wopf_timers"), host.metric("wopf_objects")), (successor, 0, 1));
}

#[test]
fn an_eviction_a_binding_and_a_token_reach_the_object_and_not_its_successor() {
    let pod = json!({"spec": {"containers": [{"name": "c", "image": "none"}]}});
    for (kind, content, subresource, mut body) in [
        ("v1/Pod", &pod, "eviction", json!({"apiVersion": "policy/v1", "kind": "Eviction"})),
        ("v1/Pod", &pod, "binding", json!({"apiVersion": "v1", "kind": "Binding", "target": {"name": "node"}})),
        (
            "v1/ServiceAccount",
            &json!({}),
            "token",
            json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest"}),
        ),
    ] {
        let (scene, web) = (Scene::default(), Server::web());
        scene.await_field("v1/ServiceAccount", "default", "/metadata/name", "default");
        body["metadata"] = json!({"name": "a"});
        let script = json!([{"get": web.url("/")}, {"try": {"api": [subresource, kind, "", body]}}]);
        let mut object = content.clone();
        object["metadata"] = scripted("requests", script)["metadata"].take();
        let kinds = json!([{"apiVersion": "v1", "kind": kind[3..]}]);
        let config = json!({"enable": ["requests"], "set": {"requests": {"kinds": kinds}}});
        let host = scene.wopf().probe_with(config).allow("probe", &web).start();
        let gate = web.always("", Fault::Hold);
        scene.create(kind, "a", object.clone());
        gate.await_hits(1);
        scene.delete(kind, "a");
        let successor = scene.create(kind, "a", content.clone());
        drop(gate);
        assert_eq!((&host.await_said(2)[1]["code"], scene.get(kind, "a")), (&json!(409), successor), "{subresource}");
        scene.patch(kind, "a", json!({"metadata": object["metadata"]}));
        assert_eq!(host.await_said(4)[3]["error"], Value::Null, "{subresource}");
    }
}

#[test]
fn an_edit_before_a_handlers_own_write_does_not_hide_behind_its_echo() {
    let (scene, proxy) = (Scene::default(), Server::proxy());
    let host = scene.wopf().probe(&["reconcile"]).through(&proxy).start();
    let held = proxy.next(1, "PATCH /status", Fault::Hold);
    scene.create(THING, "a", scripted("reconcile", json!([{"status": {"done": true}}])));
    held.await_hits(1);
    scene.patch(THING, "a", sized(2));
    drop(held);
    let runs = host.settled_runs("reconcile");
    assert_eq!((runs.len(), &runs[1].object["spec"]["size"]), (2, &json!(2)));
}

#[test]
fn events_are_cut_and_merged_also_for_odd_cluster_scoped_names() {
    const ROLE: &str = "rbac.authorization.k8s.io/v1/ClusterRole";
    let scene = Scene::default();
    let name = format!("{}:Odd name", scene.namespace);
    let emit = json!({"repeat": [3, [{"emit": ["Probed", "ü".repeat(2000)]}]]});
    let kinds = json!([{"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole"}]);
    let set = json!({"reconcile": {"kinds": kinds, "filter": {"labels": scene.namespace}}});
    scene.create(ROLE, &name, labelled(json!({&scene.namespace: ""})));
    let _host =
        scene.wopf().probe_with(json!({"enable": ["reconcile"], "set": set, "scripts": {"reconcile": [emit]}})).start();
    let default = Scene { namespace: "default".to_owned() };
    let is_whole = |event: &Value| event["involvedObject"]["name"] == *name && event["count"] == 3;
    let event = eventually("one Event for all three", || default.events("Probed").into_iter().find(is_whole));
    assert!(text(&event["message"]).len() <= 1024);
}
