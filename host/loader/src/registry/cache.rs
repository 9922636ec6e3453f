//! The pulled manifests and modules, each in a file that is named by its digest.

use std::{
    fs::File,
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::{Context, Result, ensure};
use oci_client::manifest::OciImageManifest;
use sha2::{Digest, Sha256};
use wopf_sandbox::{ComponentFile, MAX_MODULE_BYTES};

use crate::files;

pub(super) const MAX_MANIFEST_BYTES: u64 = 1024 * 1024;
pub(super) const LAYER: &str = "application/wasm";
const OLDER_LAYER: &str = "application/vnd.wasm.content.layer.v1+wasm";

pub fn digest_of(bytes: &[u8]) -> String {
    format!("sha256:{:x}", Sha256::digest(bytes))
}

pub(super) fn path_of(directory: &Path, digest: &str) -> Result<PathBuf> {
    let hex =
        digest.strip_prefix("sha256:").filter(|hex| hex.len() == 64 && hex.bytes().all(|b| b.is_ascii_hexdigit()));
    Ok(directory.join(hex.with_context(|| format!("{digest:?} is not a SHA-256 digest"))?))
}

/// The digest and the size of the module that a manifest names.
pub(super) fn layer_of(manifest: &[u8]) -> Result<(String, u64)> {
    let manifest: OciImageManifest = serde_json::from_slice(manifest).context("it is not a plugin's OCI manifest")?;
    let layer = manifest.layers.into_iter().find(|layer| [LAYER, OLDER_LAYER].contains(&layer.media_type.as_str()));
    let layer = layer.with_context(|| format!("it has no layer of type {LAYER}; `wopf push` makes one"))?;
    let size = u64::try_from(layer.size).ok().filter(|size| *size <= MAX_MODULE_BYTES);
    Ok((
        layer.digest,
        size.with_context(|| format!("its module is larger than the limit of {} MiB", MAX_MODULE_BYTES >> 20))?,
    ))
}

/// The module of the manifest with this digest. Both are checked against their digests.
pub(super) async fn cached(directory: &Path, digest: &str) -> Result<ComponentFile> {
    let mark_as_used = |digest: &str| {
        let file = File::open(path_of(directory, digest)?)?;
        file.set_modified(SystemTime::now())?;
        anyhow::Ok(file)
    };
    let manifest = files::read(&path_of(directory, digest)?, MAX_MANIFEST_BYTES)?;
    ensure!(digest_of(&manifest) == digest, "what was pulled does not have the digest {digest}");
    mark_as_used(digest)?;
    let (layer, _) = layer_of(&manifest)?;
    let component = ComponentFile::new(mark_as_used(&layer)?).await?;
    ensure!(component.digest() == layer, "what was pulled does not have the digest {layer}");
    Ok(component)
}
