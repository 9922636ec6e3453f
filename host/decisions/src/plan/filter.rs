use wildmatch::WildMatch;
use wopf_contract::{Path, Selector};

use crate::{Meta, Object};

/// The declarative part of a handler's filter.
#[derive(Debug)]
pub(crate) struct Filter {
    namespaces: Vec<WildMatch>,
    excluded: Vec<WildMatch>,
    labels: Selector<String>,
    annotations: Selector<String>,
    fields: Selector<Path>,
    unless: Selector<Path>,
}

impl Filter {
    pub fn new(filter: &wopf_contract::Filter) -> Result<Self, String> {
        let globs = |patterns: &[String]| patterns.iter().map(|pattern| WildMatch::new(pattern)).collect();
        Ok(Self {
            namespaces: globs(&filter.namespaces),
            excluded: globs(&filter.exclude_namespaces),
            labels: Selector::of_keys(&filter.labels)?,
            annotations: Selector::of_keys(&filter.annotations)?,
            fields: Selector::of_fields(&filter.fields)?,
            unless: Selector::of_fields(&filter.unless)?,
        })
    }

    /// Whether only objects that opt in by a label or an annotation match.
    pub fn is_selective(&self) -> bool {
        self.labels.0.iter().chain(&self.annotations.0).any(|requirement| !requirement.accepts(None))
    }

    pub fn reads_content(&self) -> bool {
        let mut paths = self.fields.0.iter().chain(&self.unless.0).map(|requirement| requirement.key.segments());
        paths.any(|path| path.first().is_none_or(|top| top != "metadata"))
    }

    pub fn admits_namespace(&self, meta: &Meta) -> bool {
        let any = |globs: &[WildMatch]| meta.namespace.as_ref().is_some_and(|ns| globs.iter().any(|g| g.matches(ns)));
        (self.namespaces.is_empty() || any(&self.namespaces)) && !any(&self.excluded)
    }

    /// `None` if the answer lies in content that the object lacks.
    pub fn matches(&self, object: &Object) -> Option<bool> {
        let meta = &object.meta;
        let mut keyed = [(&self.labels, &meta.labels), (&self.annotations, &meta.annotations)].into_iter();
        let by_metadata = self.admits_namespace(meta)
            && keyed.all(|(selector, map)| selector.0.iter().all(|r| r.accepts(map.get(&r.key).map(String::as_str))));
        if !by_metadata {
            return Some(false);
        }
        (object.whole || !self.reads_content())
            .then(|| holds(&self.fields, object) && (self.unless.0.is_empty() || !holds(&self.unless, object)))
    }
}

/// Strings compare by their content, other values by their JSON.
fn holds(selector: &Selector<Path>, object: &Object) -> bool {
    selector.0.iter().all(|requirement| {
        let json = object.field(requirement.key.segments());
        let string = json.and_then(|json| serde_json::from_str::<String>(json).ok());
        requirement.accepts(string.as_deref().or(json))
    })
}
