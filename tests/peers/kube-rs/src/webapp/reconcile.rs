//! Brings one WebApp's children and status up to date.

use std::{borrow::Cow, sync::Arc};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::{
    Api, Client,
    api::{Patch, PatchParams},
    runtime::controller::Action,
};
use serde::Serialize;

use crate::{
    cache::{Cache, Cached, Kinds},
    children::{self, Child},
    partial::WebApp,
    whole::Status,
};

const FIELD_MANAGER: &str = "webapp";
const READY: &str = "Ready";

pub struct Context<K: Kinds> {
    pub client: Client,
    pub apps: Cache<K::WebApp>,
    pub config_maps: Cache<K::ConfigMap>,
    pub services: Cache<K::Service>,
    pub deployments: Cache<K::Deployment>,
}

enum Readiness {
    Available,
    Progressing,
    SettingsMissing,
}

/// The body of a server-side apply.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Applied<C> {
    api_version: Cow<'static, str>,
    kind: Cow<'static, str>,
    #[serde(flatten)]
    child: C,
}

#[derive(Debug, Serialize)]
struct StatusPatch {
    status: Status,
}

fn namespace_and_name(app: &impl kube::Resource) -> (&str, &str) {
    (app.meta().namespace.as_deref().unwrap_or_default(), app.meta().name.as_deref().unwrap_or_default())
}

pub async fn reconcile<K: Kinds>(stored: Arc<K::WebApp>, context: Arc<Context<K>>) -> kube::Result<Action> {
    context.wait_until_ready().await;
    let (namespace, name) = namespace_and_name(&*stored);
    // The controller's copy may lack the status that the last reconcile wrote.
    let Some(app) = context.apps.get(namespace, name) else { return Ok(Action::await_change()) };
    let app = app.view();
    if app.metadata.deletion_timestamp.is_some() {
        return Ok(Action::await_change());
    }
    let Some(settings) = context.config_maps.get(namespace, &app.spec.settings) else {
        context.report(&app, app.status.ready_replicas, Readiness::SettingsMissing).await?;
        return Ok(Action::await_change());
    };

    context.ensure(&context.config_maps, &app, children::config_map(&settings.view())).await?;
    context.ensure(&context.services, &app, children::service(&app)).await?;
    let deployment = context.ensure(&context.deployments, &app, children::deployment(&app)).await?;

    let ready_replicas = deployment.view().status.ready_replicas;
    let readiness = if ready_replicas >= app.spec.replicas { Readiness::Available } else { Readiness::Progressing };
    context.report(&app, ready_replicas, readiness).await?;
    Ok(Action::await_change())
}

impl<K: Kinds> Context<K> {
    /// Returns once every kind is listed. The controller itself waits only for the WebApps.
    pub async fn wait_until_ready(&self) {
        // These fail only if the controller has ended.
        _ = self.apps.store.wait_until_ready().await;
        _ = self.config_maps.store.wait_until_ready().await;
        _ = self.services.store.wait_until_ready().await;
        _ = self.deployments.store.wait_until_ready().await;
    }

    /// Applies a child, unless the cached one is right, and returns the live object.
    async fn ensure<C: Cached<View: Child>>(
        &self,
        cache: &Cache<C>,
        app: &WebApp,
        mut wanted: C::View,
    ) -> kube::Result<Arc<C>> {
        let (namespace, name) = namespace_and_name(app);
        if let Some(live) = cache.get(namespace, name)
            && children::belongs_to(&*live, app)
            && wanted.matches(&live.view())
        {
            return Ok(live);
        }
        *kube::Resource::meta_mut(&mut wanted) = children::metadata(app);
        let patch = Patch::Apply(Applied { api_version: C::api_version(&()), kind: C::kind(&()), child: wanted });
        let api = Api::<C>::namespaced(self.client.clone(), namespace);
        Ok(cache.wrote(api.patch(name, &PatchParams::apply(FIELD_MANAGER).force(), &patch).await?))
    }

    /// Writes the status, unless the WebApp has it already.
    async fn report(&self, app: &WebApp, ready_replicas: i32, readiness: Readiness) -> kube::Result<()> {
        let (status, reason, message) = match readiness {
            Readiness::Available => ("True", "Available", String::new()),
            Readiness::Progressing => {
                ("False", "Progressing", format!("{ready_replicas} of {} replicas are ready", app.spec.replicas))
            }
            Readiness::SettingsMissing => ("False", "NotFound", format!("there is no ConfigMap {}", app.spec.settings)),
        };
        let conditions = &app.status.conditions;
        let unchanged = conditions.iter().find(|condition| condition.type_ == READY && condition.status == status);
        let ready = Condition {
            type_: READY.to_owned(),
            status: status.to_owned(),
            reason: reason.to_owned(),
            message,
            observed_generation: app.metadata.generation,
            last_transition_time: unchanged.map_or(Time(Timestamp::now()), |old| old.last_transition_time.clone()),
        };
        if unchanged == Some(&ready) && ready_replicas == app.status.ready_replicas {
            return Ok(());
        }
        let others = conditions.iter().filter(|condition| condition.type_ != READY).cloned();
        let status = Status { ready_replicas, conditions: others.chain([ready]).collect() };
        let (namespace, name) = namespace_and_name(app);
        let api = Api::<K::WebApp>::namespaced(self.client.clone(), namespace);
        self.apps.wrote(api.patch_status(name, &PatchParams::default(), &Patch::Merge(StatusPatch { status })).await?);
        Ok(())
    }
}
