//! plugins/workflow.

use crate::*;

fn workflow(steps: Value) -> Value {
    json!({"spec": {"input": "a \"b\"\n$(HOME) ü", "steps": steps}})
}

pub fn job_step(name: &str) -> Value {
    json!({"name": name, "job": {"template": {"spec": {"containers": [{"name": "main", "image": "example"}]}}}})
}

/// There is no kubelet, so the test ends the Job.
pub fn end_job(scene: &Scene, name: &str, succeeded: bool) {
    let time = "2026-01-01T00:00:00Z";
    let types = if succeeded { ["SuccessCriteriaMet", "Complete"] } else { ["FailureTarget", "Failed"] };
    let conditions = types.map(|name| json!({"type": name, "status": "True", "message": "exit code 3"}));
    let status = json!({"startTime": time, "completionTime": succeeded.then_some(time), "conditions": conditions});
    scene.patch(JOB, &format!("{name}/status"), json!({"status": status}));
}

fn await_job(scene: &Scene) -> String {
    eventually("a Job", || scene.get(WORKFLOW, "a")["status"]["job"].as_str().map(str::to_owned))
}

#[test]
fn a_workflow_without_steps_takes_one_write_and_leaves_nothing() {
    let scene = Scene::for_plugin("workflow");
    let host = scene.wopf().plugin("workflow").start();
    scene.create(WORKFLOW, "a", workflow(json!([])));
    let status = scene.await_field(WORKFLOW, "a", "/status/phase", "Succeeded")["status"].clone();
    assert!(status["completedSteps"] == 0 && status["startedAt"].is_string() && status["finishedAt"].is_string());
    host.await_metric("wopf_objects", 0);
    assert_eq!([host.writes(), host.metric("wopf_instances"), host.metric("wopf_body_bytes")], [1, 0, 0]);
}

#[test]
fn sleeps_run_in_order_and_never_end_early() {
    let scene = Scene::for_plugin("workflow");
    let _host = scene.wopf().plugin("workflow").start();
    let began = now_millis();
    scene.create(WORKFLOW, "a", workflow(json!([{"name": "x", "sleep": "250ms"}, {"name": "y", "sleep": "0.5s"}])));
    assert_eq!(scene.await_field(WORKFLOW, "a", "/status/phase", "Succeeded")["status"]["completedSteps"], 2);
    assert!(now_millis() - began >= 750);
}

#[test]
fn a_job_step_owns_its_job_and_waits_for_it_without_polling() {
    let (scene, proxy) = (Scene::for_plugin("workflow"), Server::proxy());
    let host = scene.wopf().plugin("workflow").through(&proxy).start();
    let created = scene.create(WORKFLOW, "a", workflow(json!([job_step("x")])));
    let name = await_job(&scene);
    let job = scene.get(JOB, &name);
    assert_eq!(job["metadata"]["ownerReferences"][0]["uid"], created["metadata"]["uid"]);
    let variable = json!({"name": "WORKFLOW_INPUT", "value": "a \"b\"\n$$(HOME) ü"});
    assert_eq!(job["spec"]["template"]["spec"]["containers"][0]["env"], json!([variable]));

    scene.create(WORKFLOW, "clock", workflow(json!([{"name": "x", "sleep": "2s"}])));
    scene.await_field(WORKFLOW, "clock", "/status/phase", "Succeeded");
    assert!(proxy.requests(&format!("GET /jobs/{name}")).len() <= 2);
    end_job(&scene, &name, true);
    scene.await_field(WORKFLOW, "a", "/status/phase", "Succeeded");
    host.await_metric("wopf_instances", 0);
}

