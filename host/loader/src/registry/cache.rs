//! The pulled manifests and modules, each in a file that is named by its digest, and a good signature for each.
//!
//! Nothing in it is trusted: each reading checks the digests and the signature again.

use std::{
    fs::File,
    io::Write,
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::{Context, Result, bail, ensure};
use oci_client::Reference;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use wopf_sandbox::ComponentFile;

use super::{
    manifest::{self, Link, MAX_DEPTH, MAX_MANIFEST_BYTES},
    signature::{self, Signature},
    trust::Requirement,
};
use crate::files;

pub(crate) const MAX_CACHE_BYTES: u64 = 256 * 1024 * 1024;

pub fn digest_of(bytes: &[u8]) -> String {
    format!("sha256:{:x}", Sha256::digest(bytes))
}

pub(crate) fn path_of(directory: &Path, digest: &str) -> Result<PathBuf> {
    let hex =
        digest.strip_prefix("sha256:").filter(|hex| hex.len() == 64 && hex.bytes().all(|b| b.is_ascii_hexdigit()));
    Ok(directory.join(hex.with_context(|| format!("{digest:?} is not a SHA-256 digest"))?))
}

/// A signature is found in one repository, and counts only there.
pub(super) fn signature_path(directory: &Path, reference: &Reference, digest: &str) -> Result<PathBuf> {
    let name = format!("{}/{}@{digest}", reference.registry(), reference.repository());
    Ok(path_of(directory, &digest_of(name.as_bytes()))?.with_extension("signature"))
}

/// Readers see the whole file or none.
pub(super) fn store(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(bytes)?;
    file.persist(path)?;
    Ok(())
}

/// What was used last is evicted last. A volume may forbid this for the files of an earlier pod.
fn mark_as_used(path: &Path) {
    _ = File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
}

fn read(path: &Path) -> Result<Vec<u8>> {
    mark_as_used(path);
    files::read(path, MAX_MANIFEST_BYTES)
}

pub(crate) async fn open_blob(directory: &Path, digest: &str) -> Result<ComponentFile> {
    let path = path_of(directory, digest)?;
    mark_as_used(&path);
    let component = ComponentFile::new(File::open(path)?).await?;
    ensure!(component.digest() == digest, "what was pulled does not have the digest {digest}");
    Ok(component)
}

/// The module of the manifest or index with this digest.
pub(super) async fn cached(
    directory: &Path,
    reference: &Reference,
    digest: &str,
    requirement: &Requirement,
) -> Result<ComponentFile> {
    if let Requirement::SignedByOneOf(keys) = requirement {
        let stored: Signature = serde_json::from_slice(&read(&signature_path(directory, reference, digest)?)?)?;
        signature::choose(vec![stored], digest, keys)?;
    }
    let mut next = digest.to_owned();
    for _ in 0..MAX_DEPTH {
        let manifest = read(&path_of(directory, &next)?)?;
        ensure!(digest_of(&manifest) == next, "what was pulled does not have the digest {next}");
        match manifest::follow(&manifest)? {
            Link::Manifest { digest } => next = digest,
            Link::Module { digest, .. } => return open_blob(directory, &digest).await,
        }
    }
    bail!("its indexes are nested too deeply")
}
