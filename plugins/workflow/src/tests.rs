use wopf::testing::{Cluster, Test};

use super::*;

fn workflow(steps: Value) -> Test {
    Test::of(
        json!({"apiVersion": "examples.wopf.dev/v1", "kind": "Workflow", "metadata": {"name": "w"}, "spec": {"steps": steps}}),
    )
}

#[test]
fn a_sleep_of_over_thirty_seconds_parks_and_goes_on_from_the_status() {
    let test = workflow(json!([{"name": "a", "sleep": "30s"}, {"name": "b", "sleep": "31s"}]));
    let end = test.now() + Duration::from_secs(61);
    assert_eq!(run(test.object(), &test.cx()).unwrap(), Next::At(end));
    assert_eq!(run(test.object(), &test.advance(Duration::from_secs(10)).cx()).unwrap(), Next::Done);
    assert_eq!((test.status()["finishedAt"].take(), test.status()["completedSteps"].take()), (json!(end), json!(2)));
}

#[test]
fn a_job_step_ends_with_its_job() {
    let test = workflow(json!([{"name": "a", "job": {"ttlSecondsAfterFinished": 0}}]));
    let job =
        |status| json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "w-0-uid-w"}, "status": status});
    test.given(job(json!({}))).on_wait(job(json!({"conditions": [{"type": "Complete", "status": "True"}]})));
    run(test.object(), &test.cx()).unwrap();
    assert_eq!((&test.applied()[0]["spec"], &test.status()["phase"]), (&json!({}), &json!("Succeeded")));
}

#[test]
fn the_sample_works_on_a_real_api_server() {
    let cluster = Cluster::start();
    cluster.kubectl(&["apply", "-f", "samples"]);
    cluster.wait_for("workflow/hello", |workflow| workflow["status"]["phase"] == "Succeeded");
}
