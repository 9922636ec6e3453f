//! Each kind in its usual type, which holds every field. The operator caches these types by default.

use std::{borrow::Cow, collections::BTreeMap};

use k8s_openapi::{
    api::{
        apps::v1::{Deployment, DeploymentSpec},
        core::v1::{ConfigMap, Container, Service, ServiceSpec},
    },
    apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta},
};
use kube::CustomResource;
use serde::{Deserialize, Serialize};

use crate::{
    cache::{Cached, Kinds},
    children::APP_LABEL,
    partial,
};

#[derive(Clone, Debug, CustomResource, Serialize, Deserialize)]
#[kube(
    group = "examples.wopf.dev",
    version = "v1",
    kind = "WebApp",
    namespaced,
    status = "Status",
    schema = "disabled"
)]
pub struct Spec {
    pub image: String,
    pub replicas: i32,
    /// The name of a ConfigMap.
    pub settings: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub ready_replicas: i32,
    pub conditions: Box<[Condition]>,
}

pub struct Whole;

impl Kinds for Whole {
    type WebApp = WebApp;
    type ConfigMap = ConfigMap;
    type Service = Service;
    type Deployment = Deployment;
}

impl Cached for WebApp {
    type View = partial::WebApp;

    fn view(&self) -> Cow<'_, Self::View> {
        let status = self.status.clone().unwrap_or_default();
        Cow::Owned(partial::WebApp { metadata: metadata(&self.metadata), spec: self.spec.clone(), status })
    }
}

impl Cached for ConfigMap {
    type View = partial::ConfigMap;

    fn view(&self) -> Cow<'_, Self::View> {
        let data = self.data.clone().unwrap_or_default();
        Cow::Owned(partial::ConfigMap { metadata: metadata(&self.metadata), data })
    }
}

impl Cached for Service {
    type View = partial::Service;

    fn view(&self) -> Cow<'_, Self::View> {
        let spec = self.spec.as_ref().map(service_spec).unwrap_or_default();
        Cow::Owned(partial::Service { metadata: metadata(&self.metadata), spec })
    }
}

impl Cached for Deployment {
    type View = partial::Deployment;

    fn view(&self) -> Cow<'_, Self::View> {
        let ready_replicas = self.status.as_ref().and_then(|status| status.ready_replicas).unwrap_or(0);
        Cow::Owned(partial::Deployment {
            metadata: metadata(&self.metadata),
            spec: self.spec.as_ref().map(deployment_spec).unwrap_or_default(),
            status: partial::DeploymentStatus { ready_replicas },
        })
    }
}

fn metadata(whole: &ObjectMeta) -> ObjectMeta {
    ObjectMeta {
        namespace: whole.namespace.clone(),
        name: whole.name.clone(),
        uid: whole.uid.clone(),
        generation: whole.generation,
        deletion_timestamp: whole.deletion_timestamp.clone(),
        ..ObjectMeta::default()
    }
}

fn labels(whole: Option<&BTreeMap<String, String>>) -> partial::Labels {
    partial::Labels { app: whole.and_then(|labels| labels.get(APP_LABEL)).cloned().unwrap_or_default() }
}

fn service_spec(whole: &ServiceSpec) -> partial::ServiceSpec {
    partial::ServiceSpec {
        cluster_ip: whole.cluster_ip.clone().unwrap_or_default(),
        selector: labels(whole.selector.as_ref()),
        ports: whole.ports.iter().flatten().map(|port| partial::Port { port: port.port }).collect(),
    }
}

fn deployment_spec(whole: &DeploymentSpec) -> partial::DeploymentSpec {
    let template_labels = whole.template.metadata.as_ref().and_then(|metadata| metadata.labels.as_ref());
    let containers = whole.template.spec.iter().flat_map(|pod| &pod.containers).map(container).collect();
    partial::DeploymentSpec {
        replicas: whole.replicas.unwrap_or(0),
        selector: partial::Selector { match_labels: labels(whole.selector.match_labels.as_ref()) },
        template: partial::Template {
            metadata: partial::TemplateMetadata { labels: labels(template_labels) },
            spec: partial::PodSpec { containers },
        },
    }
}

fn container(whole: &Container) -> partial::Container {
    let sources = whole.env_from.iter().flatten();
    partial::Container {
        name: whole.name.clone(),
        image: whole.image.clone().unwrap_or_default(),
        env_from: sources.map(|source| partial::EnvSource { config_map_ref: source.config_map_ref.clone() }).collect(),
    }
}
