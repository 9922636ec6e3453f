//! Clusters with APIs that are down, kinds that cannot be watched, and kinds of other operators.

use std::fs;

use crate::*;

#[test]
fn a_broken_aggregated_api_does_not_make_the_host_ask_every_other_again() {
    let (scene, proxy) = (Scene::default(), Server::proxy());
    let spec = json!({
        "group": "down.wopf.dev", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 100,
        "service": {"namespace": scene.namespace, "name": "absent"}, "insecureSkipTLSVerify": true,
    });
    let service = json!({
        "apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService",
        "metadata": {"name": "v1.down.wopf.dev"}, "spec": spec,
    });
    kubectl_apply(&service.to_string());
    let is_listed = || plane().client.send("GET", "/apis", None).unwrap().1.to_string().contains("down.wopf.dev");
    eventually("the API to be listed", || is_listed().then_some(()));

    let _host = scene.wopf().plugin_as("ttl", "ttl", json!({"resources": ["configmaps"]})).through(&proxy).start();
    proxy.await_requests("GET /apis$", 2);
    scene.create(CONFIG_MAP, "a", json!({"metadata": {"annotations": {"k8s-ttl-controller.twin.sh/ttl": "0"}}}));
    scene.await_gone(CONFIG_MAP, "a");
    assert!(proxy.requests("/apis/batch/v1$").is_empty());
}

/// As OpenShift lists processedtemplates before templates.
#[test]
fn of_two_plurals_of_a_kind_the_one_that_stores_objects_is_watched() {
    let (scene, proxy) = (Scene::default(), Server::proxy());
    let mut listed = plane().client.send("GET", "/api/v1", None).unwrap().1;
    let processed =
        json!({"name": "processedconfigmaps", "kind": "ConfigMap", "namespaced": true, "verbs": ["create"]});
    listed["resources"].as_array_mut().unwrap().insert(0, processed);
    let discovery = proxy.always("GET /api/v1$", Fault::Answer(200, listed.to_string()));

    let kinds = json!([{"apiVersion": "v1", "kind": "ConfigMap"}]);
    let config = json!({"enable": ["reconcile"], "set": {"reconcile": {"kinds": kinds}}});
    let host = scene.wopf().probe_with(config).through(&proxy).start();
    scene.create(CONFIG_MAP, "a", json!({}));
    eventually("the handler", || host.runs("reconcile").into_iter().find(|run| run.name == "a"));
    assert!(discovery.hits() > 0);
    assert!(proxy.requests("processedconfigmaps").is_empty());
}

#[test]
fn a_kind_that_cannot_be_watched_is_refused_at_the_start() {
    let scene = Scene::default();
    let kinds = json!([{"apiVersion": "v1", "kind": "ComponentStatus"}]);
    let config = json!({"enable": ["reconcile"], "set": {"reconcile": {"kinds": kinds}}});
    let (command, files) = scene.wopf().probe_with(config.clone()).command();
    let log = files.path().join("wopf.log");
    let mut refusing = wopf_control_plane::Guarded::spawn(command, &log).unwrap();
    assert_eq!(eventually("the host to exit", || refusing.exit_status()).code(), Some(1));
    assert_contains(&std::fs::read_to_string(log).unwrap(), "cannot be watched");

    let installation = install_probe(&scene);
    installation.change("probe", json!({"config": config}));
    let _host = installation.serve();
    await_refusal(&installation, "WatchRefused", "ComponentStatus");
}

#[test]
fn the_printed_manifests_suffice_for_an_irregular_plural_a_cluster_scoped_kind_and_a_pod_template() {
    let scene = Scene::default();
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({
        "group": "foreign.wopf.dev", "scope": "Cluster", "names": {"kind": "Redis", "plural": "redis"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    });
    let metadata = json!({"name": "redis.foreign.wopf.dev"});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": metadata, "spec": spec,
    });
    kubectl_apply(&crd.to_string());

    let installation = Installation::beside(&scene);
    let mut command = wopf();
    command.arg("manifests").arg(plugin("foreign"));
    command.args(["--module", &installation.mount("foreign.wasm", &plugin("foreign"))]);
    command.args(["--namespace", &installation.system.namespace, "--watch-namespace", &scene.namespace]);
    let output = command.output().unwrap();
    assert_contains(&String::from_utf8(output.stderr).unwrap(), "add --server-side");
    fs::write(installation.file("operator.yaml"), output.stdout).unwrap();
    printed(kubectl().args(["apply", "--server-side", "-f"]).arg(installation.file("operator.yaml")));

    let _host = installation.serve();
    installation.await_reason("foreign", "Running");
    let redis = json!({"apiVersion": "foreign.wopf.dev/v1", "kind": "Redis", "metadata": {"name": "a"}, "spec": {}});
    kubectl_apply(&redis.to_string());
    Scene { namespace: "default".to_owned() }.await_event("Greeted", "hello");
}
