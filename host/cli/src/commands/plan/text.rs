//! A plan for people. What matters most comes last, where a terminal leaves it in view.

use std::collections::BTreeMap;

use anyhow::Result;
use clap::builder::styling::{AnsiColor, Style};
use wopf_object::text::one_line;
use wopf_runtime::Topic;

use super::{
    changes::Action,
    deployed::Difference,
    groups::{Group, Groups},
    report::{Report, Totals, Verdict},
};
use crate::commands::output;

const MAX_MESSAGES: usize = 10;
const MAX_NAMES: usize = 5;
const PLAIN: Style = Style::new();
const FAINT: Style = Style::new().dimmed();
const ADDED: Style = AnsiColor::Green.on_default();
const CHANGED: Style = AnsiColor::Yellow.on_default();
const REMOVED: Style = AnsiColor::Red.on_default();

struct Page {
    text: String,
    is_coloured: bool,
}

pub fn print(report: &Report, is_coloured: bool) -> Result<Totals> {
    let mut groups = Groups::default();
    let totals = report.for_each_change(|planned| {
        groups.add(planned);
        Ok(())
    })?;
    let mut page = Page { text: String::new(), is_coloured };
    for ((action, kind, _), group) in &groups.all {
        page.group(*action, kind, group);
    }
    if groups.left_out > 0 {
        page.line(
            PLAIN,
            &format!(
                "{} more would change, each in its own way; --json has them all.",
                counted(groups.left_out, "object")
            ),
        );
        page.line(PLAIN, "");
    }
    page.difference("Rights that its account lacks (+), and no longer needs (-):", &report.differences.rights);
    page.difference("Allowed hosts:", &report.differences.allowed_hosts);
    for (topic, style, title) in [
        (Topic::Warning, CHANGED, "The host would warn:"),
        (Topic::Failure, REMOVED, "These would fail:"),
        (Topic::Refusal, REMOVED, "The webhooks would refuse these stored objects:"),
        (Topic::Incomplete, CHANGED, "The plan could not follow these to their end:"),
    ] {
        page.findings(report, topic, style, title);
    }
    page.summary(report, &totals);
    output::print(&page.text)?;
    Ok(totals)
}

impl Page {
    /// Text from objects and plugins stays on its line, and cannot steer the terminal.
    fn line(&mut self, style: Style, line: &str) {
        let style = if self.is_coloured { style } else { PLAIN };
        self.text += &format!("{style}{}{style:#}\n", one_line(line));
    }

    fn group(&mut self, action: Action, kind: &str, group: &Group) {
        let (style, verb, effect) = match action {
            Action::Create => (ADDED, "+ create", ""),
            Action::Update => (CHANGED, "~ update", "restarts"),
            Action::Replace => (REMOVED, "! replace", "restarts"),
            Action::Delete => (REMOVED, "- delete", "stops"),
        };
        self.line(style.bold(), &format!("{verb} {} × {kind}: {}", group.count, listed(&group.names, group.count)));
        if group.pods > 0 {
            self.line(REMOVED.bold(), &format!("  ! this {effect} {}", counted(group.pods as usize, "Pod")));
        }
        for variants in &group.fields {
            let is_uniform = variants.first.len() == 1;
            for (lines, count, example) in variants.first.iter().take(if variants.has_more { 1 } else { usize::MAX }) {
                let note = match variants.has_more {
                    true => "  (differs by object)".to_owned(),
                    false if is_uniform => String::new(),
                    false => format!("  ({count} of {}, such as {example})", group.count),
                };
                for (position, line) in lines.iter().enumerate() {
                    let style = [('+', ADDED), ('-', REMOVED)]
                        .into_iter()
                        .find(|(sign, _)| line.starts_with(*sign))
                        .map_or(PLAIN, |(_, style)| style);
                    self.line(style, &format!("    {line}{}", if position == 0 { &note } else { "" }));
                }
            }
        }
        if group.fields_left_out > 0 {
            self.line(FAINT, &format!("    and {} more; --json has them all", counted(group.fields_left_out, "field")));
        }
        self.line(PLAIN, "");
    }

    fn difference(&mut self, title: &str, difference: &Difference) {
        if difference.is_empty() {
            return;
        }
        self.line(PLAIN.bold(), title);
        for (sign, style, entries) in [('+', ADDED, &difference.added), ('-', REMOVED, &difference.removed)] {
            for entry in entries {
                self.line(style, &format!("    {sign} {entry}"));
            }
        }
        self.line(PLAIN, "");
    }

    fn findings(&mut self, report: &Report, topic: Topic, style: Style, title: &str) {
        let mut by_source = BTreeMap::<_, Vec<_>>::new();
        for (finding, objects) in report.findings(topic) {
            by_source.entry(&finding.source).or_default().push((&finding.message, objects));
        }
        if by_source.is_empty() {
            return;
        }
        self.line(style.bold(), title);
        for (source, mut messages) in by_source {
            let source = if source.is_empty() { String::new() } else { format!("{source}: ") };
            messages.sort_by_key(|(_, objects)| std::cmp::Reverse(objects.len()));
            for (message, objects) in messages.iter().take(MAX_MESSAGES) {
                self.line(PLAIN, &format!("  {source}{message}"));
                let mut names = objects.to_vec();
                names.sort();
                names.truncate(MAX_NAMES);
                if !names.is_empty() {
                    self.line(FAINT, &format!("    {}", listed(&names, objects.len())));
                }
            }
            if messages.len() > MAX_MESSAGES {
                self.line(
                    FAINT,
                    &format!(
                        "  {source}and {} more; --json has them all",
                        counted(messages.len() - MAX_MESSAGES, "message")
                    ),
                );
            }
        }
        self.line(PLAIN, "");
    }

    fn summary(&mut self, report: &Report, totals: &Totals) {
        let Totals { create, update, replace, delete, pods_restarted, pods_stopped } = *totals;
        let (name, runs) = (&report.plan.name, counted(report.found.runs, "run"));
        let replaced = if replace > 0 { format!(", {replace} to replace") } else { String::new() };
        let sum = match report.verdict(totals) {
            Verdict::Unchanged if report.found.unfinished > 0 => "nothing would change at first".to_owned(),
            Verdict::Unchanged => "nothing would change".to_owned(),
            _ => format!("{create} to create, {update} to update{replaced}, {delete} to delete"),
        };
        self.line(PLAIN.bold(), &format!("Plan for {name}, from {runs}: {sum}."));
        for (count, noun, what) in [
            (delete + replace, "object", "would be deleted"),
            (pods_restarted as usize, "Pod", "would restart"),
            (pods_stopped as usize, "Pod", "would stop"),
            (report.count(Topic::Failure), "call", "would fail"),
            (report.count(Topic::Refusal), "stored object", "would be refused"),
            (report.differences.rights.added.len(), "right", "must be granted first"),
            (report.count(Topic::Incomplete), "step", "could not be followed, so the plan is incomplete"),
        ] {
            if count > 0 {
                self.line(REMOVED, &format!("! {} {what}.", counted(count, noun)));
            }
        }
        if report.found.unfinished > 0 {
            self.line(
                FAINT,
                &format!("{} would follow, and may change more.", counted(report.found.unfinished, "later run")),
            );
        }
        if report.changes_crds() {
            self.line(
                FAINT,
                "The server has judged the objects by its present CRDs. For an exact plan, apply the new ones first.",
            );
        }
    }
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn listed(names: &[String], count: usize) -> String {
    let more = if count > names.len() { format!(" and {} more", count - names.len()) } else { String::new() };
    names.join(", ") + &more
}
