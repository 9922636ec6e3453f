//! The pulled manifests and modules, each in a file that is named by its digest.

use std::{
    fs::File,
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::{Context, Result, ensure};
use oci_client::manifest::OciImageManifest;
use sha2::{Digest, Sha256};
use wopf_sandbox::MAX_MODULE_BYTES;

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
pub(super) fn cached(directory: &Path, digest: &str) -> Result<Vec<u8>> {
    let checked = |digest: &str, limit| {
        let path = path_of(directory, digest)?;
        let bytes = files::read(&path, limit)?;
        ensure!(digest_of(&bytes) == digest, "what was pulled does not have the digest {digest}");
        File::open(path)?.set_modified(SystemTime::now())?;
        Ok(bytes)
    };
    checked(&layer_of(&checked(digest, MAX_MANIFEST_BYTES)?)?.0, MAX_MODULE_BYTES)
}
