//! Which path gets which answer.

use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
};

use hyper::{StatusCode, Uri};
use wopf_runtime::Runtime;

use super::{
    Allocator, debug,
    process::Process,
    reply::{Reply, ok, plain},
};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub struct Routes {
    pub runtime: Arc<Runtime>,
    /// What the host waits for; empty when it is ready.
    pub waiting: Box<dyn Fn() -> Vec<String> + Send + Sync>,
    pub debug_from_anywhere: bool,
    pub allocator: &'static dyn Allocator,
}

impl Routes {
    pub async fn answer(&self, uri: &Uri, peer: SocketAddr) -> Reply {
        // Not all of 127.0.0.0/8: a service mesh passes outside traffic on from 127.0.0.6.
        let is_local = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()].contains(&peer.ip().to_canonical());
        let unless_any = |problems: Vec<String>| match problems.is_empty() {
            true => plain(StatusCode::OK, "ok"),
            false => plain(StatusCode::SERVICE_UNAVAILABLE, problems.join("\n")),
        };
        match uri.path() {
            "/healthz" => unless_any(self.runtime.wedged().await.into_iter().collect()),
            "/readyz" => unless_any((self.waiting)()),
            "/metrics" => ok(OPEN_METRICS, self.runtime.metrics(Process::now(self.allocator).gauges())),
            path if !path.starts_with("/debug/") => {
                plain(StatusCode::NOT_FOUND, "try /healthz, /readyz, /metrics or /debug/memory")
            }
            _ if is_local || self.debug_from_anywhere => debug::answer(&self.runtime, self.allocator, uri).await,
            _ => plain(StatusCode::FORBIDDEN, "/debug answers on loopback only; use kubectl port-forward"),
        }
    }
}
