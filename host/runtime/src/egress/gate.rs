//! What HTTP and TCP share: the allowed hosts with their rates, and the write fence.

use std::{
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use rustls::RootCertStore;
use tokio::{sync::Semaphore, time::Instant};
use wopf_cluster::Cluster;
use wopf_contract::CallError;
use wopf_object::{Rate, RateLimit, lock};

use super::{AllowedHost, resolver::Resolver};
use crate::{account::Account, clock};

const LOOKUPS_AT_ONCE: usize = 4;

pub(super) struct Gate {
    pub routes: Vec<Route>,
    pub account: Arc<Account>,
    pub lookups: Arc<Semaphore>,
    /// A host that lost its Lease acts on nothing outside, either. `None` for webhooks, which only read.
    pub fence: Option<Cluster>,
}

pub(super) struct Route {
    pub allowed: AllowedHost,
    /// Read on first use, since the system's roots are large.
    roots: OnceLock<Arc<RootCertStore>>,
    used: Mutex<RateLimit>,
}

impl Gate {
    pub fn new(allowed: Vec<AllowedHost>, fence: Option<Cluster>, account: Arc<Account>) -> Self {
        let route = |allowed| Route { allowed, roots: OnceLock::new(), used: Mutex::default() };
        let lookups = Arc::new(Semaphore::new(LOOKUPS_AT_ONCE));
        Self { routes: allowed.into_iter().map(route).collect(), account, lookups, fence }
    }

    pub fn may_write(&self) -> Result<(), CallError> {
        self.fence.as_ref().map_or(Ok(()), Cluster::may_write)
    }

    pub fn resolver(&self, exact: bool) -> Resolver {
        Resolver { exact, lookups: self.lookups.clone() }
    }
}

impl Route {
    pub fn roots(&self) -> Arc<RootCertStore> {
        self.roots.get_or_init(|| Arc::new(self.allowed.roots())).clone()
    }

    /// When the rate allows the next request or connection, unless that is too late.
    pub fn take_turn(&self, deadline: Instant) -> Option<Instant> {
        let Some(per_second) = self.allowed.rate else { return Some(Instant::now()) };
        let rate = Rate { burst: 0, interval: Duration::from_secs_f64(1.0 / per_second) };
        let (mut used, now) = (lock(&self.used), clock::now());
        let turn = Some(Instant::now() + used.delay(rate, now).duration).filter(|turn| *turn < deadline)?;
        used.spend(rate, now);
        Some(turn)
    }
}
