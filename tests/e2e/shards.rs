//! One operator on several replicas. The benchmark has the figures, and the chaos run.

use std::collections::{BTreeMap, BTreeSet};

use rustix::process::Signal;

use crate::{serve::install, *};

const LEASE: &str = "coordination.k8s.io/v1/Lease";

fn replica(scene: &Scene, shards: usize, config: Value) -> Launch {
    let flags = [format!("--lease={}/probe", scene.namespace), format!("--shards=probe={shards}")];
    scene.wopf().probe_with(config).arguments(&[&flags[0], &flags[1]])
}

/// Waits until the replicas hold these numbers of shards, in any order, and have taken their objects in.
#[track_caller]
fn await_holdings(hosts: &[&Host], expected: &[u64], objects: u64) {
    eventually(&format!("the replicas to hold {expected:?}"), || {
        let mut held: Vec<_> = hosts.iter().map(|host| host.gauge("wopf_shards_held")).collect();
        held.sort();
        (held == expected && hosts.iter().map(|host| host.gauge("wopf_objects")).sum::<u64>() == objects).then_some(())
    });
}

/// How often a handler has run for each object, on all of them together.
fn runs(hosts: &[&Host], handler: &str) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    hosts.iter().flat_map(|host| host.runs(handler)).for_each(|run| *counts.entry(run.name).or_default() += 1);
    counts
}

#[test]
fn objects_follow_their_shards_and_keep_their_finalizers_and_state() {
    let (scene, proxy) = (Scene::default(), Server::proxy());
    scene.create_things(30);
    let launch = replica(&scene, 6, json!({"enable": ["create", "update", "delete", "once"]})).through(&proxy);
    let a = launch.start();
    a.await_runs("create", 30);
    a.await_runs("once", 30);
    a.settle();
    let (before, b, c) = (scene.list(THING), launch.start(), launch.start());
    await_holdings(&[&a, &b, &c], &[2, 2, 2], 30);
    [&a, &b, &c].iter().for_each(|host| host.settle());
    assert_eq!(scene.list(THING), before);

    let (roster, renewals) = (scene.version(LEASE, "probe.shards.probe"), proxy.requests("PATCH probe.member.").len());
    in_parallel(30, |n| drop(scene.patch(THING, &format!("t{n}"), sized(2))));
    proxy.await_requests("PATCH probe.member.", renewals + 6);
    assert_eq!(scene.version(LEASE, "probe.shards.probe"), roster);
    a.terminate();
    await_holdings(&[&b, &c], &[3, 3], 30);
    assert_eq!(scene.names(LEASE).iter().filter(|name| name.contains(".member.")).count(), 2);
    scene.delete_all(THING);
    eventually("all to go", || scene.list(THING).is_empty().then_some(()));
    for handler in ["create", "once", "update", "delete"] {
        assert_eq!(runs(&[&a, &b, &c], handler).into_values().collect::<Vec<_>>(), [1; 30], "{handler}");
    }
    assert!([&b, &c].iter().all(|host| !host.runs("update").is_empty()));
}

#[test]
fn a_handover_waits_for_a_call_in_flight_and_the_other_shards_go_on() {
    let (scene, web) = (Scene::default(), Server::web());
    scene.create_things(16);
    let config = json!({"enable": ["reconcile"], "scripts": {"reconcile": [{"get": web.url("/gate")}]}});
    let (gate, launch) = (web.always("/gate", Fault::Hold), replica(&scene, 2, config).allow("probe", &web));
    let a = launch.start();
    gate.await_hits(16);
    let b = launch.start();
    eventually("one shard to be taken away", || (a.gauge("wopf_shards_held") == 1).then_some(()));
    let free = scripted("reconcile", json!([]));
    eventually("a new object to be handled", || {
        scene.create(THING, &random_text(8).to_lowercase(), free.clone());
        (a.runs("reconcile").len() > 16).then_some(())
    });
    assert!(b.all_runs().is_empty() && b.gauge("wopf_shards_held") == 0);
    drop(gate);
    await_holdings(&[&a, &b], &[1, 1], scene.names(THING).len() as u64);
    assert_eq!(a.metric("wopf_handler_runs_total outcome=done"), a.runs("reconcile").len() as u64);
}

#[test]
fn a_replica_that_was_frozen_past_its_lease_writes_nothing_more_and_joins_again() {
    let (scene, web) = (Scene::default(), Server::web());
    scene.create(THING, "a", json!({}));
    let gate = web.always("/gate", Fault::Hold);
    let script =
        json!([{"get": web.url("/gate")}, {"try": {"status": {"late": true}}}, {"try": {"get": web.url("/after")}}]);
    let frozen =
        replica(&scene, 1, json!({"enable": ["daemon"], "scripts": {"daemon": script}})).allow("probe", &web).start();
    gate.await_hits(1);
    let other = replica(&scene, 1, json!({"enable": ["daemon"]})).start();
    other.await_log("joining the replicas");
    frozen.send(Signal::STOP);
    other.await_runs("daemon", 1);
    drop(gate);
    frozen.send(Signal::CONT);
    frozen.await_log("has given up its shards");
    eventually("it to join again", || (frozen.lines_with("joining the replicas").len() == 2).then_some(()));
    assert!(scene.get(THING, "a")["status"].is_null() && web.requests("/after").is_empty());
    assert_eq!(frozen.runs("daemon").len(), 1);
}

