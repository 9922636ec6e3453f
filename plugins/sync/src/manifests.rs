//! A download, checked as a whole before any of it is applied.

use std::collections::BTreeSet;

use wopf::{Kind, prelude::*};

pub fn read(download: &[u8], namespace: &str, allowed: &[Kind]) -> Result<Vec<Object>> {
    let mut objects = Vec::new();
    for (line, mut document) in wopf::yaml_documents(download)? {
        if document["kind"] == "List"
            && let Some(items) = document["items"].as_array_mut()
        {
            objects.extend(items.drain(..).zip(1..).map(|(item, n)| (format!("line {line}, item {n}"), Object(item))));
        } else {
            objects.push((format!("line {line}"), Object(document)));
        }
    }
    let mut seen = BTreeSet::new();
    for (place, object) in &objects {
        let (kind, name) = (object.kind(), object.name());
        let fault = if kind.check().is_err() || name.is_empty() {
            "it needs apiVersion, kind and metadata.name".to_owned()
        } else if !allowed.iter().any(|allowed| allowed.covers(&kind)) {
            format!("the plugin's config does not allow {kind}")
        } else if object.namespace().is_some_and(|other| !other.is_empty() && other != namespace) {
            format!("{name} names another namespace than {namespace}")
        } else if !seen.insert((kind.group().to_owned(), kind.kind.clone(), name)) {
            format!("{} {name} stands twice", kind.kind)
        } else {
            continue;
        };
        return Err(Error::msg(format!("the object at {place}: {fault}")));
    }
    if objects.is_empty() {
        return Err(Error::msg("the download holds no object"));
    }
    Ok(objects.into_iter().map(|(_, object)| object).collect())
}
