//! The task that keeps this replica's certificate fresh and, on the active replica, keeps its CA published.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use rustls::sign::CertifiedKey;
use tokio::{sync::watch, time::sleep};
use wopf_cluster::{Cluster, Role};

use crate::{
    certificates::{Certificates, Progress},
    publisher::Publisher,
    served::Served,
};

const PERIOD: Duration = Duration::from_secs(10);
/// While something is wrong, the period begins at this and doubles.
const FIRST_RETRY: Duration = Duration::from_millis(250);
/// Each replica reads the Secret at least this often in one pause of a rotation.
const ROUNDS_PER_PAUSE: u32 = 4;

/// How the last round has ended.
#[derive(Clone, Default, PartialEq)]
pub struct Standing {
    /// The order that the round began with.
    pub order: u64,
    /// By plugin.
    pub problems: BTreeMap<String, String>,
}

/// What the keeper is to work for.
#[derive(Clone, Default)]
pub struct Order {
    pub number: u64,
    pub served: Served,
}

pub struct Keeper {
    pub cluster: Cluster,
    pub role: watch::Receiver<Role>,
    pub orders: watch::Receiver<Order>,
    pub certificates: Certificates,
    pub publisher: Publisher,
    pub rotation_pause: Duration,
    pub leaf: watch::Sender<Option<Arc<CertifiedKey>>>,
    pub standing: watch::Sender<Standing>,
}

impl Keeper {
    /// While no plugin has webhooks, it sends no request.
    pub async fn run(mut self) {
        let period = PERIOD.min(self.rotation_pause / ROUNDS_PER_PAUSE);
        let (mut published, mut retry) = (None, FIRST_RETRY);
        loop {
            let Order { number, served } = self.orders.borrow_and_update().clone();
            let is_active = matches!(*self.role.borrow_and_update(), Role::Active(_));
            self.publisher.retain(|plugin| served.contains_key(plugin)).await;
            let mut problems = BTreeMap::new();
            if !served.is_empty() {
                problems = self.round(&served, is_active, &mut published).await;
            }
            let is_idle = served.is_empty();
            drop(served);

            let is_well = problems.is_empty() && self.leaf.borrow().is_some();
            let delay = if is_well { period } else { retry.min(period) };
            retry = if is_well || is_idle { FIRST_RETRY } else { 2 * delay };
            self.announce(Standing { order: number, problems });
            tokio::select! {
                Ok(()) = self.orders.changed() => retry = FIRST_RETRY,
                Ok(()) = self.role.changed() => {}
                () = sleep(delay), if !is_idle => {}
                else => return,
            }
        }
    }

    /// Returns each plugin's problems. `published` is the bundle that is wherever it belongs, and since when.
    async fn round(
        &mut self,
        served: &Served,
        is_active: bool,
        published: &mut Option<(Option<String>, Instant)>,
    ) -> BTreeMap<String, String> {
        let published_for = published.as_ref().map_or(Duration::ZERO, |(_, since)| since.elapsed());
        let progress = Progress { is_active, published_for, pause: self.rotation_pause };
        let failure = self.certificates.refresh(&self.cluster, progress).await.err().map(|error| format!("{error:#}"));
        self.leaf.send_replace(self.certificates.leaf());

        // After a failure, the bundle in memory may be older than one that another replica has published.
        let publishes = is_active && failure.is_none() && self.leaf.borrow().is_some();
        let (bundle, mut is_published) = (self.certificates.bundle(), publishes);
        let mut problems = BTreeMap::new();
        for (name, entry) in served {
            let mut own = Vec::from_iter(failure.clone());
            if publishes {
                let report = self.publisher.publish(entry.reviewer.deployed(), bundle.as_deref()).await;
                is_published &= !report.lacks_bundle;
                own.extend(report.problems);
            }
            if !own.is_empty() {
                problems.insert(name.clone(), own.join("; "));
            }
        }
        let before = published.take().filter(|(before, _)| *before == bundle);
        *published = is_published.then(|| before.unwrap_or((bundle, Instant::now())));
        problems
    }

    fn announce(&self, standing: Standing) {
        self.standing.send_if_modified(|before| {
            for (plugin, problem) in &standing.problems {
                if before.problems.get(plugin) != Some(problem) {
                    tracing::warn!(plugin, "its webhooks may fail: {problem}");
                }
            }
            std::mem::replace(before, standing.clone()) != standing
        });
    }
}
