//! The parent's side of a pull. The client reads a registry's answers whole, so a child process runs it.

use std::{fs, path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use oci_client::Reference;
use tokio::sync::Semaphore;

use super::{
    Login, Registries, TrustedKeys,
    cache::{MAX_CACHE_BYTES, cached},
    download::{Answer, Order},
};
use crate::{Fetched, child::Program};

const TIMEOUT: Duration = Duration::from_secs(300);

/// `directory` is the cache. `logins` is awaited only if the registry is needed.
pub async fn pull(
    program: &Program,
    directory: PathBuf,
    reference: &Reference,
    logins: impl Future<Output = Result<Vec<Login>>>,
    registries: &Registries,
    trusted: &TrustedKeys,
) -> Result<Fetched> {
    static AT_ONCE: Semaphore = Semaphore::const_new(4);
    let requirement = trusted.requirement_for(reference)?;
    if let Some(digest) = reference.digest()
        && let Ok(component) = cached(&directory, reference, digest, &requirement).await
    {
        return Ok(Fetched { digest: digest.to_owned(), component });
    }
    let order = Order {
        reference: reference.whole(),
        logins: logins.await?,
        registries: registries.clone(),
        requirement,
        directory: directory.clone(),
    };
    let _turn = AT_ONCE.acquire().await;
    fs::create_dir_all(&directory).with_context(|| format!("cannot create {}", directory.display()))?;
    let pulled = async {
        let digest = serde_json::from_str::<Answer>(&program.ask("download-module", &order, TIMEOUT).await?)??;
        ensure!(
            reference.digest().is_none_or(|asked| asked == digest),
            "the registry answered with the digest {digest}"
        );
        let component = cached(&directory, reference, &digest, &order.requirement).await?;
        Ok(Fetched { digest, component })
    };
    let pulled = pulled.await;
    wopf_sandbox::trim(&directory, MAX_CACHE_BYTES)?;
    pulled
}
