//! A team that has the released `deploy/`, and changes only the host's image. `released/` is a copy of that folder, with the
//! rights that the released `wopf manifests` gives the released test plugin.
#![allow(clippy::unwrap_used)]

use wopf_test_kit::*;

#[test]
fn the_host_runs_under_the_released_crd_rbac_and_arguments() {
    let (scene, web) = (Scene::default(), Server::web());
    printed(kubectl().args(["apply", "--warnings-as-errors", "-k", "tests/install/released"]));
    printed(kubectl().args(["apply", "--warnings-as-errors", "-f", "tests/install/released/plugin-rbac.yaml"]));
    let mut installation = Installation::applied_in(Scene { namespace: "wopf-system".to_owned() });
    let deployment = installation.system.get(DEPLOYMENT, "wopf");
    let arguments = deployment["spec"]["template"]["spec"]["containers"][0]["args"].as_array().unwrap();
    // The kit gives a host the first three itself, with another port.
    assert_eq!(arguments[..3], ["serve", "--listen=:9673", "--log-format=json"]);
    installation.arguments = arguments[3..].iter().map(text).collect();
    let system = &installation.system;

    let (host_name, port) = web.address.split_once(':').unwrap();
    let spec = json!({
        "module": installation.mount("released.wasm", &repository().join("tests/fixtures/interface-1.0.0/released.wasm")),
        "serviceAccountName": "wopf-released",
        "config": {"url": web.url("/")},
        "allowedHosts": [{"host": host_name, "port": port.parse::<u16>().unwrap()}],
    });
    system.create(OPERATOR, "released", json!({"spec": spec}));
    let first = installation.serve();
    installation.await_reason("released", "Running");
    scene.create(THING, "a", json!({"metadata": {"labels": {"released": ""}}, "spec": {"size": 1}}));
    first.await_metric("wopf_plugin_creations_total", 1);
    scene.await_present(CONFIG_MAP, "size-1");

    // A rollout.
    let second = installation.serve();
    first.terminate();
    scene.patch(THING, "a", json!({"spec": {"size": 2}}));
    scene.await_field(THING, "a", "/status/conditions/0/reason", "Updated");
    scene.await_gone(CONFIG_MAP, "size-1");

    installation.change("released", json!({"module": "file://missing.wasm"}));
    assert_contains(&installation.await_reason("released", "ModuleUnavailable"), "keeps running");
    scene.delete(THING, "a");
    scene.await_gone(THING, "a");
    for host in [first, second] {
        assert_eq!([host.lines_with("forbidden"), host.lines_with("cannot write its status")].concat(), [""; 0]);
    }
}
