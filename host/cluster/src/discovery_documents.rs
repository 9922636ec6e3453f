//! The two forms in which the API server describes its kinds.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResource};
use kube::client::{APIGroupDiscovery, APIVersionDiscovery};
use serde::Deserialize;
use wopf_contract::Kind;

use crate::Resource;

/// The plain answer of `/apis`. k8s-openapi's own types would read any JSON object as an empty list.
#[derive(Deserialize)]
pub(crate) struct GroupList {
    pub groups: Vec<APIGroup>,
}

/// The answer of one API version.
#[derive(Deserialize)]
pub(crate) struct ResourceList {
    #[serde(deserialize_with = "Option::deserialize")]
    resources: Option<Vec<APIResource>>,
}

/// The answer of `/api` or `/apis` when every kind is asked for at once.
#[derive(Deserialize)]
pub(crate) struct Aggregated {
    /// A server before Kubernetes 1.30 gives the plain answer, which lacks this.
    items: Option<Vec<APIGroupDiscovery>>,
}

impl ResourceList {
    pub fn resources(self, api_version: &str) -> Vec<Resource> {
        let list = self.resources.unwrap_or_default();
        let subresources = |parent: &str| {
            let paths = list.iter().filter_map(|resource| resource.name.split_once('/'));
            paths.filter(|(of, _)| *of == parent).map(|(_, name)| name.to_owned()).collect()
        };
        let whole_objects = list.iter().filter(|resource| !resource.name.contains('/'));
        let described = whole_objects.map(|resource| Resource {
            kind: Kind::new(api_version, &resource.kind),
            plural: resource.name.clone(),
            short_names: resource.short_names.clone().unwrap_or_default(),
            namespaced: resource.namespaced,
            subresources: subresources(&resource.name),
            verbs: resource.verbs.clone(),
        });
        described.collect()
    }
}

impl Aggregated {
    /// Each API version, in the order of preference, with its resources unless its server is down.
    pub fn versions(self) -> Option<Vec<(String, Option<Vec<Resource>>)>> {
        let mut versions = Vec::new();
        for group in self.items.filter(|groups| !groups.is_empty())? {
            let name = group.metadata.and_then(|metadata| metadata.name).unwrap_or_default();
            for served in group.versions {
                let version = served.version.clone().unwrap_or_default();
                let api_version = if name.is_empty() { version } else { format!("{name}/{version}") };
                let is_stale = served.freshness.as_deref() == Some("Stale");
                let resources = (!is_stale).then(|| resources_of(served, &api_version));
                versions.push((api_version, resources));
            }
        }
        Some(versions)
    }
}

fn resources_of(served: APIVersionDiscovery, api_version: &str) -> Vec<Resource> {
    let described = served.resources.into_iter().filter_map(|resource| {
        Some(Resource {
            kind: Kind::new(api_version, resource.response_kind?.kind.filter(|kind| !kind.is_empty())?),
            plural: resource.resource?,
            short_names: resource.short_names,
            namespaced: resource.scope.as_deref() == Some("Namespaced"),
            subresources: resource.subresources.into_iter().filter_map(|inner| inner.subresource).collect(),
            verbs: resource.verbs,
        })
    });
    described.collect()
}
