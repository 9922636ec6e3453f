//! Uploading a plugin, in the CNCF's layout for Wasm artifacts.

use anyhow::{Result, bail};
use oci_client::{
    Reference, RegistryOperation,
    client::{ClientConfig, Config, ImageLayer},
    errors::OciDistributionError,
    manifest::{OCI_IMAGE_MEDIA_TYPE, OciImageManifest},
};
use serde_json::json;
use wopf_sandbox::Interfaces;

use super::{Login, Registries, client::Session, digest_of, manifest::LAYER};

const CONFIG: &str = "application/vnd.wasm.config.v0+json";
/// A fixed time gives the same module the same digest, so that pushing it again keeps its signatures.
const CREATED: &str = "1970-01-01T00:00:00Z";

/// Returns the digest of the manifest.
pub async fn push(
    module: Vec<u8>,
    interfaces: Interfaces,
    reference: &Reference,
    login: Option<Login>,
    registries: &Registries,
) -> Result<String> {
    let config = json!({
        "created": CREATED,
        "architecture": "wasm",
        "os": "wasip2",
        "layerDigests": [digest_of(&module)],
        "component": {"imports": interfaces.imports, "exports": interfaces.exports},
    });
    let config = Config::new(config.to_string(), CONFIG.into(), None);
    let layers = [ImageLayer::new(module, LAYER.into(), None)];
    let manifest = OciImageManifest {
        media_type: Some(OCI_IMAGE_MEDIA_TYPE.into()),
        ..OciImageManifest::build(&layers, &config, None)
    };
    let open = |use_monolithic_push| {
        let config = ClientConfig { use_monolithic_push, ..registries.config(reference) };
        Session::open(config, reference, login.clone(), RegistryOperation::Push)
    };

    // More registries take a blob whole than in chunks, but there the client panics at a Location that it cannot follow.
    // In chunks it returns an error, so the small blob goes that way first. Other errors will show again.
    let trial = open(false).await?.client.push_blob(reference, config.data.clone(), &manifest.config.digest).await;
    if matches!(trial, Err(OciDistributionError::RequestError(error)) if error.is_builder()) {
        bail!(
            "the registry names its upload by a Location that is neither a URL nor starts with /; have it send one, or \
             push with `oras push {reference} FILE:{LAYER}`"
        );
    }
    let Session { client, auth } = open(true).await?;
    client.push(reference, &layers, config, &auth, Some(manifest)).await?;
    Ok(client.fetch_manifest_digest(reference, &auth).await?)
}
