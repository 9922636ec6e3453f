//! Removing a retired plugin's finalizers and state from every object.

use backon::{ConstantBuilder, Retryable};
use wopf_cluster::{Cluster, Resource};
use wopf_contract::{CallError, ObjectRef, Request, Verb};
use wopf_decisions::state;
use wopf_object::Object;

const AFTER_CONFLICTS: ConstantBuilder = ConstantBuilder::new().with_delay(std::time::Duration::ZERO).with_max_times(7);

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
