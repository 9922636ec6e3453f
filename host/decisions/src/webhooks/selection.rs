//! A handler's filter as selectors and match conditions, so that the API server does not call for nothing.
//!
//! The host applies the filter again. So these may let more through than the filter does, and never less.

use serde_json::{Value, json};
use wopf_contract::{Path, Requirement};

use super::cel::{all, any, literal};
use crate::plan::{AdmissionPlan, Stance};

const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

/// `watched` are the plugin's namespaces, or none for all.
pub fn namespace_selector(plan: &AdmissionPlan, watched: &[String], spared: &[&str]) -> Value {
    let filter = plan.filter.source();
    let named = if filter.namespaces.iter().any(|name| is_glob(name)) { &[][..] } else { &filter.namespaces };
    let excluded = filter.exclude_namespaces.iter().map(String::as_str).filter(|name| !is_glob(name));
    let excluded: Vec<_> = spared.iter().copied().chain(excluded).collect();
    let lists = [("In", json!(watched)), ("In", json!(named)), ("NotIn", json!(excluded))];
    let given = lists.into_iter().filter(|(_, names)| *names != json!([]));
    selector(given.map(|(operator, names)| json!({"key": NAMESPACE_NAME, "operator": operator, "values": names})))
}

pub fn object_selector(plan: &AdmissionPlan) -> Value {
    selector(plan.filter.labels().iter().map(|term| match (term.values(), term.is_negated()) {
        (None, false) => json!({"key": term.key, "operator": "Exists"}),
        (None, true) => json!({"key": term.key, "operator": "DoesNotExist"}),
        (Some(values), false) => json!({"key": term.key, "operator": "In", "values": values}),
        (Some(values), true) => json!({"key": term.key, "operator": "NotIn", "values": values}),
    }))
}

/// For the parts of the filter that no selector can say, each with its name.
pub fn conditions(plan: &AdmissionPlan) -> Vec<(&'static str, String)> {
    let (filter, mut conditions) = (plan.filter.source(), Vec::new());
    if filter.namespaces.iter().any(|name| is_glob(name)) {
        conditions.push(("namespaces", is_in_namespaces(&filter.namespaces)));
    }
    if filter.exclude_namespaces.iter().any(|name| is_glob(name)) {
        conditions.push(("exclude-namespaces", format!("!({})", is_in_namespaces(&filter.exclude_namespaces))));
    }
    if [&filter.annotations, &filter.fields, &filter.unless].iter().any(|selector| !selector.trim().is_empty()) {
        let objects = if plan.stance == Stance::Validating { &["object", "oldObject"][..] } else { &["object"] };
        conditions.push(("content", any(objects.iter().map(|object| may_match(plan, object)))));
    }
    conditions
}

fn selector(expressions: impl Iterator<Item = Value>) -> Value {
    let expressions: Vec<_> = expressions.collect();
    if expressions.is_empty() { json!({}) } else { json!({"matchExpressions": expressions}) }
}

fn is_glob(name: &str) -> bool {
    name.contains(['*', '?'])
}

fn is_in_namespaces(globs: &[String]) -> String {
    let as_pattern = |c: char| match c {
        '*' => ".*".to_owned(),
        '?' => ".".to_owned(),
        c if c.is_ascii_alphanumeric() || c == '-' => c.to_string(),
        c => format!("\\x{{{:x}}}", u32::from(c)),
    };
    let patterns: Vec<String> = globs.iter().map(|glob| glob.chars().map(as_pattern).collect()).collect();
    format!("has(request.namespace) && request.namespace.matches({})", literal(format!("^({})$", patterns.join("|"))))
}

fn may_match(plan: &AdmissionPlan, object: &str) -> String {
    let mut terms = vec![format!("{object} != null")];
    for term in plan.filter.annotations() {
        terms.push(holds(object, &Path::new(["metadata", "annotations", &term.key]), term, true));
    }
    terms.extend(plan.filter.fields().iter().map(|term| holds(object, &term.key, term, true)));
    if !plan.filter.unless().is_empty() {
        terms
            .push(format!("!({})", all(plan.filter.unless().iter().map(|term| holds(object, &term.key, term, false)))));
    }
    all(terms)
}

/// Whether the value at the path meets the requirement. Where CEL cannot tell, the result is `in_doubt`.
fn holds<K>(object: &str, path: &Path, term: &Requirement<K>, in_doubt: bool) -> String {
    // A number may be a key or a position in a list.
    if path.segments().iter().any(|segment| segment.parse::<usize>().is_ok()) {
        return in_doubt.to_string();
    }
    let (mut value, mut found) = (object.to_owned(), Vec::new());
    for segment in path.segments() {
        found.push(format!("type({value}) == map && {} in {value}", literal(segment)));
        value = format!("{value}[{}]", literal(segment));
    }
    found.push(format!("{value} != null"));
    if let Some(values) = term.values() {
        let in_doubt = in_doubt != term.is_negated();
        let is_plain = format!("type({value}) == string || type({value}) == int || type({value}) == bool");
        found.push(format!("({is_plain}) ? string({value}) in {} : {in_doubt}", literal(values)));
    }
    if term.is_negated() { format!("!({})", all(found)) } else { all(found) }
}
