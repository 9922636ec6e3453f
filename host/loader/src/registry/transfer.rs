//! The requests to a registry.

use std::{io::Write, net::IpAddr, path::PathBuf, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use futures_util::StreamExt;
use oci_client::{
    Client, Reference,
    client::{ClientConfig, ClientProtocol, Config, ImageLayer},
    manifest::{OCI_IMAGE_MEDIA_TYPE, OciImageManifest},
    secrets::RegistryAuth,
};
use rustix::process::{Resource, Rlimit, setrlimit};
use serde_json::json;
use tempfile::NamedTempFile;

use super::{
    Login,
    cache::{LAYER, MAX_MANIFEST_BYTES, digest_of, layer_of, path_of},
};

const CONFIG: &str = "application/vnd.wasm.config.v0+json";
const DOWNLOAD_MEMORY: u64 = 192 * 1024 * 1024;

#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Registries {
    /// These are reached by plain HTTP, as those on loopback are.
    pub insecure: Vec<String>,
}

/// What the child process that downloads is told.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Order {
    pub reference: String,
    pub login: Option<Login>,
    pub registries: Registries,
    pub directory: PathBuf,
}

/// With or without `oci://`.
pub fn reference(text: &str) -> Result<Reference> {
    let parsed = text.strip_prefix("oci://").unwrap_or(text).parse::<Reference>();
    parsed.map_err(|error| anyhow!("{text:?} is not a reference such as oci://example.com/team/plugin:v1: {error}"))
}

fn client(reference: &Reference, registries: &Registries) -> Result<Client> {
    let registry = reference.registry();
    let host = registry.rsplit_once(':').map_or(registry, |(host, _)| host);
    let is_loopback = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
    let plain = is_loopback || registries.insecure.iter().any(|insecure| insecure == registry);
    // The client is built without a TLS provider of its own. rustls deprecates ring for its lack of post-quantum key exchange.
    #[allow(deprecated)]
    let _already_installed = rustls::crypto::ring::default_provider().install_default();
    Ok(Client::try_from(ClientConfig {
        protocol: if plain { ClientProtocol::HttpsExcept(vec![registry.to_owned()]) } else { ClientProtocol::Https },
        connect_timeout: Some(Duration::from_secs(10)),
        read_timeout: Some(Duration::from_secs(60)),
        use_monolithic_push: true,
        user_agent: concat!("wopf/", env!("CARGO_PKG_VERSION")),
        ..ClientConfig::default()
    })?)
}

fn auth(login: Option<Login>) -> RegistryAuth {
    login.map_or(RegistryAuth::Anonymous, |(user, password)| RegistryAuth::Basic(user, password))
}

/// Returns the digest of the manifest.
pub async fn push(
    module: Vec<u8>,
    reference: &Reference,
    login: Option<Login>,
    registries: &Registries,
) -> Result<String> {
    let config = json!({"architecture": "wasm", "os": "wasip2", "layerDigests": [digest_of(&module)]});
    let (layers, config) =
        ([ImageLayer::new(module, LAYER.into(), None)], Config::new(config.to_string(), CONFIG.into(), None));
    let manifest = OciImageManifest {
        media_type: Some(OCI_IMAGE_MEDIA_TYPE.into()),
        ..OciImageManifest::build(&layers, &config, None)
    };
    let (client, auth) = (client(reference, registries)?, auth(login));
    client.push(reference, &layers, config, &auth, Some(manifest)).await?;
    Ok(client.fetch_manifest_digest(reference, &auth).await?)
}

/// The child's side of a pull: puts the manifest and the module in the cache, and returns the manifest's digest.
pub async fn download(order: Order) -> Result<String> {
    setrlimit(Resource::Data, Rlimit { current: Some(DOWNLOAD_MEMORY), maximum: Some(DOWNLOAD_MEMORY) })?;
    let reference = self::reference(&order.reference)?;
    let client = client(&reference, &order.registries)?;
    let (manifest, _) = client.pull_manifest_raw(&reference, &auth(order.login), &[OCI_IMAGE_MEDIA_TYPE]).await?;
    ensure!(manifest.len() as u64 <= MAX_MANIFEST_BYTES, "its manifest is larger than the limit of 1 MiB");
    let (layer, mut left) = layer_of(&manifest)?;
    let (path, mut file) = (path_of(&order.directory, &layer)?, NamedTempFile::new_in(&order.directory)?);
    // By digest alone, since a whole descriptor could send the client to any address. The stream checks the digest.
    let mut pieces = client.pull_blob_stream(&reference, layer.as_str()).await?;
    while let Some(piece) = pieces.next().await {
        let piece = piece.map_err(|error| anyhow!("its module is cut short, or lacks the digest {layer}: {error}"))?;
        left = left.checked_sub(piece.len() as u64).context("its module is larger than its manifest says")?;
        file.write_all(&piece)?;
    }
    file.persist(path)?;
    let (digest, mut file) = (digest_of(&manifest), NamedTempFile::new_in(&order.directory)?);
    file.write_all(&manifest)?;
    file.persist(path_of(&order.directory, &digest)?)?;
    Ok(digest)
}
