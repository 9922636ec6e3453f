//! One kind in two API versions.

use std::time::Duration;

use rustix::process::Signal;

use crate::*;

fn store_as(site: &Site, version: usize) {
    let mut crd = site.scene.get(CRD, CRON_JOBS);
    for (position, entry) in crd["spec"]["versions"].as_array_mut().unwrap().iter_mut().enumerate() {
        entry["storage"] = json!(position + 1 == version);
    }
    site.scene.patch(CRD, CRON_JOBS, json!({"spec": {"versions": crd["spec"]["versions"]}}));
}

fn migrate(arguments: &[&str]) -> std::process::Command {
    let mut command = wopf();
    command.args(["migrate", CRON_JOBS, "--kubeconfig"]).arg(plane().kubeconfig()).args(arguments);
    command
}

#[test]
fn a_cron_job_is_defaulted_validated_and_run_whichever_version_it_is_written_in() {
    let mut site = Site::with_cron_jobs();
    let _replica = site.start_alone(&[]);
    let scene = &site.scene;
    let refusal = scene.try_create(V2, "bad", cron_job(json!({"minute": "61"}))).unwrap_err();
    assert_eq!(refusal["details"]["causes"][0]["field"], "spec.schedule");
    let mut hasty = cron_job(json!("@daily"));
    hasty["spec"]["startingDeadlineSeconds"] = 1.into();
    assert_contains(&scene.try_create(V1, "bad", hasty).unwrap_err(), "self >= 10");

    let mut due = cron_job(json!({}));
    due["spec"]["suspend"] = false.into();
    due["spec"]["timeZone"] = "Asia/Kathmandu".into();
    scene.create(V2, "due", due);
    scene.await_field(V1, "due", "/status/conditions/0/status", "True");
    let job = eventually_within(Duration::from_secs(150), "the next minute's Job", || scene.list(JOB).pop());
    scene.await_field(V2, "due", "/status/active/0", job["metadata"]["name"].clone());
    assert_eq!(scene.get(V1, "due")["spec"]["schedule"], "* * * * *");
}

#[test]
fn a_server_side_apply_works_beside_managers_of_the_other_version() {
    let mut site = Site::with_cron_jobs();
    let _replica = site.start_alone(&[]);
    let scene = &site.scene;
    let mut applied = cron_job(json!({"hour": "1"}));
    applied["spec"]["timeZone"] = "UTC".into();
    scene.apply_as("gitops", V2, "a", applied);
    scene.await_field(V1, "a", "/status/conditions/0/status", "True");
    scene.apply_as("other", V1, "a", json!({"spec": {"failedJobsHistoryLimit": 5}}));

    let spec = scene.apply_as("gitops", V2, "a", cron_job(json!({"hour": "2"})))["spec"].take();
    assert_eq!(
        [&spec["schedule"]["hour"], &spec["timeZone"], &spec["failedJobsHistoryLimit"]],
        [&json!("2"), &Value::Null, &json!(5)]
    );
    let spec = scene.apply_as("other", V1, "a", json!({"spec": {"successfulJobsHistoryLimit": 5}}))["spec"].take();
    assert_eq!([&spec["schedule"], &spec["failedJobsHistoryLimit"]], [&json!("* 2 * * *"), &Value::Null]);
}

#[test]
fn an_operator_that_watches_what_it_converts_starts_from_cold_and_migrates() {
    let mut site = Site::with_cron_jobs();
    let replica = site.start_alone(&[]);
    store_as(&site, 2);
    let scene = site.scene.clone();
    let mut large = cron_job(json!({"hour": "7"}));
    large["spec"]["jobTemplate"]["metadata"] = json!({"annotations": {"padding": random_text(20_000)}});
    for n in 0..40 {
        scene.apply_as("gitops", V2, &format!("c{n}"), large.clone());
    }
    replica.signal(Signal::KILL);
    site.installation.system.delete("coordination.k8s.io/v1/Lease", "wopf");
    // This makes the API server drop its cache of the objects, which it can fill again only with the conversion.
    store_as(&site, 1);
    assert!(!migrate(&[]).output().unwrap().status.success());

    let replica = site.start_alone(&[]);
    replica.await_metric("wopf_objects", 40);
    assert_eq!(scene.list(V2).iter().filter(|object| object["spec"]["schedule"]["hour"] == "7").count(), 40);
    assert_contains(&printed(&mut migrate(&["--dry-run"])), "would rewrite 40 objects as v1, and drop v2");
    assert_contains(&printed(&mut migrate(&[])), "rewrote 40 objects as v1");
    assert_contains(&printed(&mut migrate(&[])), "is stored only as v1");

    let mut versions = scene.get(CRD, CRON_JOBS)["spec"]["versions"].take();
    versions[1]["served"] = false.into();
    scene.patch(CRD, CRON_JOBS, json!({"spec": {"versions": versions}}));
    assert_eq!(printed(&mut migrate(&[])), "rewrote 40 objects as v1\n");

    // Now nothing needs the other version or the conversion.
    replica.signal(Signal::KILL);
    let only_v1 = json!([scene.get(CRD, CRON_JOBS)["spec"]["versions"][0]]);
    scene.patch(
        CRD,
        CRON_JOBS,
        json!({"spec": {"versions": only_v1, "conversion": {"strategy": "None", "webhook": null}}}),
    );
    eventually("v2 to be gone", || scene.get(V2, "c0").is_null().then_some(()));
    assert!((0..40).all(|n| scene.get(V1, &format!("c{n}"))["spec"]["schedule"] == "* 7 * * *"));
    for kind in [MUTATING, VALIDATING] {
        scene.delete(kind, &site.configuration());
    }
    eventually("the webhooks to be gone", || scene.try_create(V1, "new", cron_job(json!("@daily"))).ok());
    let applied = scene.apply_as("gitops", V1, "c0", cron_job(json!("1 1 * * *")));
    assert!(applied["spec"]["jobTemplate"]["metadata"].is_null(), "the manager has lost its fields: {applied}");
}

#[test]
fn wopf_run_points_the_conversion_at_itself() {
    let site = Site::new();
    kubectl_apply(&printed(wopf().arg("crds").arg(plugin("cronjob"))));
    let url = format!("https://{}", free_address());
    let host = site.scene.wopf().plugin("cronjob").arguments(&["--webhook-url", &url]).start();
    eventually("a CronJob to be converted", || site.scene.try_create(V2, "a", cron_job(json!({"hour": "3"}))).ok());
    assert_eq!(site.scene.await_field(V1, "a", "/status/conditions/0/status", "True")["spec"]["schedule"], "* 3 * * *");
    host.terminate();
    host.await_log("the webhooks stay registered");
}

#[test]
fn versions_that_differ_and_have_no_conversion_are_refused_at_build() {
    let mut build = without_cargo_variables(std::process::Command::new(wopf_binary()));
    build.env("WOPF_CACHE_DIR", cache()).arg("build").arg(repository().join("tests/plugins/unconverted"));
    let output = build.output().unwrap();
    assert!(!output.status.success());
    let refusal = "nothing converts probe.wopf.dev/v1/Crate to probe.wopf.dev/v2/Crate";
    assert_contains(&String::from_utf8(output.stderr).unwrap(), refusal);
}
