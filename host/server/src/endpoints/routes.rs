//! Which path gets which answer.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use hyper::{StatusCode, http::request::Parts};

use super::{
    Allocator, debug, peers,
    process::Process,
    reply::{Reply, ok, plain},
};
use crate::Replica;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub struct Routes {
    pub replica: Replica,
    /// What the host waits for; empty when it is ready.
    pub waiting: Box<dyn Fn() -> Vec<String> + Send + Sync>,
    pub debug_from_anywhere: bool,
    pub allocator: &'static dyn Allocator,
}

impl Routes {
    pub async fn answer(&self, head: &Parts, peer: SocketAddr) -> Reply {
        let (uri, sharding) = (&head.uri, self.replica.sharding.as_deref());
        // Not all of 127.0.0.0/8: a service mesh passes outside traffic on from 127.0.0.6.
        let is_local = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()].contains(&peer.ip().to_canonical());
        let unless_any = |problems: Vec<String>| match problems.is_empty() {
            true => plain(StatusCode::OK, "ok"),
            false => plain(StatusCode::SERVICE_UNAVAILABLE, problems.join("\n")),
        };
        let runtime = &self.replica.runtime;
        match uri.path() {
            "/healthz" => unless_any(runtime.wedged().await.into_iter().collect()),
            "/readyz" => unless_any((self.waiting)()),
            "/metrics" => {
                let mut gauges = Process::now(self.allocator).gauges();
                gauges.extend(self.replica.gauges());
                ok(OPEN_METRICS, runtime.metrics(gauges))
            }
            path if !path.starts_with("/debug/") => {
                plain(StatusCode::NOT_FOUND, "try /healthz, /readyz, /metrics or /debug/memory")
            }
            // A recording holds whole objects, so no flag opens this to others.
            path if let Some(rest) = path.strip_prefix("/debug/recordings/") => match is_local {
                true => debug::recordings(runtime, rest).await,
                false => {
                    plain(StatusCode::FORBIDDEN, "recordings are served on loopback only; use kubectl port-forward")
                }
            },
            _ if peers::is_from_peer(sharding, head) => debug::answer(runtime, self.allocator, uri).await,
            path if is_local || self.debug_from_anywhere => match path.strip_prefix("/debug/replicas") {
                Some(rest) => peers::answer(sharding, rest, uri.query()).await,
                None => debug::answer(runtime, self.allocator, uri).await,
            },
            _ => plain(StatusCode::FORBIDDEN, "/debug answers on loopback only; use kubectl port-forward"),
        }
    }
}
