use wopf::{prelude::*, testing::TestHost};

use crate::{WopfPlugin, reconcile::reconcile, v1, v2};

const MINUTE: Duration = Duration::from_secs(60);

fn cron_job(version: &str, mut spec: Value) -> Value {
    spec["jobTemplate"] = json!({"spec": {"template": {"spec": {"containers": [{"name": "report"}]}}}});
    let api_version = format!("examples.wopf.dev/{version}");
    json!({"apiVersion": api_version, "kind": "CronJob", "metadata": {"name": "report"}, "spec": spec})
}

fn host_with(spec: Value) -> TestHost {
    let host = TestHost::new(WopfPlugin);
    host.admit(cron_job("v1", spec)).result.unwrap();
    host
}

/// The names of the Jobs after a run at a later time.
fn jobs_after(host: &TestHost, time: Duration) -> Vec<String> {
    host.advance(time).run::<reconcile>("CronJob/report").result.unwrap();
    host.list("Job").iter().map(|job| job.name().to_owned()).collect()
}

fn complete(host: &TestHost, job: &str) {
    host.patch(&format!("Job/{job}"), json!({"status": {"conditions": [{"type": "Complete", "status": "True"}]}}));
}

#[test]
fn a_job_starts_when_it_is_due_in_the_time_zone() {
    let host = host_with(json!({"schedule": "30 4 * * *", "timeZone": "Europe/Berlin"}));
    let run = host.run::<reconcile>("CronJob/report");
    assert_eq!(run.result.unwrap(), Next::At("2030-01-01T03:30:00Z".parse().unwrap()));
    assert!(jobs_after(&host, 209 * MINUTE).is_empty());
    assert_eq!(jobs_after(&host, MINUTE), ["report-1893468600"]);
    assert_eq!(jobs_after(&host, MINUTE), ["report-1893468600"]);
}

#[test]
fn the_concurrency_policy_decides_on_a_job_that_is_still_active() {
    let [first, second] = ["report-1893456060", "report-1893456120"];
    for (policy, expected) in [("Allow", vec![first, second]), ("Forbid", vec![first]), ("Replace", vec![second])] {
        let host = host_with(json!({"schedule": "* * * * *", "concurrencyPolicy": policy}));
        jobs_after(&host, MINUTE);
        assert_eq!(jobs_after(&host, MINUTE), expected, "{policy}");
    }
}

#[test]
fn of_the_missed_runs_only_the_last_is_made_up_for_and_only_within_the_deadline() {
    let year = 365 * 24 * 60 * MINUTE;
    assert_eq!(jobs_after(&host_with(json!({"schedule": "* * * * *"})), year), ["report-1924992000"]);
    let strict = host_with(json!({"schedule": "@hourly", "startingDeadlineSeconds": 60}));
    assert!(jobs_after(&strict, 62 * MINUTE).is_empty());
}

#[test]
fn a_finished_job_past_the_history_limit_is_deleted_and_not_started_again() {
    let host = host_with(json!({"schedule": "* * * * *", "successfulJobsHistoryLimit": 0}));
    complete(&host, &jobs_after(&host, MINUTE)[0]);
    assert!(jobs_after(&host, Duration::ZERO).is_empty());
    assert!(jobs_after(&host, Duration::ZERO).is_empty());
}

#[test]
fn both_versions_get_defaults_and_are_validated() {
    let host = TestHost::new(WopfPlugin);
    let admitted = host.admit(cron_job("v2", json!({"schedule": {"hour": "4"}}))).result.unwrap();
    assert_eq!(admitted["spec"]["concurrencyPolicy"], "Allow");
    assert_eq!(host.convert::<v1::CronJob>(admitted).unwrap().spec.schedule, "* 4 * * *");

    let refused = host.admit(cron_job("v1", json!({"schedule": "61 * * * *", "timeZone": "Mars"})));
    let message = refused.result.unwrap_err().to_string();
    assert!(message.starts_with("spec.schedule: ") && message.contains("; spec.timeZone: "), "{message}");
}

#[test]
fn no_conversion_loses_anything() {
    let host = TestHost::new(WopfPlugin);
    host.check_round_trips(|old: &mut v1::CronJob| old.spec.schedule = "1,2 */3 4-5 JAN *".to_owned());
    host.check_round_trips(|new: &mut v2::CronJob| new.spec.schedule = v2::Schedule::from_parts(["1,2", "*/3"]));
}

#[test]
#[should_panic(expected = "the way to examples.wopf.dev/v2/CronJob and back makes the changes")]
fn a_schedule_that_the_validator_refuses_would_not_come_back() {
    TestHost::new(WopfPlugin).check_round_trips(|_: &mut v1::CronJob| {});
}
