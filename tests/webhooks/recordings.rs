//! Recordings of webhooks.

use crate::*;

#[test]
fn a_validator_and_a_mutator_fail_again_as_recorded() {
    let (scene, recordings) = (Scene::default(), Recordings::default());
    let mut hooks =
        Hooks::new(&scene, json!({"check": {"failurePolicy": "Fail"}, "complete": {"failurePolicy": "Fail"}}));
    hooks.launch = recordings.made_by(hooks.launch).arguments(&["--record-secrets"]);
    scene.create(CONFIG_MAP, "settings", json!({"data": {"key": "value"}}));
    let _host = hooks.start(&scene);
    scene.try_create(CONFIG_MAP, "a", scripted(json!([{"read": "settings"}, "trap"]))).unwrap_err();
    eventually("the mutator to be called", || {
        scene.try_create(THING, &random_text(8).to_lowercase(), json!({"spec": {"parts": [{"name": "trap"}]}})).err()
    });
    assert_contains(&recordings.assert_fails_again("hooks", "check"), "call  read-cached");
    recordings.assert_fails_again("hooks", "complete");
}

#[test]
fn a_conversion_fails_again_as_recorded() {
    let (mut site, recordings) = (Site::with_cron_jobs(), Recordings::default());
    site.installation.change("cronjob", json!({"recordFailures": 1}));
    let replica = site.start_alone(&["--record-secrets"]);
    let object = json!({"apiVersion": "examples.wopf.dev/v1", "kind": "CronJob", "metadata": {"name": "a"}, "spec": {"schedule": 5}});
    let request = json!({"uid": "u", "desiredAPIVersion": "examples.wopf.dev/v2", "objects": [object]});
    let review =
        json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview", "request": request}).to_string();
    let name = format!("wopf-webhooks.{}.svc", site.installation.system.namespace);
    let mut connection = protocol::connect_to(replica.address, name, &site.bundles()[1]);
    connection.write_all((protocol::head("/convert/cronjob", review.len()) + &review).as_bytes()).unwrap();
    assert_contains(&protocol::reply(connection), "Fail");
    printed(wopf().args(["recordings", "cronjob", "--address", &(*replica).address, "-o"]).arg(recordings.path()));
    recordings.assert_fails_again("cronjob", "to_v2");
}
