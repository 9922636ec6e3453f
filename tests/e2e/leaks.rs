//! Short forms of the soak, which assert on counts.

use crate::{certs::certificate, sync::manifests, *};

const HELD: [&str; 4] = ["wopf_objects", "wopf_timers", "wopf_instances", "wopf_body_bytes"];

#[test]
fn ttl_holds_only_the_annotated_objects_and_nothing_once_they_are_gone() {
    let scene = Scene::default();
    let host = scene.wopf().plugin_as("ttl", "ttl", json!({"resources": ["configmaps"]})).start();
    in_parallel(300, |n| {
        let annotations = json!({"k8s-ttl-controller.twin.sh/ttl": (n % 3 == 0).then_some("1d")});
        let metadata = if n % 3 == 0 { json!({"annotations": annotations}) } else { json!({}) };
        scene.create(CONFIG_MAP, &format!("m{n}"), json!({"metadata": metadata, "data": {"key": random_text(8192)}}));
    });
    host.settle();
    assert_eq!(HELD.map(|name| host.metric(name)), [100, 100, 0, 0]);
    assert_eq!(host.metric("wopf_handler_runs_total"), 100);
    scene.delete_all(CONFIG_MAP);
    host.await_metric("wopf_objects", 0);
    assert_eq!(HELD.map(|name| host.metric(name)), [0; 4]);
}

#[test]
fn certs_has_one_timer_for_each_certificate_however_often_it_is_patched() {
    let scene = Scene::for_plugin("certs");
    let host = scene.wopf().plugin("certs").start();
    (0..5).for_each(|n| {
        drop(scene.create(CERTIFICATE, &format!("c{n}"), certificate(json!({"secretName": format!("s{n}")}))))
    });
    host.settle();
    let (secrets, writes) = (scene.list(SECRET), host.writes());
    in_parallel(300, |n| {
        drop(scene.patch(
            CERTIFICATE,
            &format!("c{}", n % 5),
            json!({"metadata": {"annotations": {"n": n.to_string()}}}),
        ))
    });
    host.settle();
    let [held @ .., cached] = HELD.map(|name| host.metric(name));
    assert_eq!((held, scene.list(SECRET), host.writes()), ([5, 5, 0], secrets, writes));
    // The cache has one body of each Certificate, for when its Secret wakes it.
    assert!(cached < 5 * 1024, "{cached}");
}

#[test]
#[cfg(target_os = "linux")]
fn resyncs_and_a_leaking_timer_leave_no_descriptors_threads_children_or_mappings() {
    let (scene, web) = (Scene::for_plugin("sync"), Server::web());
    let _content = web.always("", Fault::Answer(200, manifests(&["a", "b"])));
    let probe = json!({"enable": ["timer"], "set": {"timer": {"interval": 50}}, "scripts": {"timer": [{"leak": 1}]}});
    let host = scene.wopf().plugin("sync").allow("sync", &web).probe_with(probe).start();
    scene.create(
        STACK,
        "s",
        json!({"spec": {"url": web.url("/"), "interval": "50ms", "continueResyncOnCommitMatch": true}}),
    );
    scene.create(THING, "a", json!({}));
    let after = |runs| {
        ["sync", "probe"].map(|plugin| host.await_count(&format!("wopf_handler_runs_total plugin={plugin}"), runs))
    };
    after(20);
    let warm = host.resources();
    after(120);
    scene.delete(STACK, "s");
    scene.delete(THING, "a");
    host.await_metric("wopf_objects", 0);
    assert_eq!(HELD.map(|name| host.metric(name)), [0; 4]);
    // A leak of one for each run would be 200. The slack is for pools, which a busy moment can fill a little more.
    let end = host.resources();
    assert!(end.descriptors <= warm.descriptors + 4 && end.mappings <= warm.mappings + 32, "{warm:?} {end:?}");
    assert!(end.threads <= warm.threads && end.children <= warm.children, "{warm:?} {end:?}");
}

#[test]
fn an_idle_plugins_code_is_unloaded_and_comes_back_for_its_next_call() {
    let scene = Scene::default();
    let host = scene.wopf().probe(&["reconcile"]).start();
    let is_mapped =
        || std::fs::read_to_string(format!("/proc/{}/maps", host.id())).unwrap().contains(cache().to_str().unwrap());
    scene.create(THING, "a", json!({}));
    host.await_runs("reconcile", 1);
    eventually("its code to go", || (!is_mapped()).then_some(()));
    scene.create(THING, "b", scripted("reconcile", json!([{"commit": "hang"}])));
    host.await_runs("reconcile", 2);
    assert!(is_mapped());
}
