//! The children that a WebApp should have.

use k8s_openapi::{api::core::v1::ConfigMapEnvSource, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use kube::{Resource, ResourceExt};
use serde::Serialize;

use crate::partial::*;

pub const APP_LABEL: &str = "app";
const CONTAINER_NAME: &str = "app";
const PORT: i32 = 80;

/// A wanted child. Its metadata is empty until it has to be applied.
pub trait Child: Resource<DynamicType = ()> + Serialize + std::fmt::Debug + Clone + Send + Sync {
    /// Whether the live object has the wanted content.
    fn matches(&self, live: &Self) -> bool;
}

impl Child for ConfigMap {
    fn matches(&self, live: &Self) -> bool {
        self.data == live.data
    }
}

impl Child for Service {
    fn matches(&self, live: &Self) -> bool {
        self.spec == live.spec
    }
}

impl Child for Deployment {
    fn matches(&self, live: &Self) -> bool {
        self.spec == live.spec
    }
}

pub fn metadata(app: &WebApp) -> ObjectMeta {
    ObjectMeta {
        namespace: app.namespace(),
        name: Some(app.name_any()),
        labels: Some([(APP_LABEL.to_owned(), app.name_any())].into()),
        owner_references: Some(app.controller_owner_ref(&()).into_iter().collect()),
        ..ObjectMeta::default()
    }
}

/// Whether a live child has the WebApp's label, and the WebApp as its controller.
pub fn belongs_to(child: &impl Resource, app: &WebApp) -> bool {
    let controller = child.owner_references().iter().find(|owner| owner.controller == Some(true));
    controller.map(|owner| &owner.uid) == app.metadata.uid.as_ref()
        && child.labels().get(APP_LABEL) == app.metadata.name.as_ref()
}

fn labels(app: &WebApp) -> Labels {
    Labels { app: app.name_any() }
}

pub fn config_map(settings: &ConfigMap) -> ConfigMap {
    ConfigMap { metadata: ObjectMeta::default(), data: settings.data.clone() }
}

pub fn service(app: &WebApp) -> Service {
    let spec =
        ServiceSpec { cluster_ip: "None".to_owned(), selector: labels(app), ports: [Port { port: PORT }].into() };
    Service { metadata: ObjectMeta::default(), spec }
}

pub fn deployment(app: &WebApp) -> Deployment {
    let source = EnvSource { config_map_ref: Some(ConfigMapEnvSource { name: app.name_any(), optional: None }) };
    let container =
        Container { name: CONTAINER_NAME.to_owned(), image: app.spec.image.clone(), env_from: [source].into() };
    let template = Template {
        metadata: TemplateMetadata { labels: labels(app) },
        spec: PodSpec { containers: [container].into() },
    };
    let selector = Selector { match_labels: labels(app) };
    let spec = DeploymentSpec { replicas: app.spec.replicas, selector, template };
    Deployment { metadata: ObjectMeta::default(), spec, status: DeploymentStatus::default() }
}
