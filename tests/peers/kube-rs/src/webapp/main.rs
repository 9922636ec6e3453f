//! The operator of examples/webapp. It reads only from its caches, and writes only what differs.
//!
//! By default it caches whole objects of k8s-openapi's types, with the defaults of kube and tokio. With `--tuned` it
//! runs on one thread, watches only labelled objects, and parses only the fields that it reads.

mod cache;
mod children;
mod index;
mod partial;
mod reconcile;
mod tuning;
mod whole;

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, TryStreamExt};
use kube::{
    Api, Client,
    runtime::{
        Controller, WatchStreamExt,
        controller::{Action, Config},
        predicates, watcher,
    },
};
use tokio::runtime::Builder;

use self::{
    cache::{Cache, Kinds},
    index::SettingsIndex,
    reconcile::{Context, reconcile},
};

const RETRY_DELAY: Duration = Duration::from_secs(1);

fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt().init();
    if std::env::args().any(|argument| argument == "--tuned") {
        Builder::new_current_thread().enable_all().build()?.block_on(async {
            run::<partial::Partial>(tuning::client().await?, true).await;
            Ok(())
        })
    } else {
        Builder::new_multi_thread().enable_all().build()?.block_on(async {
            run::<whole::Whole>(Client::try_default().await?, false).await;
            Ok(())
        })
    }
}

async fn run<K: Kinds>(client: Client, tuned: bool) {
    let everything = watcher::Config::default();
    let selection = if tuned { everything.clone().labels(children::APP_LABEL) } else { everything.clone() };
    let config = if tuned { Config::default().concurrency(tuning::CONCURRENT_RECONCILES) } else { Config::default() };

    let (apps, app_events) = Cache::<K::WebApp>::watch(Api::all(client.clone()), everything);
    let (config_maps, config_map_events) = Cache::<K::ConfigMap>::watch(Api::all(client.clone()), selection.clone());
    let (services, service_events) = Cache::<K::Service>::watch(Api::all(client.clone()), selection.clone());
    let (deployments, deployment_events) = Cache::<K::Deployment>::watch(Api::all(client.clone()), selection);

    let index = Arc::new(SettingsIndex::default());
    let changed_apps = app_events.inspect_ok(index.clone().follow(apps.store.clone())).applied_objects();
    let changed_apps = match tuned {
        true => changed_apps.predicate_filter(predicates::generation, Default::default()).boxed(),
        false => changed_apps.boxed(),
    };
    let controller = Controller::for_stream(changed_apps, apps.store.clone())
        .with_config(config)
        .owns_stream(service_events.touched_objects())
        .owns_stream(deployment_events.touched_objects())
        .watches_stream(config_map_events.touched_objects(), move |config_map| index.owners_and_readers(&config_map));

    let context = Arc::new(Context::<K> { client, apps, config_maps, services, deployments });
    let listed = context.clone();
    tokio::spawn(async move {
        listed.wait_until_ready().await;
        tracing::info!("ready");
    });
    controller
        .run(reconcile, |_, _, _| Action::requeue(RETRY_DELAY), context)
        .for_each(|result| async {
            if let Err(error) = result {
                tracing::warn!("{error:?}");
            }
        })
        .await;
}
