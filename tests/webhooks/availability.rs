//! What works while replicas come and go, and while there is none.

use std::{
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    thread,
};

use rustix::process::Signal;

use crate::*;

/// Creates CronJobs as v2, which takes both admission webhooks and the conversion, for as long as `events` runs. It is
/// given a function that waits for some more requests.
pub fn without_a_failed_request(scene: &Scene, events: impl FnOnce(&dyn Fn())) {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let (is_over, sent) = (AtomicBool::new(false), AtomicUsize::new(0));
    let load = || {
        let path = format!("{}?dryRun=All", scene.path(V2));
        let mut object = cron_job(json!({"hour": "4"}));
        object["apiVersion"] = "examples.wopf.dev/v2".into();
        object["kind"] = "CronJob".into();
        object["metadata"] = json!({"name": "load"});
        let mut failures = Vec::new();
        while !is_over.load(Relaxed) {
            let (_, reply) =
                plane().client.send("POST", &path, Some(("application/json", object.to_string()))).unwrap();
            failures.extend((reply["spec"]["concurrencyPolicy"] != "Allow").then_some(reply));
            sent.fetch_add(1, Relaxed);
        }
        failures
    };
    let await_requests = || {
        let goal = sent.load(Relaxed) + 30;
        eventually("more requests", || (sent.load(Relaxed) >= goal).then_some(()));
    };
    let failures = thread::scope(|scope| {
        let clients = [scope.spawn(load), scope.spawn(load), scope.spawn(load)];
        let stop = Stop(&is_over);
        await_requests();
        events(&await_requests);
        await_requests();
        drop(stop);
        clients.map(|client| client.join().unwrap()).concat()
    });
    assert!(failures.is_empty(), "{} of {sent:?} failed, as {}", failures.len(), failures[0]);
}

#[test]
fn no_request_fails_across_a_rotation_an_upgrade_and_the_stop_of_a_replica() {
    const FAST: [&str; 1] = ["--webhook-rotation-pause=4s"];
    let mut site = Site::with_cron_jobs();
    let (active, standby) = (site.start_alone(&FAST), site.start(&FAST));
    site.service.set_endpoints(&[active.address, standby.address]);
    let [first_bundle, _] = site.bundles();

    // The same code under another digest: a custom section named "x" is appended.
    let upgrade = site.installation.file("upgrade.wasm");
    std::fs::write(&upgrade, [std::fs::read(plugin("cronjob")).unwrap(), vec![0, 2, 1, b'x']].concat()).unwrap();
    printed(wopf().arg("inspect").arg(&upgrade));

    without_a_failed_request(&site.scene, |await_requests| {
        let ask = json!({"metadata": {"annotations": {"wopf.dev/rotate": "now"}}});
        site.installation.system.patch(SECRET, "wopf-webhook-ca", ask);
        eventually("the old CA to be dropped", || {
            site.bundles().iter().all(|pem| !pem.contains(&first_bundle)).then_some(())
        });
        await_requests();

        let digest = || site.installation.system.get(OPERATOR, "cronjob")["status"]["digest"].take();
        let before = digest();
        site.installation.change("cronjob", json!({"module": site.installation.mount("v2.wasm", &upgrade)}));
        site.installation.await_reason("cronjob", "Running");
        assert_ne!(digest(), before);
        await_requests();

        active.send(Signal::TERM);
        eventually("the replica not to be ready", || (active.get("/readyz").0 == 503).then_some(()));
        site.service.set_endpoints(&[standby.address]);
        assert!(active.await_exit().success());
    });
    assert!(standby.metric("wopf_webhook_reviews_total result=converted") > 0);
}

#[test]
fn a_host_that_is_down_blocks_neither_its_restart_nor_the_removal_of_a_finalizer() {
    let mut site = Site::with_cron_jobs();
    // This one refuses, while the host is down, every Secret and Event that it is asked about.
    let kinds = ["Secret", "Event", "ConfigMap"].map(|kind| json!({"apiVersion": "v1", "kind": kind}));
    let strict = json!({"set": {"check": {"kinds": kinds, "failurePolicy": "Fail", "filter": {"namespaces": [format!("{}*", site.scene.namespace)]}}}});
    site.installation.add(&site.scene.namespace, "hooks", strict, &[]);
    let replica = site.start_alone(&[]);
    let (scene, system) = (site.scene.clone(), site.installation.system.clone());
    let mut held = cron_job(json!("0 0 * * *"));
    held["metadata"] =
        json!({"finalizers": ["a.dev/a", "a.dev/b"], "annotations": {"state.wopf.dev/x": "1", "own": "1"}});
    scene.create(V1, "held", held);
    site.installation.await_reason(&scene.namespace, "Running");
    replica.signal(Signal::KILL);

    assert_contains(&scene.try_create(CONFIG_MAP, "a", json!({})).unwrap_err(), "failed calling webhook");
    let one_left = json!(["a.dev/b"]);
    for riding in [
        json!({"metadata": {"finalizers": one_left}, "spec": {"schedule": "bad"}}),
        json!({"metadata": {"finalizers": one_left, "labels": {"a": "b"}}}),
        json!({"metadata": {"finalizers": one_left, "annotations": {"own": null}}}),
        json!({"metadata": {"annotations": {"owned.wopf.dev/by": "forged"}}}),
        json!({"metadata": {"finalizers": ["a.dev/c"]}}),
    ] {
        assert_contains(&scene.try_patch(V1, "held", riding).unwrap_err(), "failed calling webhook");
    }
    let bookkeeping =
        json!({"finalizers": ["a.dev/a", "a.dev/b", "wopf.dev/x"], "annotations": {"state.wopf.dev/x": "2"}});
    scene.patch(V1, "held", json!({"metadata": bookkeeping}));
    scene.delete(V1, "held");
    scene.patch(V1, "held", json!({"metadata": {"finalizers": one_left, "annotations": {"state.wopf.dev/x": null}}}));
    scene.patch(V1, "held", json!({"metadata": {"finalizers": null}}));
    assert!(scene.get(V1, "held").is_null());

    // Even its CA is lost.
    system.delete(SECRET, "wopf-webhook-ca");
    system.delete("coordination.k8s.io/v1/Lease", "wopf");
    let bundles = site.bundles();
    let _replica = site.start_alone(&[]);
    assert_ne!(site.bundles(), bundles);
    eventually("ConfigMaps to be admitted", || scene.try_create(CONFIG_MAP, "a", json!({})).ok());
}
