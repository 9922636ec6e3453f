//! What `wopf manifests` prints for webhooks, what the host says of it, and how it is removed.

use crate::*;

#[test]
fn the_hosts_account_can_change_only_the_bundle() {
    let site = Site::with_cron_jobs();
    let host = format!("--as=system:serviceaccount:{}:wopf", site.installation.system.namespace);
    let patch = |kind: &str, name: &str, path: &str, value: Value| {
        let patch = json!([{"op": "add", "path": path, "value": value}]).to_string();
        let output =
            kubectl().args([&host, "patch", kind, name, "--dry-run=server", "--type=json", "-p", &patch]).output();
        String::from_utf8(output.unwrap().stderr).unwrap()
    };
    let (name, bundle) = (site.configuration(), json!(BASE64_STANDARD.encode(&plane().client.ca)));
    let (validating, conversion) = ("validatingwebhookconfiguration", "/spec/conversion/webhook/clientConfig");
    for (kind, name, path, value) in [
        (validating, &*name, "/webhooks/0/rules/0/resources/-", json!("secrets")),
        (validating, &name, "/webhooks/0/clientConfig/service/name", json!("other")),
        (validating, &name, "/webhooks", json!([])),
        (validating, &name, "/metadata/labels/a", json!("b")),
        ("mutatingwebhookconfiguration", &name, "/webhooks/0/failurePolicy", json!("Ignore")),
        ("crd", CRON_JOBS, &format!("{conversion}/service/name"), json!("other")),
        ("crd", CRON_JOBS, "/spec/versions/1/served", json!(false)),
    ] {
        eventually(&format!("{path} to be refused"), || {
            patch(kind, name, path, value.clone()).contains("may change only caBundle").then_some(())
        });
    }
    assert_eq!(patch(validating, &name, "/webhooks/0/clientConfig/caBundle", bundle.clone()), "");
    assert_eq!(patch("crd", CRON_JOBS, &format!("{conversion}/caBundle"), bundle), "");
    assert_contains(&patch("crd", "wasmoperators.wopf.dev", "/spec/names/shortNames/-", json!("w")), "forbidden");
}

#[test]
fn a_suspended_plugin_converts_also_after_a_restart_and_admits_nothing() {
    let mut site = Site::with_cron_jobs();
    let replica = site.start_alone(&["--webhook-drain=1ms"]);
    site.scene.create(V1, "a", cron_job(json!("1 2 3 4 5")));
    site.installation.change("cronjob", json!({"suspend": true}));
    site.installation.await_reason("cronjob", "Suspended");
    assert_eq!(site.scene.get(V2, "a")["spec"]["schedule"]["hour"], "2");
    replica.terminate();

    let replica = site.start(&[]);
    site.service.set_endpoints(&[replica.address]);
    assert_eq!(site.scene.get(V2, "a")["spec"]["schedule"]["hour"], "2");
    assert_contains(&site.scene.try_create(V1, "b", cron_job(json!("@daily"))).unwrap_err(), "is suspended");
    site.installation.change("cronjob", json!({"suspend": false}));
    site.await_admission();
}

#[test]
fn the_condition_says_what_the_webhooks_lack_and_release_removes_them() {
    let mut site = Site::with_cron_jobs();
    let plain = site.installation.serve();
    assert_contains(&site.installation.await_reason("cronjob", "WebhooksDisabled"), "--webhook-service");
    plain.terminate();

    let _replica = site.start_alone(&["--webhook-rotation-pause=4s"]);
    site.scene.patch(VALIDATING, &site.configuration(), json!({"webhooks": []}));
    assert_contains(&site.installation.await_reason("cronjob", "WebhooksFailing"), "lacks the webhook");

    // The newest version is not the stored one, and cannot be read once the plugin has stopped.
    let mut held = cron_job(json!("@daily"));
    held["metadata"] = json!({"finalizers": ["wopf.dev/cronjob"]});
    site.installation.change("cronjob", json!({"suspend": true}));
    site.installation.await_reason("cronjob", "Suspended");
    site.scene.patch(MUTATING, &site.configuration(), json!({"webhooks": []}));
    eventually("the webhooks to be gone", || site.scene.try_create(V1, "held", held.clone()).ok());
    site.installation.system.delete(OPERATOR, "cronjob");
    site.installation.system.await_event("WebhooksRemain", "wopf release cronjob");
    let output = wopf().args(["release", "cronjob", "--kubeconfig"]).arg(plane().kubeconfig()).output().unwrap();
    assert_contains(&String::from_utf8(output.stderr).unwrap(), "still has the plugin convert");
    assert!(output.status.success() && site.scene.get(V1, "held")["metadata"]["finalizers"].is_null());
    let own = String::from_utf8(output.stdout).unwrap().matches(&format!("/{}\n", site.configuration())).count();
    assert!(own == 6 && site.scene.get(VALIDATING, &site.configuration()).is_null(), "{own} objects were deleted");
}

#[test]
fn a_second_manager_can_apply_the_manifests_without_a_conflict() {
    let site = Site::with_cron_jobs();
    let (system, file) = (&site.installation.system.namespace, site.installation.file("manifests.yaml"));
    let module = site.installation.mount("cronjob.wasm", &plugin("cronjob"));
    let arguments = ["--module", &module, "--namespace", system, "--watch-namespace", &site.scene.namespace];
    std::fs::write(&file, printed(wopf().arg("manifests").arg(plugin("cronjob")).args(arguments))).unwrap();
    printed(kubectl().args(["apply", "--server-side", "--field-manager=gitops", "-f"]).arg(file));
}

#[test]
fn the_rights_of_a_webhook_are_shown() {
    let right = "inject sees and can refuse or change each create of v1/Pod (failurePolicy: Ignore)";
    assert_contains(&printed(wopf().arg("inspect").arg(plugin("sidecar"))), right);
    let manifests = printed(wopf().arg("manifests").arg(plugin("sidecar")).args(["--module", "example.com/a:1"]));
    assert_contains(&manifests, &format!("# Whatever RBAC says, {right}"));
    assert!(!manifests.contains("caBundle:"));
}
