//! Whose signature a module needs. Only the host's deployer says that.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use oci_client::Reference;
use ring::signature::{ECDSA_P256_SHA256_ASN1, UnparsedPublicKey};
use rustls::pki_types::SubjectPublicKeyInfoDer;
use serde::{Deserialize, Serialize};

use super::client::pem_blocks;

/// What stands before the point in the DER of every P-256 public key.
const P256_HEADER: &[u8] =
    b"\x30\x59\x30\x13\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07\x03\x42\x00";

/// The deployer's keys do not allow the module.
#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{0}")]
pub struct SignatureRefused(pub(super) String);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct PublicKey {
    point: Vec<u8>,
}

impl PublicKey {
    pub fn has_signed(&self, message: &[u8], signature: &[u8]) -> bool {
        UnparsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, &self.point).verify(message, signature).is_ok()
    }
}

/// What one module must meet.
#[derive(Serialize, Deserialize)]
pub(super) enum Requirement {
    Nothing,
    SignedByOneOf(Vec<PublicKey>),
}

/// Public keys, each for a prefix of repositories. Without any, no signature is needed.
#[derive(Default)]
pub struct TrustedKeys(Vec<(String, PublicKey)>);

impl TrustedKeys {
    /// Trusts each key in a PEM file. `prefix` is a registry, with or without the first parts of a path.
    pub fn add(&mut self, prefix: &str, file: &Path) -> Result<()> {
        let prefix = prefix.strip_prefix("oci://").unwrap_or(prefix).trim_end_matches("/*").trim_end_matches('/');
        let inside = format!("{prefix}/any/plugin");
        ensure!(
            inside.parse().is_ok_and(|reference| name_of(&reference) == inside),
            "{prefix:?} is not a prefix such as example.com or docker.io/team: it starts with a registry, and has no tag or *"
        );
        for key in pem_blocks::<SubjectPublicKeyInfoDer>(file, "PUBLIC KEY")? {
            let point = key.strip_prefix(P256_HEADER).with_context(|| {
                format!("{} has a key that is not ECDSA P-256; `cosign generate-key-pair` makes one", file.display())
            })?;
            self.0.push((prefix.to_ascii_lowercase(), PublicKey { point: point.to_vec() }));
        }
        Ok(())
    }

    /// Once there is a key, a repository without one is refused. An author could otherwise just name another registry.
    pub(super) fn requirement_for(&self, reference: &Reference) -> Result<Requirement, SignatureRefused> {
        if self.0.is_empty() {
            return Ok(Requirement::Nothing);
        }
        let name = name_of(reference).to_ascii_lowercase();
        let covers =
            |prefix: &str| name.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
        let keys: Vec<_> = self.0.iter().filter(|(prefix, _)| covers(prefix)).map(|(_, key)| key.clone()).collect();
        if keys.is_empty() {
            return Err(SignatureRefused(format!(
                "the host runs only signed modules, and has no --trust-key for {name}"
            )));
        }
        Ok(Requirement::SignedByOneOf(keys))
    }
}

fn name_of(reference: &Reference) -> String {
    format!("{}/{}", reference.registry(), reference.repository())
}

#[test]
fn a_prefix_ends_where_a_part_of_the_name_ends() {
    let prefixes = ["example.com/team", "other.example"];
    let keys = TrustedKeys(prefixes.map(|prefix| (prefix.to_owned(), PublicKey { point: Vec::new() })).into());
    let is_covered = |name: &str| keys.requirement_for(&name.parse().unwrap()).is_ok();
    for name in ["example.com/team:v1", "example.com/team/a/b:v1", "other.example/any"] {
        assert!(is_covered(name), "{name}");
    }
    for name in ["example.com/team-b/a", "example.com/a", "other.example.test/any", "other.example:5000/any"] {
        assert!(!is_covered(name), "{name}");
    }
}
