//! Each kind with only the fields that the operator reads or writes. The parser skips the rest, `managedFields` too,
//! without allocating. The tuned operator caches these types.

use std::{borrow::Cow, collections::BTreeMap};

use k8s_openapi::{
    api::{apps::v1 as apps, core::v1 as core_v1},
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference, Time},
};
use kube::Resource;
use serde::{Deserialize, Deserializer, Serialize};

use crate::{
    cache::{Cached, Kinds},
    whole,
};

pub struct Partial;

impl Kinds for Partial {
    type WebApp = WebApp;
    type ConfigMap = ConfigMap;
    type Service = Service;
    type Deployment = Deployment;
}

macro_rules! cached_as_it_is {
    ($($kind:ty),*) => {$(
        impl Cached for $kind {
            type View = Self;

            fn view(&self) -> Cow<'_, Self> {
                Cow::Borrowed(self)
            }
        }
    )*};
}

cached_as_it_is!(WebApp, ConfigMap, Service, Deployment);

#[derive(Clone, Debug, Resource, Deserialize)]
#[resource(inherit = whole::WebApp)]
pub struct WebApp {
    #[serde(deserialize_with = "metadata_without_labels")]
    pub metadata: ObjectMeta,
    pub spec: whole::Spec,
    #[serde(default)]
    pub status: whole::Status,
}

#[derive(Clone, Debug, Resource, Serialize, Deserialize)]
#[resource(inherit = core_v1::ConfigMap)]
pub struct ConfigMap {
    #[serde(deserialize_with = "metadata")]
    pub metadata: ObjectMeta,
    #[serde(default)]
    pub data: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Resource, Serialize, Deserialize)]
#[resource(inherit = core_v1::Service)]
pub struct Service {
    #[serde(deserialize_with = "metadata")]
    pub metadata: ObjectMeta,
    pub spec: ServiceSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ServiceSpec {
    #[serde(rename = "clusterIP")]
    pub cluster_ip: String,
    pub selector: Labels,
    pub ports: Box<[Port]>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Port {
    pub port: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Labels {
    pub app: String,
}

#[derive(Clone, Debug, Resource, Serialize, Deserialize)]
#[resource(inherit = apps::Deployment)]
pub struct Deployment {
    #[serde(deserialize_with = "metadata")]
    pub metadata: ObjectMeta,
    pub spec: DeploymentSpec,
    #[serde(default, skip_serializing)]
    pub status: DeploymentStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DeploymentSpec {
    pub replicas: i32,
    pub selector: Selector,
    pub template: Template,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Selector {
    pub match_labels: Labels,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Template {
    pub metadata: TemplateMetadata,
    pub spec: PodSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TemplateMetadata {
    pub labels: Labels,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PodSpec {
    pub containers: Box<[Container]>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: String,
    pub image: String,
    pub env_from: Box<[EnvSource]>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EnvSource {
    pub config_map_ref: Option<core_v1::ConfigMapEnvSource>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeploymentStatus {
    pub ready_replicas: i32,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    namespace: Option<String>,
    name: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
    generation: Option<i64>,
    deletion_timestamp: Option<Time>,
    labels: Option<BTreeMap<String, String>>,
    owner_references: Option<Box<[OwnerReference]>>,
}

fn metadata<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ObjectMeta, D::Error> {
    let read = Metadata::deserialize(deserializer)?;
    Ok(ObjectMeta {
        namespace: read.namespace,
        name: read.name,
        uid: read.uid,
        resource_version: read.resource_version,
        generation: read.generation,
        deletion_timestamp: read.deletion_timestamp,
        labels: read.labels,
        owner_references: read.owner_references.map(Vec::from),
        ..ObjectMeta::default()
    })
}

fn metadata_without_labels<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ObjectMeta, D::Error> {
    Ok(ObjectMeta { labels: None, ..metadata(deserializer)? })
}
