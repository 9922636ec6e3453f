//! Commands in containers, and their logs, through the real API server to the kubelet endpoint in `tests/kubelet`.

use rustix::process::Signal;

use crate::{http::attempt, *};

/// The probe's config with the rights to both.
pub fn config(handler: &str) -> Value {
    let pod = json!({"apiVersion": "v1", "kind": "Pod"});
    let right = |subresource: &str, verb: &str| json!({"kind": pod, "subresource": subresource, "verbs": [verb]});
    json!({"enable": [handler], "permissions": [right("exec", "create"), right("log", "get")]})
}

pub fn with_pod() -> (Scene, Kubelet) {
    let scene = Scene::default();
    let kubelet = Kubelet::start(&scene);
    kubelet.add_pod("one", &["main"]);
    (scene, kubelet)
}

fn exec(command: &[&str], input: Option<usize>) -> Value {
    json!({"exec": ["one", command, input, 60_000]})
}

#[test]
fn a_command_gives_its_output_and_exit_code_within_bounds() {
    let (scene, kubelet) = with_pod();
    let host = scene.wopf().probe_with(config("reconcile")).start();
    let attempt = |action| attempt(&scene, &host, action);
    // With an input the API server translates the streams, and without one it passes them on.
    for input in [None, Some(0)] {
        assert_eq!(attempt(exec(&["echo", "a b&c=d", "", "ü%+;"], input)), json!([0, "a b&c=d||ü%+;", "", false]));
        assert_eq!(attempt(exec(&["fail", "3"], input)), json!([3, "", "no", false]));
        assert_contains(&attempt(exec(&["nothing"], input))["error"], "executable file not found");
        assert_contains(&attempt(exec(&["unavailable"], input))["error"], "the runtime is down");
        assert_contains(&attempt(json!({"exec": ["one", ["hang"], input, 500]}))["error"], "did not end within 500ms");
    }
    assert_eq!(kubelet.commands().iter().filter(|command| *command == "unavailable").count(), 2);
    // Kubernetes can lose the output of a command that leaves its input unread, for kubectl too. So these read theirs.
    assert_eq!(attempt(exec(&["flood", "1048576"], None)), json!([0, 1 << 20, "", false]));
    assert_eq!(attempt(exec(&["flood", "20000000"], None)), json!([0, 1 << 20, "", true]));
    assert_eq!(attempt(exec(&["cat"], Some(1 << 20))), json!([0, 1 << 20, "", false]));
    assert_eq!(attempt(exec(&["cat"], Some(3 << 20))), json!([0, 1 << 20, "", true]));
    assert_eq!(attempt(exec(&["cat"], Some(0))), json!([0, "", "", false]));
    assert_eq!(attempt(json!({"exec": ["none", ["echo"], null, 60_000]}))["code"], 404);
    assert_contains(&attempt(exec(&[], None))["error"], "name of a program");
    assert_contains(&attempt(json!({"exec": ["one/../two", ["echo"], null, 60_000]}))["error"], "cannot be the name");
    assert_eq!(host.metric("wopf_account_used resource=sockets"), 0);
}

#[test]
fn a_log_has_a_tail_and_a_limit() {
    let (scene, kubelet) = with_pod();
    kubelet.add_pod("two", &["main", "side"]);
    let host = scene.wopf().probe_with(config("reconcile")).start();
    let logs = |arguments: Value| attempt(&scene, &host, json!({"logs": arguments}));
    assert_eq!(logs(json!(["one", null, 2, 1000])), "main 4999\nmain 5000\n");
    assert_eq!(logs(json!(["two", "side", 9000, 10])), "side 1\nsid");
    assert_contains(&logs(json!(["two", null, 1, 10]))["error"], "choose one of: [main side]");
    assert_eq!(logs(json!(["none", null, 1, 10]))["code"], 404);
    assert_contains(&logs(json!(["one", null, 1, 1 << 30]))["error"], "must be from 1 to");
}

#[test]
fn both_must_be_declared() {
    let (scene, kubelet) = with_pod();
    let host = scene.wopf().probe(&["reconcile"]).start();
    assert_contains(&attempt(&scene, &host, exec(&["echo"], None))["error"], "add uses(Pod.exec(create))");
    assert_contains(&attempt(&scene, &host, json!({"logs": ["one", null, 1, 1]}))["error"], "add uses(Pod.log(get))");
    assert!(kubelet.commands().is_empty());
}

#[test]
fn both_are_done_as_the_plugins_account_with_the_rights_that_manifests_prints() {
    let (scene, _kubelet) = with_pod();
    let installation = Installation::beside(&scene);
    installation.add("probe", "probe", config("reconcile"), &["--no-crds", "--watch-namespace", &scene.namespace]);
    let host = installation.serve();
    installation.await_reason("probe", "Running");
    let logs = json!({"logs": ["one", null, 1, 100]});
    assert_eq!(attempt(&scene, &host, exec(&["cat"], Some(2))), json!([0, "xx", "", false]));
    assert_eq!(attempt(&scene, &host, logs.clone()), "main 5000\n");

    let (kind, name) = ("rbac.authorization.k8s.io/v1/Role", format!("wopf:{}:probe", installation.system.namespace));
    let mut rules = scene.get(kind, &name)["rules"].as_array().unwrap().clone();
    let exec_rule = rules.iter().find(|rule| rule["resources"].to_string().contains("pods/exec")).unwrap();
    assert_eq!(exec_rule["verbs"], json!(["create", "get"]));
    rules.retain(|rule| !rule["resources"].to_string().contains("pods/"));
    scene.patch(kind, &name, json!({"rules": rules}));
    let refusal = eventually("the refusal", || {
        scene.delete(THING, "a");
        attempt(&scene, &host, exec(&["echo"], None)).get("error").cloned()
    });
    assert_contains(&text(&refusal), ":wopf-probe\" cannot");
    assert_eq!(attempt(&scene, &host, logs)["code"], 403);
}

#[test]
fn a_leader_that_was_frozen_past_its_lease_runs_no_command() {
    let ((scene, kubelet), web) = (with_pod(), Server::web());
    scene.create(THING, "a", json!({}));
    let gate = web.always("/gate", Fault::Hold);
    let script =
        json!([{"get": web.url("/gate")}, {"try": exec(&["echo"], None)}, {"try": {"logs": ["one", null, 1, 9]}}]);
    let launch = scene.wopf().probe_with(merged([config("daemon"), json!({"scripts": {"daemon": script}})]));
    let lease = format!("--lease={}/probe", scene.namespace);
    let frozen = launch.allow("probe", &web).arguments(&[&lease, "--grace-period=1m"]).start();
    gate.await_hits(1);
    let standby = crate::failover::contender(&scene, json!([])).start();
    frozen.send(Signal::STOP);
    standby.await_runs("daemon", 1);
    drop(gate);
    frozen.send(Signal::CONT);
    for refusal in &frozen.await_said(3)[1..] {
        assert_contains(&refusal["error"], "does not hold the Lease");
    }
    assert!(kubelet.commands().is_empty());
}
