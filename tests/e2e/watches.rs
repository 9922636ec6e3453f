//! Lists and watches, and a server that misbehaves.

use std::time::Duration;

use crate::*;

const CRD: &str = "apiextensions.k8s.io/v1/CustomResourceDefinition";

fn serve_second_version(scene: &Scene, crd: &str, first_too: bool) {
    let first = scene.get(CRD, crd)["spec"]["versions"][0].take();
    let versions = [json!({"served": first_too}), json!({"name": "v2", "served": true, "storage": false})];
    scene.patch(CRD, crd, json!({"spec": {"versions": versions.map(|own| merged([first.clone(), own]))}}));
}

#[test]
fn an_unreachable_server_is_reported_and_retried() {
    let (scene, proxy) = (Scene::default(), Server::proxy());
    scene.create(THING, "a", json!({}));
    let down = proxy.always("", Fault::Refuse);
    let host = scene.wopf().probe(&["reconcile"]).through(&proxy).spawn();
    assert_contains(&host.await_log("cannot reach the API server"), &proxy.address);
    down.await_hits(3);
    let (code, why) = host.get("/readyz");
    assert_eq!((code, host.get("/healthz").0), (503, 200));
    assert_contains(&why, "cannot reach");
    drop(down);
    host.await_ready();
    host.await_runs("reconcile", 1);
}

#[test]
fn a_broken_watch_resumes_without_a_list() {
    let (scene, proxy) = (Scene::default(), Server::proxy());
    let host = scene.wopf().probe(&["reconcile"]).through(&proxy).start();
    proxy.await_requests("things watch=true", 1);
    proxy.pause_watches(true);
    scene.create(THING, "a", json!({}));
    proxy.cut_watches();
    host.await_runs("reconcile", 1);
    assert_eq!(proxy.requests("things limit=500").len(), 1);
}

