//! cosign's two formats of signature, and their check. Only a key is asked: no transparency log, and no certificate.

use base64::prelude::*;
use oci_client::manifest::OciDescriptor;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::trust::{PublicKey, SignatureRefused};

const SIMPLE_LAYER: &str = "application/vnd.dev.cosign.simplesigning.v1+json";
const SIMPLE_ANNOTATION: &str = "dev.cosignproject.cosign/signature";
const SIMPLE_TYPE: &str = "cosign container image signature";
const BUNDLE_LAYER: &str = "application/vnd.dev.sigstore.bundle.v0.3+json";
const STATEMENT_TYPE: &str = "application/vnd.in-toto+json";
/// Any other predicate is an attestation, such as a scan's report. That says something of a module, and approves nothing.
const SIGN_PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Format {
    /// The default of cosign 2.
    SimpleSigning,
    /// The default of cosign 3: an in-toto statement in a DSSE envelope.
    Bundle,
}

/// As it was found. Nothing about it is checked.
#[derive(Serialize, Deserialize)]
pub(super) struct Signature {
    format: Format,
    /// JSON that names what is signed.
    payload: String,
    /// In base64.
    signature: String,
}

impl Signature {
    pub const MEDIA_TYPES: [&str; 2] = [SIMPLE_LAYER, BUNDLE_LAYER];

    pub fn in_layer(layer: &OciDescriptor, blob: &[u8]) -> Option<Self> {
        if layer.media_type == SIMPLE_LAYER {
            let signature = layer.annotations.as_ref()?.get(SIMPLE_ANNOTATION)?.clone();
            return Some(Self { format: Format::SimpleSigning, payload: str::from_utf8(blob).ok()?.into(), signature });
        }
        let envelope = &serde_json::from_slice::<Value>(blob).ok()?["dsseEnvelope"];
        let payload = String::from_utf8(BASE64_STANDARD.decode(envelope["payload"].as_str()?).ok()?).ok()?;
        Some(Self { format: Format::Bundle, payload, signature: envelope["signatures"][0]["sig"].as_str()?.into() })
    }

    fn is_by(&self, key: &PublicKey) -> bool {
        let Self { format, payload, signature } = self;
        let message = match format {
            Format::SimpleSigning => payload.clone(),
            Format::Bundle => format!("DSSEv1 {} {STATEMENT_TYPE} {} {payload}", STATEMENT_TYPE.len(), payload.len()),
        };
        BASE64_STANDARD.decode(signature).is_ok_and(|signature| key.has_signed(message.as_bytes(), &signature))
    }

    /// `None` if it is an attestation.
    fn signed_digest(&self) -> Option<String> {
        let payload: Value = serde_json::from_str(&self.payload).ok()?;
        match self.format {
            Format::SimpleSigning if payload["critical"]["type"] == SIMPLE_TYPE => {
                payload["critical"]["image"]["docker-manifest-digest"].as_str().map(str::to_owned)
            }
            Format::Bundle if payload["predicateType"] == SIGN_PREDICATE => {
                payload["subject"][0]["digest"]["sha256"].as_str().map(|hex| format!("sha256:{hex}"))
            }
            Format::SimpleSigning | Format::Bundle => None,
        }
    }
}

/// The first that one of the keys has made of this digest.
pub(super) fn choose(found: Vec<Signature>, digest: &str, keys: &[PublicKey]) -> Result<Signature, SignatureRefused> {
    let (mut other_digest, mut has_other_key) = (None, false);
    for signature in found {
        match (signature.signed_digest(), keys.iter().any(|key| signature.is_by(key))) {
            (Some(signed), true) if signed == digest => return Ok(signature),
            (Some(signed), true) => other_digest = Some(signed),
            (Some(_), false) => has_other_key = true,
            (None, _) => {}
        }
    }
    let problem = match other_digest {
        Some(signed) => format!("has a signature that was made for another digest, {signed}"),
        None if has_other_key => "is signed, but by no key that --trust-key names for its repository".to_owned(),
        None => "has no signature; sign it with `cosign sign --key`".to_owned(),
    };
    Err(SignatureRefused(format!("{digest} {problem}")))
}
