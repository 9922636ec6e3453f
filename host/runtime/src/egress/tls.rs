//! The CA and the client certificate that a plugin supplies.

use std::{fmt, str::FromStr, sync::Arc};

use http::{Uri, uri::Authority};
use rustls::{
    CertificateError, ClientConfig, RootCertStore,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
};
use wopf_contract::{CallError, TlsOptions};

use super::{
    allowed::{canonical, certificates, without_mark},
    gate::Route,
};

/// For each PEM text. A system's whole bundle of roots has about 220 KB.
const MAX_PEM: usize = 512 * 1024;

/// A host and a port, spelled in one way.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Server {
    pub host: String,
    pub port: u16,
}

impl Server {
    pub fn new(host: &str, port: u16) -> Self {
        Self { host: canonical(host), port }
    }

    /// For a URL with `https`.
    pub fn of(url: &Uri) -> Self {
        Self::new(url.host().unwrap_or_default(), url.port_u16().unwrap_or(443))
    }
}

impl FromStr for Server {
    type Err = CallError;

    fn from_str(text: &str) -> Result<Self, CallError> {
        let authority = text.parse::<Authority>().ok().filter(|_| !text.contains('@'));
        let server = authority.and_then(|authority| Some(Self::new(authority.host(), authority.port_u16()?)));
        server.ok_or_else(|| CallError::bad_call("a server is written as HOST:PORT"))
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

/// A plugin's options, read and checked. The default is what the deployer has set.
#[derive(Default)]
pub struct Tls {
    roots: Option<Arc<RootCertStore>>,
    identity: Option<Arc<CertifiedKey>>,
    pub(super) server_name: Option<ServerName<'static>>,
}

impl Tls {
    /// No error quotes the options, which hold a key.
    pub fn new(TlsOptions { ca, certificate, key, server_name, .. }: TlsOptions) -> Result<Self, CallError> {
        if [&ca, &certificate, &key].into_iter().flatten().any(|pem| pem.len() > MAX_PEM) {
            let message = format!("a CA, certificate or key passes the limit of {} KiB", MAX_PEM >> 10);
            return Err(CallError::new(CallError::QUOTA, message));
        }
        let identity = match (certificate, key) {
            (Some(certificate), Some(key)) => Some(Arc::new(identity(&certificate, &key)?)),
            (None, None) => None,
            _ => return Err(invalid("a client certificate and its key must be given together")),
        };
        let roots = ca.as_deref().map(certificates).map(Arc::new);
        if roots.as_ref().is_some_and(|roots| roots.is_empty()) {
            return Err(invalid("the CA holds no PEM certificate; one starts with -----BEGIN CERTIFICATE-----"));
        }
        Ok(Self { roots, identity, server_name: server_name.as_deref().map(name_of).transpose()? })
    }

    /// Each connection has a config of its own, so that no session is resumed under another identity.
    pub(super) fn config(&self, route: &Route) -> Arc<ClientConfig> {
        let config = trusting(self.roots.clone().unwrap_or_else(|| route.roots()));
        let mut config = match &self.identity {
            Some(identity) => config.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity.clone()))),
            None => config.with_no_client_auth(),
        };
        config.resumption = rustls::client::Resumption::disabled();
        Arc::new(config)
    }
}

pub(super) fn trusting(
    roots: Arc<RootCertStore>,
) -> rustls::ConfigBuilder<ClientConfig, rustls::client::WantsClientCert> {
    // This takes the one provider that is built in, as kube does.
    #[allow(deprecated)]
    ClientConfig::builder().with_root_certificates(roots)
}

pub(super) fn name_of(host: &str) -> Result<ServerName<'static>, CallError> {
    ServerName::try_from(canonical(host)).map_err(|_| invalid("the server's name is no DNS name or IP address"))
}

fn identity(certificate: &str, key: &str) -> Result<CertifiedKey, CallError> {
    let chain: Vec<_> = CertificateDer::pem_slice_iter(without_mark(certificate)).map_while(Result::ok).collect();
    if chain.is_empty() {
        return Err(invalid("the client certificate is not PEM; one starts with -----BEGIN CERTIFICATE-----"));
    }
    let key = PrivateKeyDer::from_pem_slice(without_mark(key))
        .map_err(|_| invalid("the client's key is not a PEM private key without a passphrase"))?;
    let provider = trusting(RootCertStore::empty().into()).crypto_provider().clone();
    CertifiedKey::from_der(chain, key, &provider).map_err(|error| match error {
        rustls::Error::InconsistentKeys(_) => invalid("the client's key is not that of its certificate"),
        other => invalid(&format!("the client certificate cannot be used: {}", explain(&other))),
    })
}

fn invalid(message: &str) -> CallError {
    CallError::new(CallError::INVALID, message)
}

/// rustls names the usual mistakes only by the variants of its errors.
pub(super) fn explain(error: &rustls::Error) -> String {
    let text = error.to_string();
    match error {
        rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer | CertificateError::BadSignature) => {
            "the server's certificate is not signed by a trusted CA; give the CA that signed it".to_owned()
        }
        _ if text.contains("CaUsedAsEndEntity") => {
            "the server uses a CA's certificate as its own; issue it one with CA:FALSE".to_owned()
        }
        _ if text.contains("UnsupportedCertVersion") => {
            "a certificate is X.509 version 1; issue it again with a subjectAltName".to_owned()
        }
        rustls::Error::InvalidMessage(_) => format!("the server does not seem to speak TLS here ({text})"),
        _ => text,
    }
}

/// The error of rustls, if that is what an I/O error holds. `source` would skip it.
pub(super) fn cause_of<'a>(error: &'a (dyn std::error::Error + 'static)) -> Option<&'a rustls::Error> {
    error.downcast_ref().or_else(|| cause_of(error.downcast_ref::<std::io::Error>()?.get_ref()?))
}
