//! Copies ConfigMaps and Secrets to the namespaces that their annotation lists, if those consent.

mod copies;

use std::collections::BTreeSet;

use wopf::{
    k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret},
    prelude::*,
};

const MIRROR_TO: &str = "examples.wopf.dev/mirror-to";
const ACCEPT: &str = "examples.wopf.dev/accept-mirrors";
/// After a fault. Other people's objects are not watched, so a name that one of them holds counts as one too.
const RECHECK: Duration = Duration::from_secs(15);

#[wopf::reconcile(
    kinds(ConfigMap, Secret),
    labels = "examples.wopf.dev/mirror=true",
    related(sources_that_list),
    related(source_of, kinds(ConfigMap, Secret), labels = "examples.wopf.dev/mirrored-from", metadata_only),
    uses(ConfigMap(create, update, delete), Secret(create, update, delete))
)]
fn mirror(source: Object, cx: &Context) -> Result<Next> {
    let mut targets = BTreeSet::new();
    for name in listed(&source) {
        if cx.api::<Metadata<Namespace>>().get(name)?.is_some_and(|namespace| consents(&namespace)) {
            targets.insert(name);
        }
    }
    // One namespace's fault is no error, since a backoff would hold up the copies in all the others.
    let mut faults =
        Vec::from_iter(copies::remove(&source, &targets, cx).err().map(|error| ("RemovalFailed", error.to_string())));
    for target in targets {
        match copies::write(&source, target, cx) {
            Ok(true) => {}
            Ok(false) => faults.push(("NameTaken", format!("{target}/{} is not a copy of this object", source.name()))),
            Err(error) => faults.push(("CopyFailed", format!("cannot copy it to {target}: {error}"))),
        }
    }
    for (reason, message) in &faults {
        _ = cx.emit(Event::warning(reason, message));
    }
    Ok(if faults.is_empty() { Next::Done } else { Next::After(RECHECK) })
}

/// Owner references cannot cross namespaces, so the garbage collector cannot do this.
#[wopf::delete(kinds(ConfigMap, Secret), labels = "examples.wopf.dev/mirror=true", on_unmatch, metadata_only)]
fn remove_copies(source: Object, cx: &Context) -> Result<()> {
    copies::remove(&source, &BTreeSet::new(), cx)
}

#[wopf::index(kinds(ConfigMap, Secret), labels = "examples.wopf.dev/mirror=true", metadata_only)]
fn by_target(source: Object) -> Result<Vec<(String, ())>> {
    Ok(listed(&source).map(|target| (target.to_owned(), ())).collect())
}

fn sources_that_list(namespace: &Metadata<Namespace>, cx: &Context) -> Result<Vec<Target>> {
    Ok(cx.index("by_target").get::<()>(&namespace.name_any())?.into_iter().map(|entry| entry.object.into()).collect())
}

fn source_of(copy: &Object, _: &Context) -> Result<Vec<Target>> {
    Ok(vec![Target::new(copy.label(copies::MARK), copy.name())])
}

/// What cannot be the name of another namespace is passed over.
fn listed(source: &Object) -> impl Iterator<Item = &str> {
    let is_name = |name: &str| {
        (1..=63).contains(&name.len()) && name.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    };
    let names = source.annotation(MIRROR_TO).unwrap_or_default().split(',').map(str::trim);
    names.filter(move |name| is_name(name) && Some(*name) != source.namespace())
}

fn consents(namespace: &Metadata<Namespace>) -> bool {
    namespace.labels().get(ACCEPT).is_some_and(|value| value == "true")
        && namespace.metadata.deletion_timestamp.is_none()
}

wopf::plugin! { handlers: [by_target, mirror, remove_copies] }

#[cfg(test)]
mod tests;
