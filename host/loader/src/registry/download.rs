//! The child's side of a pull: it puts the manifests, a good signature and the module in the cache.

use std::{
    io::Write,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail};
use futures_util::StreamExt;
use oci_client::{
    Reference, RegistryOperation,
    client::ClientConfig,
    errors::{OciDistributionError, OciErrorCode},
    manifest::{OciDescriptor, OciImageManifest},
};
use rustix::process::{Resource, Rlimit, setrlimit};
use tempfile::NamedTempFile;

use super::{
    Login, Registries, SignatureRefused,
    cache::{digest_of, path_of, signature_path, store},
    client::{Session, reference},
    manifest::{self, Link, MAX_DEPTH, MEDIA_TYPES},
    signature::{self, Signature},
    trust::Requirement,
};

const DOWNLOAD_MEMORY: u64 = 192 * 1024 * 1024;
const READ_TIMEOUT: Duration = Duration::from_secs(60);
/// For the referrers of one module, and for its signatures in each format.
const MAX_SIGNATURES: usize = 256;
/// A signature takes about 1 KiB, or 10 with a transparency log's proof. Larger bundles hold SBOMs and the like.
const MAX_SIGNATURE_BYTES: u64 = 128 * 1024;

/// What the child process is told.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Order {
    pub(super) reference: String,
    /// Each is tried in turn.
    pub(super) logins: Vec<Login>,
    pub(super) registries: Registries,
    pub(super) requirement: Requirement,
    pub(super) directory: PathBuf,
}

/// The digest that the reference stands for.
pub type Answer = Result<String, SignatureRefused>;

pub async fn download(order: Order) -> Result<Answer> {
    setrlimit(Resource::Data, Rlimit { current: Some(DOWNLOAD_MEMORY), maximum: Some(DOWNLOAD_MEMORY) })?;
    let (repository, top) = Repository::open(&order).await?;
    let digest = digest_of(&top);
    if let Requirement::SignedByOneOf(keys) = &order.requirement {
        let found = repository.signatures_of(&digest).await.context("cannot read its signatures")?;
        let good = match signature::choose(found, &digest, keys) {
            Ok(good) => good,
            Err(refusal) => return Ok(Err(refusal)),
        };
        store(&signature_path(&order.directory, &repository.reference, &digest)?, &serde_json::to_vec(&good)?)?;
    }
    repository.store_module(top, &order.directory).await?;
    Ok(Ok(digest))
}

struct Repository {
    session: Session,
    reference: Reference,
}

impl Repository {
    /// With the first login that may read the reference's manifest. Returns that manifest too.
    async fn open(order: &Order) -> Result<(Self, Vec<u8>)> {
        let reference = reference(&order.reference)?;
        let attempt = async |login: Option<&Login>| {
            let config = ClientConfig { read_timeout: Some(READ_TIMEOUT), ..order.registries.config(&reference) };
            let session = Session::open(config, &reference, login.cloned(), RegistryOperation::Pull).await?;
            let repository = Self { session, reference: reference.clone() };
            let manifest = repository.manifest(&reference).await?;
            anyhow::Ok((repository, manifest))
        };
        let mut logins = order.logins.iter();
        let first = attempt(logins.next()).await;
        for login in logins.filter(|_| first.is_err()) {
            if let Ok(opened) = attempt(Some(login)).await {
                return Ok(opened);
            }
        }
        first
    }

    async fn manifest(&self, reference: &Reference) -> Result<Vec<u8>, OciDistributionError> {
        Ok(self.session.client.pull_manifest_raw(reference, &self.session.auth, MEDIA_TYPES).await?.0.into())
    }

