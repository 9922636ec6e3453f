//! Create and update handlers.

use crate::*;

fn told(host: &Host, handler: &str) -> Vec<String> {
    host.settled_runs(handler).iter().map(|run| fields(run).join(", ")).collect()
}

#[test]
fn create_runs_once_and_is_told_why() {
    let scene = Scene::default();
    scene.create(THING, "old", json!({}));
    let host = scene.wopf().probe(&["create", "update"]).start();
    host.settle();
    scene.create(THING, "new", json!({}));
    assert_eq!(host.sequence(), ["create", "create"]);
    assert_eq!(host.runs("create").iter().map(|run| &run.reason).collect::<Vec<_>>(), ["existing", "new"]);
    assert_eq!(host.writes(), 2);
}

#[test]
fn update_gets_old_and_new_values_of_content_and_labels_and_of_nothing_else() {
    let scene = Scene::default();
    scene.create(THING, "a", json!({"spec": {"size": 1, "gone": true}}));
    let host = scene.wopf().probe(&["update"]).start();
    host.settle();
    scene.patch(THING, "a/status", json!({"status": {"phase": "x"}}));
    scene.patch(THING, "a", json!({"metadata": {"annotations": {"note": "x"}, "finalizers": ["example.com/f"]}}));
    assert_eq!(told(&host, "update"), [""; 0]);
    scene.patch(THING, "a", json!({"metadata": {"labels": {"l": "1"}}, "spec": {"size": 2, "gone": null}}));
    assert_eq!(told(&host, "update"), [r#"metadata.labels.l: - -> "1", spec.gone: true -> -, spec.size: 1 -> 2"#]);
}

#[test]
fn an_update_may_follow_one_path_or_also_status_and_annotations() {
    let scene = Scene::default();
    scene.create(THING, "a", sized(1));
    let host = scene.wopf().probe(&["resized", "inclusive"]).start();
    for (name, patch) in [
        ("a", json!({"spec": {"other": 1}})),
        ("a/status", json!({"status": {"phase": "Up", "other": 1}})),
        ("a", json!({"metadata": {"annotations": {"note": "x", "kopf.zalando.org/touch-dummy": "x"}}})),
        ("a", sized(2)),
    ] {
        host.settle();
        scene.patch(THING, name, patch);
    }
    assert_eq!(told(&host, "resized"), ["spec.size: 1 -> 2"]);
    let all = [
        "spec.other: - -> 1",
        r#"status.phase: - -> "Up""#,
        r#"metadata.annotations.note: - -> "x""#,
        "spec.size: 1 -> 2",
    ];
    assert_eq!(told(&host, "inclusive"), all);
}

#[test]
fn an_update_for_paths_only_stores_no_values() {
    let scene = Scene::default();
    scene.create(THING, "a", json!({"spec": {"word": "private"}}));
    let host = scene.wopf().probe(&["coarse"]).start();
    host.settle();
    assert!(!text(&scene.get(THING, "a")["metadata"]["annotations"][STATE]).contains("private"));
    scene.patch(THING, "a", json!({"spec": {"word": "other"}}));
    assert_eq!(told(&host, "coarse"), [r#"spec.word: ? -> "other""#]);
}

#[test]
fn a_stateless_update_takes_the_first_list_as_its_baseline_and_writes_nothing() {
    let scene = Scene::default();
    scene.create(THING, "a", sized(1));
    let host = scene.wopf().probe(&["stateless"]).start();
    scene.patch(THING, "a/status", json!({"status": {"phase": "x"}}));
    assert_eq!(host.sequence(), [""; 0]);
    scene.patch(THING, "a", sized(2));
    assert_eq!((host.sequence().len(), host.writes()), (1, 0));
}

#[test]
fn a_change_and_a_deletion_while_the_host_is_down_are_handled_and_an_idle_restart_does_nothing() {
    let scene = Scene::default();
    ["edited", "deleted", "same"].iter().for_each(|name| drop(scene.create(THING, name, sized(1))));
    let launch = scene.wopf().probe(&["create", "update", "delete"]);
    assert_eq!(launch.start().sequence(), ["create"; 3]);
    scene.patch(THING, "edited", sized(2));
    scene.patch(THING, "edited", sized(3));
    scene.delete(THING, "deleted");
    assert_eq!(scene.names(THING).len(), 3);

    let host = launch.start();
    scene.await_gone(THING, "deleted");
    assert_eq!(told(&host, "update"), ["spec.size: 1 -> 3"]);
    assert_eq!((names(&host.runs("delete")), host.sequence().len()), (vec!["deleted"], 2));
    drop(host);

    let before = scene.list(THING);
    let host = launch.start();
    assert_eq!((host.sequence().len(), host.writes(), scene.list(THING)), (0, 0, before));
}

#[test]
fn a_wider_essence_takes_a_new_baseline_and_runs_no_update() {
    let scene = Scene::default();
    scene.create(THING, "a", json!({"spec": {"size": 1, "other": 1}}));
    scene.wopf().probe(&["resized"]).start().settle();
    let host = scene.wopf().probe(&["resized", "update"]).start();
    assert_eq!(host.sequence(), [""; 0]);
    scene.patch(THING, "a", json!({"spec": {"other": 2}}));
    assert_eq!(told(&host, "update"), ["spec.other: 1 -> 2"]);
}

#[test]
fn an_edit_that_arrives_before_the_echo_of_the_hosts_write_is_handled_once() {
    let (scene, proxy, web) = (Scene::default(), Server::proxy(), Server::web());
    let host = scene.wopf().probe(&["create", "update"]).allow("probe", &web).through(&proxy).start();
    let gate = web.always("", Fault::Hold);
    scene.create(THING, "a", merged([sized(1), scripted("create", json!([{"get": web.url("/")}]))]));
    gate.await_hits(1);
    // One edit comes before the host's write and one after, and the watch reports all three late.
    proxy.pause_watches(true);
    scene.patch(THING, "a", sized(2));
    drop(gate);
    host.await_runs("update", 1);
    host.await_metric("wopf_workers", 0);
    scene.patch(THING, "a", sized(3));
    proxy.pause_watches(false);
    assert_eq!(told(&host, "update"), ["spec.size: 1 -> 2", "spec.size: 2 -> 3"]);
    assert_eq!(host.runs("create").len(), 1);
}

#[test]
fn an_edit_between_two_handlers_of_a_change_reaches_both_also_when_it_is_reverted() {
    for last in [2, 3] {
        let (scene, web) = (Scene::default(), Server::web());
        let scripts = json!({"update": [{"get": web.url("/first")}], "second_update": [{"get": web.url("/second")}]});
        scene.create(THING, "a", sized(1));
        let config = json!({"enable": ["update", "second_update"], "scripts": scripts});
        let host = scene.wopf().probe_with(config).allow("probe", &web).start();
        host.settle();
        let [first, second] = ["/first", "/second"].map(|path| web.next(1, path, Fault::Hold));
        scene.patch(THING, "a", sized(2));
        first.await_hits(1);
        scene.patch(THING, "a", sized(3));
        drop(first);
        second.await_hits(1);
        scene.patch(THING, "a", sized(last));
        drop(second);
        for handler in ["update", "second_update"] {
            assert_eq!(host.settled_runs(handler).pop().unwrap().object["spec"]["size"], last, "{handler}");
        }
        assert_eq!(host.runs("update")[0].change, host.runs("second_update")[0].change);
    }
}

#[test]
fn an_update_that_writes_and_then_fails_for_good_does_not_hide_that_from_another() {
    let scene = Scene::default();
    scene.create(THING, "a", sized(1));
    let script = json!([{"api": ["merge", THING, "a", sized(9)]}, {"failForGood": "no"}]);
    let config = json!({"enable": ["update", "second_update"], "scripts": {"second_update": script}});
    let host = scene.wopf().probe_with(config).start();
    host.settle();
    scene.patch(THING, "a", sized(2));
    let sizes: Vec<_> = host.settled_runs("update").iter().map(|run| run.object["spec"]["size"].clone()).collect();
    assert_eq!(sizes, [2, 9]);
}

#[test]
fn a_conflict_on_the_hosts_write_is_retried_without_running_the_handler_again() {
    let (scene, proxy) = (Scene::default(), Server::proxy());
    let host = scene.wopf().probe(&["create", "update"]).through(&proxy).start();
    let held = proxy.next(1, "PATCH /things/a", Fault::Hold);
    scene.create(THING, "a", sized(1));
    held.await_hits(1);
    scene.patch(THING, "a", json!({"metadata": {"annotations": {"by": "another"}}}));
    drop(held);
    assert_eq!((host.sequence(), host.writes()), (vec!["create".to_owned()], 2));
    let annotations = scene.get(THING, "a")["metadata"]["annotations"].clone();
    assert!(annotations[STATE].is_string() && annotations["by"] == "another");
}

#[test]
fn a_lost_reply_to_the_hosts_write_runs_no_handler_again() {
    let (scene, proxy) = (Scene::default(), Server::proxy());
    let host = scene.wopf().probe(&["create", "update"]).through(&proxy).start();
    let lost = proxy.next(1, "PATCH /things/a", Fault::DropReply);
    scene.create(THING, "a", sized(1));
    lost.await_hits(1);
    scene.patch(THING, "a", sized(2));
    host.await_runs("update", 1);
    assert_eq!(host.sequence(), ["create", "update"]);
}

#[test]
fn a_change_keeps_its_id_and_its_finished_steps_across_retries_and_a_crash() {
    let (scene, web) = (Scene::default(), Server::web());
    let step = |name: &str| json!({"step": [name, [{"get": web.url(&format!("/{name}"))}]]});
    let config = json!({"enable": ["update"], "scripts": {"update": [step("one"), step("two")]}});
    let launch = scene.wopf().probe_with(config).allow("probe", &web);
    scene.create(THING, "a", sized(1));
    let host = launch.start();
    host.settle();
    let failing = web.always("/two", Fault::Answer(500, String::new()));
    scene.patch(THING, "a", sized(2));
    let before = host.await_runs("update", 2);
    assert_eq!((before[1].attempt, &before[1].change), (2, &before[0].change));
    drop((host, failing));

    let host = launch.start();
    assert_eq!(host.settled_runs("update")[0].change, before[0].change);
    assert_eq!((host.await_said(1).remove(0), web.requests("/one").len()), (json!(["one", 1]), 1));
    // Steps belong to one change, and leave nothing behind.
    scene.patch(THING, "a", sized(3));
    assert_ne!(host.settled_runs("update")[1].change["id"], before[0].change["id"]);
    assert_eq!(web.requests("/one").len(), 2);
    assert!(!text(&scene.get(THING, "a")["metadata"]["annotations"][STATE]).contains("steps"));
}
