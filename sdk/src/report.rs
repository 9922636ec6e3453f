//! What the host is to write to the status when the call ends.

use serde::Serialize;
use wopf_contract::{NotReady, StatusReport};

use crate::{
    Result,
    host::{self, checked},
};

/// A [`StatusReport`] with nothing but `fields`. It borrows them, which spares a copy as a `Value`.
#[derive(Serialize)]
struct Fields<'a, T> {
    fields: &'a T,
}

pub fn fields(fields: &impl Serialize) -> Result<()> {
    send(&Fields { fields })
}

pub fn not_ready(not_ready: NotReady) -> Result<()> {
    let mut report = StatusReport::default();
    report.not_ready = Some(not_ready);
    send(&report)
}

pub fn failure_reason(reason: &str) -> Result<()> {
    let mut report = StatusReport::default();
    report.failure_reason = Some(reason.to_owned());
    send(&report)
}

fn send(report: &impl Serialize) -> Result<()> {
    checked(host::object::report_status(&serde_json::to_string(report)?))
}
