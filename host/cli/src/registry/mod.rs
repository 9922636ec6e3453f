//! Plugins in OCI registries, and a bounded cache of what was pulled.

mod credentials;
mod transfer;

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, anyhow, ensure};
use oci_client::{Reference, manifest::OciImageManifest};
use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;
use wopf_sandbox::MAX_MODULE_BYTES;

pub use self::{
    credentials::{Login, of_docker, of_secret},
    transfer::{download, push},
};
use crate::{child, files};

const MAX_CACHE_BYTES: u64 = 256 * 1024 * 1024;
const MAX_MANIFEST_BYTES: u64 = 1024 * 1024;
const TIMEOUT: Duration = Duration::from_secs(300);
const LAYER: &str = "application/wasm";
const OLDER_LAYER: &str = "application/vnd.wasm.content.layer.v1+wasm";

#[derive(clap::Args, Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Registries {
    /// Reach this registry by plain HTTP, as those on loopback are; may be repeated
    #[arg(long, value_name = "HOST[:PORT]")]
    insecure_registry: Vec<String>,
}

/// What the child process that downloads is told.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Order {
    reference: String,
    login: Option<Login>,
    registries: Registries,
    directory: PathBuf,
}

/// With or without `oci://`.
pub fn reference(text: &str) -> Result<Reference> {
    let parsed = text.strip_prefix("oci://").unwrap_or(text).parse::<Reference>();
    parsed.map_err(|error| anyhow!("{text:?} is not a reference such as oci://example.com/team/plugin:v1: {error}"))
}

pub fn digest_of(bytes: &[u8]) -> String {
    format!("sha256:{:x}", Sha256::digest(bytes))
}

/// Returns the digest of the manifest, and the module. What is asked for by digest may come from the cache.
pub async fn pull(reference: &Reference, login: Option<Login>, registries: &Registries) -> Result<(String, Vec<u8>)> {
    static AT_ONCE: Semaphore = Semaphore::const_new(4);
    let directory = wopf_control_plane::cache_directory()?.join("pulls");
    if let Some(found) =
        reference.digest().and_then(|digest| Some((digest.to_owned(), cached(&directory, digest).ok()?)))
    {
        return Ok(found);
    }
    let _turn = AT_ONCE.acquire().await;
    fs::create_dir_all(&directory).with_context(|| format!("cannot create {}", directory.display()))?;
    let order =
        Order { reference: reference.whole(), login, registries: registries.clone(), directory: directory.clone() };
    // The client reads a registry's answers whole.
    let pulled = child::ask("download-module", &order, TIMEOUT).await.and_then(|digest| {
        ensure!(
            reference.digest().is_none_or(|asked| asked == digest),
            "the registry answered with the digest {digest}"
        );
        Ok((digest.clone(), cached(&directory, &digest)?))
    });
    wopf_sandbox::trim(&directory, MAX_CACHE_BYTES)?;
    pulled
}

fn path_of(directory: &Path, digest: &str) -> Result<PathBuf> {
    let hex =
        digest.strip_prefix("sha256:").filter(|hex| hex.len() == 64 && hex.bytes().all(|b| b.is_ascii_hexdigit()));
    Ok(directory.join(hex.with_context(|| format!("{digest:?} is not a SHA-256 digest"))?))
}

/// The digest and the size of the module that a manifest names.
fn layer_of(manifest: &[u8]) -> Result<(String, u64)> {
    let manifest: OciImageManifest = serde_json::from_slice(manifest).context("it is not a plugin's OCI manifest")?;
    let layer = manifest.layers.into_iter().find(|layer| [LAYER, OLDER_LAYER].contains(&layer.media_type.as_str()));
    let layer = layer.with_context(|| format!("it has no layer of type {LAYER}; `wopf push` makes one"))?;
    let size = u64::try_from(layer.size).ok().filter(|size| *size <= MAX_MODULE_BYTES);
    Ok((
        layer.digest,
        size.with_context(|| format!("its module is larger than the limit of {} MiB", MAX_MODULE_BYTES >> 20))?,
    ))
}

fn cached(directory: &Path, digest: &str) -> Result<Vec<u8>> {
    let checked = |digest: &str, limit| {
        let path = path_of(directory, digest)?;
        let bytes = files::read(&path, limit)?;
        ensure!(digest_of(&bytes) == digest, "what was pulled does not have the digest {digest}");
        File::open(path)?.set_modified(SystemTime::now())?;
        Ok(bytes)
    };
    checked(&layer_of(&checked(digest, MAX_MANIFEST_BYTES)?)?.0, MAX_MODULE_BYTES)
}