    async fn store_module(&self, mut manifest: Vec<u8>, directory: &Path) -> Result<()> {
        for _ in 0..MAX_DEPTH {
            let link = manifest::follow(&manifest)?;
            store(&path_of(directory, &digest_of(&manifest))?, &manifest)?;
            match link {
                Link::Manifest { digest } => {
                    // It becomes part of a URL.
                    path_of(directory, &digest)?;
                    manifest = self.manifest(&self.reference.clone_with_digest(digest)).await?;
                }
                Link::Module { digest, size } => {
                    let (path, mut file) = (path_of(directory, &digest)?, NamedTempFile::new_in(directory)?);
                    self.copy_blob("module", &digest, size, &mut file).await?;
                    file.persist(path)?;
                    return Ok(());
                }
            }
        }
        bail!("its indexes are nested too deeply")
    }

    async fn copy_blob(&self, what: &str, digest: &str, mut left: u64, to: &mut impl Write) -> Result<()> {
        // By digest alone, since a whole descriptor could send the client to any address. The stream checks the digest.
        let mut pieces = self.session.client.pull_blob_stream(&self.reference, digest).await?;
        while let Some(piece) = pieces.next().await {
            let piece =
                piece.map_err(|error| anyhow!("its {what} is cut short, or lacks the digest {digest}: {error}"))?;
            let too_large = || format!("its {what} is larger than its manifest says");
            left = left.checked_sub(piece.len() as u64).with_context(too_large)?;
            to.write_all(&piece)?;
        }
        Ok(())
    }

    /// cosign keeps signatures under a tag that is made from the digest, or as bundles that refer to the digest. One good
    /// signature is enough, so an error counts only if none is found.
    async fn signatures_of(&self, digest: &str) -> Result<Vec<Signature>> {
        let (registry, repository) = (self.reference.registry(), self.reference.repository());
        let tag = format!("{}.sig", digest.replace(':', "-"));
        let mut holders = vec![Reference::with_tag(registry.to_owned(), repository.to_owned(), tag)];
        let mut failure = None;
        match self.session.client.pull_referrers(&self.reference.clone_with_digest(digest.to_owned()), None).await {
            Ok(index) => {
                let entries = index.manifests.into_iter().rev().take(MAX_SIGNATURES);
                holders.extend(entries.map(|entry| self.reference.clone_with_digest(entry.digest)));
            }
            Err(error) => failure = Some(error.into()),
        }
        let mut found = Vec::new();
        for holder in holders {
            if let Err(error) = self.read_signatures(&holder, &mut found).await {
                failure = Some(error);
            }
        }
        failure.filter(|_| found.is_empty()).map_or(Ok(found), Err)
    }

    async fn read_signatures(&self, holder: &Reference, found: &mut Vec<Signature>) -> Result<()> {
        let manifest = match self.manifest(holder).await {
            Err(error) if is_absent(&error) => return Ok(()),
            manifest => manifest?,
        };
        let layers = serde_json::from_slice(&manifest).map_or(Vec::new(), |image: OciImageManifest| image.layers);
        let may_be_signature = |layer: &&OciDescriptor| {
            Signature::MEDIA_TYPES.contains(&&*layer.media_type) && layer.size.unsigned_abs() <= MAX_SIGNATURE_BYTES
        };
        let room = (2 * MAX_SIGNATURES).saturating_sub(found.len()).min(MAX_SIGNATURES);
        for layer in layers.iter().rev().filter(may_be_signature).take(room) {
            let mut blob = Vec::new();
            self.copy_blob("signature", &layer.digest, layer.size.unsigned_abs(), &mut blob).await?;
            found.extend(Signature::in_layer(layer, &blob));
        }
        Ok(())
    }
}

fn is_absent(error: &OciDistributionError) -> bool {
    match error {
        OciDistributionError::RegistryError { envelope, .. } => envelope.errors.iter().any(|error| {
            matches!(error.code, OciErrorCode::ManifestUnknown | OciErrorCode::NotFound | OciErrorCode::NameUnknown)
        }),
        OciDistributionError::ImageManifestNotFoundError(_) | OciDistributionError::ServerError { code: 404, .. } => {
            true
        }
        _ => false,
    }
}
