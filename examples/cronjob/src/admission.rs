//! The API server converts a request for v2 before it calls these, so they serve both versions.

use wopf::{Admission, Cron, k8s_openapi::api::batch::v1::JobTemplateSpec, prelude::*, serde::Deserialize};

use crate::v1::{ConcurrencyPolicy, CronJob};

/// A Job's name is also a label, of 63 characters at most, and has 11 more than that of its CronJob.
const MAX_NAME: usize = 52;

#[wopf::mutate]
pub fn set_defaults(cron_job: &mut CronJob) {
    let spec = &mut cron_job.spec;
    spec.jobs.concurrency_policy.get_or_insert(ConcurrencyPolicy::Allow);
    // v2 can hold only five parts, with one space between them.
    spec.schedule = match spec.schedule.trim() {
        "@hourly" => "0 * * * *".to_owned(),
        "@daily" | "@midnight" => "0 0 * * *".to_owned(),
        "@weekly" => "0 0 * * 0".to_owned(),
        "@monthly" => "0 0 1 * *".to_owned(),
        "@yearly" | "@annually" => "0 0 1 1 *".to_owned(),
        parts => parts.split_whitespace().collect::<Vec<_>>().join(" "),
    };
}

#[wopf::validate]
pub fn check(cron_job: &CronJob, admission: &Admission<CronJob>) {
    let (schedule, jobs) = (&cron_job.spec.schedule, &cron_job.spec.jobs);
    if cron_job.name_any().len() > MAX_NAME {
        admission.reject("metadata.name", format!("must have at most {MAX_NAME} characters"));
    }
    match Cron::parse(schedule, None) {
        _ if schedule.split(' ').count() != 5 => {
            admission.reject("spec.schedule", "must have five parts, as in `30 4 * * MON`");
        }
        Err(error) => admission.reject("spec.schedule", error),
        Ok(cron) if cron.next_after(Timestamp::UNIX_EPOCH).is_none() => admission.warn("this schedule is never due"),
        Ok(_) => {}
    }
    if let Some(Err(error)) = jobs.time_zone.as_deref().map(wopf::time_zone) {
        admission.reject("spec.timeZone", error);
    }
    match JobTemplateSpec::deserialize(&jobs.job_template) {
        Err(error) => admission.reject("spec.jobTemplate", error),
        Ok(_) if jobs.job_template["spec"]["template"]["spec"]["containers"][0].is_null() => {
            admission.reject("spec.jobTemplate.spec.template.spec.containers", "must have a container");
        }
        Ok(_) => {}
    }
}
