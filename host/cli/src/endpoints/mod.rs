//! What the host serves over HTTP.

mod debug;
pub mod remote;

use std::{
    convert::Infallible,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use bytes::Bytes;
use http_body_util::Full;
use hyper::{Response, StatusCode, Uri, header, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{net::TcpListener, sync::Semaphore};
use wopf_runtime::Runtime;

pub use self::debug::MemoryReport;
use crate::{allocator, process::Process};

const DEFAULT_ADDRESS: &str = "127.0.0.1:9673";
const MAX_CONNECTIONS: usize = 64;
/// For one request and its reply, so that idle connections cannot crowd out the probes.
const TIMEOUT: Duration = Duration::from_secs(20);
const TEXT: &str = "text/plain; charset=utf-8";

#[derive(clap::Args)]
#[command(next_help_heading = "Endpoints")]
#[group(id = "endpoints")]
pub struct Options {
    /// Where to serve /healthz, /readyz, /metrics and /debug [default: 127.0.0.1:9673, or a free port if that is taken]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// Answer /debug for any client, not only on loopback. It names objects and quotes errors
    #[arg(long)]
    debug_from_anywhere: bool,
    /// Sample the host's allocations, and serve them at /debug/pprof/heap
    #[arg(long)]
    heap_profile: bool,
}

pub struct Bound {
    listener: TcpListener,
    debug_from_anywhere: bool,
}

impl Options {
    /// Call it before anything else is started, since it may start the process anew.
    pub async fn bind(&self) -> Result<Bound> {
        if self.heap_profile {
            allocator::ensure_profiling()?;
        }
        let listener = match self.listen.as_deref() {
            Some(address) => {
                let full = if address.starts_with(':') { format!("0.0.0.0{address}") } else { address.to_owned() };
                TcpListener::bind(full).await.with_context(|| format!("cannot listen on {address}"))?
            }
            // The default address is a convenience, so a second host on one machine takes any free port.
            None => match TcpListener::bind(DEFAULT_ADDRESS).await {
                Ok(listener) => listener,
                Err(_) => TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?,
            },
        };
        Ok(Bound { listener, debug_from_anywhere: self.debug_from_anywhere })
    }
}

type Reply = (StatusCode, &'static str, Bytes);

fn plain(status: StatusCode, text: impl Into<String>) -> Reply {
    (status, TEXT, (text.into() + "\n").into())
}

struct Endpoints {
    runtime: Arc<Runtime>,
    /// What the host waits for; empty when it is ready.
    waiting: Box<dyn Fn() -> Vec<String> + Send + Sync>,
    debug_from_anywhere: bool,
}

impl Bound {
    pub fn address(&self) -> Result<SocketAddr> {
        Ok(self.listener.local_addr()?)
    }

    pub async fn serve(self, runtime: Arc<Runtime>, waiting: impl Fn() -> Vec<String> + Send + Sync + 'static) {
        let Self { listener, debug_from_anywhere } = self;
        let endpoints = Arc::new(Endpoints { runtime, waiting: Box::new(waiting), debug_from_anywhere });
        let connections = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        loop {
            let permit = connections.clone().acquire_owned().await;
            let Ok((stream, peer)) = listener.accept().await else {
                // Probably out of descriptors, which trying again at once would not mend.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let endpoints = endpoints.clone();
            let service = service_fn(move |request| {
                let (endpoints, uri) = (endpoints.clone(), request.uri().clone());
                async move {
                    let (status, content_type, body) = endpoints.answer(&uri, peer).await;
                    let mut response = Response::new(Full::new(body));
                    *response.status_mut() = status;
                    response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static(content_type));
                    Ok::<_, Infallible>(response)
                }
            });
            let connection = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
            tokio::spawn(async move { drop((tokio::time::timeout(TIMEOUT, connection).await, permit)) });
        }
    }
}

impl Endpoints {
    async fn answer(&self, uri: &Uri, peer: SocketAddr) -> Reply {
        // Not all of 127.0.0.0/8: a service mesh passes outside traffic on from 127.0.0.6.
        let is_local = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()].contains(&peer.ip().to_canonical());
        let unless_any = |problems: Vec<String>| match problems.is_empty() {
            true => plain(StatusCode::OK, "ok"),
            false => plain(StatusCode::SERVICE_UNAVAILABLE, problems.join("\n")),
        };
        match uri.path() {
            "/healthz" => unless_any(self.runtime.wedged().await.into_iter().collect()),
            "/readyz" => unless_any((self.waiting)()),
            "/metrics" => {
                let metrics = self.runtime.metrics(Process::now().gauges());
                (StatusCode::OK, "application/openmetrics-text; version=1.0.0; charset=utf-8", metrics.into())
            }
            path if !path.starts_with("/debug/") => {
                plain(StatusCode::NOT_FOUND, "try /healthz, /readyz, /metrics or /debug/memory")
            }
            _ if is_local || self.debug_from_anywhere => debug::answer(&self.runtime, uri).await,
            _ => plain(StatusCode::FORBIDDEN, "/debug answers on loopback only; use kubectl port-forward"),
        }
    }
}
