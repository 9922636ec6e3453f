//! The handle by which the server says what is to be served, and learns how that goes.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use rustls::sign::CertifiedKey;
use tokio::{
    sync::watch,
    time::{Instant, sleep_until, timeout},
};
use wopf_cluster::{Cluster, Role};
use wopf_decisions::webhooks::Destination;
use wopf_runtime::{Plugin, Runtime};

use crate::{
    CertificateSource, Options, Scope,
    certificates::Certificates,
    keeper::{Keeper, Order, Standing},
    publisher::Publisher,
    served::Entry,
    serving::{Life, Listener},
};

/// How long a plugin's start waits for its webhooks to be published. Its watches retry in any case.
const PUBLISHING: Duration = Duration::from_secs(10);
/// How long a stop waits for the reviews that are under way.
const LAST_REVIEWS: Duration = Duration::from_secs(10);

pub struct Webhooks {
    runtime: Arc<Runtime>,
    orders: watch::Sender<Order>,
    standing: watch::Receiver<Standing>,
    leaf: watch::Receiver<Option<Arc<CertifiedKey>>>,
    life: watch::Sender<Life>,
    /// The name of the Secret that holds a private key.
    secret: Option<String>,
    registers: bool,
    drain: Duration,
    is_temporary: bool,
}

impl Webhooks {
    /// `cluster` must not be fenced, since a standby may be the first to need the CA.
    pub fn start(
        options: Options,
        runtime: Arc<Runtime>,
        cluster: Cluster,
        role: watch::Receiver<Role>,
    ) -> Result<Self> {
        let Options { socket, destination, certificates, host_namespace, rotation_pause, drain, is_temporary } =
            options;
        let (orders, life) = (watch::Sender::default(), watch::Sender::new(Life::Serving));
        let (leaf, standing) = (watch::Sender::default(), watch::Sender::default());
        let webhooks = Self {
            secret: match &certificates {
                CertificateSource::Memory => None,
                CertificateSource::Own(secret) | CertificateSource::Brought(secret) => Some(secret.name.clone()),
            },
            registers: matches!(destination, Destination::Url(_)),
            standing: standing.subscribe(),
            leaf: leaf.subscribe(),
            runtime,
            orders,
            life,
            drain,
            is_temporary,
        };
        let orders = webhooks.orders.subscribe();
        tokio::spawn(Listener::new(socket, leaf.subscribe(), orders.clone(), webhooks.life.subscribe())?.serve());
        let certificates = Certificates::new(certificates, &destination);
        let publisher = Publisher::new(cluster.clone(), destination, host_namespace);
        tokio::spawn(Keeper { cluster, role, orders, certificates, publisher, rotation_pause, leaf, standing }.run());
        Ok(webhooks)
    }

    /// From now on, this version answers the reviews for the plugin of that name, or none does.
    pub fn serve(&self, name: &str, version: Option<(&Arc<Plugin>, Scope)>) {
        let version = version.filter(|(plugin, _)| !plugin.plan.webhooks.is_empty());
        let before = self.orders.borrow().served.get(name).cloned();
        let entry = match (version, before) {
            (None, None) => return,
            (None, Some(_)) => None,
            (Some((plugin, scope)), Some(before)) if Arc::ptr_eq(before.reviewer.deployed(), plugin) => {
                if before.scope == scope {
                    return;
                }
                Some(Entry { scope, ..before })
            }
            (Some((plugin, scope)), _) => {
                Some(Entry { reviewer: Arc::new(self.runtime.reviewer(plugin.clone())), scope })
            }
        };
        self.orders.send_modify(|order| {
            order.number += 1;
            order.served.remove(name);
            order.served.extend(entry.map(|entry| (name.to_owned(), entry)));
        });
    }

    /// Returns when the host has once tried to publish all that is served now.
    pub async fn published(&self) {
        let (number, mut standing) = (self.orders.borrow().number, self.standing.clone());
        _ = timeout(PUBLISHING, standing.wait_for(|standing| standing.order >= number)).await;
    }

    /// Why the API server may not reach a plugin's webhooks.
    pub fn problem_of(&self, plugin: &str) -> Option<String> {
        self.standing.borrow().problems.get(plugin).cloned()
    }

    /// Returns when the plugin's problem is another than `known`.
    pub async fn problem_changed(&self, plugin: &str, known: Option<&String>) {
        if self.standing.clone().wait_for(|standing| standing.problems.get(plugin) != known).await.is_err() {
            std::future::pending().await
        }
    }

    /// Why this replica should not be sent reviews, if it should not.
    pub fn waiting(&self) -> Option<String> {
        if self.orders.borrow().served.is_empty() {
            return None;
        }
        if *self.life.borrow() > Life::Serving {
            return Some("stopping".to_owned());
        }
        let why = self.standing.borrow().problems.values().next().map(|why| format!(": {why}")).unwrap_or_default();
        self.leaf.borrow().is_none().then(|| format!("the webhooks have no certificate yet{why}"))
    }

    /// Whether this Secret of the host's namespace holds a key of the webhooks.
    pub fn has_key_in(&self, secret: &str) -> bool {
        self.secret.as_deref() == Some(secret)
    }

    /// Turns the API server to the other replicas. The webhooks go on serving until `guests` have stopped, whose last
    /// writes may need them.
    pub async fn stop<T>(&self, guests: impl Future<Output = T>) -> T {
        self.life.send_replace(Life::Draining);
        let drained = Instant::now() + self.drain;
        let stopped = guests.await;
        let served: Vec<_> = self.orders.borrow().served.keys().cloned().collect();
        if served.is_empty() {
            return stopped;
        }
        sleep_until(drained).await;
        if self.is_temporary {
            for plugin in &served {
                self.serve(plugin, None);
            }
            self.published().await;
        } else if self.registers {
            tracing::info!(
                "the webhooks stay registered; `wopf release {}` removes them",
                served.join("`, `wopf release ")
            );
        }
        self.life.send_replace(Life::Closing);
        // The listener and each connection hold a receiver.
        _ = timeout(LAST_REVIEWS, self.life.closed()).await;
        stopped
    }
}
