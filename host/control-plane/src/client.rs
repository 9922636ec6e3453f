use std::{
    io::{BufRead, BufReader},
    time::Duration,
};

use anyhow::Result;
use serde_json::Value;
use ureq::{
    Agent, http,
    tls::{Certificate, RootCerts, TlsConfig},
};

/// ureq is built without a TLS provider of its own.
pub(crate) fn install_tls_provider() {
    // rustls deprecates ring for its lack of post-quantum key exchange.
    #[allow(deprecated)]
    let _already_installed = rustls::crypto::ring::default_provider().install_default();
}

/// A plain, blocking client of the control plane, with every right.
#[derive(Clone)]
pub struct Client {
    /// `https://127.0.0.1:<port>`.
    pub server: String,
    /// In PEM.
    pub ca: String,
    pub token: String,
    agent: Agent,
}

impl Client {
    /// It also serves for any other HTTPS server whose CA is known.
    pub fn new(server: String, ca: String, token: String) -> Result<Self> {
        install_tls_provider();
        let roots = RootCerts::new_with_certs(&[Certificate::from_pem(ca.as_bytes())?]);
        let config = Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(roots).build())
            .http_status_as_error(false)
            .proxy(None)
            .max_idle_connections(32)
            .max_idle_connections_per_host(32)
            .timeout_global(Some(Duration::from_secs(70)));
        Ok(Self { server, ca, token, agent: config.build().into() })
    }

    fn request(&self, method: &str, path: &str) -> http::request::Builder {
        let request = http::Request::builder().method(method).uri(format!("{}{path}", self.server));
        request.header("authorization", format!("Bearer {}", self.token))
    }

    /// The events of a watch on a collection, for a minute or so.
    pub fn watch(&self, path: &str) -> Result<impl Iterator<Item = Value> + use<>> {
        let body =
            self.agent.run(self.request("GET", &format!("{path}?watch=true&resourceVersion=0")).body(())?)?.into_body();
        Ok(BufReader::new(body.into_reader()).lines().map_while(|line| line.ok()?.parse().ok()))
    }

    /// The status code and the reply, which is a string if it is not JSON. A body comes with its content type.
    pub fn send(&self, method: &str, path: &str, body: Option<(&str, String)>) -> Result<(u16, Value)> {
        let request = self.request(method, path);
        let mut response = match body {
            Some((content_type, body)) => self.agent.run(request.header("content-type", content_type).body(body)?)?,
            None => self.agent.run(request.body(())?)?,
        };
        let text = response.body_mut().with_config().limit(256 << 20).read_to_string()?;
        Ok((response.status().as_u16(), serde_json::from_str(&text).unwrap_or(Value::String(text))))
    }
}
