//! Runs Jobs on a schedule. It has two API versions, and defaults and validates its objects.

mod admission;
mod conversion;
mod reconcile;
mod v1;
mod v2;

wopf::plugin! {
    handlers: [reconcile::reconcile, admission::set_defaults, admission::check, conversion::to_v1, conversion::to_v2],
    crds: [v1::CronJob, v2::CronJob],
}

#[cfg(test)]
mod tests;
