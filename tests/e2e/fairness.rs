//! No object starves, and no write loses for ever, while other objects or the object itself are edited without end.

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use crate::*;

/// Edits these Things over and over until `check` has returned.
fn while_editing(scene: &Scene, things: &[String], pause: Duration, check: impl FnOnce()) {
    struct StopOnDrop<'a>(&'a AtomicBool);
    impl Drop for StopOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let _stop = StopOnDrop(&is_over);
        scope.spawn(|| {
            for size in (0..).take_while(|_| !is_over.load(Relaxed)) {
                for name in things {
                    scene.patch(THING, name, sized(size));
                }
                std::thread::sleep(pause);
            }
        });
        check();
    });
}

fn create_things(scene: &Scene, count: usize, content: &Value) -> Vec<String> {
    in_parallel(count, |n| drop(scene.create(THING, &format!("t{n}"), content.clone())));
    (0..count).map(|n| format!("t{n}")).collect()
}

fn await_run_for(host: &Host, handler: &str, name: &str) {
    eventually(&format!("{handler} to run for {name}"), || names(&host.runs(handler)).contains(&name).then_some(()));
}

#[test]
fn objects_that_are_edited_faster_than_they_are_handled_hold_up_no_creation_and_no_deletion() {
    let (scene, web) = (Scene::default(), Server::web());
    let _slow = web.always("", Fault::Delay(Duration::from_secs(2)));
    let host = scene.wopf().probe(&["reconcile", "delete"]).allow("probe", &web).start();
    scene.create(THING, "doomed", json!({}));
    await_run_for(&host, "reconcile", "doomed");
    let busy = create_things(&scene, 40, &scripted("reconcile", json!([{"get": web.url("/")}])));
    while_editing(&scene, &busy, Duration::from_millis(200), || {
        host.await_runs("reconcile", 70);
        scene.create(THING, "new", json!({}));
        scene.delete(THING, "doomed");
        await_run_for(&host, "reconcile", "new");
        scene.await_gone(THING, "doomed");
    });
}

/// The probe with a reconcile that takes 200 ms, and runs for one object at a time.
fn one_at_a_time(scene: &Scene, web: &Server, options: Value) -> Launch {
    let options = merged([json!({"concurrency": 1}), options]);
    let config =
        json!({"enable": ["narrow"], "set": {"narrow": options}, "scripts": {"narrow": [{"get": web.url("/")}]}});
    scene.wopf().probe_with(config).allow("probe", web)
}

#[test]
fn under_a_concurrency_limit_the_timers_of_some_objects_do_not_starve_the_others() {
    let (scene, web) = (Scene::default(), Server::web());
    let _slow = web.always("", Fault::Delay(Duration::from_millis(200)));
    create_things(&scene, 12, &json!({}));
    let host = one_at_a_time(&scene, &web, json!({"interval": 500})).start();
    // The backlog has every eighth turn.
    let runs = eventually("every object to run", || {
        Some(host.runs("narrow")).filter(|runs| BTreeSet::from_iter(names(runs)).len() == 12 || runs.len() > 8 * 12)
    });
    assert_eq!(BTreeSet::from_iter(names(&runs)).len(), 12);
}

#[test]
fn an_object_that_is_edited_while_it_waits_for_a_concurrency_limit_keeps_its_place() {
    let (scene, web) = (Scene::default(), Server::web());
    let gate = web.always("", Fault::Hold);
    let host = one_at_a_time(&scene, &web, json!({})).start();
    scene.create(THING, "first", json!({}));
    gate.await_hits(1);
    scene.create(THING, "edited", json!({}));
    scene.create(THING, "later", json!({}));
    scene.patch(THING, "edited", sized(2));
    scene.create(THING, "last", json!({}));
    host.await_metric("wopf_queued_objects", 3);
    drop(gate);
    let order: Vec<_> = host.settled_runs("narrow").into_iter().map(|run| run.name).collect();
    assert_eq!(order, ["first", "edited", "later", "last"]);
}