#[test]
fn indexes_are_whole_on_each_replica_and_the_plugins_own_handlers_run_on_one() {
    let scene = Scene::default();
    in_parallel(12, |n| drop(scene.create(CONFIG_MAP, &format!("m{n}"), json!({"data": {"key": "x"}}))));
    let config = json!({"enable": ["by_key", "reconcile", "whole", "startup", "cleanup"]});
    let launch = replica(&scene, 2, config);
    let hosts = [launch.start(), launch.start()];
    await_holdings(&hosts.each_ref(), &[1, 1], 12);
    hosts.iter().for_each(Host::settle);
    let whole_runs = || hosts.each_ref().map(|host| host.runs("whole").len());
    let before = whole_runs();
    let script = json!(["scan", {"try": {"swap": ["key", null, 1]}}]);
    for host in &hosts {
        eventually("a Thing in its shard", || {
            scene.create(THING, &random_text(8).to_lowercase(), scripted("reconcile", script.clone()));
            (!host.runs("reconcile").is_empty()).then_some(())
        });
        let said = host.await_said(2);
        assert_eq!(said[0], 12);
        assert_contains(&said[1]["error"], "each replica has a plugin memo of its own");
    }
    scene.create(CONFIG_MAP, "more", json!({}));
    eventually("the plugin's own handler", || (whole_runs() != before).then_some(()));
    hosts.iter().for_each(Host::settle);
    assert!((0..2).any(|other| whole_runs()[other] == before[other]));
    hosts.iter().for_each(Host::terminate);
    assert!(
        hosts
            .iter()
            .all(|host| !host.runs("startup").is_empty() && host.runs("startup").len() == host.runs("cleanup").len())
    );
}

#[test]
fn children_are_neither_made_twice_nor_written_again_by_their_new_holder() {
    let scene = Scene::for_plugin("webapp");
    scene.create(CONFIG_MAP, "settings", json!({}));
    let (kind, spec) = ("examples.wopf.dev/v1/WebApp", json!({"image": "a", "replicas": 0, "settings": "settings"}));
    in_parallel(12, |n| drop(scene.create(kind, &format!("a{n}"), json!({"spec": spec}))));
    let launch =
        scene.wopf().plugin("webapp").arguments(&[&format!("--lease={}/w", scene.namespace), "--shards=webapp=4"]);
    let a = launch.start();
    (0..12).for_each(|n| _ = scene.await_field(kind, &format!("a{n}"), "/status/conditions/0/status", "True"));
    let b = launch.start();
    await_holdings(&[&a, &b], &[2, 2], 12);
    a.terminate();
    await_holdings(&[&b], &[4], 12);
    b.settle();
    assert_eq!(b.writes(), 0);
    (0..12).for_each(|n| scene.delete("v1/Service", &format!("a{n}")));
    eventually("the Services to be back", || (scene.names("v1/Service").len() == 12).then_some(()));
}

#[test]
fn a_wasm_operator_is_turned_on_resized_and_turned_off_and_no_object_has_two_daemons() {
    let scene = Scene::default();
    scene.create_things(12);
    let config = json!({"enable": ["daemon"], "scripts": {"daemon": [{"try": {"sleep": 3_600_000}}]}});
    let installation = install(&scene, "probe", "probe", config);
    let hosts = [installation.serve(), installation.serve()];
    // An instance is counted before its daemon has logged its start.
    let await_daemons = |starts_of_each: usize| {
        installation.await_reason("probe", "Running");
        eventually("every daemon", || {
            let starts = runs(&hosts.each_ref(), "daemon");
            let have_started = starts.values().filter(|starts| **starts >= starts_of_each).count() == 12;
            (have_started && hosts.iter().map(|host| host.gauge("wopf_instances")).sum::<u64>() == 12).then_some(())
        });
    };
    await_daemons(1);
    for (shards, holdings, starts_of_each) in [(4, [2, 2], 2), (7, [3, 4], 3)] {
        installation.change("probe", json!({"shards": shards}));
        await_holdings(&hosts.each_ref(), &holdings, 12);
        await_daemons(starts_of_each);
    }
    eventually("the status to have both replicas", || {
        let status = installation.system.get(OPERATOR, "probe")["status"].take();
        (status["objects"] == 12 && status["replicas"].as_array()?.len() == 2).then_some(())
    });
    let top = printed(wopf().args(["top", "--once", &hosts[1].address]));
    assert_eq!(top.matches("\nOn ").count(), 2, "{top}");
    for n in 0..12 {
        let explained = printed(wopf().args([
            "explain",
            &format!("thing/t{n}"),
            "-n",
            &scene.namespace,
            "--address",
            &hosts[0].address,
        ]));
        assert_eq!(explained.matches("it is running now").count(), 1, "{explained}");
    }

    installation.change("probe", json!({"shards": null}));
    installation.system.await_gone(LEASE, "wopf.shards.probe");
    await_daemons(4);
    assert!(installation.system.get(OPERATOR, "probe")["status"]["replicas"].is_null());
    assert_no_overlap(&hosts);
}

