//! Copies ConfigMaps and Secrets to the namespaces that their annotation lists, if those consent.

mod copies;
mod wishes;

use std::collections::BTreeMap;

use wopf::{
    Api,
    k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret},
    prelude::*,
};

use self::wishes::{Listing, MIRROR, MIRROR_TO, Switch};

/// After a fault. Other people's objects are not watched, so a name that one of them holds counts as one too.
const RECHECK: Duration = Duration::from_secs(15);
/// The key in the index `by_target` of the sources that list a glob.
const ANY: &str = "*";
/// A longer list is indexed as if it were `*`, and its namespaces are listed instead of being read one by one.
const LONG_LIST: usize = 32;

/// The reason and the message of a Warning Event.
type Fault = (&'static str, String);

#[wopf::reconcile(
    kinds(ConfigMap, Secret),
    labels = "examples.wopf.dev/mirror=true",
    related(sources_that_list),
    related(source_of, kinds(ConfigMap, Secret), labels = "examples.wopf.dev/mirrored-from", metadata_only),
    uses(ConfigMap(create, update, delete), Secret(create, update, delete))
)]
fn mirror(source: Object, cx: &Context) -> Result<Next> {
    let listing = Listing::of(&source);
    let listed = listed_namespaces(&listing, cx)?;
    // One namespace's fault is no error, since a backoff would hold up the copies in all the others.
    let mut faults =
        Vec::from_iter(listing.fault.iter().map(|fault| ("InvalidList", format!("{fault}; no copy is deleted"))));
    if let Err(error) = remove_unwanted(&source, &listing, &listed, &mut faults, cx) {
        faults.push(("RemovalFailed", error.to_string()));
    }
    for (target, consent) in listed.iter().filter(|(name, _)| Some(name.as_str()) != source.namespace()) {
        match consent {
            Switch::Off => {}
            Switch::Unclear(why) => faults.push(("InvalidLabel", format!("in the namespace {target}, {why}"))),
            Switch::On => match copies::write(&source, target, cx) {
                Ok(true) => {}
                Ok(false) => {
                    faults.push(("NameTaken", format!("{target}/{} is not a copy of this object", source.name())))
                }
                Err(error) => faults.push(("CopyFailed", format!("cannot copy it to {target}: {error}"))),
            },
        }
    }
    for (reason, message) in &faults {
        _ = cx.emit(Event::warning(reason, message));
    }
    Ok(if faults.is_empty() { Next::Done } else { Next::After(RECHECK) })
}

fn namespaces(cx: &Context) -> Api<'_, Object> {
    cx.api_of(wopf::kind_of::<Namespace>()).metadata_only()
}

/// Those that exist, each with its consent.
fn listed_namespaces(listing: &Listing, cx: &Context) -> Result<BTreeMap<String, Switch>> {
    let found: Result<Vec<_>> = if listing.globs.is_empty() && listing.names.len() <= LONG_LIST {
        listing.names.iter().filter_map(|name| namespaces(cx).get(name).transpose()).collect()
    } else {
        namespaces(cx)
            .page_size(500)
            .list()
            .filter(|item| item.as_ref().map_or(true, |found| listing.has(found.name())))
            .collect()
    };
    Ok(found?.iter().map(|namespace| (namespace.name().to_owned(), Switch::consent_of(namespace))).collect())
}

fn remove_unwanted(
    source: &Object,
    listing: &Listing,
    listed: &BTreeMap<String, Switch>,
    faults: &mut Vec<Fault>,
    cx: &Context,
) -> Result<()> {
    let finds_nothing = listed.is_empty() && !listing.is_empty();
    let (mut result, mut has_kept) = (Ok(()), false);
    for copy in copies::labelled(source, cx)? {
        let namespace = copy.namespace().unwrap_or_default();
        let has_withdrawn = || {
            Ok::<_, Error>(matches!(
                namespaces(cx).get(namespace)?.map(|own| Switch::consent_of(&own)),
                Some(Switch::Off)
            ))
        };
        let why = match listed.get(namespace) {
            Some(Switch::On | Switch::Unclear(_)) => continue,
            Some(Switch::Off) => "its namespace does not accept mirrors",
            None if listing.fault.is_none() && !finds_nothing => "its source no longer lists its namespace",
            None if has_withdrawn()? => "its namespace does not accept mirrors",
            None => {
                has_kept = true;
                continue;
            }
        };
        result = result.and(copies::remove(&copy, why, cx));
    }
    if has_kept && listing.fault.is_none() {
        let message = format!("{MIRROR_TO} matches no namespace, so no copy is deleted; empty it to delete them all");
        faults.push(("InvalidList", message));
    }
    result
}

