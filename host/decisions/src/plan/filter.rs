use std::collections::BTreeMap;

use wildmatch::WildMatch;
use wopf_contract::{Path, Requirement, Selector};
use wopf_object::Object;

/// Which objects a handler runs for.
#[derive(Clone, Debug)]
pub(crate) struct Filter {
    namespaces: Vec<WildMatch>,
    excluded: Vec<WildMatch>,
    labels: Selector<String>,
    annotations: Selector<String>,
    fields: Selector<Path>,
    unless: Selector<Path>,
    /// As the manifest has it, for messages.
    source: wopf_contract::Filter,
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
            source: filter.clone(),
        })
    }

    pub fn source(&self) -> &wopf_contract::Filter {
        &self.source
    }

    pub fn labels(&self) -> &[Requirement<String>] {
        &self.labels.0
    }

    pub fn annotations(&self) -> &[Requirement<String>] {
        &self.annotations.0
    }

    pub fn fields(&self) -> &[Requirement<Path>] {
        &self.fields.0
    }

    pub fn unless(&self) -> &[Requirement<Path>] {
        &self.unless.0
    }

    /// The name of the guest's function that has the last word on objects that pass the rest of the filter.
    pub fn when(&self) -> Option<&str> {
        self.source.when.as_deref()
    }

    /// Whether only objects that opt in by a label or an annotation match.
    pub fn is_selective(&self) -> bool {
        self.labels.0.iter().chain(&self.annotations.0).any(|requirement| !requirement.accepts(None))
    }

    pub fn reads_content(&self) -> bool {
        let mut paths = self.fields.0.iter().chain(&self.unless.0).map(|requirement| requirement.key.segments());
        paths.any(|path| path.first().is_none_or(|top| top != "metadata"))
    }

    /// To exclude a namespace also spares the Namespace object, through which a handler could reach all of it.
    pub fn admits_namespace(&self, object: &Object) -> bool {
        let any =
            |globs: &[WildMatch], name: Option<&str>| name.is_some_and(|name| globs.iter().any(|g| g.matches(name)));
        (self.namespaces.is_empty() || any(&self.namespaces, object.meta.namespace.as_deref()))
            && !any(&self.excluded, object.home())
    }

    /// Whether the object passes all but the `when` function. `None` if the answer lies in content that the object lacks.
    pub fn matches(&self, object: &Object) -> Option<bool> {
        match self.first_miss(object) {
            Some(Miss::Content) => None,
            miss => Some(miss.is_none()),
        }
    }

    /// Why the object does not match, in the words of the manifest and with none of the object's values.
    pub fn explain(&self, object: &Object) -> Option<String> {
        let source = &self.source;
        Some(match self.first_miss(object)? {
            Miss::Namespace => "its namespace is not among the handler's".to_owned(),
            Miss::Labels => format!("its labels do not match `{}`", source.labels),
            Miss::Annotations => format!("its annotations do not match `{}`", source.annotations),
            Miss::Content => "its content is not known".to_owned(),
            Miss::Fields => format!("its fields do not match `{}`", source.fields),
            Miss::Unless => format!("it is left out by `unless {}`", source.unless),
        })
    }

    fn first_miss(&self, object: &Object) -> Option<Miss> {
        let keyed = |selector: &Selector<String>, map: &BTreeMap<String, String>| {
            selector.0.iter().all(|requirement| requirement.accepts(map.get(&requirement.key).map(String::as_str)))
        };
        Some(match () {
            () if !self.admits_namespace(object) => Miss::Namespace,
            () if !keyed(&self.labels, &object.meta.labels) => Miss::Labels,
            () if !keyed(&self.annotations, &object.meta.annotations) => Miss::Annotations,
            () if !object.whole && self.reads_content() => Miss::Content,
            () if !holds(&self.fields, object) => Miss::Fields,
            () if !self.unless.0.is_empty() && holds(&self.unless, object) => Miss::Unless,
            () => return None,
        })
    }
}

enum Miss {
    Namespace,
    Labels,
    Annotations,
    Content,
    Fields,
    Unless,
}

/// Strings compare by their content, other values by their JSON.
fn holds(selector: &Selector<Path>, object: &Object) -> bool {
    selector.0.iter().all(|requirement| {
        let json = object.field(requirement.key.segments());
        let string = json.and_then(|json| serde_json::from_str::<String>(json).ok());
        requirement.accepts(string.as_deref().or(json))
    })
}
