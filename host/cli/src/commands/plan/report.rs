//! All that a plan has found, and its sum.

use anyhow::Result;
use serde::Serialize;
use wopf_cluster::Ledger;
use wopf_contract::Kind;
use wopf_decisions::plan::{Plan, covers};
use wopf_runtime::{Finding, Found, Topic};

use super::{
    changes::{Action, Planned},
    deployed::Differences,
};

pub struct Report<'a> {
    pub plan: &'a Plan,
    pub crds: &'a Ledger,
    pub objects: &'a Ledger,
    pub found: Found,
    pub differences: Differences,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Totals {
    pub create: usize,
    pub update: usize,
    pub replace: usize,
    pub delete: usize,
    pub pods_restarted: u64,
    pub pods_stopped: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Verdict {
    Unchanged,
    Changes,
    Incomplete,
}

impl Verdict {
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Unchanged => 0,
            Self::Changes => 3,
            Self::Incomplete => 4,
        }
    }
}

impl Report<'_> {
    /// Shows each change to `each`, one at a time, with the CRDs first.
    pub fn for_each_change(&self, mut each: impl FnMut(Planned) -> Result<()>) -> Result<Totals> {
        let mut totals = Totals::default();
        for entry in self.crds.changes().chain(self.objects.changes()) {
            let (object, change) = entry?;
            let Some(planned) = Planned::of(object, change, &self.found) else { continue };
            let (count, pods) = match planned.action {
                Action::Create => (&mut totals.create, &mut totals.pods_restarted),
                Action::Update => (&mut totals.update, &mut totals.pods_restarted),
                Action::Replace => (&mut totals.replace, &mut totals.pods_restarted),
                Action::Delete => (&mut totals.delete, &mut totals.pods_stopped),
            };
            *count += 1;
            *pods += planned.pods.unwrap_or(0);
            each(planned)?;
        }
        Ok(totals)
    }

    pub fn findings(&self, topic: Topic) -> impl Iterator<Item = (&Finding, &Vec<String>)> {
        self.found.findings.iter().filter(move |(finding, _)| finding.topic == topic)
    }

    /// A finding about no object counts once.
    pub fn count(&self, topic: Topic) -> usize {
        self.findings(topic).map(|(_, objects)| objects.len().max(1)).sum()
    }

    pub fn changes_crds(&self) -> bool {
        self.crds.changes().flatten().any(|(_, change)| change.before.is_some())
    }

    /// The pass does not show a handler the objects that another has made or deleted.
    pub fn count_woken_runs(&mut self) {
        let is_handled = |kind: Kind| self.plan.manifest.handlers.iter().any(|handler| covers(&handler.kinds, &kind));
        let changes = self.objects.changes().flatten();
        let woken = changes.filter(|(object, change)| {
            change.before.is_some() != change.after.is_some() && is_handled(object.to_kind())
        });
        self.found.unfinished += woken.count();
    }

    /// The server has judged by the CRDs that it has, so it may have dropped fields that the new ones keep.
    pub fn doubt_dropped_fields(&mut self) {
        let drops = |finding: &Finding| finding.source == "FieldsDropped" || finding.message.contains("unknown field");
        if self.changes_crds() && self.findings(Topic::Warning).any(|(finding, _)| drops(finding)) {
            let message =
                "the present CRDs drop fields that the plugin writes; apply the new CRDs, and plan again".to_owned();
            self.found
                .findings
                .insert(Finding { topic: Topic::Incomplete, source: String::new(), message }, Vec::new());
        }
    }

    pub fn verdict(&self, totals: &Totals) -> Verdict {
        let changes = totals.create + totals.update + totals.replace + totals.delete;
        let differs = !self.differences.rights.is_empty() || !self.differences.allowed_hosts.is_empty();
        if self.count(Topic::Incomplete) > 0 {
            Verdict::Incomplete
        } else if differs || changes + self.count(Topic::Failure) + self.count(Topic::Refusal) > 0 {
            Verdict::Changes
        } else {
            Verdict::Unchanged
        }
    }
}
