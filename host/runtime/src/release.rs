//! Removing a retired plugin's finalizers and state from every object.

use wopf_cluster::{Cluster, Resource};
use wopf_contract::{CallError, Kind, ObjectRef, Request, Verb};
use wopf_decisions::{Object, state};

const ATTEMPTS: u32 = 8;

pub enum Released {
    /// With whether its deletion had begun, and so may now go ahead.
    Object(ObjectRef, bool),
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
    let (resources, errors) = cluster.all_resources().await?;
    errors.iter().for_each(|error| report(Released::Problem(format!("cannot discover {error}"))));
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
        let (mut page, mut marked) = (cluster.page(&list).await?, Vec::new());
        while let Some(object) = page.next().await? {
            marked.extend(state::release(plugin, &object).map(|_| object));
        }
        let end = page.end()?;
        for object in marked {
            let (reference, deleting) = (object.reference(&resource.kind), object.is_deleting());
            let done = if dry_run { Ok(()) } else { release_object(cluster, plugin, &resource.kind, object).await };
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

async fn release_object(cluster: &Cluster, plugin: &str, kind: &Kind, mut object: Object) -> Result<(), CallError> {
    let mut request = Request::about(Verb::Patch, &object.reference(kind));
    (request.metadata_only, request.field_manager) = (true, Some(format!("wopf/{plugin}")));
    let mut attempt = 1;
    while let Some(patch) = state::release(plugin, &object) {
        request.verb = Verb::Patch;
        match cluster.request(&request, Some(patch.to_string())).await {
            Err(error) if error.is(CallError::CONFLICT) && attempt < ATTEMPTS => attempt += 1,
            done => return done.map(drop),
        }
        request.verb = Verb::Get;
        object = cluster.object(&request, None).await?;
    }
    Ok(())
}
