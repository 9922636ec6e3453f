//! Two copies of audit beside another operator that keeps its own state on the same object.

use std::thread;

use crate::{audit::audited, *};

const EDITS: u64 = 50;

/// `caught_up` says whether the neighbour has recorded the object as it is, with this edit.
fn fifty_edits_each_come_to_rest(scene: &Scene, caught_up: impl Fn(&Value, &str) -> bool) {
    let host = scene.wopf().plugin_as("one", "audit", json!({})).plugin_as("two", "audit", json!({})).start();
    let outside = scene.create(CONFIG_MAP, "outside", json!({"data": {"key": "x"}}));
    scene.create(CONFIG_MAP, "shared", audited(json!({"data": {"key": "edit-00"}})));
    let mut sizes = Vec::new();
    for edit in 0..=EDITS {
        let value = format!("edit-{edit:02}");
        scene.patch(CONFIG_MAP, "shared", json!({"data": {"key": value}}));
        let object = eventually("the object to come to rest", || {
            let before = scene.get(CONFIG_MAP, "shared");
            host.settle();
            (caught_up(&before, &value) && scene.get(CONFIG_MAP, "shared") == before).then_some(before)
        });
        for plugin in ["one", "two"] {
            assert_eq!(host.metric(&format!("wopf_handler_runs_total plugin={plugin} handler=updated")), edit);
        }
        let annotations = object["metadata"]["annotations"].as_object().unwrap();
        let own = annotations.iter().filter(|(name, _)| name.starts_with("state.wopf.dev/"));
        sizes.push(own.map(|(name, value)| name.len() + text(value).len()).sum::<usize>());
    }
    assert!(sizes[0] > 0 && sizes.iter().all(|size| *size == sizes[0]), "{sizes:?}");
    assert_eq!(host.metric("wopf_handler_runs_total handler=created"), 2);
    assert_eq!(scene.get(CONFIG_MAP, "outside"), outside);
}

#[test]
fn beside_a_controller_that_snapshots_all_other_annotations() {
    const SNAPSHOT: &str = "naive.example.com/snapshot";
    let wanted = |object: &Value| {
        let mut others = object["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
        others.remove(SNAPSHOT);
        json!([others, object["data"]]).to_string()
    };
    let is_recorded = |object: &Value| object["metadata"]["annotations"][SNAPSHOT] == wanted(object);
    let scene = Scene::default();
    thread::scope(|scope| {
        let test = scope.spawn(|| fifty_edits_each_come_to_rest(&scene, |object, _| is_recorded(object)));
        while !test.is_finished() {
            let unrecorded =
                || Some(scene.get(CONFIG_MAP, "shared")).filter(|object| !object.is_null() && !is_recorded(object));
            if let Some(object) =
                eventually("a change", || unrecorded().map(Some).or(test.is_finished().then_some(None)))
            {
                scene.patch(CONFIG_MAP, "shared", json!({"metadata": {"annotations": {SNAPSHOT: wanted(&object)}}}));
            }
        }
    });
}

#[test]
#[cfg(feature = "outside-tests")]
fn beside_kopf() {
    let scene = Scene::default();
    let kopf = Kopf::start(&scene, "neighbour.py");
    fifty_edits_each_come_to_rest(&scene, |object, value| {
        let handled = text(&object["metadata"]["annotations"]["kopf.zalando.org/last-handled-configuration"]);
        assert!(!handled.contains("state.wopf.dev"), "{handled}");
        handled.contains(value)
    });
    assert_eq!(kopf.log().matches("kopf saw an update").count() as u64, EDITS);
}
