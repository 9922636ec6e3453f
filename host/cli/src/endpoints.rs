//! `/healthz`, `/readyz` and `/metrics`.

use std::{convert::Infallible, net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use http_body_util::Full;
use hyper::{Response, StatusCode, header, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{
    net::TcpListener,
    sync::{Semaphore, watch},
};
use wopf_decisions::text;
use wopf_runtime::{Readiness, Runtime};

use crate::allocator;

const DEFAULT_ADDRESS: &str = "127.0.0.1:9673";
const MAX_CONNECTIONS: usize = 64;
/// For one request and its reply, so that idle connections cannot crowd out the probes.
const TIMEOUT: Duration = Duration::from_secs(10);

/// The default address is a convenience, so a second host on one machine takes any free port.
pub async fn bind(address: Option<&str>) -> Result<TcpListener> {
    let Some(address) = address else {
        let default = TcpListener::bind(DEFAULT_ADDRESS).await;
        return Ok(if default.is_ok() {
            default?
        } else {
            TcpListener::bind(SocketAddr::from(([127, 0, 0, 1], 0))).await?
        });
    };
    let full = if address.starts_with(':') { format!("0.0.0.0{address}") } else { address.to_owned() };
    TcpListener::bind(full).await.with_context(|| format!("cannot listen on {address}"))
}

pub struct Endpoints {
    pub runtime: Arc<Runtime>,
    pub plugins: Vec<(String, watch::Receiver<Readiness>)>,
}

impl Endpoints {
    pub async fn serve(self, listener: TcpListener) {
        let (endpoints, connections) = (Arc::new(self), Arc::new(Semaphore::new(MAX_CONNECTIONS)));
        loop {
            let permit = connections.clone().acquire_owned().await;
            let Ok((stream, _)) = listener.accept().await else {
                // Probably out of descriptors, which trying again at once would not mend.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let endpoints = endpoints.clone();
            tokio::spawn(async move {
                let service = service_fn(|request| {
                    std::future::ready(Ok::<_, Infallible>(endpoints.answer(request.uri().path())))
                });
                _ = tokio::time::timeout(
                    TIMEOUT,
                    http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service),
                )
                .await;
                drop(permit);
            });
        }
    }

    fn answer(&self, path: &str) -> Response<Full<bytes::Bytes>> {
        let mut content_type = "text/plain; charset=utf-8";
        let (status, body) = match path {
            "/healthz" => (StatusCode::OK, "ok\n".to_owned()),
            "/readyz" => match self.waiting() {
                waiting if waiting.is_empty() => (StatusCode::OK, "ok\n".to_owned()),
                waiting => (StatusCode::SERVICE_UNAVAILABLE, waiting),
            },
            "/metrics" => {
                content_type = "application/openmetrics-text; version=1.0.0; charset=utf-8";
                (StatusCode::OK, self.runtime.metrics(allocator::gauges()))
            }
            _ => (StatusCode::NOT_FOUND, "try /healthz, /readyz or /metrics\n".to_owned()),
        };
        let mut response = Response::new(Full::from(body));
        *response.status_mut() = status;
        response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static(content_type));
        response
    }

    fn waiting(&self) -> String {
        let line = |(name, readiness): &(String, watch::Receiver<Readiness>)| match &*readiness.borrow() {
            Readiness::Waiting(what) => Some(format!("{name}: {}\n", text::one_line(what))),
            Readiness::Ready => None,
        };
        self.plugins.iter().filter_map(line).collect()
    }
}
