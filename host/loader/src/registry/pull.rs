//! The parent's side of a pull. The client reads a registry's answers whole, so a child process runs it.

use std::{fs, path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use oci_client::Reference;
use tokio::sync::Semaphore;
use wopf_sandbox::ComponentFile;

use super::{Login, Registries, cache::cached, transfer::Order};
use crate::child::Program;

const MAX_CACHE_BYTES: u64 = 256 * 1024 * 1024;
const TIMEOUT: Duration = Duration::from_secs(300);

/// Returns the digest of the manifest, and the module. `directory` is the cache.
pub async fn pull(
    program: &Program,
    directory: PathBuf,
    reference: &Reference,
    login: Option<Login>,
    registries: &Registries,
) -> Result<(String, ComponentFile)> {
    static AT_ONCE: Semaphore = Semaphore::const_new(4);
    if let Some(digest) = reference.digest()
        && let Ok(module) = cached(&directory, digest).await
    {
        return Ok((digest.to_owned(), module));
    }
    let _turn = AT_ONCE.acquire().await;
    fs::create_dir_all(&directory).with_context(|| format!("cannot create {}", directory.display()))?;
    let order =
        Order { reference: reference.whole(), login, registries: registries.clone(), directory: directory.clone() };
    let pulled = async {
        let digest = program.ask("download-module", &order, TIMEOUT).await?;
        ensure!(
            reference.digest().is_none_or(|asked| asked == digest),
            "the registry answered with the digest {digest}"
        );
        let component = cached(&directory, &digest).await?;
        Ok((digest, component))
    };
    let pulled = pulled.await;
    wopf_sandbox::trim(&directory, MAX_CACHE_BYTES)?;
    pulled
}
