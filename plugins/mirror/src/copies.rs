//! Writing and deleting copies. Each write names the version that was found to be a copy.

use wopf::{Api, ObjectRef, prelude::*};

use crate::wishes::{MIRROR, Switch};

/// The source's namespace. It is both a label and an annotation, so that a copy that lost one is still known.
pub const FROM: &str = "examples.wopf.dev/mirrored-from";
/// The copy's own namespace and name. People copy objects with their labels and annotations, and this gives that away.
const PLACE: &str = "examples.wopf.dev/mirrored-at";
/// Labels and annotations stay behind: they would make other tools claim the copy.
const CONTENT: [&str; 3] = ["data", "binaryData", "type"];

fn place(object: &Object) -> String {
    format!("{}/{}", object.namespace().unwrap_or_default(), object.name())
}

/// Whether mirror made the object, which must come with its `managedFields`.
fn is_copy(object: &Object) -> bool {
    match object.annotation(PLACE) {
        Some(marked) => marked == place(object),
        // mirror 0.1.0 set no such mark.
        None => was_written_by_mirror(object),
    }
}

/// A restore can bring `managedFields` back too, but their times are then before the object's creation.
pub fn was_written_by_mirror(object: &Object) -> bool {
    let metadata = &object["metadata"];
    metadata["managedFields"].as_array().into_iter().flatten().any(|entry| {
        let has_mark = |map: &str| entry["fieldsV1"]["f:metadata"][map].get(format!("f:{FROM}")).is_some();
        let time = |time: &Value| time.as_str()?.parse::<Timestamp>().ok();
        // The server stamps the entry a moment before it stamps the creation, which can be in the next second.
        let earliest = time(&metadata["creationTimestamp"]).map(|created| created - Duration::from_secs(1));
        entry["manager"].as_str().is_some_and(|manager| manager.starts_with("wopf/") && manager.ends_with("/mirror"))
            && (has_mark("f:labels") || has_mark("f:annotations"))
            && time(&entry["time"]) >= earliest
    })
}

/// False if another object has the name.
pub fn write(source: &Object, namespace: &str, cx: &Context) -> Result<bool> {
    let api = cx.api_of(source.kind()).namespace(namespace);
    let metadata = json!({"namespace": namespace, "name": source.name()});
    let blank = Object(json!({"apiVersion": "v1", "kind": source["kind"], "metadata": metadata}));
    let Some(existing) = api.clone().with_managed_fields().get(source.name())? else {
        return api.create(&fill(blank, source)).map(|_| true);
    };
    let names_source = existing.label(FROM) == source.namespace() || existing.annotation(FROM) == source.namespace();
    // An unmarked copy may have lost its managedFields in a restore. While it equals the source, nothing is lost by taking it.
    let is_twin = existing.annotation(PLACE).is_none() && CONTENT.iter().all(|field| existing[field] == source[field]);
    if !names_source || !(is_copy(&existing) || is_twin) {
        return Ok(false);
    }
    let wanted = fill(existing.clone(), source);
    let changes_content = CONTENT.iter().any(|field| existing[field] != wanted[field]);
    if existing["type"] != source["type"] || (existing["immutable"] == true && changes_content) {
        delete(&api, &existing, "it cannot be changed in place, and is made anew")?;
        api.create(&fill(blank, source))?;
    } else if wanted != existing {
        api.replace(&wanted)?;
    }
    Ok(true)
}

fn fill(mut copy: Object, source: &Object) -> Object {
    copy["metadata"]["labels"][FROM] = source.namespace().into();
    copy["metadata"]["annotations"][FROM] = source.namespace().into();
    copy["metadata"]["annotations"][PLACE] = place(&copy).into();
    for field in CONTENT {
        match source.get(field) {
            Some(value) => copy[field] = value.clone(),
            None => drop(copy.as_object_mut().map(|fields| fields.remove(field))),
        }
    }
    copy
}

/// The objects that are labelled as this source's copies, with their `managedFields`.
pub fn labelled(source: &Object, cx: &Context) -> Result<Vec<Object>> {
    let api = cx.api_of(source.kind()).metadata_only().with_managed_fields().all_namespaces();
    let api = api.labels(&format!("{FROM}={}", source.namespace().unwrap_or_default()));
    let mut found: Vec<_> = api.fields(&format!("metadata.name={}", source.name())).list().collect::<Result<_>>()?;
    found.retain(|object| object.uid() != source.uid());
    Ok(found)
}

/// Deletes a labelled object if mirror made it, and otherwise warns. Events go to the handler's object too.
pub fn remove(object: &Object, why: &str, cx: &Context) -> Result<()> {
    if !is_copy(object) {
        warn_of_keeping(&object.reference(), "it is labelled as a copy, but nothing shows that mirror made it", cx);
    } else if !matches!(Switch::of(object, MIRROR), Switch::Off) {
        warn_of_keeping(&object.reference(), "it was a copy, but someone has labelled it as a source", cx);
    } else if object["metadata"]["deletionTimestamp"].is_null()
        && delete(&cx.api_of(object.kind()), object, why)?
        && cx.identity() != Some(&object.reference())
    {
        _ = cx.emit(Event::normal("CopyDeleted", format!("deleted the copy {}, because {why}", place(object))));
    }
    Ok(())
}

pub fn warn_of_keeping(object: &ObjectRef, why: &str, cx: &Context) {
    let warning = Event::warning("NotDeleted", format!("{object} is not deleted: {why}")).once("");
    _ = cx.emit(warning.clone().regarding(object.clone()));
    _ = cx.emit(warning);
}

fn delete(api: &Api<Object>, copy: &Object, why: &str) -> Result<bool> {
    let api = api.clone().namespace(copy.namespace().unwrap_or_default()).if_uid(copy.uid()).if_version(copy.version());
    api.because("CopyDeleted", format!("deleted the copy {}, because {why}", place(copy))).delete(copy.name())
}
