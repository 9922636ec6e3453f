//! What is no evidence that an object is gone, and what happens around every deletion.

use std::time::{Duration, Instant};

use crate::*;

fn not_found(details: Value) -> String {
    json!({"kind": "Status", "code": 404, "reason": "NotFound", "metadata": {}, "details": details}).to_string()
}

/// What gateways answer when they have lost their route to the API server.
fn false_answers() -> [Fault; 5] {
    [
        Fault::Answer(404, "404 page not found".into()),
        Fault::Answer(404, not_found(json!({}))),
        Fault::Answer(404, not_found(json!({"name": "c-m-1234", "kind": "clusters"}))),
        Fault::Answer(200, not_found(json!({}))),
        Fault::Answer(200, "{}".into()),
    ]
}

#[test]
fn no_answer_of_a_lost_gateway_makes_an_object_count_as_deleted() {
    in_parallel(false_answers().len(), |which| {
        let (scene, proxy) = (Scene::default(), Server::proxy());
        scene.create(THING, "a", json!({}));
        let host = scene.wopf().probe(&["optional", "reconcile"]).through(&proxy).start();
        host.settle();
        let outage = proxy.always("", false_answers()[which].clone());
        proxy.cut_watches();
        outage.await_hits(5);
        drop(outage);
        scene.create(THING, "b", json!({}));
        eventually("the watch to recover", || names(&host.runs("reconcile")).contains(&"b").then_some(()));
        assert_eq!((host.settled_runs("optional").len(), host.runs("reconcile").len()), (0, 2), "answer {which}");
    });
}

#[test]
fn nor_does_one_make_a_read_find_nothing() {
    let (scene, proxy) = (Scene::default(), Server::proxy());
    scene.create(CONFIG_MAP, "there", json!({}));
    let host = scene.wopf().probe(&["requests"]).through(&proxy).start();
    let reads = ["get", "list"].map(|method| json!({"try": {"api": [method, CONFIG_MAP, "there", null]}}));
    for (round, fault) in false_answers().into_iter().enumerate() {
        let _outage = proxy.always("/configmaps", fault);
        scene.create(THING, &format!("t{round}"), scripted("requests", json!(reads)));
        for said in &host.await_said(2 * round + 2)[2 * round..] {
            assert!(said["error"].is_string(), "answer {round} was read as {said}");
        }
    }
}

#[test]
fn under_a_namespace_limit_a_handler_of_all_kinds_gets_no_cluster_scoped_object() {
    let scene = Scene::default();
    scene.sibling("other").open(json!({"probed": ""}));
    scene.create(CONFIG_MAP, "near", labelled(json!({"probed": ""})));
    // The second handler names Namespaces, so those are watched.
    let namespaces = json!({"kinds": [{"apiVersion": "v1", "kind": "Namespace"}], "filter": {"labels": "probed"}});
    let host =
        scene.wopf().probe_with(json!({"enable": ["everything", "resume"], "set": {"resume": namespaces}})).start();
    host.await_runs("resume", 1);
    host.await_runs("everything", 1);
    host.await_metric("wopf_queued_objects", 0);
    host.await_metric("wopf_workers", 0);
    assert_eq!(names(&host.runs("everything")), ["near"]);
}

/// Makes an object again each time that it has gone, and returns how many were made by the time of the report.
fn feed_a_loop(scene: &Scene, kind: &str, make: impl Fn(usize) -> String) -> usize {
    let (mut made, mut latest) = (1, make(0));
    eventually("the loop to be reported", || {
        if scene.get(kind, &latest).is_null() {
            latest = make(made);
            made += 1;
        }
        scene.events("DeletesSlowed").pop()
    });
    made
}

#[test]
fn a_loop_of_deletes_is_slowed_and_reported_whatever_the_objects_are_called() {
    let keeper = |scene: &Scene| {
        let keeper = scene.create(SECRET, "keeper", json!({}));
        let owner = json!({"apiVersion": "v1", "kind": "Secret", "name": "keeper", "uid": keeper["metadata"]["uid"], "controller": true});
        json!({"ownerReferences": [owner]})
    };
    let makers: [&(dyn Fn(&Scene) -> Value + Sync); 3] = [&|_| json!({}), &|_| json!({"generateName": "t-"}), &keeper];
    in_parallel(makers.len(), |which| {
        let scene = Scene::default();
        let (metadata, host) = (makers[which](&scene), scene.wopf().probe(&["requests"]).start());
        let began = Instant::now();
        let made = feed_a_loop(&scene, THING, |number| {
            let name = format!("t-{}", if which == 0 { 0 } else { number });
            let suicide = scripted("requests", json!([{"api": ["delete", THING, name, null]}]));
            scene.create(THING, &name, merged([suicide, json!({"metadata": metadata})]));
            name
        });
        // Four rounds are free, a fifth waits, and a slow machine earns another in each interval.
        assert!(made <= 6 + began.elapsed().div_duration_f64(Duration::from_secs(8)) as usize, "{made} were made");
        assert!(host.metric("wopf_writes_slowed_total") > 0);
    });
}

#[test]
fn a_handler_that_deletes_another_object_again_and_again_is_slowed_too() {
    let scene = Scene::default();
    let set = json!({"requests": {"interval": 50}});
    let _host = scene.wopf().probe_with(json!({"enable": ["requests"], "set": set})).start();
    scene.create(THING, "a", scripted("requests", json!([{"api": ["delete", CONFIG_MAP, "c", null]}])));
    feed_a_loop(&scene, CONFIG_MAP, |_| text(&scene.create(CONFIG_MAP, "c", json!({}))["metadata"]["name"]));
    let event = scene.await_event("DeletedByHandler", "by the handler requests, which ran for Thing/");
    assert!(event["involvedObject"]["name"] == "c" && event["involvedObject"]["uid"] != "");
}

#[test]
fn a_large_prune_is_not_slowed_and_leaves_a_log_line_and_an_event_for_each_child() {
    let scene = Scene::default();
    let host = scene.wopf().probe(&["reconcile"]).start();
    let applies = (0..80).map(|number| json!({"apply": child(&format!("c{number}"), "1")}));
    scene.create(THING, "a", scripted("reconcile", applies.collect()));
    host.settle();
    scene.patch(THING, "a", scripted("reconcile", json!(["prune"])));
    eventually("an Event for each", || (scene.events("Pruned").len() == 80).then_some(()));
    scene.await_event("Pruned", "/c79, because the handler reconcile no longer applies it");
    assert_eq!((host.lines_with("no longer applies it").len(), host.metric("wopf_writes_slowed_total")), (80, 0));
}

#[test]
fn an_empty_success_confirms_no_write() {
    let (scene, proxy) = (Scene::default(), Server::proxy());
    let host = scene.wopf().probe(&["requests"]).through(&proxy).start();
    let _outage = proxy.always("/configmaps/c", Fault::Answer(200, "{}".into()));
    let writes = ["delete", "merge"].map(|method| json!({"try": {"api": [method, CONFIG_MAP, "c", {}]}}));
    scene.create(THING, "a", scripted("requests", json!(writes)));
    for said in host.await_said(2) {
        assert_contains(&said["error"], "reply cannot be read");
    }
}