#[test]
fn an_index_of_all_kinds_starts_without_a_forbidden_kind_and_its_lookups_name_that_kind() {
    let (scene, proxy) = (Scene::default(), Server::proxy());
    let forbidden = json!({"kind": "Status", "code": 403, "reason": "Forbidden", "message": "it is forbidden"});
    let refusal = proxy.always("/secrets", Fault::Answer(403, forbidden.to_string()));
    let all_kinds = json!({"kinds": [{"apiVersion": "*", "kind": "*"}], "filter": {"labels": "indexed"}});
    let config = json!({"enable": ["by_key", "capped"], "set": {"by_key": all_kinds}});
    scene.create(CONFIG_MAP, "map", merged([labelled(json!({"indexed": ""})), json!({"data": {"k": "v"}})]));
    scene.create(THING, "a", scripted("capped", json!([{"lookUp": "k"}])));
    let host = scene.wopf().probe_with(config).through(&proxy).start();
    assert_contains(&host.await_log("is incomplete"), "v1/Secret cannot be listed");
    drop(refusal);
    assert_eq!(host.await_said(1)[0], json!(["k=v"]));
}

#[test]
fn writes_land_on_an_object_that_is_edited_all_the_time() {
    let (scene, proxy) = (Scene::default(), Server::proxy());
    // Every write that names a version then loses its race.
    let _slow = proxy.always("PATCH", Fault::Delay(Duration::from_millis(150)));
    let script = json!([
        {"status": {"text": "<a & b>", "nested": {"n": 1}}},
        {"status": {"text": "<c>", "nested": {"m": 2}}},
        {"ready": [true, "fine"]},
        {"write": ["store", "k", 1]},
        {"api": ["merge", THING, "t0", {"metadata": {"labels": {"merged": "yes"}}}]},
        {"api": ["json", THING, "t0", [{"op": "add", "path": "/metadata/labels/added", "value": "yes"}]]},
    ]);
    let things = create_things(&scene, 1, &scripted("requests", script));
    while_editing(&scene, &things, Duration::from_millis(10), || {
        let host = scene.wopf().probe(&["requests"]).through(&proxy).start();
        let thing = scene.await_field(THING, "t0", "/metadata/labels/added", "yes");
        assert_eq!(host.lines_with("failed"), [""; 0]);
        assert_eq!(thing["status"]["nested"], json!({"n": 1, "m": 2}));
        assert_eq!(thing["status"]["conditions"][0]["status"], "True");
        assert_eq!(thing["metadata"]["labels"]["merged"], "yes");
        assert_contains(&thing["metadata"]["annotations"][STATE], "store");
    });
}

#[test]
fn the_finalizer_and_the_state_land_on_an_object_that_is_edited_all_the_time() {
    let (scene, proxy) = (Scene::default(), Server::proxy());
    let _slow = proxy.always("PATCH", Fault::Delay(Duration::from_millis(150)));
    let things = create_things(&scene, 1, &json!({}));
    while_editing(&scene, &things, Duration::from_millis(10), || {
        let host = scene.wopf().probe(&["create", "second_create", "delete"]).through(&proxy).start();
        host.await_runs("second_create", 1);
        assert_eq!((finalizers(&scene.get(THING, "t0")), host.runs("create").len()), (vec![FINALIZER.to_owned()], 1));
    });
}

#[test]
fn a_write_that_no_longer_names_a_version_undoes_no_condition_and_reaches_no_successor() {
    let (scene, proxy) = (Scene::default(), Server::proxy());
    let launch = scene.wopf().probe(&["reconcile"]).through(&proxy);
    for name in ["shared", "replaced"] {
        let path = format!("PATCH /things/{name}/status");
        let thing = scripted("reconcile", json!([{"try": {"ready": [true, "fine"]}}]));
        let mut hold = proxy.next(1, &path, Fault::Hold);
        scene.create(THING, name, thing);
        let host = launch.start();
        for size in 0..2 {
            hold.await_hits(1);
            scene.patch(THING, name, sized(size));
            hold = proxy.next(1, &path, Fault::Hold);
        }
        hold.await_hits(1);
        if name == "shared" {
            scene.patch(THING, "shared/status", json!({"status": {"conditions": [{"type": "Other"}]}}));
            drop(hold);
            let thing = scene.await_field(THING, name, "/status/conditions/1/type", "Ready");
            assert_eq!(thing["status"]["conditions"][0]["type"], "Other");
        } else {
            scene.delete(THING, name);
            scene.create(THING, name, json!({}));
            drop(hold);
            assert_eq!(host.await_said(1)[0]["reason"], "ObjectGone");
            assert_eq!(scene.get(THING, name)["status"], Value::Null);
        }
    }
}
