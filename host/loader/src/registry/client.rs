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
    /// These are reached by plain HTTP. So are those on loopback, while there are no `authorities`.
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
    // `cat` glues files that lack a last newline, and YAML folds lines. Either would hide a block from the parser.
    let [begin, end] = ["BEGIN", "END"].map(|word| format!("-----{word} {label}-----"));
    let text = text.replace(&begin, &format!("\n{begin}\n")).replace(&end, &format!("\n{end}\n"));
    let lines: Vec<_> = text.lines().map(str::trim).collect();
    let blocks = T::pem_slice_iter(lines.join("\n").as_bytes()).collect::<Result<Vec<_>, _>>();
    let blocks =
        blocks.ok().with_context(|| format!("{} has a PEM block that is damaged or cut off", file.display()))?;
    ensure!(!blocks.is_empty(), "{} has no line {begin}", file.display());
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
        let is_loopback =
            host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
        let is_listed = self.insecure.iter().any(|insecure| insecure.eq_ignore_ascii_case(registry));
        let plain = is_listed || is_loopback && self.authorities.is_empty();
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

#[test]
fn every_block_is_read_however_the_files_were_joined() {
    let block = |base64: &str| format!("-----BEGIN CERTIFICATE-----\n{base64}\n-----END CERTIFICATE-----");
    let (first, second) = (block("YWJj\nZGVm"), block("eHl6"));
    let file = tempfile::NamedTempFile::new().unwrap();
    for text in [
        format!("{first}{second}"),
        format!("\u{feff}{first}\r\n\u{feff}{second}\r\n"),
        format!("{first} {second}").replace('\n', " "),
    ] {
        std::fs::write(&file, &text).unwrap();
        assert_eq!(authorities_in(file.path()).unwrap(), [&b"abcdef"[..], b"xyz"], "{text}");
    }
}

#[test]
fn loopback_is_reached_by_tls_once_a_ca_is_given() {
    let is_plain = |insecure: &[&str], authorities: usize| {
        let insecure = insecure.iter().map(ToString::to_string).collect();
        let registries = Registries { insecure, authorities: vec![Vec::new(); authorities] };
        registries.config(&reference("localhost:5000/a:v1").unwrap()).protocol != ClientProtocol::Https
    };
    assert_eq!([is_plain(&[], 0), is_plain(&[], 1), is_plain(&["LocalHost:5000"], 1)], [true, false, true]);
}
