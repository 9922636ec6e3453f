//! A download, checked as a whole before any of it is applied.

use std::collections::BTreeSet;

use wopf::{Kind, prelude::*};

pub fn read(download: &[u8], namespace: &str, allowed: &[Kind]) -> Result<Vec<Object>> {
    let unpack = |mut document: Value| match document["kind"] == "List" && document["items"].is_array() {
        true => document["items"].as_array_mut().map(std::mem::take).unwrap_or_default(),
        false => vec![document],
    };
    let objects: Vec<_> = wopf::yaml_documents(download)?.into_iter().flat_map(unpack).map(Object).collect();
    let mut seen = BTreeSet::new();
    for (position, object) in objects.iter().enumerate() {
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
        return Err(Error::msg(format!("object {}: {fault}", position + 1)));
    }
    if objects.is_empty() { Err(Error::msg("the download holds no object")) } else { Ok(objects) }
}
