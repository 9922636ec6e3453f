//! Two hosts and one Lease. The benchmark times the takeover.

use rustix::process::Signal;

use crate::{serve::install, *};

#[test]
fn a_hundred_workflows_in_flight_finish_across_a_kill_and_a_clean_handover() {
    let scene = Scene::for_plugin("workflow");
    let installation = install(&scene, "workflow", "workflow", json!({}));
    let first = installation.serve();
    installation.await_reason("workflow", "Running");
    let second = installation.serve();
    let job = json!({"template": {"spec": {"containers": [{"name": "main", "image": "example"}]}}});
    let steps = json!([{"name": "x", "sleep": "10ms"}, {"name": "y", "job": job}, {"name": "z", "sleep": "10ms"}]);
    in_parallel(100, |n| drop(scene.create(WORKFLOW, &format!("w{n}"), json!({"spec": {"steps": steps}}))));
    assert!(!second.get("/metrics").1.contains("plugin=\"workflow\""));
    drop(first);

    let third = installation.serve();
    let is_active = |host: &Host| !host.lines_with("\"message\":\"active\"").is_empty();
    let (active, standby) = eventually("a takeover", || {
        [(&second, &third), (&third, &second)].into_iter().find(|(host, _)| is_active(host))
    });
    active.await_log("\"ready\"");
    active.await_metric("wopf_instances", 100);
    assert!(!is_active(standby));
    active.terminate();
    let holder = installation.system.get("coordination.k8s.io/v1/Lease", "wopf")["spec"]["holderIdentity"].clone();
    assert!(holder == "" || !active.await_log("\"active\"").contains(&text(&holder)));

    let jobs = eventually("every Job", || Some(scene.names(JOB)).filter(|jobs| jobs.len() >= 100));
    in_parallel(jobs.len(), |n| crate::workflow::end_job(&scene, &jobs[n], true));
    eventually("all to finish", || {
        scene.list(WORKFLOW).iter().all(|workflow| workflow["status"]["phase"] == "Succeeded").then_some(())
    });
    assert_eq!(scene.names(JOB).len(), 100);
}

pub fn contender(scene: &Scene, script: Value) -> Launch {
    let launch = scene.wopf().probe_with(json!({"enable": ["daemon"], "scripts": {"daemon": script}}));
    launch.arguments(&[&format!("--lease={}/probe", scene.namespace)])
}

#[test]
fn a_leader_that_was_frozen_past_its_lease_writes_nothing_more() {
    let (scene, proxy, web) = (Scene::default(), Server::proxy(), Server::web());
    scene.create(THING, "a", json!({}));
    let gate = web.always("/gate", Fault::Hold);
    let script = json!([{"get": web.url("/gate")}, {"try": "stampStatus"}, {"try": {"get": web.url("/after")}}]);
    let frozen =
        contender(&scene, script).allow("probe", &web).through(&proxy).arguments(&["--grace-period=1m"]).start();
    gate.await_hits(1);
    let standby = contender(&scene, json!([])).start();
    frozen.send(Signal::STOP);
    standby.await_runs("daemon", 1);
    drop(gate);
    frozen.send(Signal::CONT);
    frozen.await_log("standing by");
    eventually("its guests to stop", || (!frozen.get("/metrics").1.contains("plugin=\"probe\"")).then_some(()));
    assert_contains(&frozen.log(), "does not hold the Lease");
    assert!(proxy.requests("PATCH").is_empty() && web.requests("/after").is_empty());
}

#[test]
fn a_leader_that_is_cut_off_stops_its_guests_and_starts_them_again_when_it_is_back() {
    let (scene, proxy) = (Scene::default(), Server::proxy());
    scene.create(THING, "a", json!({}));
    let host = contender(&scene, json!([{"try": {"sleep": u64::MAX}}])).through(&proxy).start();
    host.await_runs("daemon", 1);
    let cut = proxy.always("/leases", Fault::Hold);
    assert_eq!(host.await_said(1)[0]["reason"], "Stopping");
    assert_eq!((host.get("/healthz").0, host.get("/readyz").0), (200, 503));
    drop(cut);
    host.await_runs("daemon", 2);
}

#[test]
fn guests_that_spin_do_not_starve_the_renewal() {
    let scene = Scene::default();
    in_parallel(16, |n| drop(scene.create(THING, &format!("t{n}"), json!({}))));
    let host = contender(&scene, json!([{"commit": "spin"}])).arguments(&["--cpu-limit=1h"]).start();
    host.await_runs("daemon", 16);
    let mut renewals = std::collections::BTreeSet::new();
    eventually("three renewals", || {
        renewals.insert(scene.version("coordination.k8s.io/v1/Lease", "probe"));
        (renewals.len() > 3).then_some(())
    });
    assert_eq!(host.lines_with("\"active\"").len(), 1);
}
