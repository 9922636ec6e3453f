//! Sends traces over OTLP, as the standard `OTEL_*` variables say.
//!
//! The exporter has a thread of its own and a bounded queue, which drops spans when it is full. So no handler waits for it.

use std::{
    env, fs,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use opentelemetry::KeyValue;
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{SpanExporter, WithHttpConfig};
use opentelemetry_sdk::{Resource, trace::SdkTracerProvider};
use ureq::{
    Agent,
    tls::{PemItem, RootCerts, TlsConfig},
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// For the last spans, when the host stops.
const FLUSH: Duration = Duration::from_secs(2);
const MAX_REPLY: u64 = 64 * 1024;

/// Sends what is left when it is dropped.
pub struct Telemetry(SdkTracerProvider);

impl Drop for Telemetry {
    fn drop(&mut self) {
        _ = self.0.shutdown_with_timeout(FLUSH);
    }
}

/// A cluster may put these variables into every Pod, so one that cannot be followed must not stop the operators.
pub fn start() -> Option<Telemetry> {
    let is_wanted = match variable("OTEL_TRACES_EXPORTER") {
        Some(exporters) => exporters.contains("otlp"),
        None => exporter_variable("ENDPOINT").is_some(),
    };
    if !is_wanted || variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
        return None;
    }
    let provider = provider().inspect_err(|error| tracing::warn!("traces are off: {error:#}")).ok()?;
    opentelemetry::global::set_tracer_provider(provider.clone());
    wopf_runtime::start_tracing(variable("OTEL_PROPAGATORS").is_none_or(|names| names.contains("tracecontext")));
    Some(Telemetry(provider))
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

fn exporter_variable(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}")).or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

fn provider() -> Result<SdkTracerProvider> {
    if let Some(protocol) = exporter_variable("PROTOCOL") {
        ensure!(protocol == "http/protobuf", "wopf sends http/protobuf, usually to port 4318, and not {protocol}");
    }
    if let Some(endpoint) = exporter_variable("ENDPOINT") {
        ensure!(
            endpoint.starts_with("http://") || endpoint.starts_with("https://"),
            "the endpoint must start with http:// or https://"
        );
    }
    let exporter = SpanExporter::builder().with_http().with_http_client(Collector::new()?).build()?;
    let mut resource = Resource::builder().with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
    let is_named = variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|attributes| attributes.contains("service.name="));
    if variable("OTEL_SERVICE_NAME").is_none() && !is_named {
        resource = resource.with_service_name("wopf");
    }
    Ok(SdkTracerProvider::builder().with_resource(resource.build()).with_batch_exporter(exporter).build())
}

#[derive(Debug)]
struct Collector {
    agent: Agent,
    is_failing: AtomicBool,
}

impl Collector {
    fn new() -> Result<Self> {
        // ureq is built without a TLS provider of its own. rustls deprecates ring for its lack of post-quantum key exchange.
        #[allow(deprecated)]
        let _already_installed = rustls::crypto::ring::default_provider().install_default();
        let mut tls = TlsConfig::builder();
        if let Some(file) = exporter_variable("CERTIFICATE") {
            let pem = fs::read(&file).with_context(|| format!("cannot read {file}"))?;
            let items = ureq::tls::parse_pem(&pem).flatten();
            let roots: Vec<_> = items
                .filter_map(|item| if let PemItem::Certificate(root) = item { Some(root) } else { None })
                .collect();
            ensure!(!roots.is_empty(), "{file} holds no certificate in PEM");
            tls = tls.root_certs(RootCerts::new_with_certs(&roots));
        }
        let timeout = exporter_variable("TIMEOUT").and_then(|millis| millis.parse().ok()).filter(|millis| *millis > 0);
        let is_https = exporter_variable("ENDPOINT").is_some_and(|endpoint| endpoint.starts_with("https://"));
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(ureq::Proxy::try_from_env().filter(|_| is_https))
            .timeout_global(Some(timeout.map_or(DEFAULT_TIMEOUT, Duration::from_millis)));
        Ok(Self { agent: config.build().into(), is_failing: AtomicBool::new(false) })
    }

    fn send(&self, request: Request<Bytes>) -> Result<Response<Bytes>, ureq::Error> {
        let (parts, mut body) = self.agent.run(request.map(Vec::from))?.into_parts();
        Ok(Response::from_parts(parts, body.with_config().limit(MAX_REPLY).read_to_vec()?.into()))
    }
}

#[async_trait::async_trait]
impl HttpClient for Collector {
    /// It blocks, on the exporter's own thread.
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let response = self.send(request);
        let failure = match &response {
            Ok(response) => (!response.status().is_success()).then(|| format!("it answered {}", response.status())),
            Err(error) => Some(error.to_string()),
        };
        match (self.is_failing.swap(failure.is_some(), Relaxed), failure) {
            (false, Some(why)) => tracing::warn!("the collector does not take traces, so they are dropped: {why}"),
            (true, None) => tracing::info!("the collector takes traces again"),
            _ => {}
        }
        Ok(response?)
    }
}