/// Owner references cannot cross namespaces, so the garbage collector cannot do this.
#[wopf::delete(kinds(ConfigMap, Secret), labels = "examples.wopf.dev/mirror=true", on_unmatch, metadata_only)]
fn remove_copies(source: Object, cx: &Context) -> Result<Next> {
    let why = match (cx.reason(), Switch::of(&source, MIRROR)) {
        (Some(Reason::Unmatched), Switch::Unclear(why)) => {
            cx.emit(Event::warning("InvalidLabel", format!("{why}; no copy is deleted")).once(""))?;
            return Ok(Next::OnChange);
        }
        (Some(Reason::Unmatched), _) => "its source is no longer labelled for mirroring",
        _ => "its source is being deleted",
    };
    let results: Vec<_> = copies::labelled(&source, cx)?.iter().map(|copy| copies::remove(copy, why, cx)).collect();
    results.into_iter().collect::<Result<()>>().map(|()| Next::Done)
}

/// A source that was replaced while the host was down has lost its finalizer, so only its copies remember it.
#[wopf::reconcile(kinds(ConfigMap, Secret), labels = "examples.wopf.dev/mirrored-from", metadata_only)]
fn remove_orphan(copy: Object, cx: &Context) -> Result<()> {
    let from = copy.label(copies::FROM).unwrap_or_default();
    let is_watched = !sources::index(cx).get(&source_key(&copy, from))?.is_empty();
    if is_watched || from.is_empty() || Some(from) == copy.namespace() {
        return Ok(());
    }
    let api = cx.api_of(copy.kind()).metadata_only();
    let source = match api.clone().namespace(from).get(copy.name()) {
        // The source is another host's.
        Err(error) if error.is(CallError::FORBIDDEN) => return Ok(()),
        source => source?,
    };
    let Some(live) = api.with_managed_fields().get(copy.name())?.filter(|live| live.version() == copy.version()) else {
        return Ok(());
    };
    match source.map(|source| Switch::of(&source, MIRROR)) {
        Some(Switch::On) => {}
        Some(Switch::Unclear(why)) => copies::warn_of_keeping(&live.reference(), &format!("on its source, {why}"), cx),
        Some(Switch::Off) => copies::remove(&live, "its source is no longer labelled for mirroring", cx)?,
        None if copies::was_written_by_mirror(&live) => copies::remove(&live, "its source is gone", cx)?,
        // A backup is being restored, perhaps to another cluster, and this may be all that is left of the source.
        None => copies::warn_of_keeping(&live.reference(), "its source is gone, but mirror did not write it here", cx),
    }
    Ok(())
}

fn source_key(object: &Object, namespace: &str) -> String {
    format!("{}/{namespace}/{}", object.kind().kind, object.name())
}

#[wopf::index(kinds(ConfigMap, Secret), labels = "examples.wopf.dev/mirror=true", metadata_only)]
fn sources(source: Object) -> Result<Vec<(String, ())>> {
    Ok(vec![(source_key(&source, source.namespace().unwrap_or_default()), ())])
}

/// Under [`ANY`] the value is a glob.
#[wopf::index(kinds(ConfigMap, Secret), labels = "examples.wopf.dev/mirror=true", metadata_only)]
fn by_target(source: Object) -> Result<Vec<(String, String)>> {
    let Listing { names, globs, .. } = Listing::of(&source);
    if names.len() + globs.len() > LONG_LIST {
        return Ok(vec![(ANY.to_owned(), "*".to_owned())]);
    }
    let named = names.into_iter().map(|name| (name, String::new()));
    Ok(named.chain(globs.into_iter().map(|glob| (ANY.to_owned(), glob))).collect())
}

fn sources_that_list(namespace: &Metadata<Namespace>, cx: &Context) -> Result<Vec<Target>> {
    let (index, name) = (by_target::index(cx), namespace.name_any());
    let mut entries = index.get(ANY)?;
    entries.retain(|entry| wildmatch::WildMatch::new(&entry.value).matches(&name));
    entries.extend(index.get(&name)?);
    Ok(entries.into_iter().map(|entry| entry.object.into()).collect())
}

fn source_of(copy: &Object, _: &Context) -> Result<Vec<Target>> {
    Ok(vec![Target::new(copy.label(copies::FROM), copy.name())])
}

wopf::plugin! { handlers: [sources, by_target, mirror, remove_copies, remove_orphan] }

#[cfg(test)]
mod tests;