/// Each daemon logs its start, and the error of the sleep in which it was stopped.
fn assert_no_overlap(hosts: &[Host]) {
    let logs: Vec<_> = hosts.iter().map(Host::log).collect();
    let lines = logs.iter().flat_map(|log| log.lines()).filter_map(|line| line.parse::<Value>().ok());
    let mut lines: Vec<_> =
        lines.filter(|line| line["handler"] == "daemon" && text(&line["message"]).starts_with('{')).collect();
    lines.sort_by_key(|line| text(&line["timestamp"]).parse::<jiff::Timestamp>().unwrap());
    let mut running = BTreeSet::new();
    for line in &lines {
        let (object, starts) = (text(&line["object"]), text(&line["message"]).starts_with("{\"run\""));
        assert!(if starts { running.insert(object) } else { running.remove(&object) }, "{line}");
    }
    assert!(lines.len() >= 7 * 12, "{}", lines.len());
}

#[test]
fn a_replica_that_cannot_load_the_present_version_leaves_its_shards_to_the_others_although_it_leads() {
    let scene = Scene::default();
    scene.create_things(8);
    let mut installation = install(&scene, "probe", "probe", json!({"enable": ["reconcile"]}));
    installation.change("probe", json!({"shards": 4}));
    installation.hides_modules = true;
    let leader = installation.serve();
    installation.await_reason("probe", "ModuleUnavailable");
    installation.hides_modules = false;
    let other = installation.serve();
    await_holdings(&[&leader, &other], &[0, 4], 8);
    eventually("the status to have the other replica", || {
        let message = installation.await_reason("probe", "ModuleUnavailable");
        (message.contains("other replicas hold its shards")
            && installation.system.get(OPERATOR, "probe")["status"]["objects"] == 8)
            .then_some(())
    });
    assert_contains(
        &printed(wopf().args(["explain", "thing/t0", "-n", &scene.namespace, "--address", &leader.address])),
        "last run: done",
    );
}

#[test]
fn a_replica_that_has_only_the_last_good_version_takes_no_shards_from_those_with_a_later_one() {
    let scene = Scene::default();
    scene.create_things(8);
    let mut installation = install(&scene, "probe", "probe", json!({"enable": ["reconcile"]}));
    installation.change("probe", json!({"shards": 4}));
    let leader = installation.serve();
    installation.await_reason("probe", "Running");
    installation.hides_modules = true;
    let behind = installation.serve();
    await_holdings(&[&leader, &behind], &[2, 2], 8);
    installation.change("probe", json!({"config": {"enable": ["second_reconcile"]}}));
    leader.await_runs("second_reconcile", 8);
    await_holdings(&[&leader, &behind], &[0, 4], 8);
    installation.await_reason("probe", "Running");
    behind.await_log("ModuleUnavailable");
}

#[test]
fn a_host_without_the_rights_says_so_and_recovers_when_it_has_them() {
    let scene = Scene::default();
    let installation = install(&scene, "probe", "probe", json!({"enable": ["reconcile"]}));
    let role = "rbac.authorization.k8s.io/v1/Role";
    let rules = installation.system.get(role, "wopf")["rules"].take();
    let mut released: Vec<_> =
        rules.as_array().unwrap().iter().filter(|rule| rule["resources"] != json!(["leases"])).cloned().collect();
    let leases = json!({"apiGroups": ["coordination.k8s.io"], "resources": ["leases"]});
    released.push(merged([leases.clone(), json!({"verbs": ["create"]})]));
    released.push(merged([leases, json!({"verbs": ["get", "update"], "resourceNames": ["wopf"]})]));
    installation.system.patch(role, "wopf", json!({"rules": released}));
    installation.change("probe", json!({"shards": 2}));
    let host = installation.serve();
    eventually("the cause", || {
        installation.await_reason("probe", "ShardsUnheld").contains("apply the present deploy/").then_some(())
    });
    assert_eq!(host.gauge("wopf_shards_unheld"), 2);
    installation.system.patch(role, "wopf", json!({"rules": rules}));
    installation.await_reason("probe", "Running");
    installation.system.delete(OPERATOR, "probe");
    installation.system.await_gone(LEASE, "wopf.shards.probe");
}
