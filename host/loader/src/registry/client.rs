//! How a registry is reached, and how one logs in there.

use std::{net::IpAddr, path::Path, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use oci_client::{
    Client, Reference, RegistryOperation,
    client::{Certificate, CertificateEncoding, ClientConfig, ClientProtocol},
    errors::OciDistributionError,
    secrets::RegistryAuth,
};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use wopf_contract::yaml;

use crate::files;

const MAX_PEM_BYTES: u64 = 4 * 1024 * 1024;

/// A user name and a password.
pub type Login = (String, String);

#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Registries {
    /// These are reached by plain HTTP, as those on loopback are.
    pub insecure: Vec<String>,
    /// Certificates in DER, which are trusted beside the system's.
    pub authorities: Vec<Vec<u8>>,
}

/// With or without `oci://`.
pub fn reference(text: &str) -> Result<Reference> {
    let parsed = text.strip_prefix("oci://").unwrap_or(text).parse::<Reference>();
    parsed.map_err(|error| anyhow!("{text:?} is not a reference such as oci://example.com/team/plugin:v1: {error}"))
}

/// The blocks of one type in a PEM file. There is at least one. `label` is that type's, for the error.
pub(super) fn pem_blocks<T: PemObject>(file: &Path, label: &str) -> Result<Vec<T>> {
    let bytes = files::read(file, MAX_PEM_BYTES)?;
    let text = yaml::text(&bytes).map_err(|error| anyhow!("{}: {error}", file.display()))?;
    let lines: Vec<_> = text.lines().map(str::trim).collect();
    let blocks = T::pem_slice_iter(lines.join("\n").as_bytes()).collect::<Result<Vec<_>, _>>();
    let blocks = blocks.with_context(|| format!("{} is not a PEM file", file.display()))?;
    ensure!(!blocks.is_empty(), "{} has no line -----BEGIN {label}-----", file.display());
    Ok(blocks)
}

/// For [`Registries::authorities`].
pub fn authorities_in(file: &Path) -> Result<Vec<Vec<u8>>> {
    Ok(pem_blocks::<CertificateDer>(file, "CERTIFICATE")?.into_iter().map(|certificate| certificate.to_vec()).collect())
}

impl Registries {
    /// It has no read timeout, which would also end a long upload.
    pub(super) fn config(&self, reference: &Reference) -> ClientConfig {
        let registry = reference.registry();
        let host = registry.rsplit_once(':').map_or(registry, |(host, _)| host);
        let is_loopback = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
        let plain = is_loopback || self.insecure.iter().any(|insecure| insecure == registry);
        let authority = |der: &Vec<u8>| Certificate { encoding: CertificateEncoding::Der, data: der.clone() };
        ClientConfig {
            protocol: if plain {
                ClientProtocol::HttpsExcept(vec![registry.to_owned()])
            } else {
                ClientProtocol::Https
            },
            extra_root_certificates: self.authorities.iter().map(authority).collect(),
            connect_timeout: Some(Duration::from_secs(10)),
            user_agent: concat!("wopf/", env!("CARGO_PKG_VERSION")),
            ..ClientConfig::default()
        }
    }
}

/// A client that has logged in. Left to do that by itself, it would hide why a token server failed.
pub(super) struct Session {
    pub client: Client,
    pub auth: RegistryAuth,
}

impl Session {
    pub async fn open(
        config: ClientConfig,
        reference: &Reference,
        login: Option<Login>,
        operation: RegistryOperation,
    ) -> Result<Self> {
        // The client is built without a TLS provider of its own. rustls deprecates ring for its lack of post-quantum key exchange.
        #[allow(deprecated)]
        let _already_installed = rustls::crypto::ring::default_provider().install_default();
        let client = Client::try_from(config)?;
        let auth = login.map_or(RegistryAuth::Anonymous, |(user, password)| RegistryAuth::Basic(user, password));
        client.auth(reference, &auth, operation).await.map_err(explain)?;
        Ok(Self { client, auth })
    }
}

fn explain(error: OciDistributionError) -> anyhow::Error {
    let OciDistributionError::RequestError(failure) = error else {
        return anyhow!("the registry's token server gave no token: {error}");
    };
    let is_token_server = failure.url().is_some_and(|url| url.path() != "/v2/");
    let failure = anyhow::Error::new(failure);
    // rustls's error is passed on only as text.
    let cause = failure.root_cause().to_string();
    failure.context(match () {
        () if cause.contains("UnknownIssuer") => "the certificate's CA is unknown; name it with --registry-ca",
        () if cause.contains("InvalidContentType") => "the registry speaks no TLS; name it with --insecure-registry",
        () if is_token_server => "cannot reach the registry's token server",
        () => "cannot reach the registry",
    })
}
