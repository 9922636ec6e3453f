//! Objects that change alike: those of one kind to which the same is done at the same paths.

use std::collections::BTreeMap;

use serde_json::Value;
use similar::TextDiff;
use wopf_contract::shorten;
use wopf_object::Digest;

use super::{
    changes::{Action, Planned},
    diff::Field,
};

/// The text of a plan is for people, and `--json` has everything. Deletions are always named.
const MAX_GROUPS: usize = 200;
const MAX_NAMES: usize = 5;
const MAX_FIELDS: usize = 60;
const MAX_VARIANTS: usize = 3;
const MAX_LINES: usize = 30;
const MAX_VALUE: usize = 160;

#[derive(Default)]
pub struct Groups {
    /// By action, kind and a digest of the paths.
    pub all: BTreeMap<(Action, String, Digest), Group>,
    /// The objects that are in none, because there are too many groups.
    pub left_out: usize,
}

#[derive(Default)]
pub struct Group {
    pub count: usize,
    pub names: Vec<String>,
    pub pods: u64,
    /// For each path, the ways in which it changes.
    pub fields: Vec<Variants>,
    pub fields_left_out: usize,
}

#[derive(Default)]
pub struct Variants {
    /// The lines of each, with the number of its objects and the name of the first.
    pub first: Vec<(Vec<String>, usize, String)>,
    pub has_more: bool,
}

impl Groups {
    pub fn add(&mut self, planned: Planned) {
        // A container or a label is often named after its object.
        let own = [format!("={}]", planned.name), format!("[\"{}\"]", planned.name)];
        let shape = |field: &Field| {
            format!(
                "{} {} {}",
                field.path.replace(&own[0], "=]").replace(&own[1], "[]"),
                field.old.is_some(),
                field.new.is_some()
            )
        };
        let shapes = planned.fields.iter().map(shape).chain([planned.pods.is_some().to_string()]);
        let key = (planned.action, planned.kind.clone(), Digest::of(shapes));
        if self.all.len() >= MAX_GROUPS && !self.all.contains_key(&key) && planned.action != Action::Delete {
            self.left_out += 1;
            return;
        }
        let group = self.all.entry(key).or_default();
        group.count += 1;
        group.pods += planned.pods.unwrap_or(0);
        if group.names.len() < MAX_NAMES || planned.action >= Action::Replace {
            group.names.push(planned.full_name());
        }
        group.fields.resize_with(planned.fields.len().min(MAX_FIELDS), Variants::default);
        group.fields_left_out = planned.fields.len() - group.fields.len();
        for (variants, field) in group.fields.iter_mut().zip(&planned.fields).filter(|(variants, _)| !variants.has_more)
        {
            let lines = lines_of(field);
            match variants.first.iter().position(|(known, ..)| *known == lines) {
                Some(position) => variants.first[position].1 += 1,
                None if variants.first.len() < MAX_VARIANTS => variants.first.push((lines, 1, planned.full_name())),
                None => variants.has_more = true,
            }
        }
    }
}

/// Each begins with its sign. A text of several lines is compared line by line.
fn lines_of(Field { path, old, new }: &Field) -> Vec<String> {
    let [old_text, new_text] = [old, new].map(|value| value.as_ref().map_or(Some(""), Value::as_str));
    let Some((old_text, new_text)) =
        old_text.zip(new_text).filter(|(old, new)| old.trim_end().contains('\n') || new.trim_end().contains('\n'))
    else {
        let [old, new] = [old, new].map(|value| value.as_ref().map(Value::to_string));
        let shared = old
            .as_ref()
            .zip(new.as_ref())
            .map_or(0, |(old, new)| old.bytes().zip(new.bytes()).take_while(|(one, other)| one == other).count());
        let line = |sign: char, value: Option<String>| Some(format!("{sign} {path}: {}", around(&value?, shared)));
        return line('-', old).into_iter().chain(line('+', new)).collect();
    };
    let diff = TextDiff::configure().timeout(std::time::Duration::from_secs(1)).diff_lines(old_text, new_text);
    let hunks = diff.unified_diff().context_radius(1).missing_newline_hint(false).to_string();
    let changed: Vec<_> = hunks.lines().filter(|line| !line.starts_with("@@")).collect();
    let mut lines = vec![format!("~ {path}:")];
    lines.extend(
        changed
            .iter()
            .take(MAX_LINES)
            .filter_map(|line| line.split_at_checked(1))
            .map(|(sign, rest)| format!("{sign}   {}", shorten(rest, MAX_VALUE))),
    );
    lines.extend((changed.len() > MAX_LINES).then(|| format!("    and {} more lines", changed.len() - MAX_LINES)));
    lines
}

/// A long value is cut so that the first difference shows.
fn around(value: &str, difference: usize) -> String {
    if value.len() <= MAX_VALUE || difference < MAX_VALUE / 2 {
        return shorten(value, MAX_VALUE).into_owned();
    }
    format!("…{}", shorten(&value[value.floor_char_boundary(difference - MAX_VALUE / 4)..], MAX_VALUE))
}
