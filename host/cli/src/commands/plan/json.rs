//! A plan as JSON. The changes are printed one at a time, since there can be very many.

use anyhow::Result;
use serde_json::{Value, json};
use wopf_runtime::Topic;

use super::report::{Report, Totals};
use crate::commands::output;

pub fn print(report: &Report) -> Result<Totals> {
    output::print("{\"changes\": [")?;
    let mut separator = "";
    let totals = report.for_each_change(|planned| {
        output::print(&format!("{}\n  {}", std::mem::replace(&mut separator, ","), json!(planned)))
    })?;
    let findings = |topic, source: &str| -> Value {
        let all = report.findings(topic);
        all.map(|(finding, objects)| json!({source: finding.source, "message": finding.message, "objects": objects}))
            .collect()
    };
    let rest = json!({
        "plugin": report.plan.name,
        "result": report.verdict(&totals),
        "totals": totals,
        "runs": report.found.runs,
        "laterRuns": report.found.unfinished,
        "failures": findings(Topic::Failure, "handler"),
        "refusals": findings(Topic::Refusal, "handler"),
        "incomplete": findings(Topic::Incomplete, "handler"),
        "warnings": findings(Topic::Warning, "reason"),
        "rights": report.differences.rights,
        "allowedHosts": report.differences.allowed_hosts,
    });
    output::print(&format!("\n  ],{}\n", format!("{rest:#}").trim_start_matches('{')))?;
    Ok(totals)
}
