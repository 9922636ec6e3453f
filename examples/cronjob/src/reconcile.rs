//! Starts a Job for each run that is due, and deletes old ones.

use wopf::{
    Cron,
    k8s_openapi::{api::batch::v1::Job, apimachinery::pkg::apis::meta::v1::Time},
    prelude::*,
};

use crate::v1::{ConcurrencyPolicy, CronJob, Status};

/// On each Job, the time for which it was started.
const DUE_AT: &str = "examples.wopf.dev/due-at";

#[wopf::reconcile(owns(Job), condition = "Ready")]
pub fn reconcile(cron_job: CronJob, cx: &Context) -> Result<Next> {
    let rules = &cron_job.spec.jobs;
    let mut jobs: Vec<Job> = cx.owned()?;
    jobs.retain(|job| job.metadata.deletion_timestamp.is_none());
    jobs.sort_by_key(due_at);
    let mut active: Vec<_> = jobs.iter().filter(|job| ending(job).is_none()).map(Job::name_any).collect();
    // A Job counts too, since the host may have stopped before it wrote the status.
    let recorded = cron_job.status.as_ref().and_then(|status| status.last_schedule_time.as_ref());
    let mut last_run = jobs.iter().filter_map(due_at).chain(recorded.map(|time| time.0)).max();

    let schedule = Cron::parse(&cron_job.spec.schedule, rules.time_zone.as_deref()).with_reason("InvalidSchedule")?;
    let is_blocked = rules.concurrency_policy == Some(ConcurrencyPolicy::Forbid) && !active.is_empty();
    let is_suspended = rules.suspend == Some(true);
    if let Some(due) = latest_due(&cron_job, &schedule, last_run, cx.now()).filter(|_| !is_blocked && !is_suspended) {
        if rules.concurrency_policy == Some(ConcurrencyPolicy::Replace) {
            for name in active.drain(..) {
                cx.api::<Job>().delete(&name)?;
            }
        }
        active.push(start(&cron_job, due, cx)?);
        last_run = Some(due);
    }
    cx.set_status(&Status { active, last_schedule_time: last_run.map(Time), ..Status::default() })?;

    let limits = [
        ("Complete", rules.successful_jobs_history_limit.unwrap_or(3)),
        ("Failed", rules.failed_jobs_history_limit.unwrap_or(1)),
    ];
    // The last run's Job stays until the status tells of it, or that run could be started again.
    let is_recorded = |job: &&Job| due_at(job) <= recorded.map(|time| time.0);
    for (outcome, limit) in limits {
        for job in jobs.iter().rev().filter(|job| ending(job) == Some(outcome)).skip(limit as usize).filter(is_recorded)
        {
            cx.api::<Job>().delete(&job.name_any())?;
        }
    }
    Ok(schedule.next_after(cx.now()).filter(|_| !is_suspended).map_or(Next::Done, Next::At))
}

/// Of all runs that were missed, only the latest is made up for.
fn latest_due(cron_job: &CronJob, schedule: &Cron, last_run: Option<Timestamp>, now: Timestamp) -> Option<Timestamp> {
    let created = cron_job.creation_timestamp().map(|time| time.0);
    let ago = |seconds: u64| now.checked_sub(Duration::from_secs(seconds)).unwrap_or(Timestamp::MIN);
    let too_late = cron_job.spec.jobs.starting_deadline_seconds.map(|seconds| ago(seconds.into()));
    let earliest = [last_run, created, too_late].into_iter().flatten().max()?;
    // Looking back in growing steps saves going through every minute of a long suspension.
    let starts = [3_600, 86_400, 31 * 86_400].map(|seconds| ago(seconds).max(earliest));
    starts
        .into_iter()
        .chain([earliest])
        .find_map(|start| schedule.runs_after(start).take_while(|run| *run <= now).last())
}

/// The name follows from the time, so that no run can get two Jobs.
fn start(cron_job: &CronJob, due: Timestamp, cx: &Context) -> Result<String> {
    let name = format!("{}-{}", cron_job.name_any(), due.as_second());
    let template = &cron_job.spec.jobs.job_template;
    let mut annotations = template["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
    annotations.insert(DUE_AT.to_owned(), json!(due));
    let metadata = json!({"name": name, "labels": template["metadata"]["labels"], "annotations": annotations});
    cx.create_owned(&json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": template["spec"]}))?;
    Ok(name)
}

fn due_at(job: &Job) -> Option<Timestamp> {
    job.annotations().get(DUE_AT)?.parse().ok()
}

/// `Complete` or `Failed`, once the Job has finished.
fn ending(job: &Job) -> Option<&str> {
    let conditions = job.status.as_ref()?.conditions.as_ref()?;
    let holding = conditions.iter().filter(|condition| condition.status == "True");
    holding.map(|condition| condition.type_.as_str()).find(|r#type| ["Complete", "Failed"].contains(r#type))
}
