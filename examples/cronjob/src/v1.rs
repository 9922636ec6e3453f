//! The version that is stored, and that the handlers work with.

use wopf::{k8s_openapi::apimachinery::pkg::apis::meta::v1::Time, prelude::*};

#[wopf::resource(group = "examples.wopf.dev", version = "v1", kind = "CronJob", namespaced, status = "Status")]
pub struct Spec {
    /// Five fields, such as `30 4 * * MON`.
    pub schedule: String,
    #[serde(flatten)]
    pub jobs: Jobs,
}

/// The fields that all versions share.
#[wopf::data]
pub struct Jobs {
    /// An IANA name such as Europe/Berlin. UTC by default.
    pub time_zone: Option<String>,
    /// What happens when a run is due while a Job is still active. Allow by default.
    pub concurrency_policy: Option<ConcurrencyPolicy>,
    /// No run starts while this is set.
    pub suspend: Option<bool>,
    /// A run that cannot start within this time is skipped.
    #[x_kube(validation = "self >= 10")]
    pub starting_deadline_seconds: Option<u32>,
    /// How many succeeded Jobs are kept. 3 by default.
    pub successful_jobs_history_limit: Option<u32>,
    /// How many failed Jobs are kept. 1 by default.
    pub failed_jobs_history_limit: Option<u32>,
    /// The metadata and the spec of each Job.
    #[schemars(schema_with = "wopf::any_object")]
    pub job_template: Value,
}

#[wopf::data]
#[derive(Copy, PartialEq)]
pub enum ConcurrencyPolicy {
    Allow,
    Forbid,
    Replace,
}

#[wopf::data]
#[derive(Default)]
#[serde(default)]
pub struct Status {
    /// The names of the Jobs that have not finished.
    pub active: Vec<String>,
    /// When the last run that was started was due.
    pub last_schedule_time: Option<Time>,
    pub conditions: wopf::ConditionList,
}
