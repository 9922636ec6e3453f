//! Writing and removing the copies of one source. Each write names the version that was found to be a copy.

use std::collections::BTreeSet;

use wopf::{Api, prelude::*};

/// The source's namespace. It is both a label and an annotation, so that a copy that lost one is still known.
pub const MARK: &str = "examples.wopf.dev/mirrored-from";
/// Labels and annotations stay behind: they would make other tools claim the copy.
const CONTENT: [&str; 3] = ["data", "binaryData", "type"];

/// False if another object has the name.
pub fn write(source: &Object, namespace: &str, cx: &Context) -> Result<bool> {
    let api = cx.api_of(source.kind()).namespace(namespace);
    let blank = json!({"apiVersion": "v1", "kind": source["kind"], "metadata": {"name": source.name()}});
    let Some(existing) = api.get(source.name())? else {
        return api.create(&fill(Object(blank), source)).map(|_| true);
    };
    if existing.label(MARK) != source.namespace() && existing.annotation(MARK) != source.namespace() {
        return Ok(false);
    }
    let wanted = fill(existing.clone(), source);
    if wanted != existing {
        if existing["immutable"] == true || existing["type"] != source["type"] {
            delete(&api, &existing)?;
            api.create(&fill(Object(blank), source))?;
        } else {
            api.replace(&wanted)?;
        }
    }
    Ok(true)
}

fn fill(mut copy: Object, source: &Object) -> Object {
    copy["metadata"]["labels"][MARK] = source.namespace().into();
    copy["metadata"]["annotations"][MARK] = source.namespace().into();
    for field in CONTENT {
        match source.get(field) {
            Some(value) => copy[field] = value.clone(),
            None => drop(copy.as_object_mut().map(|fields| fields.remove(field))),
        }
    }
    copy
}

pub fn remove(source: &Object, except: &BTreeSet<&str>, cx: &Context) -> Result<()> {
    let api = cx.api_of(source.kind()).metadata_only();
    let marked = api.clone().all_namespaces().labels(&format!("{MARK}={}", source.namespace().unwrap_or_default()));
    let mut result = Ok(());
    for copy in marked.fields(&format!("metadata.name={}", source.name())).list() {
        let copy = copy?;
        let namespace = copy.namespace().unwrap_or_default();
        if !except.contains(namespace) && copy.uid() != source.uid() {
            result = result.and(delete(&api.clone().namespace(namespace), &copy));
        }
    }
    result
}

fn delete(api: &Api<Object>, copy: &Object) -> Result<()> {
    api.clone().if_uid(copy.uid()).if_version(copy.version()).delete(copy.name()).map(drop)
}
