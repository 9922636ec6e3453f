use std::{
    net::{IpAddr, TcpListener},
    time::Duration,
};

use anyhow::{Context, Result};
use ureq::http::Uri;
use wopf_contract::duration;
use wopf_server::{LeaseName, endpoints::listen_on};
use wopf_webhooks::{CertificateSource, Destination, Options, SecretName};

/// For `run`, `dev` and `serve`.
#[derive(clap::Args)]
#[command(next_help_heading = "Webhooks")]
#[group(id = "webhooks")]
pub struct WebhookFlags {
    /// Where to serve webhooks [default: the port of the URL or the Service, on all addresses or on loopback]
    #[arg(long, value_name = "ADDR")]
    webhook_listen: Option<String>,
    /// Show the certificate in this Secret of the Lease's namespace, and keep no CA. The host never writes to it
    #[arg(long, value_name = "NAME")]
    webhook_secret: Option<String>,
    /// The time between the steps by which one CA replaces another
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = at_least_a_second)]
    webhook_rotation_pause: Duration,
    /// How long a replica goes on serving webhooks after it is asked to stop. Without a Lease, the host stops at once
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = duration::parse)]
    webhook_drain: Duration,
}

fn at_least_a_second(text: &str) -> Result<Duration, String> {
    Some(duration::parse(text)?).filter(|pause| pause.as_secs() > 0).ok_or("it must be 1s or more".to_owned())
}

/// The value of `--webhook-url`.
#[derive(Clone)]
pub struct WebhookUrl {
    host: String,
    port: u16,
}

impl std::str::FromStr for WebhookUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_plain = |url: &Uri| url.scheme_str() == Some("https") && url.path() == "/" && url.query().is_none();
        let url = text.parse().ok().filter(is_plain).ok_or("it must be https://HOST:PORT, without a path")?;
        Ok(Self { host: url.host().unwrap_or_default().to_owned(), port: url.port_u16().unwrap_or(443) })
    }
}

impl WebhookUrl {
    /// On any free port.
    pub fn on_loopback() -> Self {
        Self { host: "127.0.0.1".to_owned(), port: 0 }
    }

    pub fn destination(&self) -> Destination {
        Destination::Url(format!("https://{}:{}", self.host, self.port))
    }

    fn default_address(&self) -> String {
        let host = match self.host.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) if address.is_loopback() => &self.host,
            _ if self.host == "localhost" => "127.0.0.1",
            _ => "",
        };
        format!("{host}:{}", self.port)
    }
}

impl WebhookFlags {
    /// For a host that registers its webhooks itself. `namespace` is that of the kubeconfig's context.
    pub fn at_url(&self, url: &WebhookUrl, lease: Option<&LeaseName>, namespace: &str) -> Result<Options> {
        let socket = self.bind(&url.default_address())?;
        let port = if url.port == 0 { socket.local_addr()?.port() } else { url.port };
        Ok(self.options(socket, WebhookUrl { port, ..url.clone() }.destination(), lease, namespace))
    }

    pub fn behind_service(&self, name: &str, lease: &LeaseName) -> Result<Options> {
        let socket = self.bind(&format!(":{}", Destination::PORT))?;
        let destination = Destination::Service { namespace: lease.namespace.clone(), name: name.to_owned() };
        Ok(self.options(socket, destination, Some(lease), &lease.namespace))
    }

    fn bind(&self, default: &str) -> Result<TcpListener> {
        let address = self.webhook_listen.as_deref().unwrap_or(default);
        listen_on(address).with_context(|| format!("cannot serve webhooks on {address}"))
    }

    fn options(
        &self,
        socket: TcpListener,
        destination: Destination,
        lease: Option<&LeaseName>,
        namespace: &str,
    ) -> Options {
        let namespace = lease.map_or(namespace, |lease| &lease.namespace).to_owned();
        let certificates = match (self.webhook_secret.clone(), lease) {
            (Some(name), _) => CertificateSource::Brought(SecretName { namespace, name }),
            (None, Some(lease)) => CertificateSource::Own(SecretName::of_authority(&namespace, &lease.name)),
            (None, None) => CertificateSource::Memory,
        };
        Options {
            socket,
            destination,
            certificates,
            host_namespace: lease.map(|lease| lease.namespace.clone()),
            rotation_pause: self.webhook_rotation_pause,
            // Without a Lease, there is no other replica to turn to.
            drain: if lease.is_some() { self.webhook_drain } else { Duration::ZERO },
            is_temporary: false,
        }
    }
}

/// For the commands that print objects which lead to the host.
#[derive(clap::Args)]
pub struct HostPlace {
    /// The host's namespace
    #[arg(short, long, default_value = "wopf-system")]
    pub namespace: String,
    /// The Service of the host's webhooks
    #[arg(long, value_name = "NAME", default_value = Destination::DEFAULT_SERVICE)]
    webhook_service: String,
}

impl HostPlace {
    pub fn destination(&self) -> Destination {
        Destination::Service { namespace: self.namespace.clone(), name: self.webhook_service.clone() }
    }
}

/// That of a host which is installed from `deploy/`.
pub fn usual_destination() -> Destination {
    Destination::Service { namespace: "wopf-system".to_owned(), name: Destination::DEFAULT_SERVICE.to_owned() }
}
