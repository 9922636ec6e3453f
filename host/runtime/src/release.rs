//! Removing a retired plugin's webhooks, and its finalizers and state from every object.

use std::sync::Arc;

use backon::{ConstantBuilder, Retryable};
use wopf_cluster::{Cluster, Resource};
use wopf_contract::{CallError, Kind, ObjectRef, Request, Verb, versions::storage_kind};
use wopf_decisions::{
    plan::Stance,
    state,
    webhooks::{self, Route},
};
use wopf_object::Object;

const AFTER_CONFLICTS: ConstantBuilder = ConstantBuilder::new().with_delay(std::time::Duration::ZERO).with_max_times(7);

pub enum Released {
    /// With whether its deletion had begun, and so may now go ahead.
    Object(ObjectRef, bool),
    /// A configuration, or an object that let the host keep one.
    Webhooks(ObjectRef),
    /// The name of a CRD that needs the plugin's conversion. Only a deployer can decide what becomes of it.
    StillConverted(String),
    /// Some objects may have been missed.
    Problem(String),
}

/// With no namespaces, it looks at all of them and at cluster-scoped objects.
pub async fn release(
    cluster: &Cluster,
    plugin: &str,
    namespaces: &[String],
    dry_run: bool,
    mut report: impl FnMut(Released),
) -> Result<(), CallError> {
    let (mut resources, errors) = cluster.all_resources().await?;
    if namespaces.is_empty() {
        // The configurations come first, and the right before the policy that confines it.
        let configurations = [Stance::Mutating, Stance::Validating].map(webhooks::configuration_kind);
        for kind in configurations.into_iter().chain(webhooks::confinement_kinds().into_iter().rev()) {
            match delete_labelled(cluster, plugin, &kind, dry_run, &mut report).await {
                Err(error) if !error.is(CallError::UNKNOWN_KIND) => {
                    report(Released::Problem(format!("cannot remove its objects of {kind}: {error}")));
                }
                _ => {}
            }
        }
    }
    // With its converter stopped, a kind can be read only in the version in which it is stored.
    match find_converted(cluster, plugin).await {
        Ok(converted) => {
            for (crd, stored) in converted {
                for resource in resources.iter_mut().filter(|resource| resource.kind.covers(&stored)) {
                    Arc::make_mut(resource).kind = stored.clone();
                }
                report(Released::StillConverted(crd));
            }
        }
        // Whoever releases single namespaces may well have no right to list CRDs.
        Err(_) if !namespaces.is_empty() => {}
        Err(error) => report(Released::Problem(format!("cannot look for conversions in the CRDs: {error}"))),
    }
    for error in errors {
        report(Released::Problem(format!("cannot discover {error}")));
    }
    let places: Vec<_> =
        if namespaces.is_empty() { vec![None] } else { namespaces.iter().map(|name| Some(name.as_str())).collect() };
    for resource in
        resources.iter().filter(|resource| resource.supports("patch") && (resource.namespaced || namespaces.is_empty()))
    {
        for namespace in &places {
            if let Err(error) = release_kind(cluster, plugin, resource, *namespace, dry_run, &mut report).await {
                report(Released::Problem(format!("cannot list {}: {error}", resource.kind)));
            }
        }
    }
    Ok(())
}

async fn delete_labelled(
    cluster: &Cluster,
    plugin: &str,
    kind: &Kind,
    dry_run: bool,
    report: &mut impl FnMut(Released),
) -> Result<(), CallError> {
    let mut list = Request::new(Verb::List, kind.clone(), None, None);
    list.metadata_only = true;
    list.label_selector = Some(format!("{}={plugin}", webhooks::PLUGIN_LABEL));
    let mut page = cluster.page(&list).await?;
    while let Some(object) = page.next().await? {
        let reference = object.reference(kind);
        if !dry_run {
            cluster.request(&Request::about(Verb::Delete, &reference), None).await?;
        }
        report(Released::Webhooks(reference));
    }
    Ok(())
}

/// The CRDs that the plugin converts, each with its kind in the storage version.
async fn find_converted(cluster: &Cluster, plugin: &str) -> Result<Vec<(String, Kind)>, CallError> {
    let mut list = Request::new(Verb::List, webhooks::crd_kind(), None, None);
    let mut converted = Vec::new();
    loop {
        let mut page = cluster.page(&list).await?;
        while let Some(crd) = page.next().await? {
            let client_config = crd.field(&["spec", "conversion", "webhook", "clientConfig"]);
            if client_config.is_some_and(|json| json.contains(&format!("{}\"", Route::Convert { plugin }.path()))) {
                let stored = storage_kind(&crd.text.parse().unwrap_or_default());
                converted.extend(stored.map(|stored| (crd.meta.name, stored)));
            }
        }
        match page.end()?.r#continue {
            last if last.is_empty() => return Ok(converted),
            token => list.r#continue = Some(token),
        }
    }
}

async fn release_kind(
    cluster: &Cluster,
    plugin: &str,
    resource: &Resource,
    namespace: Option<&str>,
    dry_run: bool,
    report: &mut impl FnMut(Released),
) -> Result<(), CallError> {
    let mut list = Request::new(Verb::List, resource.kind.clone(), namespace, None);
    list.metadata_only = true;
    loop {
        // The page is read to its end first, since the server cuts off a reply that is read slowly.
        let mut page = cluster.page(&list).await?;
        let mut marked = Vec::new();
        while let Some(object) = page.next().await? {
            marked.extend(state::release(plugin, &object).map(|_| object));
        }
        let end = page.end()?;
        for object in marked {
            let (reference, deleting) = (object.reference(&resource.kind), object.is_deleting());
            let done = if dry_run { Ok(()) } else { release_object(cluster, plugin, &reference, object).await };
            report(match done {
                Err(error) if !error.is(CallError::NOT_FOUND) => {
                    Released::Problem(format!("cannot release {reference}: {error}"))
                }
                _ => Released::Object(reference, deleting),
            });
        }
        if end.r#continue.is_empty() {
            return Ok(());
        }
        list.r#continue = Some(end.r#continue);
    }
}

/// The first attempt works from the listed object, and each later one reads it anew.
async fn release_object(
    cluster: &Cluster,
    plugin: &str,
    reference: &ObjectRef,
    listed: Object,
) -> Result<(), CallError> {
    let request = |verb| {
        let mut request = Request::about(verb, reference);
        request.metadata_only = true;
        request.field_manager = Some(format!("wopf/{plugin}"));
        request
    };
    let attempt = async |known: Option<Object>| {
        let object = match known {
            Some(object) => object,
            None => cluster.object(&request(Verb::Get), None).await?,
        };
        let Some(patch) = state::release(plugin, &object) else { return Ok(()) };
        cluster.request(&request(Verb::Patch), Some(patch.to_string())).await.map(drop)
    };
    let mut listed = Some(listed);
    (|| attempt(listed.take())).retry(AFTER_CONFLICTS).when(|error| error.is(CallError::CONFLICT)).await
}
