//! Which kinds a handler of all kinds concerns, as CRDs come and go.

use std::{sync::Arc, time::Duration};

use tokio::sync::{Notify, mpsc};
use wopf_cluster::{Detail, Resource, WatchKey};
use wopf_contract::{CallError, Kind};
use wopf_object::WatchEvent;

use crate::Plugin;

/// A new CRD is noticed at once. This is for aggregated APIs, and for hosts that may not watch CRDs.
const REDISCOVERY: Duration = Duration::from_secs(60);
/// It doubles while the error lasts.
const REDISCOVERY_AFTER_ERROR: Duration = Duration::from_secs(5);
/// A new CRD takes a moment to show in discovery.
const SETTLING: Duration = Duration::from_secs(1);

pub struct Discovered {
    /// The kinds to watch.
    pub kinds: Vec<Kind>,
    /// Every API group has answered, so a kind that is not among these has left the cluster.
    pub is_complete: bool,
}

/// Reports the cluster's kinds at start, and whenever they may have changed.
pub async fn follow_kinds(plugin: Arc<Plugin>, found: mpsc::Sender<Discovered>) {
    let crds_changed = Notify::new();
    let report = async {
        let mut logged = Vec::new();
        let mut backoff = REDISCOVERY_AFTER_ERROR;
        loop {
            let errors = match discover(&plugin).await {
                Ok((kinds, errors)) => found.send(kinds).await.map(|()| errors).unwrap_or_default(),
                Err(error) => vec![error],
            };
            for error in errors.iter().filter(|error| !logged.contains(*error)) {
                tracing::warn!(plugin = plugin.name(), "cannot discover some kinds, retrying: {error}");
            }
            let has_answered = errors.iter().all(|error| error.is(CallError::UNKNOWN_KIND));
            let pause = if has_answered { REDISCOVERY } else { backoff };
            backoff = if has_answered { REDISCOVERY_AFTER_ERROR } else { (2 * backoff).min(REDISCOVERY) };
            logged = errors;
            _ = tokio::time::timeout(pause, crds_changed.notified()).await;
            tokio::time::sleep(SETTLING).await;
        }
    };
    tokio::join!(watch_crds(&plugin, &crds_changed), report);
}

/// The channel is drained all the time, since the watch may be shared.
async fn watch_crds(plugin: &Plugin, changed: &Notify) {
    let (sender, mut events) = mpsc::channel(16);
    let kind = Kind::new("apiextensions.k8s.io/v1", "CustomResourceDefinition");
    let key = WatchKey { kind, namespace: None, cluster_scoped: true, detail: Detail::Metadata };
    let _subscription = plugin.api.cluster.watch(key, sender);
    while let Some((_, event)) = events.recv().await {
        if matches!(
            event,
            WatchEvent::Added(_) | WatchEvent::Changed(_) | WatchEvent::Deleted(_) | WatchEvent::ListEnded
        ) {
            changed.notify_one();
        }
    }
}

/// Also returns an error for each API group that did not answer, and for each wanted resource that was not found.
pub async fn discover(plugin: &Plugin) -> Result<(Discovered, Vec<CallError>), CallError> {
    let (mut resources, mut errors) = plugin.api.cluster.all_resources().await?;
    resources.retain(|resource| is_wanted(plugin, resource));
    let kinds = resources.iter().map(|resource| resource.kind.clone()).collect();
    let found = Discovered { kinds, is_complete: errors.is_empty() };

    let scope =
        if plugin.namespaces.is_empty() { "" } else { " among the namespaced ones, to which the plugin is limited" };
    for name in &plugin.plan.manifest.all_kinds.resources {
        if !resources.iter().any(|resource| resource.has_plural(name)) {
            errors.push(CallError::new(CallError::UNKNOWN_KIND, format!("no kind is called {name}{scope}")));
        }
    }
    Ok((found, errors))
}

/// A plugin that is limited to some namespaces gets only namespaced kinds.
fn is_wanted(plugin: &Plugin, resource: &Resource) -> bool {
    let wanted = &plugin.plan.manifest.all_kinds;
    resource.supports("watch")
        && (resource.namespaced || plugin.namespaces.is_empty())
        && wanted.verbs.iter().all(|verb| resource.supports(&verb.to_string()))
        && (wanted.resources.is_empty() || wanted.resources.iter().any(|name| resource.has_plural(name)))
}
