//! What an OCI manifest or index says about where a plugin is.

use anyhow::{Context, Result, ensure};
use oci_client::manifest::{
    IMAGE_MANIFEST_LIST_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE, ImageIndexEntry, OCI_IMAGE_INDEX_MEDIA_TYPE,
    OCI_IMAGE_MEDIA_TYPE, OciManifest,
};
use wopf_sandbox::MAX_MODULE_BYTES;

pub(super) const MAX_MANIFEST_BYTES: u64 = 1024 * 1024;
/// An index, an index in it, and a manifest.
pub(super) const MAX_DEPTH: usize = 3;
pub(super) const MEDIA_TYPES: &[&str] =
    &[OCI_IMAGE_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE, IMAGE_MANIFEST_LIST_MEDIA_TYPE];
pub(super) const LAYER: &str = "application/wasm";
const OLDER_LAYER: &str = "application/vnd.wasm.content.layer.v1+wasm";

/// The next step on the way to the module.
pub(super) enum Link {
    Manifest { digest: String },
    Module { digest: String, size: u64 },
}

pub(super) fn follow(manifest: &[u8]) -> Result<Link> {
    ensure!(manifest.len() as u64 <= MAX_MANIFEST_BYTES, "its manifest is larger than the limit of 1 MiB");
    match serde_json::from_slice(manifest).context("it is not a plugin's OCI manifest")? {
        OciManifest::ImageIndex(index) => Ok(Link::Manifest { digest: entry_for_wasm(&index.manifests)? }),
        OciManifest::Image(image) => {
            let layer = image.layers.into_iter().find(|layer| [LAYER, OLDER_LAYER].contains(&&*layer.media_type));
            let layer = layer.with_context(|| format!("it has no layer of type {LAYER}; `wopf push` makes one"))?;
            let size = u64::try_from(layer.size).ok().filter(|size| *size <= MAX_MODULE_BYTES);
            let too_large = || format!("its module is larger than the limit of {} MiB", MAX_MODULE_BYTES >> 20);
            Ok(Link::Module { digest: layer.digest, size: size.with_context(too_large)? })
        }
    }
}

/// Attestations have the platform `unknown`, and so are never chosen.
fn entry_for_wasm(entries: &[ImageIndexEntry]) -> Result<String> {
    let platform_of = |entry: &ImageIndexEntry| {
        entry.platform.as_ref().map(|platform| format!("{}/{}", platform.os, platform.architecture))
    };
    let rank = |entry: &ImageIndexEntry| match platform_of(entry).as_deref() {
        Some("wasip2/wasm") => Some(0),
        Some(platform) if platform.ends_with("/wasm") || platform.ends_with("/wasm32") => Some(1),
        Some(_) => None,
        None => Some(2),
    };
    let best = entries.iter().filter(|entry| rank(entry).is_some()).min_by_key(|entry| rank(entry));
    best.map(|entry| entry.digest.clone()).with_context(|| {
        let platforms: Vec<_> = entries.iter().filter_map(platform_of).collect();
        format!("its index has no entry for wasip2/wasm, only for [{}]", platforms.join(", "))
    })
}
