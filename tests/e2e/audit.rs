//! plugins/audit.

use crate::*;

pub fn audited(content: Value) -> Value {
    merged([labelled(json!({"examples.wopf.dev/audit": "true"})), content])
}

pub fn audit(scene: &Scene, web: &Server) -> Launch {
    scene.wopf().plugin_as("audit", "audit", json!({"url": web.url("/hook")})).allow("audit", web)
}

#[test]
fn creation_change_and_deletion_each_become_an_event_and_a_post() {
    let (scene, web) = (Scene::default(), Server::web());
    let host = audit(&scene, &web).start();
    let ignored = scene.create(CONFIG_MAP, "ignored", json!({}));
    scene.create(CONFIG_MAP, "a", audited(json!({"data": {"colour": "blue", "old.key": "x"}})));
    host.settle();
    assert!(finalizers(&scene.patch(CONFIG_MAP, "a", json!({"data": {"colour": "red", "old.key": null}}))).is_empty());
    host.settle();
    scene.delete(CONFIG_MAP, "a");

    let posts: Vec<_> = web.await_requests("POST /hook", 3).iter().map(Request::json).collect();
    assert_eq!(posts.iter().map(|post| text(&post["action"])).collect::<Vec<_>>(), ["created", "updated", "deleted"]);
    assert!(posts.iter().all(|post| post["object"]["name"] == "a" && post["object"]["kind"] == "ConfigMap"));
    assert_eq!(posts[0]["changes"][0]["new"]["colour"], "blue");
    let changes = json!([{"path": "data.colour", "old": "blue", "new": "red"}, {"path": "data[\"old.key\"]", "old": "x", "new": null}]);
    assert_eq!(posts[1]["changes"], changes);
    scene.await_event("Created", "");
    scene.await_event("Updated", "data.colour, data[\"old.key\"]");
    scene.await_event("Deleted", "");
    host.await_metric("wopf_objects", 0);
    assert_eq!(scene.get(CONFIG_MAP, "ignored"), ignored);
}

#[test]
fn a_post_is_retried_until_it_is_accepted_also_across_a_crash_and_a_later_edit_follows_it() {
    let (scene, web) = (Scene::default(), Server::web());
    scene.create(DEPLOYMENT, "d", audited(deployment()));
    let host = audit(&scene, &web).start();
    host.settle();
    let refusing = web.always("", Fault::Answer(503, String::new()));
    scene.patch(DEPLOYMENT, "d", json!({"spec": {"replicas": 2}}));
    refusing.await_hits(2);
    assert_eq!(scene.await_event("Updated", "spec.replicas")["count"], 1);
    drop(host);
    scene.patch(DEPLOYMENT, "d", json!({"spec": {"replicas": 3}}));
    drop(refusing);

    audit(&scene, &web).start().settle();
    let posts: Vec<_> = web.requests("updated").iter().map(Request::json).collect();
    let (last, retries) = posts.split_last().unwrap();
    assert!(retries.len() >= 3 && retries.iter().all(|post| *post == retries[0]));
    assert_eq!(retries[0]["changes"], json!([{"path": "spec.replicas", "old": 1, "new": 2}]));
    assert_eq!(last["changes"], json!([{"path": "spec.replicas", "old": 2, "new": 3}]));
}

#[test]
fn a_secrets_values_are_never_reported() {
    let (scene, web) = (Scene::default(), Server::web());
    let host = audit(&scene, &web).start();
    let applied = json!({"metadata": {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "hunter2"}}});
    scene.create(SECRET, "s", audited(merged([applied, json!({"stringData": {"password": "first-hunter2"}})])));
    host.settle();
    let secret = scene.patch(SECRET, "s", json!({"stringData": {"password": "other-hunter2"}}));
    scene.await_event("Updated", "data");
    let posts: Vec<_> = web.await_requests("", 2).iter().map(Request::json).collect();
    assert_eq!(posts[1]["changes"], json!([{"path": "data"}]));
    let state = &secret["metadata"]["annotations"]["state.wopf.dev/audit.secret"];
    let shown = json!([posts, scene.list("v1/Event"), host.log(), state]).to_string();
    assert!(state.is_string() && !shown.contains("hunter2") && !shown.contains("aHVudGVyMg"), "{shown}");
}

#[test]
fn the_config_chooses_the_kinds() {
    let scene = Scene::default();
    let host = scene.wopf().plugin_as("audit", "audit", json!({"kinds": [THING]})).start();
    let map = scene.create(CONFIG_MAP, "map", audited(json!({})));
    scene.create(THING, "thing", audited(sized(1)));
    assert_eq!(scene.await_event("Created", "spec")["involvedObject"]["name"], "thing");
    assert_eq!((host.metric("wopf_objects"), scene.get(CONFIG_MAP, "map")), (1, map));
}
