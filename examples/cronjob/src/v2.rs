//! The newer version, whose schedule has a field for each of its parts.

use crate::v1::{Jobs, Status};

#[wopf::resource(
    group = "examples.wopf.dev",
    version = "v2",
    kind = "CronJob",
    namespaced,
    status = "Status",
    storage = false
)]
pub struct Spec {
    pub schedule: Schedule,
    #[serde(flatten)]
    pub jobs: Jobs,
}

/// Each part is written as in a crontab, and is `*` by default.
#[wopf::data]
#[serde(default)]
pub struct Schedule {
    #[schemars(regex(pattern = r"^\S+$"))]
    pub minute: String,
    #[schemars(regex(pattern = r"^\S+$"))]
    pub hour: String,
    #[schemars(regex(pattern = r"^\S+$"))]
    pub day_of_month: String,
    #[schemars(regex(pattern = r"^\S+$"))]
    pub month: String,
    #[schemars(regex(pattern = r"^\S+$"))]
    pub day_of_week: String,
}

impl Schedule {
    /// Takes the parts in the order of a crontab. Those that are missing are `*`.
    pub fn from_parts<'a>(parts: impl IntoIterator<Item = &'a str>) -> Self {
        let mut parts = parts.into_iter();
        let mut next = || parts.next().unwrap_or("*").to_owned();
        Self { minute: next(), hour: next(), day_of_month: next(), month: next(), day_of_week: next() }
    }
}

impl Default for Schedule {
    fn default() -> Self {
        Self::from_parts([])
    }
}