#[test]
fn only_a_complete_relist_counts_missing_objects_as_deleted() {
    let (scene, proxy) = (Scene::default(), Server::proxy());
    for name in ["kept", "deleted", "edited"] {
        scene.create(THING, name, scripted("reconcile", json!([{"after": 3_600_000}])));
    }
    let host = scene.wopf().probe(&["reconcile", "optional"]).through(&proxy).start();
    host.await_metric("wopf_timers", 3);
    proxy.await_requests("things watch=true", 1);
    proxy.pause_watches(true);
    scene.delete(THING, "deleted");
    scene.patch(THING, "edited", sized(1));
    let _expired = proxy.next(1, "things watch=true", Fault::expire());
    let broken = proxy.always("things limit=500", Fault::Answer(200, r#"{"metadata":{},"items":["#.into()));
    proxy.cut_watches();
    broken.await_hits(2);
    assert_eq!(host.metric("wopf_objects"), 3);

    drop(broken);
    let run = host.await_runs("optional", 1).remove(0);
    assert_eq!(run.name, "deleted");
    host.await_metric("wopf_objects", 2);
    assert_eq!(names(&host.settled_runs("reconcile")), ["deleted", "edited", "edited", "kept"]);
    assert_eq!(host.metric("wopf_timers"), 2);
}

#[test]
fn a_list_comes_in_pages_and_bodies_past_the_budget_are_read_again() {
    const OBJECTS: usize = 520;
    let (scene, proxy, web) = (Scene::default(), Server::proxy(), Server::web());
    in_parallel(OBJECTS, |n| drop(scene.create(THING, &format!("t{n}"), json!({"spec": {"text": "x".repeat(4096)}}))));
    let gate = web.next(1, "", Fault::Hold);
    let config = json!({"enable": ["narrow"], "set": {"narrow": {"concurrency": 1}}, "scripts": {"narrow": [{"get": web.url("/")}]}});
    let host = scene
        .wopf()
        .probe_with(config)
        .allow("probe", &web)
        .through(&proxy)
        .arguments(&["--body-budget=512Ki"])
        .start();
    gate.await_hits(1);
    host.await_metric("wopf_queued_objects", OBJECTS as u64 - 1);
    host.await_metric("wopf_workers", 1);
    assert!(host.metric("wopf_body_bytes") <= 520 << 10);
    drop(gate);
    host.await_metric("wopf_handler_runs_total outcome=done", OBJECTS as u64);
    assert_eq!(proxy.requests("things limit=500").len(), 2);
    assert!((300..=OBJECTS).contains(&proxy.requests("GET /things/t").len()));
    host.await_metric("wopf_body_bytes", 0);
}

#[test]
fn a_plugin_waits_for_its_crd_and_then_starts_unaided() {
    const LATE: &str = "late.wopf.dev/v1/Latecomer";
    let scene = Scene::default();
    let kinds = json!([{"apiVersion": "late.wopf.dev/v1", "kind": "Latecomer"}]);
    let host =
        scene.wopf().probe_with(json!({"enable": ["reconcile"], "set": {"reconcile": {"kinds": kinds}}})).spawn();
    eventually("the reason to show", || host.get("/readyz").1.contains("is its CRD installed?").then_some(()));
    install_crd(LATE, json!({}));
    scene.create(LATE, "a", json!({}));
    host.await_runs("reconcile", 1);
}

#[test]
fn an_object_that_cannot_be_decoded_fails_alone_and_the_field_is_named() {
    let scene = Scene::default();
    let deep = (0..110).fold(json!(1), |inner, _| json!({"a": inner}));
    scene.create(THING, "odd", json!({"spec": {"size": "large"}}));
    scene.create(THING, "deep", json!({"spec": {"size": 1, "deep": deep}}));
    let host = scene.wopf().probe(&["strict"]).start();
    assert_eq!(scene.await_event("HandlerFailed", "spec.size")["involvedObject"]["name"], "odd");
    assert_eq!(names(&host.settled_runs("strict")), ["deep"]);
    assert_eq!(host.metric("wopf_objects"), 2);
}

#[test]
fn a_version_that_is_no_longer_served_is_no_deletion_but_a_deleted_crd_is() {
    const GADGET: &str = "versions.wopf.dev/v1/Gadget";
    let (scene, name) = (Scene::default(), "gadgets.versions.wopf.dev");
    install_crd(GADGET, json!({}));
    scene.create(GADGET, "a", json!({}));
    let kinds = json!({"kinds": [{"apiVersion": "versions.wopf.dev/v1", "kind": "Gadget"}]});
    let host = scene
        .wopf()
        .probe_with(json!({"enable": ["optional", "delete"], "set": {"optional": kinds, "delete": kinds}}))
        .start();
    host.settle();
    serve_second_version(&scene, name, false);
    host.await_log("does not serve");
    assert_eq!((host.metric("wopf_objects"), host.all_runs().len()), (1, 0));

    // Its objects are finalized while the CRD terminates, and a new CRD of that name is followed.
    serve_second_version(&scene, name, true);
    host.await_log("\"watching\"");
    scene.delete(CRD, name);
    scene.await_gone(CRD, name);
    host.await_metric("wopf_objects", 0);
    assert_eq!([host.runs("delete").len(), host.runs("optional").len()], [1, 1]);
    install_crd(GADGET, json!({}));
    scene.create(GADGET, "b", json!({}));
    scene.await_field(GADGET, "b", "/metadata/finalizers/0", FINALIZER);
}

#[test]
fn after_etcd_is_restored_the_host_lists_again_and_forgets_its_own_writes() {
    // The second control plane stands for the restored one: the same address, and lower versions.
    let (scene, proxy) = (Scene::default(), Server::proxy());
    let restored = wopf_control_plane::ControlPlane::start().unwrap();
    let create = |path: &str, object: Value| {
        let (code, created) =
            restored.client.send("POST", path, Some(("application/json", object.to_string()))).unwrap();
        assert_eq!(code, 201);
        text(&created["metadata"]["resourceVersion"]).parse::<u64>().unwrap()
    };
    create("/api/v1/namespaces", json!({"metadata": {"name": scene.namespace}}));
    let version = create(&scene.path(CONFIG_MAP), json!({"metadata": {"name": "restored"}}));
    scene.create(CONFIG_MAP, "lost", json!({}));
    (0..).find(|n| {
        text(&scene.patch(CONFIG_MAP, "lost", json!({"data": {"n": n.to_string()}}))["metadata"]["resourceVersion"])
            .parse::<u64>()
            .unwrap()
            > version + 200
    });
    let host = scene.wopf().probe(&["slim"]).through(&proxy).start();
    proxy.await_requests("watch=true", 1);
    proxy.switch_to(&restored.client);
    assert_eq!(names(&host.await_runs("slim", 2)), ["lost", "restored"]);
    host.await_metric("wopf_objects", 1);
}

#[test]
fn a_connection_that_goes_silent_or_never_answers_is_given_up() {
    let (scene, silent, mute) = (Scene::default(), Server::proxy(), Server::proxy());
    let never = mute.next(1, "things watch=true", Fault::Hold);
    // The create handler's write leaves an idle connection, which dies with the watch.
    let hosts = [(&silent, "create"), (&mute, "reconcile")]
        .map(|(proxy, handler)| (scene.wopf().probe(&[handler]).through(proxy).start(), handler));
    never.await_hits(1);
    scene.create(THING, "first", json!({}));
    hosts[0].0.settle();
    silent.go_silent();
    scene.create(THING, "a", json!({}));
    for ((host, handler), limit) in hosts.iter().zip([65, 35]) {
        let handled = || host.runs(handler).into_iter().find(|run| run.name == "a");
        eventually_within(Duration::from_secs(120), "the change to be handled", handled);
        // One deadline passed, and not a second one on another dead connection.
        let complaints = host.lines_with("it was silent");
        assert!(complaints.len() == 1 && complaints[0].contains(&format!("for {limit} s")), "{complaints:?}");
    }
}

#[test]
fn a_list_outlasts_any_errors_and_waits_for_as_long_as_it_is_asked_to() {
    let (scene, proxy) = (Scene::default(), Server::proxy());
    scene.create(THING, "a", json!({}));
    let status = json!({"kind": "Status", "code": 500, "reason": "InternalError", "message": "etcd is away"});
    // The newest rule goes first, so the 429 answers the last of one request's four attempts.
    let _rules = [
        proxy.next(2, "things limit=500", Fault::Answer(502, "<html>".into())),
        proxy.next(1, "things limit=500", Fault::Throttle(2)),
        proxy.next(3, "things limit=500", Fault::Answer(500, status.to_string())),
    ];
    scene.wopf().probe(&["reconcile"]).through(&proxy).start().await_runs("reconcile", 1);
    let lists = proxy.requests("things limit=500");
    assert!(lists.len() == 7 && lists[4].at - lists[3].at >= Duration::from_secs(2), "{lists:?}");
}

#[test]
fn a_backlog_is_listed_as_it_is_worked_off_and_changes_meanwhile_are_neither_late_nor_undone() {
    let (scene, proxy, web) = (Scene::default(), Server::proxy(), Server::web());
    in_parallel(503, |n| drop(scene.create(THING, &format!("t{n:03}"), json!({"padding": "x".repeat(2048)}))));
    let (gate, watch) = (web.always("", Fault::Hold), proxy.next(1, "things watch=true", Fault::Hold));
    let set = json!({"resume": {"filter": {"fields": "padding"}}, "create": {"filter": {"fields": "padding"}}});
    let config = json!({"enable": ["resume", "create"], "set": set, "scripts": {"resume": [{"get": web.url("/")}]}});
    let host = scene.wopf().probe_with(config).allow("probe", &web).through(&proxy).spawn();
    watch.await_hits(1);
    let order: Vec<_> = proxy.requests("/things").iter().map(|request| request.path.contains("watch=true")).collect();
    assert_eq!(order[..2], [false, true]);
    scene.delete(THING, "t500");
    scene.patch(THING, "t501", sized(1));
    scene.create(THING, "new", json!({}));
    scene.patch(THING, "new", json!({"padding": "matches only now"}));
    drop(watch);
    host.await_ready();
    host.await_metric("wopf_objects", 503);
    drop(gate);
    let runs = host.settled_runs("resume");
    let size = |name: &str| runs.iter().find(|run| run.name == name).map(|run| run.object["spec"]["size"].clone());
    assert_eq!(["t500", "t501", "t502", "new"].map(size), [None, Some(json!(1)), Some(Value::Null), None]);
    let created = host.runs("create");
    let reason = |name: &str| created.iter().find(|run| run.name == name).map(|run| run.reason.as_str());
    assert_eq!(["t500", "t501", "t502", "new"].map(reason), [None, Some("existing"), Some("existing"), Some("new")]);
    assert_eq!(host.metric("wopf_objects"), 503);
}

#[test]
fn a_backlog_is_listed_at_once_for_a_handler_that_would_miss_a_deletion_meanwhile() {
    let (scene, proxy, web) = (Scene::default(), Server::proxy(), Server::web());
    in_parallel(501, |n| drop(scene.create(THING, &format!("t{n:03}"), json!({"padding": "x".repeat(2048)}))));
    let (gate, watch) = (web.always("", Fault::Hold), proxy.next(1, "things watch=true", Fault::Hold));
    let config = json!({"enable": ["resume", "optional"], "scripts": {"resume": [{"get": web.url("/")}]}});
    let host = scene.wopf().probe_with(config).allow("probe", &web).through(&proxy).spawn();
    watch.await_hits(1);
    scene.delete(THING, "t500");
    drop(watch);
    host.await_ready();
    drop(gate);
    assert_eq!(host.await_runs("optional", 1)[0].name, "t500");
}

#[test]
fn a_plugin_that_moves_to_a_new_version_leaves_the_watch_that_it_shared() {
    const WIDGET: &str = "shared.wopf.dev/v1/Widget";
    let (scene, proxy, name) = (Scene::default(), Server::proxy(), "widgets.shared.wopf.dev");
    install_crd(WIDGET, json!({}));
    let set = json!({"slim": {"kinds": [{"apiVersion": "shared.wopf.dev/v1", "kind": "Widget"}]}});
    let launch = scene.wopf().probe_with(json!({"enable": ["slim"], "set": set})).through(&proxy);
    let host = launch.plugin_as("ttl", "ttl", json!({"resources": [name]})).start();
    serve_second_version(&scene, name, true);
    eventually("a watch of the new version", || proxy.requests("shared.wopf.dev/v2/ watch=true").pop());
    scene.create(WIDGET, "a", json!({"metadata": {"annotations": {"k8s-ttl-controller.twin.sh/ttl": "1w"}}}));
    host.await_metric("wopf_objects plugin=probe", 1);
    eventually("a timer", || (host.metric("wopf_timers plugin=ttl") > 0).then_some(()));
    host.settle();
    assert_eq!(host.metric("wopf_objects plugin=ttl"), 1);
}