#[test]
fn a_job_that_fails_or_is_deleted_fails_the_workflow() {
    for deleted in [false, true] {
        let scene = Scene::for_plugin("workflow");
        let _host = scene.wopf().plugin("workflow").start();
        scene.create(WORKFLOW, "a", workflow(json!([job_step("x"), job_step("y")])));
        let name = await_job(&scene);
        if deleted {
            scene.delete(JOB, &format!("{name}?propagationPolicy=Background"))
        } else {
            end_job(&scene, &name, false)
        }
        let status = scene.await_field(WORKFLOW, "a", "/status/phase", "Failed")["status"].clone();
        assert_contains(&status["message"], if deleted { "was deleted" } else { "exit code 3" });
        assert_eq!((&status["completedSteps"], scene.list(JOB).len()), (&json!(0), usize::from(!deleted)));
    }
}

#[test]
fn a_malformed_step_fails_the_workflow_and_is_named() {
    let scene = Scene::for_plugin("workflow");
    let _host = scene.wopf().plugin("workflow").start();
    for (name, step, why) in [
        ("a", json!({"name": "odd", "sleep": "soon"}), "soon"),
        ("b", json!({"name": "odd"}), "either sleep or job"),
        ("c", json!({"name": "odd", "job": {}}), "containers"),
        ("d", json!({"name": "odd", "job": {"tempalte": {}}}), "tempalte"),
    ] {
        scene.create(WORKFLOW, name, workflow(json!([step])));
        let message = scene.await_field(WORKFLOW, name, "/status/phase", "Failed")["status"]["message"].clone();
        assert_contains(&message, "step odd");
        assert_contains(&message, why);
    }
}

#[test]
fn a_long_sleep_parks_the_daemon_and_keeps_its_deadline_across_a_restart() {
    let scene = Scene::for_plugin("workflow");
    let launch = scene.wopf().plugin("workflow");
    scene.create(WORKFLOW, "a", workflow(json!([{"name": "x", "sleep": "1h"}])));
    for writes in [1, 0] {
        let host = launch.start();
        host.await_metric("wopf_timers", 1);
        assert_eq!([host.metric("wopf_instances"), host.metric("wopf_body_bytes"), host.writes()], [0, 0, writes]);
    }
}

#[test]
fn after_a_kill_it_goes_on_from_its_last_step_and_creates_no_second_job() {
    let (scene, proxy) = (Scene::for_plugin("workflow"), Server::proxy());
    let launch = scene.wopf().plugin("workflow").through(&proxy);
    let host = launch.start();
    // The kill comes at the worst moment: the Job exists, and the status does not say so.
    let lost = proxy.always("PATCH /status \"job\":\"a-", Fault::Refuse);
    scene.create(WORKFLOW, "a", workflow(json!([{"name": "x", "sleep": "10ms"}, job_step("y")])));
    lost.await_hits(1);
    drop((host, lost));
    let first = scene.list(JOB).remove(0);

    let host = launch.start();
    let name = await_job(&scene);
    drop(host);
    end_job(&scene, &name, true);
    let host = launch.start();
    assert_eq!(scene.await_field(WORKFLOW, "a", "/status/phase", "Succeeded")["status"]["completedSteps"], 2);
    assert_eq!(
        scene.list(JOB).iter().map(|job| &job["metadata"]["uid"]).collect::<Vec<_>>(),
        [&first["metadata"]["uid"]]
    );
    assert_eq!(proxy.requests("PATCH running \"completedSteps\":0").len(), 1);
    drop(host);

    let version = scene.version(WORKFLOW, "a");
    let host = launch.start();
    host.settle();
    assert_eq!([host.metric("wopf_handler_runs_total"), host.metric("wopf_instances"), host.writes()], [0; 3]);
    assert_eq!(scene.version(WORKFLOW, "a"), version);
}

#[test]
fn the_longest_name_still_makes_a_valid_job() {
    let scene = Scene::for_plugin("workflow");
    let _host = scene.wopf().plugin("workflow").start();
    scene.create(WORKFLOW, &format!("{}z", "ab.".repeat(84)), workflow(json!([job_step("Any name at all!")])));
    assert!(eventually("a Job", || scene.names(JOB).pop()).len() <= 63);
}
