//! Converters never judge an object. That is the validator's job, and an error here would make the object unreadable.

use wopf::prelude::*;

use crate::{v1, v2};

#[wopf::convert]
pub fn to_v2(old: v1::CronJob) -> Result<v2::CronJob> {
    let schedule = v2::Schedule::from_parts(old.spec.schedule.split_whitespace());
    Ok(v2::CronJob { metadata: old.metadata, spec: v2::Spec { schedule, jobs: old.spec.jobs }, status: old.status })
}

#[wopf::convert]
pub fn to_v1(new: v2::CronJob) -> Result<v1::CronJob> {
    let v2::Schedule { minute, hour, day_of_month, month, day_of_week } = new.spec.schedule;
    let schedule = [minute, hour, day_of_month, month, day_of_week].join(" ");
    Ok(v1::CronJob { metadata: new.metadata, spec: v1::Spec { schedule, jobs: new.spec.jobs }, status: new.status })
}
